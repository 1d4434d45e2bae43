//! A private directory, held open so that its path may be of any length and cannot be swapped.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{self, AtFlags, Mode, OFlags};

use crate::os::files;
pub use crate::shared::Open;

pub struct Dir(File);

impl Dir {
    /// Opens a directory that is this user's alone, making it if `create` is set.
    pub fn private(path: &Path, create: bool) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let open = || fs::open(path, flags, Mode::empty()).map_err(io::Error::from);
        let opened = open().or_else(|error| {
            if create && error.kind() == io::ErrorKind::NotFound {
                use std::os::unix::fs::DirBuilderExt;
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                return open();
            }
            Err(if path.is_symlink() { io::Error::other("it is a symlink") } else { error })
        });
        let dir = Self(opened?.into());
        let found = dir.0.metadata()?;
        if found.uid() != super::me::uid() {
            return Err(io::Error::other(format!("it belongs to another user (uid {})", found.uid())));
        }
        if found.mode() & 0o077 != 0 {
            // An empty one was made for us. One with other things in it is not ours to change.
            if dir.list(".")?.is_empty() {
                let _ = fs::fchmod(&dir.0, Mode::from_bits_truncate((found.mode() & 0o700) as fs::RawMode));
            } else if found.mode() & 0o022 != 0 {
                return Err(io::Error::other("other users can write to it"));
            }
        }
        if create && found.mode() & 0o200 == 0 {
            return Err(io::Error::other("it is read-only"));
        }
        // systemd-tmpfiles leaves a locked directory alone. A reader takes no lock: the kernel would go through every job's.
        if create {
            let _ = dir.0.try_lock_shared();
        }
        Ok(dir)
    }

    /// Whether there is a directory of this user's at `path`, be it one that cannot be opened.
    pub fn is_own(path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == super::me::uid())
    }

    /// Its device and inode.
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.0.metadata().ok().map(|found| (found.dev(), found.ino()))
    }

    /// False once it has been deleted, or moved away from there.
    pub fn is_at(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok_and(|found| Some((found.dev(), found.ino())) == self.identity())
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    pub fn open(&self, name: &str, how: Open) -> io::Result<File> {
        let flags = match how {
            Open::Read => OFlags::RDONLY,
            Open::New => OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::EXCL,
            Open::Append => OFlags::WRONLY | OFlags::APPEND,
            Open::Lock => OFlags::RDWR | OFlags::CREATE,
            Open::Listen => OFlags::RDWR,
            Open::Call => OFlags::WRONLY,
        };
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        match super::fd::open_at(&self.0, name.as_ref(), flags, Mode::from(0o600)) {
            Err(rustix::io::Errno::NXIO) => Err(io::ErrorKind::NotFound.into()),
            // A file in the FIFO's place would take a request, and nobody would read it.
            Ok(file)
                if matches!(how, Open::Call)
                    && fs::FileType::from_raw_mode(fs::fstat(&file)?.st_mode) != fs::FileType::Fifo =>
            {
                Err(io::ErrorKind::NotFound.into())
            }
            opened => Ok(opened?.into()),
        }
    }

    pub fn make_fifo(&self, name: &str) -> io::Result<()> {
        files::make_fifo(&self.0, name)
    }

    /// Succeeds if it is there already.
    pub fn make_directory(&self, name: &str) -> io::Result<()> {
        match fs::mkdirat(&self.0, name, Mode::from(0o700)) {
            Err(rustix::io::Errno::EXIST) => Ok(()),
            made => Ok(made?),
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        Ok(fs::renameat(&self.0, from, &self.0, to)?)
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        Ok(fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    /// The size, and the time of the last write in milliseconds since 1970.
    pub fn measure(&self, name: &str) -> io::Result<(u64, u64)> {
        let found = fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok((
            found.st_size as u64,
            found.st_mtime.max(0) as u64 * 1000 + (found.st_mtime_nsec as u32 / 1_000_000) as u64,
        ))
    }

    /// The names in a directory below this one. One that is missing is empty.
    pub fn list(&self, name: &str) -> io::Result<Vec<String>> {
        self.list_where(name, |_| true)
    }

    /// As [`list`](Self::list), and only those that are `wanted` are kept in memory.
    pub fn list_where(&self, name: &str, wanted: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let directory = match fs::openat(&self.0, name, flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(Vec::new()),
            opened => opened?,
        };
        let mut names = Vec::new();
        for entry in fs::Dir::new(directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy();
            if name != "." && name != ".." && wanted(&name) {
                names.push(name.into_owned());
            }
        }
        Ok(names)
    }

    /// A short path to something in this directory, for calls that take no descriptor.
    pub fn short_path(&self, name: &str) -> std::path::PathBuf {
        files::path_of(&self.0).join(name)
    }
}
