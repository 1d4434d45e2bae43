//! Finding the state directory, and the primitives that its parts share.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tenure_os::deleted::DeletedFile;
use tenure_os::{Dir, Open, portable};
use tenure_proto::{Code, Context, Error, JobId, Result, Text};

use crate::presence::{Numbering, is_any_held};
use crate::workspace;

#[derive(Clone)]
pub struct Store {
    pub(crate) dir: Arc<Dir>,
    place: Arc<Place>,
}

struct Place {
    path: PathBuf,
    canonical: OnceLock<PathBuf>,
    /// Where the last search saw each deleted record.
    lost: Mutex<BTreeMap<JobId, Vec<DeletedFile>>>,
}

fn canonical(path: &Path) -> PathBuf {
    workspace::canonical(path).unwrap_or_else(|_| path.to_owned())
}

/// Whether jobs seem to be running that were recorded at this path, whatever is there now.
fn is_in_use(path: &Path) -> bool {
    is_any_held(Numbering::of(&canonical(path)).jobs()).unwrap_or(false)
}

/// Where the state may be, best first. `XDG_RUNTIME_DIR` and `TMPDIR` play no part: MCP clients strip them, and their
/// jobs must still be seen from the user's shell.
fn candidates() -> Vec<PathBuf> {
    if let Some(chosen) = std::env::var_os("TENURE_HOME").filter(|value| !value.is_empty()).map(PathBuf::from) {
        // Without its trailing slash, which would make the kernel follow a symlink.
        return vec![std::path::absolute(&chosen).unwrap_or(chosen).components().collect()];
    }
    portable::state_directories()
}

impl Store {
    /// The directory that new jobs go to.
    pub fn for_writing() -> Result<Self> {
        let candidates = candidates();
        Self::at(&candidates[0]).or_else(|error| {
            // Only a name that someone else has taken sends us elsewhere.
            let taken = Dir::private(&candidates[0], false).is_err_and(|error| error.kind() != io::ErrorKind::NotFound);
            candidates.get(1).filter(|_| taken).map_or(Err(error), |fallback| Self::at(fallback))
        })
    }

    /// Makes the directory that new jobs go to. One that is there is not locked: the kernel would go through every job's lock.
    pub fn prepare() -> Result<()> {
        let path = &candidates()[0];
        let is_writable = || path.metadata().is_ok_and(|found| !found.permissions().readonly());
        if Self::open(path, false).is_ok() && is_writable() { Ok(()) } else { Self::for_writing().map(drop) }
    }

    /// Makes the directory if need be.
    pub fn at(path: &Path) -> Result<Self> {
        Self::open(path, true).map_err(|cause| unusable(path, &cause))
    }

    /// Every directory that may hold jobs. Fails if there is a place to look and none can be used.
    pub fn for_reading() -> Result<Vec<Self>> {
        match Self::survey()? {
            (stores, Some(doubt)) if stores.is_empty() => Err(doubt),
            (stores, _) => Ok(stores),
        }
    }

    /// As [`for_reading`](Self::for_reading), and why a directory that may hold jobs too could not be opened.
    pub fn survey() -> Result<(Vec<Self>, Option<Error>)> {
        let (mut stores, mut errors, mut doubt) = (Vec::new(), Vec::new(), None);
        let candidates = candidates();
        for path in &candidates {
            let opened = match Self::open(path, false) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !is_in_use(path) => continue,
                // It was deleted under its jobs, which will leave their reports in the new one.
                Err(error) if error.kind() == io::ErrorKind::NotFound => Self::open(path, true),
                opened => opened,
            };
            match opened {
                Ok(store) => stores.push(store),
                Err(cause) => {
                    errors.push(unusable(path, &cause));
                    // Jobs are never recorded in one that is someone else's, or that we turned down ourselves.
                    if (cause.raw_os_error().is_some() && Dir::is_own(path)) || is_in_use(path) {
                        doubt = errors.last().cloned();
                    }
                }
            }
        }
        if errors.len() == candidates.len() { Err(errors.remove(0)) } else { Ok((stores, doubt)) }
    }

    fn open(path: &Path, create: bool) -> io::Result<Self> {
        let place = Place { path: path.into(), canonical: OnceLock::new(), lost: Mutex::default() };
        Ok(Self { dir: Arc::new(Dir::private(path, create)?), place: Arc::new(place) })
    }

    /// The directory that has taken this one's place, if this one was deleted. It is never made here: that would bring
    /// back what someone is removing.
    pub fn successor(&self) -> Option<Self> {
        let dir = (!self.dir.is_at(self.path())).then(|| Dir::private(self.path(), false).ok())??;
        Some(Self { dir: Arc::new(dir), place: self.place.clone() })
    }

    pub(crate) fn canonical(&self) -> &Path {
        self.place.canonical.get_or_init(|| canonical(self.path()))
    }

    pub(crate) fn numbering(&self) -> Numbering {
        Numbering::of(self.canonical())
    }

    pub(crate) fn lost(&self) -> MutexGuard<'_, BTreeMap<JobId, Vec<DeletedFile>>> {
        self.place.lost.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn path(&self) -> &Path {
        &self.place.path
    }

    pub(crate) fn checked<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| unusable(self.path(), &cause))
    }

    /// Runs `action`, and again after making `directory` if that was missing.
    pub(crate) fn within<T>(&self, directory: &str, action: impl Fn(&Dir) -> io::Result<T>) -> io::Result<T> {
        match action(&self.dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.dir.make_directory(directory)?;
                action(&self.dir)
            }
            done => done,
        }
    }

    /// Makes a file appear at once, whole and locked. The lock lasts while any copy of the returned file is open.
    pub(crate) fn publish(&self, directory: &str, name: &str, contents: &[u8]) -> io::Result<File> {
        let draft = format!("{directory}/.{name}");
        let mut file = self.within(directory, |dir| dir.open(&draft, Open::New))?;
        let published = (|| {
            portable::try_lock(&file)?;
            file.write_all(contents)?;
            self.dir.rename(&draft, &format!("{directory}/{name}"))
        })();
        published.inspect_err(|_| drop(self.dir.remove(&draft))).map(|()| file)
    }

    /// The path of a private file, and whether this call made it. Of several at once, one does.
    pub fn write_once(&self, directory: &str, name: &str, make: fn() -> Result<Vec<u8>>) -> Result<(PathBuf, bool)> {
        let _turn = self.turn(directory, Duration::from_secs(10))?;
        let is_new = !self.checked(self.published(directory))?.iter().any(|other| other == name);
        if is_new {
            // A writer that was killed leaves its draft.
            let _ = self.dir.remove(&format!("{directory}/.{name}"));
            self.checked(self.publish(directory, name, &make()?).and_then(|file| file.sync_all()))?;
        }
        Ok((self.path().join(directory).join(name), is_new))
    }

    /// The names that have been published in a directory.
    pub(crate) fn published(&self, directory: &str) -> io::Result<Vec<String>> {
        self.dir.list_where(directory, |name| !name.starts_with('.'))
    }

    /// Takes turns with other processes at `task`, until the returned file is dropped.
    pub fn turn(&self, task: &str, patience: Duration) -> Result<File> {
        self.lock(task, patience, File::try_lock)
    }

    pub(crate) fn lock(
        &self,
        task: &str,
        patience: Duration,
        try_lock: fn(&File) -> Result<(), TryLockError>,
    ) -> Result<File> {
        let what = || format!("cannot lock {task}.lock in {}", Text::from(self.path()));
        let file = self.dir.open(&format!("{task}.lock"), Open::Lock).context(Code::StateUnusable, what)?;
        let deadline = tenure_os::now() + patience;
        loop {
            match try_lock(&file) {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) if tenure_os::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::new(
                        Code::Timeout,
                        format!("{}: another tenure still holds it; try again", what()),
                    ));
                }
                Err(TryLockError::Error(cause)) => return Err(cause).context(Code::StateUnusable, what),
            }
        }
    }
}

/// Whether the file's publisher, or a process that it shared the file with, is alive. True when in doubt.
pub(crate) fn is_held(file: &File) -> bool {
    portable::is_locked(file)
}

fn unusable(path: &Path, cause: &io::Error) -> Error {
    let mut error =
        Error::io(Code::StateUnusable, &format!("cannot use the state directory {}", Text::from(path)), cause);
    error.message.push_str("; set TENURE_HOME to a directory of your own");
    error
}
