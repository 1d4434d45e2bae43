//! Learning which files in some directories have changed, through one descriptor however many files there are.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};

pub struct Notices(OwnedFd);

impl Notices {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// From now on, a file in `directory` is noticed when it is written, closed by its last writer, or taken away.
    pub fn add(&self, directory: &Path) -> io::Result<()> {
        let events = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE | WatchFlags::MOVED_FROM | WatchFlags::DELETE;
        Ok(inotify::add_watch(&self.0, directory, events).map(drop)?)
    }

    /// Waits for changes, and calls `each` with a batch of names. `None` means that anything may have changed.
    pub fn take(&self, mut each: impl FnMut(Option<&str>)) {
        super::Poll::default().readable(&self.0).wait();
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(&self.0, &mut buffer);
        while let Ok(event) = reader.next() {
            each(event.file_name().and_then(|name| name.to_str().ok()));
            if reader.is_buffer_empty() {
                break;
            }
        }
    }
}
