//! Reaching the records, FIFOs and barriers that were deleted while they were in use.
//!
//! The processes that use such a file still have it open, so it can be opened again through `/proc`. The process is not
//! trusted. Instead the file is checked: it must belong to this user, and have had exactly that name in this state
//! directory. It is then used like any other.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tenure_os::deleted::{self, DeletedFile};
use tenure_os::{Open, me, procfs};
use tenure_proto::{JobId, Pid};

use crate::Store;
use crate::presence::{Numbering, is_any_held, is_refused};

/// What a look at every process of this user gave.
#[derive(Default)]
pub(crate) struct Found {
    pub files: Vec<DeletedFile>,
    /// Why there may be more.
    pub doubt: Option<String>,
}

/// Only tenure's own processes hold records. This narrows a search, and proves nothing.
fn may_hold_record(pid: Pid) -> io::Result<bool> {
    procfs::stat(pid).map(|stat| stat.is_alive() && stat.name.as_bytes().starts_with(b"tenure"))
}

impl Store {
    fn former(&self, directory: &str) -> PathBuf {
        self.canonical().join(directory)
    }

    fn search(&self, directory: &str, may_hold: impl Fn(Pid) -> io::Result<bool>) -> Found {
        let (former, mut found) = (self.former(directory), Found::default());
        let pids = procfs::pids().inspect_err(|error| found.doubt = Some(format!("/proc cannot be read ({error})")));
        for pid in pids.unwrap_or_default() {
            match may_hold(pid).and_then(|may| if may { deleted::held_by(pid, &former) } else { Ok(Vec::new()) }) {
                Ok(files) => found.files.extend(files),
                Err(error) if procfs::is_gone(&error) => {}
                // Another user's, or one that is exiting.
                Err(error)
                    if error.kind() == io::ErrorKind::PermissionDenied
                        && (procfs::uid(pid) != Some(me::uid()) || !is_hidden_for_good(pid, &former)) => {}
                Err(error) => found.doubt = Some(format!("process {pid} cannot be looked into ({error})")),
            }
        }
        found
    }

    /// The ids of the deleted records that are still open, which [`open_lost`](Self::open_lost) then reaches at once.
    pub(crate) fn search_for_records(&self) -> (Vec<JobId>, Option<String>) {
        let Found { files, doubt } = self.search("live", may_hold_record);
        let mut known = self.lost();
        known.clear();
        for file in files {
            if let Ok(job) = file.name.parse() {
                known.entry(job).or_default().push(file);
            }
        }
        (known.keys().cloned().collect(), doubt)
    }

    /// Where numbers are refused, [`open_lost`](Self::open_lost) reaches only what a search has seen.
    pub(crate) fn search_if_refused(&self) {
        if is_refused(&is_any_held(self.numbering().jobs())) {
            self.search_for_records();
        }
    }

    /// The running jobs whose files were moved away, and where to. Nothing proves that they were this directory's, so this
    /// is a reason for doubt and never for a request.
    pub(crate) fn moved_jobs(&self) -> BTreeMap<JobId, PathBuf> {
        let (numbering, former) = (self.numbering(), self.former("live"));
        // Here, or in another state directory that happens to share our numbers.
        let is_at_home = |directory: &Path| {
            ["live", "done", "fifo"].iter().any(|name| directory.ends_with(name))
                && directory.parent().is_some_and(|home| Numbering::of(home) == numbering)
        };
        let moved = |path: PathBuf| {
            let job: JobId = path.file_name()?.to_str()?.parse().ok()?;
            let number = numbering.job(&job);
            (!is_at_home(path.parent()?) && is_any_held(number..number + 1).ok()?).then_some((job, path))
        };
        let holders =
            procfs::pids().unwrap_or_default().into_iter().filter(|&pid| may_hold_record(pid).unwrap_or(false));
        holders.flat_map(|pid| deleted::open_paths(pid, &former).unwrap_or_default()).filter_map(moved).collect()
    }

    /// The deleted record of a job that is still held. Fails with `NotFound` if there is none.
    pub(crate) fn open_lost(&self, job: &JobId) -> io::Result<File> {
        let number = self.numbering().job(job);
        match self.open_found(job) {
            Err(error) if procfs::is_gone(&error) && is_any_held(number..number + 1).unwrap_or(false) => {}
            opened => return opened,
        }
        let doubt = self.search_for_records().1;
        self.open_found(job).map_err(|error| match doubt {
            Some(doubt) if is_any_held(number..number + 1).unwrap_or(true) => {
                io::Error::other(format!("it was deleted, and {doubt}"))
            }
            _ => error,
        })
    }

    fn open_found(&self, job: &JobId) -> io::Result<File> {
        let places = self.lost().get(job).cloned().unwrap_or_default();
        self.open_any(&places, "live", Open::Read)
    }

    fn open_any(&self, places: &[DeletedFile], directory: &str, how: Open) -> io::Result<File> {
        for place in places {
            match place.open(&self.former(directory), how) {
                // A process that is exiting refuses.
                Err(error) if procfs::is_gone(&error) || error.kind() == io::ErrorKind::PermissionDenied => {}
                opened => return opened,
            }
        }
        Err(io::ErrorKind::NotFound.into())
    }

    /// The deleted FIFO of a job, if `keeper` listens on it. Fails with `NotFound` otherwise.
    pub(crate) fn call_lost(&self, job: &JobId, keeper: Pid) -> io::Result<File> {
        let mut places = deleted::held_by(keeper, &self.former("fifo")).unwrap_or_default();
        places.retain(|place| place.name == job.as_str());
        self.open_any(&places, "fifo", Open::Call)
    }

    /// Any program that has the library may hold one.
    pub(crate) fn lost_barriers(&self) -> Vec<File> {
        let places = self.search("barriers", |_| Ok(true)).files;
        places.chunks(1).filter_map(|place| self.open_any(place, "barriers", Open::Read).ok()).collect()
    }
}

/// A process refuses to be looked into while it exits, which it has soon done.
fn is_hidden_for_good(pid: Pid, directory: &Path) -> bool {
    procfs::stat(pid).is_ok_and(|stat| stat.is_alive() && stat.rss_bytes() > 0)
        && deleted::held_by(pid, directory).is_err_and(|error| !procfs::is_gone(&error))
}
