//! Files that were deleted, and that a process still has open.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tenure_proto::Pid;

use super::{facts, files, me};
use crate::{HeldNumbers, Open};

/// A holder on the one directory that nobody can delete. All who have this mount of `/proc` see its numbers.
pub fn lasting_numbers() -> io::Result<HeldNumbers> {
    File::open("/proc").map(HeldNumbers)
}

/// Where a deleted file was last seen open. It is a hint: [`open`](Self::open) proves it anew each time.
#[derive(Debug, Clone)]
pub struct DeletedFile {
    pid: Pid,
    number: u32,
    pub name: String,
}

/// The name that a descriptor's file had in `directory`, if it has been deleted from there.
fn former_name(link: impl AsRef<Path>, directory: &Path) -> io::Result<Option<String>> {
    let text = fs::read_link(link)?;
    let name = text.strip_prefix(directory).ok().and_then(|rest| str::from_utf8(rest.as_os_str().as_bytes()).ok());
    Ok(name.and_then(|name| name.strip_suffix(" (deleted)")).filter(|name| !name.contains('/')).map(str::to_owned))
}

/// The files that a process has open, and that were deleted from this canonical directory.
pub fn held_by(pid: Pid, directory: &Path) -> io::Result<Vec<DeletedFile>> {
    let mut found = Vec::new();
    for number in facts::numbered(&format!("/proc/{pid}/fd"))? {
        match former_name(format!("/proc/{pid}/fd/{number}"), directory) {
            Ok(name) => found.extend(name.map(|name| DeletedFile { pid, number, name })),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
            Err(_) => {}
        }
    }
    Ok(found)
}

/// Where the files that a process has open are, or were last. None unless `directory` means to it what it means to us.
pub fn open_paths(pid: Pid, directory: &Path) -> io::Result<Vec<PathBuf>> {
    if !is_same_place(pid, directory)? {
        return Ok(Vec::new());
    }
    let path = |number| {
        let text = fs::read_link(format!("/proc/{pid}/fd/{number}")).ok()?;
        let bytes = text.as_os_str().as_bytes();
        Some(std::ffi::OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)).into())
    };
    Ok(facts::numbered(&format!("/proc/{pid}/fd"))?.into_iter().filter_map(path).collect())
}

/// Whether a path means to that process what it means to us. With a private `/tmp`, the same words name another place.
fn is_same_place(pid: Pid, directory: &Path) -> io::Result<bool> {
    let root =
        File::from(rustix::fs::open(format!("/proc/{pid}/root"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    let inode = |path: &Path| fs::metadata(path).map(|found| (found.dev(), found.ino())).ok();
    let theirs = |path: &Path| inode(&files::path_of(&root).join(path.strip_prefix("/").unwrap_or(path)));
    // The deepest step that both can see. One that only we have may have been made between the two looks.
    for step in directory.ancestors() {
        match (theirs(step), inode(step)) {
            (None, None) => {}
            (None, Some(ours)) => return Ok(theirs(step) == Some(ours)),
            (Some(theirs), ours) => return Ok(Some(theirs) == ours),
        }
    }
    Ok(false)
}

impl DeletedFile {
    /// Opens it to [`Read`](Open::Read) or to [`Call`](Open::Call). Fails with `NotFound` unless it is a file of this
    /// user's that had this name in `directory`.
    pub fn open(&self, directory: &Path, how: Open) -> io::Result<File> {
        // By now the number may be another file's, and merely opening a device can set it off. This opens nothing.
        let link = format!("/proc/{}/fd/{}", self.pid, self.number);
        let handle = File::from(rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let (found, own_link) = (handle.metadata()?, files::path_of(&handle));
        let (is_right_kind, flags) = match how {
            Open::Call => (found.file_type().is_fifo(), OFlags::WRONLY),
            _ => (found.is_file(), OFlags::RDONLY),
        };
        let is_it = is_right_kind
            && found.uid() == me::uid()
            && former_name(&own_link, directory)?.as_ref() == Some(&self.name)
            && is_same_place(self.pid, directory)?;
        if !is_it {
            return Err(io::ErrorKind::NotFound.into());
        }
        match rustix::fs::open(own_link, flags | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()) {
            Err(rustix::io::Errno::NXIO) => Err(io::ErrorKind::NotFound.into()),
            opened => Ok(opened?.into()),
        }
    }
}
