//! The parts of tokio that differ by platform.

use std::io;
use std::os::windows::io::BorrowedHandle;

#[cfg(feature = "tokio-process")]
use tokio::process::{ChildStderr, ChildStdout};

use super::{Poll, now, poll};
pub use crate::unsupported::unix_only::Listener;

/// Returns when one of these is readable, or its other end has gone.
pub async fn any_readable(fds: &[BorrowedHandle<'_>]) -> io::Result<()> {
    let began = now();
    while !fds.iter().any(|fd| Poll::default().readable(fd).peek().has(fd)) {
        tokio::time::sleep(poll::tick(began.until(now()))).await;
    }
    Ok(())
}

/// The write end of a pipe of [`fd::pipe`](crate::fd::pipe).
pub struct PipeWriter(crate::Sink);

impl PipeWriter {
    pub fn new(pipe: std::fs::File) -> io::Result<Self> {
        Ok(Self(crate::Sink::without_patience(pipe)))
    }

    pub async fn write_all(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let began = now();
        loop {
            bytes = &bytes[self.0.write(bytes)?..];
            if bytes.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(poll::tick(began.until(now()))).await;
        }
    }
}

/// Takes a child's output pipes back from the runtime.
#[cfg(feature = "tokio-process")]
pub fn into_fds(
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
) -> io::Result<[Option<super::portable::OwnedFd>; 2]> {
    let stdout = stdout.map(ChildStdout::into_owned_handle).transpose()?;
    Ok([stdout, stderr.map(ChildStderr::into_owned_handle).transpose()?])
}
