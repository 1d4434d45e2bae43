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
pub use end::end;
use survey::Survey;
use tenure_os::capabilities::{ORPHANS, PROCESS_TOKENS};
use tenure_os::procfs;
use tenure_proto::leaks::Leaks;
use tenure_proto::{Pid, Result};

use crate::process::target::Target;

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

/// What a user would type to end a process of no job: with its whole tree, if `leaks --all` lists that.
pub fn command_to_end(pid: Pid) -> Option<String> {
    let survey = Survey::new().ok()?;
    let process = survey.table.get(&pid)?;
    if let Some(tree) = procfs::lineage(process, &survey.table).find_map(|above| survey.examine(above, true).ok()?) {
        return Some(format!("tenure leaks --kill {}", tree.token));
    }
    let target = Target::at(pid).ok().filter(|target| target.stat.identity() == process.identity())?;
    PROCESS_TOKENS.is_present().then(|| format!("tenure stop --process {}", target.token(&survey.here)))
}
