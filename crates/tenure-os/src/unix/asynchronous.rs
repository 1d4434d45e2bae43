//! The parts of tokio that differ by platform.

use std::fs::File;
use std::future::poll_fn;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::task::Poll;

use tokio::io::Interest;
use tokio::net::unix::pipe::{Receiver, Sender};
#[cfg(feature = "tokio-process")]
use tokio::process::{ChildStderr, ChildStdout};

/// Returns when one of these is readable, or its other end has gone.
pub async fn any_readable(fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    // Registered afresh each time, so there is no old readiness to clear. They are never read, so need not be pipes.
    let fds = fds.iter().map(|fd| Receiver::from_owned_fd_unchecked(fd.try_clone_to_owned()?));
    let fds = fds.collect::<io::Result<Vec<_>>>()?;
    // A FIFO's writer sees its end as an error.
    let interest = Interest::READABLE | Interest::ERROR;
    let mut waits: Vec<_> = fds.iter().map(|fd| Box::pin(fd.ready(interest))).collect();
    poll_fn(|context| {
        let woken = waits.iter_mut().map(|wait| wait.as_mut().poll(context)).find(Poll::is_ready);
        woken.unwrap_or(Poll::Pending).map_ok(drop)
    })
    .await
}

/// The write end of a pipe of [`fd::pipe`](crate::fd::pipe).
pub struct PipeWriter(Sender);

impl PipeWriter {
    pub fn new(pipe: File) -> io::Result<Self> {
        Sender::from_file_unchecked(pipe).map(Self)
    }

    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.0.writable().await.and_then(|()| self.0.try_write(bytes)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }
}

/// Takes a child's output pipes back from the runtime.
#[cfg(feature = "tokio-process")]
pub fn into_fds(
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
) -> io::Result<[Option<std::os::fd::OwnedFd>; 2]> {
    Ok([stdout.map(ChildStdout::into_owned_fd).transpose()?, stderr.map(ChildStderr::into_owned_fd).transpose()?])
}

pub struct Listener(tokio::net::UnixListener);

impl Listener {
    pub fn new(listener: UnixListener) -> io::Result<Self> {
        tokio::net::UnixListener::from_std(listener).map(Self)
    }

    /// The stream does not block.
    pub async fn accept(&self) -> io::Result<UnixStream> {
        self.0.accept().await?.0.into_std()
    }
}
