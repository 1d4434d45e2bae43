//! A listening Unix socket that only this user can connect to, at a path of any length.

use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use rustix::fs::{self, Mode};
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix};

use crate::os::files::{shorten, socket};

/// The socket's file. Dropping this removes it, unless another has taken its place.
pub struct Endpoint {
    path: PathBuf,
    inode: (u64, u64),
}

fn inode(path: &Path) -> io::Result<(u64, u64)> {
    path.symlink_metadata().map(|found| (found.dev(), found.ino()))
}

fn remove_if_stale(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.file_type().is_socket() {
        return Err(io::Error::other("it exists, and is not a socket"));
    }
    let (_handle, name) = shorten(path)?;
    match net::connect(socket()?, &SocketAddrUnix::new(name)?) {
        Err(Errno::CONNREFUSED) => std::fs::remove_file(path),
        Ok(()) | Err(Errno::AGAIN) => Err(io::Error::other("a server is listening there")),
        Err(error) => Err(error.into()),
    }
}

impl Endpoint {
    /// Whether the calls are allowed at all. They are tried on a path that cannot exist.
    pub fn is_possible() -> bool {
        let nowhere = "/dev/null/socket";
        let got_there = |error: io::Error| error.kind() == io::ErrorKind::NotADirectory;
        UnixListener::bind(nowhere).is_err_and(got_there) && UnixStream::connect(nowhere).is_err_and(got_there)
    }

    /// The file appears with mode 0600 and already listening. Only a socket that nobody listens on is replaced.
    /// The listener does not block.
    pub fn listen(path: &Path) -> io::Result<(Self, UnixListener)> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let (_handle, directory) = shorten(parent.unwrap_or(Path::new(".")))?;
        let draft = directory.join(format!(".tenure-{:x}", super::random()));
        let listener = socket()?;
        net::bind(&listener, &SocketAddrUnix::new(&draft)?)?;
        let publish = || {
            fs::chmod(&draft, Mode::from(0o600))?;
            net::listen(&listener, 128)?;
            // Unlike a rename, a link never replaces anything.
            std::fs::hard_link(&draft, path).or_else(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => remove_if_stale(path).and_then(|()| std::fs::hard_link(&draft, path)),
                _ => Err(error),
            })?;
            inode(&draft)
        };
        let published = publish();
        let _ = std::fs::remove_file(&draft);
        Ok((Self { path: path.to_owned(), inode: published? }, listener.into()))
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if inode(&self.path).is_ok_and(|found| found == self.inode) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
