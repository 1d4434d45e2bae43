//! Writing to an inherited descriptor without blocking, and without changing its flags, which other processes share.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};

use tenure_proto::Moment;

use super::Poll;

enum Method {
    /// A file, which takes everything.
    Plain,
    /// With the size of a sip, in case the kernel cannot.
    NoWait(usize),
    /// For Linux's terminals, and its pipes before 6.4: poll, then write no more than is sure to fit.
    Sips(usize),
}

pub struct Sink {
    file: File,
    method: Method,
}

impl Sink {
    pub fn new(file: File) -> Self {
        let method = if super::fd::is_pipe_or_socket(&file) {
            Method::NoWait(libc::PIPE_BUF)
        } else if file.is_terminal() {
            Method::NoWait(256)
        } else {
            Method::Plain
        };
        Self { file, method }
    }

    /// For a pipe that tenure made, which does not block.
    pub fn own(file: File) -> Self {
        Self { file, method: Method::Plain }
    }

    /// Writes what fits now, which may be nothing.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match super::fd::persist(|| self.write_once(bytes)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => Ok(0),
            written => written,
        }
    }

    fn write_once(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.method {
            Method::Plain => self.file.write(bytes),
            Method::NoWait(sip) => match crate::os::files::write_no_wait(&self.file, bytes) {
                Some(written) => written,
                None => {
                    self.method = Method::Sips(sip);
                    self.write_once(bytes)
                }
            },
            Method::Sips(sip) if Poll::default().writable(&self.file).peek().has(&self.file) => {
                self.file.write(&bytes[..bytes.len().min(sip)])
            }
            Method::Sips(_) => Ok(0),
        }
    }

    /// Writes everything, or fails at the deadline.
    pub fn write_by(&mut self, mut bytes: &[u8], deadline: Moment) -> io::Result<()> {
        loop {
            bytes = &bytes[self.write(bytes)?..];
            if bytes.is_empty() {
                return Ok(());
            }
            if super::now() >= deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "nobody is reading"));
            }
            Poll::default().writable(&self.file).until(deadline).wait();
        }
    }
}

impl AsFd for Sink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}
