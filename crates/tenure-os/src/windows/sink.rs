//! Writing to a handle without being held up by its reader. A write that may block is left to a thread.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use tenure_proto::Moment;
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::Storage::FileSystem::FILE_TYPE_DISK;
use windows_sys::Win32::System::IO::CancelSynchronousIo;

use super::handle::{AsFd, lock, raw};
use super::{Poll, fd, now, poll};

/// Callers take it that a short write to a pipe with room is done when the call returns.
const PATIENCE: Duration = Duration::from_secs(1);
/// A reader that has once taken this long is not waited for again.
const SLOW: Duration = Duration::from_millis(250);

/// The handles on which a call may be waiting.
static BUSY: Mutex<Vec<usize>> = Mutex::new(Vec::new());

pub(super) fn is_busy(handle: HANDLE) -> bool {
    lock(&BUSY).contains(&handle.addr())
}

pub(super) fn while_busy<T>(file: &File, call: impl FnOnce(&File) -> T) -> T {
    lock(&BUSY).push(raw(file).addr());
    let result = call(file);
    lock(&BUSY).retain(|&handle| handle != raw(file).addr());
    result
}

struct Writer {
    thread: JoinHandle<()>,
    pieces: Sender<Vec<u8>>,
    results: Receiver<io::Result<usize>>,
}

impl Writer {
    fn start(file: Arc<File>) -> io::Result<Self> {
        let ((pieces, queue), (answers, results)) = (mpsc::channel::<Vec<u8>>(), mpsc::channel());
        let thread = std::thread::Builder::new().spawn(move || {
            for piece in queue {
                let result = (&*file).write_all(&piece).map(|()| piece.len());
                let mut busy = lock(&BUSY);
                busy.retain(|&handle| handle != raw(&*file).addr());
                let _ = answers.send(result);
                drop(busy);
                poll::nudge();
            }
            drop(file);
            poll::nudge();
        })?;
        Ok(Self { thread, pieces, results })
    }
}

pub struct Sink {
    file: Arc<File>,
    /// Whether a write is sure not to block.
    is_direct: bool,
    writer: Option<Writer>,
    is_waiting: bool,
    is_slow: bool,
}

impl Sink {
    pub fn new(file: File) -> Self {
        let is_direct = fd::kind(&file) == FILE_TYPE_DISK;
        Self { file: Arc::new(file), is_direct, writer: None, is_waiting: false, is_slow: false }
    }

    /// For a runtime's thread, which cannot wait even a moment for a write to finish.
    #[cfg(feature = "tokio")]
    pub(super) fn without_patience(file: File) -> Self {
        let mut sink = Self::new(file);
        sink.is_slow = true;
        sink
    }

    /// For a pipe between two threads, which holds far more than they ever say. What was written must be there before the
    /// waker is used.
    pub fn own(file: File) -> Self {
        let mut sink = Self::new(file);
        sink.is_direct = true;
        sink
    }

    /// Gives how much has been written, which may be nothing yet. The next call must then begin with the same bytes.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if bytes.is_empty() {
            return Ok(0);
        }
        let writer = match &mut self.writer {
            Some(writer) => writer,
            None if self.is_direct => return (&*self.file).write(bytes).inspect(|_| poll::nudge()),
            None => self.writer.insert(Writer::start(self.file.clone())?),
        };
        let began = now();
        let is_new = !std::mem::replace(&mut self.is_waiting, true);
        if is_new {
            lock(&BUSY).push(raw(&*self.file).addr());
            writer.pieces.send(bytes.to_vec()).map_err(io::Error::other)?;
        }
        let result = writer.results.recv_timeout(if is_new && !self.is_slow { PATIENCE } else { Duration::ZERO });
        self.is_slow |= began.until(now()) >= SLOW;
        self.is_waiting = result.is_err();
        result.unwrap_or(Ok(0))
    }

    /// Writes everything, or fails at the deadline.
    pub fn write_by(&mut self, bytes: &[u8], deadline: Moment) -> io::Result<()> {
        let mut sent = self.write(bytes)?;
        while sent < bytes.len() {
            if !Poll::default().writable(&*self).until(deadline).wait().has(&*self) {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "nobody is reading"));
            }
            sent += self.write(&bytes[sent..])?;
        }
        Ok(())
    }
}

impl Drop for Sink {
    /// A write that is stuck would keep the handle open.
    fn drop(&mut self) {
        if let Some(writer) = self.writer.as_ref().filter(|_| self.is_waiting)
            && writer.results.recv_timeout(SLOW).is_err()
        {
            // SAFETY: the thread's handle is open.
            unsafe { CancelSynchronousIo(writer.thread.as_raw_handle()) };
        }
    }
}

impl AsFd for Sink {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        self.file.as_fd()
    }
}
