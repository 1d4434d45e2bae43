//! What a leader is started with, and the **gate**, at which it waits before `exec` until tenure is ready. The
//! platform's `Program` makes the process.

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};

use tenure_proto::{Pid, Text};

const DEFAULT_PATH: &[u8] = b"/usr/local/bin:/usr/bin:/bin";

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// Replacements for stdin, stdout and stderr. The leader inherits those that are `None`.
#[derive(Debug, Default)]
pub struct Stdio {
    pub files: [Option<File>; 3],
    /// Make stdin the controlling terminal. Needs a new session.
    pub is_terminal: bool,
}

/// Why the command never ran.
#[derive(Debug)]
pub enum Failure {
    NotFound(io::Error),
    NotExecutable(io::Error),
    /// Its directory, session, terminal or mark could not be set up.
    Setup(io::Error),
}

/// A leader that has not run anything yet. If this is dropped, or its holder dies, it never will.
pub struct Gate {
    pub pid: Pid,
    pub(crate) key: File,
    pub(crate) verdict: File,
}

/// Becomes readable when the leader has executed the command, failed to, or died.
pub struct Launched(File);

pub fn leak(bytes: &[u8]) -> io::Result<&'static CStr> {
    Ok(Box::leak(CString::new(bytes)?.into_boxed_c_str()))
}

fn key(entry: &[u8]) -> &[u8] {
    entry.split(|&byte| byte == b'=').next().unwrap_or_default()
}

/// The inherited entries as they are, less those that `changes` sets (`K=V`) or removes (`K`).
pub fn environment(clear: bool, changes: &[Text]) -> io::Result<Vec<&'static CStr>> {
    let mut last = std::collections::BTreeMap::new();
    last.extend(changes.iter().map(|change| (key(change.as_bytes()), change.as_bytes())));
    let mut entries = Vec::new();
    // SAFETY: `environ` is null or a null-terminated array of strings, and tenure never changes it.
    unsafe {
        let mut next = environ;
        while !clear && !next.is_null() && !(*next).is_null() {
            entries.push(CStr::from_ptr(*next));
            next = next.add(1);
        }
    }
    entries.retain(|entry| !last.contains_key(key(entry.to_bytes())));
    for change in last.into_values().filter(|change| change.contains(&b'=')) {
        entries.push(leak(change)?);
    }
    Ok(entries)
}

/// Where a program may be, in the order of the `PATH` in `env`.
pub fn candidates(name: &[u8], env: &[&CStr]) -> io::Result<Vec<*const c_char>> {
    let mut candidates = Vec::new();
    if name.contains(&b'/') || name.is_empty() {
        candidates.push(leak(name)?.as_ptr());
    } else {
        let path = env.iter().find_map(|entry| entry.to_bytes().strip_prefix(b"PATH=")).unwrap_or(DEFAULT_PATH);
        for directory in path.split(|&byte| byte == b':') {
            let directory = if directory.is_empty() { b"." } else { directory };
            candidates.push(leak(&[directory, b"/", name].concat())?.as_ptr());
        }
    }
    Ok(candidates)
}

impl Gate {
    pub fn open(mut self) -> Launched {
        // A leader that was killed meanwhile is reaped like any other.
        let _ = super::fd::persist(|| self.key.write(&[0]));
        Launched(self.verdict)
    }
}

impl Launched {
    /// `None` until it is known.
    pub fn verdict(&mut self) -> Option<Result<(), Failure>> {
        let mut verdict = [0; 2];
        let length = self.0.read(&mut verdict).ok()?;
        let error = io::Error::from_raw_os_error(verdict[1].into());
        Some(match (length, verdict[0]) {
            (0, _) => Ok(()),
            (_, 127) => Err(Failure::NotFound(error)),
            (_, 126) => Err(Failure::NotExecutable(error)),
            _ => Err(Failure::Setup(error)),
        })
    }
}

impl AsFd for Launched {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
