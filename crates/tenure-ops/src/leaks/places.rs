//! Which worktree a process belongs under.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use tenure_os::procfs::{self, Stat};
use tenure_proto::Text;
use tenure_proto::leaks::Tree;
use tenure_store::workspace;

use crate::sweep::check_not_home;

#[derive(Clone)]
pub struct Place {
    pub cwd: PathBuf,
    pub is_deleted: bool,
    /// For a deleted directory, the top of what has gone.
    pub worktree: Option<PathBuf>,
}

/// By the text of a working directory, since many processes share one.
#[derive(Default)]
pub struct Places(RefCell<BTreeMap<PathBuf, Place>>);

impl Places {
    pub fn of(&self, process: &Stat) -> io::Result<Place> {
        let text = procfs::cwd_text(process)?;
        if let Some(known) = self.0.borrow().get(&text) {
            return Ok(known.clone());
        }
        let cwd = procfs::cwd(process)?;
        let worktree = match (cwd.foreign, cwd.deleted) {
            (true, _) => None,
            (false, false) => worktree_around(&cwd.path),
            (false, true) => {
                let gone = cwd.path.ancestors().take_while(|above| !above.exists()).last();
                Some(gone.unwrap_or(&cwd.path).to_owned())
            }
        };
        let place = Place { is_deleted: cwd.deleted && !cwd.foreign, cwd: cwd.path, worktree };
        // The same text can stand for another directory, in a process that is older or has other mounts.
        if !cwd.deleted && !cwd.foreign && place.worktree.is_none() {
            self.0.borrow_mut().insert(text, place.clone());
        }
        Ok(place)
    }
}

/// A repository of dotfiles does not make all of the home directory a worktree.
pub fn worktree_around(directory: &Path) -> Option<PathBuf> {
    let root = workspace::root(directory);
    (root.join(".git").symlink_metadata().is_ok() && check_not_home(root).is_ok()).then(|| root.to_owned())
}

/// Puts a tree that has left its directory, as databases do, under the worktree that it was started in.
///
/// That is known only from its variables, which are never shown. So they merely choose among the worktrees that some
/// other tree, or the caller, is in.
pub fn gather(trees: &mut [Tree], started_in: impl Fn(&Tree) -> Option<Text>) {
    let own = workspace::current_directory().ok().and_then(|directory| worktree_around(&directory));
    let listed = trees.iter().filter_map(|tree| Some((tree.worktree.clone()?, tree.worktree_deleted)));
    let known: BTreeSet<(Text, bool)> = listed.chain(own.map(|own| (own.into(), false))).collect();
    for tree in trees.iter_mut().filter(|tree| tree.worktree.is_none()) {
        let Some(start) = started_in(tree) else { continue };
        let around = worktree_around(start.as_path()).filter(|_| start.as_path().exists());
        let holds_it = |(worktree, is_deleted): &&(Text, bool)| match &around {
            Some(around) => !is_deleted && around == worktree.as_path(),
            None => *is_deleted && start.as_path().starts_with(worktree.as_path()),
        };
        if let Some((worktree, is_deleted)) = known.iter().find(holds_it) {
            (tree.worktree, tree.worktree_deleted) = (Some(worktree.clone()), *is_deleted);
        }
    }
}
