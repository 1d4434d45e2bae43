//! Finding and ending strays (processes left in a directory), and removing a worktree.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_ops as ops;
use tenure_proto::{Text, answer};

use crate::plan::span;
use crate::report::os_string;
use crate::{Outcome, Reason, Report, Result};

/// Where to look for [strays](Stray). Any path converts to one.
#[derive(Debug, Clone)]
#[must_use]
pub struct Sweep {
    directory: Text,
    only_deleted: bool,
    grace: Option<Duration>,
}

impl Sweep {
    /// Looks at or under this directory, which may have been deleted.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self { directory: directory.as_ref().into(), only_deleted: false, grace: None }
    }

    /// Whether to leave out processes whose directory still exists.
    pub fn only_deleted(self, only_deleted: bool) -> Self {
        Self { only_deleted, ..self }
    }

    /// For [`end_strays`], the time from TERM to KILL. The default is 5 s.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(span(grace).0), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Sweep {
    fn from(directory: P) -> Self {
        Self::new(directory)
    }
}

/// What a sweep found.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Swept {
    /// The strays.
    pub strays: Vec<Stray>,
    /// How many of the user's processes could not be checked.
    pub unreadable: usize,
}

/// A process whose working directory is in the swept directory, and that would still run if that directory's jobs were
/// stopped. The user's own shell is an example.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stray {
    /// Its process id.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: OsString,
    /// Its command line.
    pub argv: Vec<OsString>,
    /// Its working directory.
    pub directory: PathBuf,
    /// Whether its working directory has been deleted.
    pub deleted: bool,
    /// The id of the job that it belongs to, if any.
    pub job: Option<String>,
    /// If it was to be ended: [`Empty`](Outcome::Empty) if it has gone, else [`Survivors`](Outcome::Survivors).
    pub outcome: Option<Outcome>,
    /// If it survived, why.
    pub reason: Option<Reason>,
}

impl Swept {
    fn new(swept: answer::Swept) -> Self {
        let stray = |stray: answer::Stray| Stray {
            pid: stray.pid,
            name: os_string(&stray.name),
            argv: stray.argv.iter().map(os_string).collect(),
            directory: stray.cwd.as_path().to_owned(),
            deleted: stray.deleted,
            job: stray.job.map(|job| job.to_string()),
            outcome: stray.outcome,
            reason: stray.reason,
        };
        Self { strays: swept.strays.into_iter().map(stray).collect(), unreadable: swept.unreadable }
    }
}

/// Lists the strays in a directory, and signals nothing. This process and its ancestors are never among them.
///
/// ```
/// # tenure::helper_main();
/// let directory = tempfile::tempdir()?;
/// let mut squatter = std::process::Command::new("sleep").arg("600").current_dir(&directory).spawn()?;
/// let swept = tenure::strays(&directory);
/// squatter.kill()?;
/// assert_eq!(swept?.strays[0].pid, squatter.id());
/// # Ok::<(), std::io::Error>(())
/// ```
pub fn strays(sweep: impl Into<Sweep>) -> Result<Swept> {
    let sweep = sweep.into();
    Ok(Swept::new(ops::strays(&sweep.directory, sweep.only_deleted)?))
}

/// Ends the strays in a directory, whoever started them. It refuses a directory that is or holds the user's home.
pub fn end_strays(sweep: impl Into<Sweep>) -> Result<Swept> {
    let sweep = sweep.into();
    Ok(Swept::new(ops::end_strays(&sweep.directory, sweep.only_deleted, sweep.grace)?))
}

/// What to do about strays in the worktree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Occupants {
    /// Fail, before anything has been stopped.
    #[default]
    Refuse,
    /// Remove the worktree, and leave them running.
    Leave,
    /// End them.
    End,
}

impl Occupants {
    fn for_ops(self) -> ops::Occupants {
        match self {
            Self::Refuse => ops::Occupants::Refuse,
            Self::Leave => ops::Occupants::Leave,
            Self::End => ops::Occupants::End,
        }
    }
}

/// Which git worktree to remove, and how. Any path converts to one.
#[derive(Debug, Clone)]
#[must_use]
pub struct Removal {
    worktree: Text,
    force: u8,
    occupants: Occupants,
    grace: Option<Duration>,
}

impl Removal {
    /// Removes the worktree at this path.
    pub fn new(worktree: impl AsRef<Path>) -> Self {
        Self { worktree: worktree.as_ref().into(), force: 0, occupants: Occupants::default(), grace: None }
    }

    /// How many times to give git `--force`: 1 to lose changes, 2 to ignore a lock as well.
    pub fn force(self, force: u8) -> Self {
        Self { force, ..self }
    }

    /// What to do about strays in it. The default is to refuse.
    pub fn occupants(self, occupants: Occupants) -> Self {
        Self { occupants, ..self }
    }

    /// The time from the first signal to KILL, in place of each job's own.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: Some(span(grace).0), ..self }
    }
}

impl<P: AsRef<Path>> From<P> for Removal {
    fn from(worktree: P) -> Self {
        Self::new(worktree)
    }
}

/// What the removal of a worktree did.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// The worktree's canonical path.
    pub path: PathBuf,
    /// A report for each job that was ended.
    pub jobs: Vec<Report>,
    /// The strays that were left in it, or ended.
    pub occupants: Swept,
}

/// Ends the jobs whose workspace or starting directory is in a git worktree, and has git remove it.
///
/// What git would refuse ([`Code::Git`](crate::Code::Git)) and strays ([`Code::Occupied`](crate::Code::Occupied)) are
/// looked for first, so that a refusal ends no job.
pub fn remove_worktree(removal: impl Into<Removal>) -> Result<Removed> {
    let Removal { worktree, force, occupants, grace } = removal.into();
    let removed = ops::remove_worktree(&worktree, force, occupants.for_ops(), grace, &mut |_| {})?;
    Ok(Removed {
        path: removed.removed.as_path().to_owned(),
        jobs: removed.stopped.jobs.into_iter().map(Report::new).collect(),
        occupants: Swept::new(removed.occupants),
    })
}
