//! `leaks`: orphaned process trees that are in no job, and that nobody seems to want.
//!
//! A tree is a leak only if there is evidence that it was abandoned, and no sign that it is still wanted. If a fact
//! cannot be found out, the tree counts as wanted.

mod agents;
mod doubts;
mod end;
mod places;
mod survey;
mod wanted;

pub use agents::agent_named;
pub use end::{Pick, end};
use survey::Survey;
use tenure_os::capabilities::ORPHANS;
use tenure_os::procfs;
use tenure_proto::leaks::{Leaks, Tree};
use tenure_proto::{Pid, Result};

/// With `all`, also the orphans that are not called leaks. Signals nothing.
pub fn list(all: bool) -> Result<Leaks> {
    ORPHANS.require("leaks")?;
    let (survey, mut leaks) = (Survey::new()?, Leaks::default());
    for process in survey.table.values() {
        match survey.examine(process, all) {
            Ok(tree) => leaks.trees.extend(tree),
            Err(error) if procfs::is_gone(&error) => {}
            Err(_) => leaks.unreadable += 1,
        }
    }
    places::gather(&mut leaks.trees, |tree| survey.started_in(tree));
    leaks.trees.sort_by_cached_key(|tree| {
        (tree.worktree.is_none(), tree.worktree.clone(), !tree.leak, std::cmp::Reverse(tree.rss_bytes))
    });
    Ok(leaks)
}

/// The leak that a process is part of, if any.
pub fn leak_around(pid: Pid) -> Option<Tree> {
    let survey = Survey::new().ok()?;
    procfs::lineage(survey.table.get(&pid)?, &survey.table).find_map(|above| survey.examine(above, false).ok()?)
}
