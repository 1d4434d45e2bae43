//! A private directory, and the files that stand in for FIFOs and `flock`.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek};
use std::os::windows::io::BorrowedHandle;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx, UnlockFileEx,
};
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::handle::{check, raw};
use super::{acl, fd};
pub use crate::shared::Open;

pub struct Dir(PathBuf);

/// A lock here keeps everyone else from the bytes that it covers, so it covers one that no file will have.
fn far_byte() -> OVERLAPPED {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    place
}

fn lock(file: &File, kind: u32) -> io::Result<()> {
    // SAFETY: the call does not wait, so it is done with the structure when it returns.
    check(unsafe { LockFileEx(raw(file), kind | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &mut far_byte()) })
}

/// An exclusive lock that does not keep others from reading the file.
pub fn try_lock(file: &File) -> Result<(), TryLockError> {
    lock(file, LOCKFILE_EXCLUSIVE_LOCK).map_err(|error| {
        match error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32) {
            true => TryLockError::WouldBlock,
            false => TryLockError::Error(error),
        }
    })
}

/// Whether another opener of the file has [locked](try_lock) it. True when in doubt.
pub fn is_locked(file: &File) -> bool {
    // SAFETY: as in `lock`.
    lock(file, 0).and_then(|()| check(unsafe { UnlockFileEx(raw(file), 0, 1, 0, &mut far_byte()) })).is_err()
}

/// Whether the reading end has input, and whether the writing end has lost its reader.
pub(super) fn look_at_fifo(end: BorrowedHandle<'_>) -> (bool, bool) {
    let file = fd::as_file(end);
    if fd::is_writable(end) {
        return (false, !is_locked(&file));
    }
    ((&*file).stream_position().is_ok_and(|read| file.metadata().is_ok_and(|found| read < found.len())), false)
}

impl Dir {
    /// Opens a directory that is this user's alone, making it if `create` is set.
    pub fn private(path: &Path, create: bool) -> io::Result<Self> {
        if create && path.symlink_metadata().is_err() {
            path.parent().map(fs::create_dir_all).transpose()?;
            acl::create(path)
                .or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })?;
        }
        match path.symlink_metadata()?.file_type() {
            kind if kind.is_symlink() => return Err(io::Error::other("it is a link")),
            kind if !kind.is_dir() => return Err(io::ErrorKind::NotADirectory.into()),
            _ => {}
        }
        let (dir, rights) = (Self(path.to_owned()), acl::rights_of_others(path)?);
        // An empty one was made for us. One with other things in it is not ours to change.
        if rights != 0 && dir.list(".")?.is_empty() {
            acl::make_private(path)?;
        } else if acl::can_write(rights) {
            return Err(io::Error::other("other users can write to it"));
        }
        Ok(dir)
    }

    /// Whether jobs of this user's could be in it.
    pub fn is_own(path: &Path) -> bool {
        acl::rights_of_others(path).is_ok()
    }

    /// It is known only by its path.
    pub fn identity(&self) -> Option<(u64, u64)> {
        None
    }

    pub fn is_at(&self, path: &Path) -> bool {
        self.0 == path
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(self.0.clone()))
    }

    pub fn open(&self, name: &str, how: Open) -> io::Result<File> {
        let path = self.0.join(name);
        match how {
            Open::Read => File::open(path),
            Open::New => File::create_new(path),
            Open::Append => File::options()
                .write(true)
                .open(path)
                .and_then(|mut file| file.seek(io::SeekFrom::End(0)).map(|_| file)),
            Open::Lock => super::portable::open_private(&path),
            Open::Listen => File::open(path).and_then(|file| Ok(try_lock(&file).map(|()| file)?)),
            Open::Call => Some(File::options().read(true).append(true).open(path)?)
                .filter(is_locked)
                .ok_or(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn make_fifo(&self, name: &str) -> io::Result<()> {
        self.open(name, Open::New).map(drop)
    }

    /// Succeeds if it is there already. It inherits no rights, since others may be able to read this one.
    pub fn make_directory(&self, name: &str) -> io::Result<()> {
        acl::create(&self.0.join(name)).or_else(|error| if self.0.join(name).is_dir() { Ok(()) } else { Err(error) })
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.0.join(from), self.0.join(to))
    }

    /// Moves it aside first: on some file systems a deleted file keeps its name, unusable, while anyone has it open.
    pub fn remove(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        let aside = path.with_file_name(format!(".gone-{:x}", super::random()));
        fs::rename(path, &aside).and_then(|()| fs::remove_file(aside))
    }

    /// The size, and the time of the last write in milliseconds since 1970.
    pub fn measure(&self, name: &str) -> io::Result<(u64, u64)> {
        let found = self.0.join(name).symlink_metadata()?;
        Ok((
            found.len(),
            found.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        ))
    }

    /// The names in a directory below this one. One that is missing is empty.
    pub fn list(&self, name: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.0.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    pub fn list_where(&self, name: &str, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        Ok(self.list(name)?.into_iter().filter(|name| wanted(name)).collect())
    }

    pub fn short_path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}
