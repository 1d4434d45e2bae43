//! stdin and stdout as one stream.
//!
//! A thread copies each through a pipe of our own, since making them non-blocking would change them for whoever shares
//! them.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};

use tenure_os::{Poll, fd};
use tenure_proto::{Code, Context, Result};
use tokio::io::Join;
use tokio::net::unix::pipe::{self, Receiver, Sender};
use tokio::sync::oneshot;

/// Also gives what is ready once the stream has been dropped and all of it has been written.
pub fn open() -> Result<(Join<Receiver, Sender>, oneshot::Receiver<()>)> {
    let open = |number, name| fd::copy_inherited(number).context(Code::Usage, || format!("cannot use {name}"));
    let (stdin, stdout) = (open(0, "stdin")?, open(1, "stdout")?);
    let connect = || {
        let ((inlet, reader), (writer, outlet), (flush, flushed)) = (pipe::pipe()?, pipe::pipe()?, oneshot::channel());
        let (inlet, outlet) = (inlet.into_blocking_fd()?, outlet.into_blocking_fd()?);
        std::thread::Builder::new().spawn(move || copy(&stdin, &inlet.into()))?;
        std::thread::Builder::new().spawn(move || (copy(&outlet.into(), &stdout), flush.send(())))?;
        io::Result::Ok((tokio::io::join(reader, writer), flushed))
    };
    connect().system("cannot use stdin and stdout")
}

/// Unlike [`io::copy`], it copes with an end that came to us non-blocking.
fn copy(from: &File, to: &File) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = patiently(|| { from }.read(&mut buffer), |poll| poll.readable(from))?;
        if length == 0 {
            return Ok(());
        }
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            rest = &rest[patiently(|| { to }.write(rest), |poll| poll.writable(to))?..];
        }
    }
}

fn patiently(
    mut attempt: impl FnMut() -> io::Result<usize>,
    wanted: impl Fn(&mut Poll) -> &mut Poll,
) -> io::Result<usize> {
    loop {
        match attempt() {
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                wanted(&mut Poll::default()).wait();
            }
            result => return result,
        }
    }
}
