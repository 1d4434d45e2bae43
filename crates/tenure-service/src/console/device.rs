//! What a job reads from: a terminal, or a pipe.

use std::fs::File;
use std::io::Write;

use tenure_os::portable::{AsFd, BorrowedFd};
use tenure_os::procfs::{self, Family};
use tenure_os::pty::Pty;
use tenure_os::{Stdio, fd, me, readers};
use tenure_proto::{Code, Context, Result, Service};

use super::Emulator;

pub enum Device {
    Terminal(Pty, Box<Emulator>),
    /// `None` once it has been closed.
    Pipe(Option<File>),
}

impl Device {
    /// Also gives the command's side. `None` for a job that takes no input.
    pub fn open(service: &Service) -> Result<Option<(Self, Stdio)>> {
        if let Some(size) = service.window() {
            let (pty, stdio) =
                Pty::open(size, None).context(Code::Unsupported, || "cannot make a terminal".to_owned())?;
            return Ok(Some((Self::Terminal(pty, Box::new(Emulator::new(size))), stdio)));
        }
        let pipe = || fd::pipe().and_then(|(read, write)| fd::set_blocking(&read, true).map(|()| (read, write)));
        let pipe = service.takes_input().then(pipe).transpose().system("cannot make a pipe")?;
        Ok(pipe.map(|(read, write)| {
            (Self::Pipe(Some(write)), Stdio { files: [Some(read), None, None], is_terminal: false })
        }))
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Terminal(pty, _) => Some(pty.as_fd()),
            Self::Pipe(pipe) => pipe.as_ref().map(AsFd::as_fd),
        }
    }

    /// Whether one of this process's descendants is waiting to read it.
    pub fn is_awaited(&self) -> bool {
        let members = || Some(Family::new().ok()?.descendants(&procfs::stat(me::pid()).ok()?));
        self.fd().is_some_and(|input| readers::is_awaited(input, &members().unwrap_or_default()))
    }

    pub fn emulator(&self) -> Option<&Emulator> {
        if let Self::Terminal(_, emulator) = self { Some(emulator) } else { None }
    }

    /// Writes what fits. `None` if nothing ever will.
    pub fn write(&mut self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Terminal(pty, _) => Some(pty.write(bytes)),
            Self::Pipe(pipe) => match pipe.as_ref()?.write(bytes) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => Some(0),
                written => written.inspect_err(|_| *pipe = None).ok(),
            },
        }
    }
}
