//! A connection's bytes: a thread that reads lines, and one that writes them.
//!
//! Threads, because stdin and stdout may be files, and their flags are the caller's and must not be changed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use tenure_os::Poll;
use tokio::sync::{OwnedSemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::wire::MAX_LINE_BYTES;

const PIECE_BYTES: usize = 64 << 10;
/// Large results are not made while this much is waiting to be written.
const BACKLOG_BYTES: usize = 1 << 20;
/// At the close, a client that has taken nothing for this long is not reading.
const STALL: Duration = Duration::from_secs(1);
/// And one that reads slowly gets this long in all.
const LONGEST_FLUSH: Duration = Duration::from_secs(5);

/// Blocks, whether or not the descriptor does.
struct Blocking(Arc<File>);

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match tenure_os::portable::read_waiting(&self.0, buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::default().readable(&*self.0).wait(),
                read => return read,
            };
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Poll::default().writable(&*self.0).wait(),
                written => return written,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The end of the input may lie behind lines that cannot be taken.
pub fn has_hung_up(input: &File) -> bool {
    Poll::default().closed(input).peek().is_closed(input)
}

pub enum Line {
    Whole(Vec<u8>),
    TooLong,
}

/// The lines that are not blank. The channel closes at the end of the input, which an error also is.
pub fn read_lines(input: Arc<File>) -> io::Result<mpsc::Receiver<Line>> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::Builder::new().spawn(move || -> Option<()> {
        let mut input = BufReader::with_capacity(PIECE_BYTES, Blocking(input));
        loop {
            let mut line = Vec::new();
            input
                .by_ref()
                .take(MAX_LINE_BYTES as u64 + 1)
                .read_until(b'\n', &mut line)
                .ok()
                .filter(|&read| read > 0)?;
            if line.len() > MAX_LINE_BYTES && !line.ends_with(b"\n") {
                drop(line);
                sender.blocking_send(Line::TooLong).ok()?;
                input.skip_until(b'\n').ok()?;
            } else if !line.trim_ascii().is_empty() {
                sender.blocking_send(Line::Whole(line)).ok()?;
            }
        }
    })?;
    Ok(lines)
}

/// Held by a request until its answer has been written, which bounds what a client that does not read can pile up.
pub type Place = Option<OwnedSemaphorePermit>;

#[derive(Clone, Copy)]
struct Backlog {
    bytes: usize,
    /// When the client last took something, or had nothing to take.
    moved: Instant,
    is_broken: bool,
}

impl Backlog {
    fn has_room(&self) -> bool {
        self.bytes < BACKLOG_BYTES || self.is_broken
    }
}

pub struct Outbox {
    queue: std::sync::mpsc::Sender<(Vec<u8>, Place)>,
    backlog: watch::Sender<Backlog>,
}

impl Outbox {
    pub fn new(output: Arc<File>) -> io::Result<Self> {
        let (queue, lines) = std::sync::mpsc::channel::<(Vec<u8>, Place)>();
        let backlog = watch::Sender::new(Backlog { bytes: 0, moved: Instant::now(), is_broken: false });
        let (mut output, shared) = (Blocking(output), backlog.clone());
        std::thread::Builder::new().spawn(move || {
            for (line, _place) in lines {
                for piece in line.chunks(PIECE_BYTES) {
                    if output.write_all(piece).is_err() {
                        return shared.send_modify(|backlog| backlog.is_broken = true);
                    }
                    shared.send_modify(|backlog| {
                        (backlog.bytes, backlog.moved) = (backlog.bytes - piece.len(), Instant::now());
                    });
                }
            }
        })?;
        Ok(Self { queue, backlog })
    }

    /// Never waits.
    pub fn post(&self, line: Vec<u8>, place: Place) {
        // Nobody waits for the backlog to grow, so nobody is woken.
        self.backlog.send_if_modified(|backlog| {
            if backlog.bytes == 0 {
                backlog.moved = Instant::now();
            }
            backlog.bytes += line.len();
            false
        });
        let _ = self.queue.send((line, place));
    }

    /// Whether the client has caught up, or has gone.
    pub fn has_room(&self) -> bool {
        self.backlog.borrow().has_room()
    }

    pub async fn room(&self) {
        let _ = self.backlog.subscribe().wait_for(Backlog::has_room).await;
    }

    pub async fn broken(&self) {
        let _ = self.backlog.subscribe().wait_for(|backlog| backlog.is_broken).await;
    }

    /// Returns once everything has been written, or the client is seen not to take it.
    pub async fn flush(&self) {
        let (mut changes, latest) = (self.backlog.subscribe(), Instant::now() + LONGEST_FLUSH);
        loop {
            let backlog = *changes.borrow_and_update();
            if backlog.bytes == 0 || backlog.is_broken {
                return;
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = sleep_until(latest.min(backlog.moved + STALL)) => return,
            }
        }
    }
}
