//! The calls behind [`Poll`](crate::Poll).
//!
//! XNU's `poll` refuses `/dev/tty`, and cannot wait for a hang-up alone. So `select` waits until a descriptor can be
//! read or written, and one of those descriptors is a kqueue that reports hang-ups. Neither call reports that the other
//! end of a named FIFO has closed, so that is polled.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use libc::{POLLHUP, POLLIN, POLLOUT, pollfd};
use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;

use super::kernel::{self, Queue};
use super::{Notice, signals, stopped};
use crate::{check, fd, now};

/// Not an event of the kernel's.
pub const HALF_CLOSED: i16 = 0x4000;
const LOOK_AT_FIFOS: Duration = Duration::from_millis(20);

/// Of any length, unlike an `fd_set`.
#[derive(Clone)]
struct Set(Vec<u64>);

impl Set {
    fn of(numbers: impl Iterator<Item = RawFd>, highest: RawFd) -> Self {
        let mut words = vec![0; highest as usize / 64 + 1];
        numbers.for_each(|number| words[number as usize / 64] |= 1 << (number % 64));
        Self(words)
    }

    fn has(&self, number: RawFd) -> bool {
        self.0[number as usize / 64] & 1 << (number % 64) != 0
    }
}

/// Leaves in the sets those that are ready.
fn select(reads: &mut Set, writes: &mut Set, highest: RawFd, left: Option<Duration>) -> io::Result<()> {
    // A longer wait is refused.
    let micros = left.map(|left| left.min(Duration::from_secs(86_400)).as_nanos().div_ceil(1000));
    let mut left = micros.map(|all| libc::timeval { tv_sec: (all / 1_000_000) as _, tv_usec: (all % 1_000_000) as _ });
    let timeout = left.as_mut().map_or(null_mut(), std::ptr::from_mut);
    let (reads, writes) = (reads.0.as_mut_ptr().cast(), writes.0.as_mut_ptr().cast());
    // SAFETY: each set has a bit for `highest`, and the timeout is live or null.
    check(unsafe { kernel::select(highest + 1, reads, writes, null_mut(), timeout) }).map(drop)
}

fn borrow<'a>(number: RawFd) -> BorrowedFd<'a> {
    // SAFETY: whoever added it to a poll keeps it open until that returns.
    unsafe { BorrowedFd::borrow_raw(number) }
}

/// One end of a named FIFO. The path is `None` if it has been deleted.
struct Fifo(RawFd, Option<PathBuf>);

impl Fifo {
    fn is_closed(&self) -> bool {
        let Self(number, path) = self;
        if fd::is_writable(borrow(*number)) {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let reopened = path.as_ref().map(|path| rustix::fs::open(path, flags, Mode::empty()));
            return matches!(reopened, None | Some(Err(Errno::NXIO | Errno::NOENT)));
        }
        let (mut reads, mut writes) = (Set::of([*number].into_iter(), *number), Set::of([].into_iter(), *number));
        let is_ready = select(&mut reads, &mut writes, *number, Some(Duration::ZERO)).is_ok() && reads.has(*number);
        is_ready && fd::waiting(borrow(*number)) == 0
    }
}

/// Has the queue watch the far ends that it can. Gives the FIFOs that only their far end is awaited of.
fn watch_ends(queue: &mut Queue, fds: &[pollfd]) -> Vec<Fifo> {
    let mut fifos = Vec::new();
    for entry in fds {
        let fd = borrow(entry.fd);
        let is_for_writing = match rustix::fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::Fifo) if kernel::is_named(fd) => {
                let is_awaited = entry.events & (POLLIN | POLLOUT) == 0;
                fifos.extend(is_awaited.then(|| Fifo(entry.fd, kernel::path_of(fd).ok())));
                continue;
            }
            Ok(FileType::Fifo) => fd::is_writable(fd),
            Ok(FileType::Socket) => entry.events != HALF_CLOSED,
            Ok(FileType::CharacterDevice) if rustix::termios::isatty(fd) => false,
            _ => continue,
        };
        queue.watch_end(fd, is_for_writing);
    }
    fifos
}

pub fn poll(fds: &mut [pollfd], left: Option<Duration>) -> io::Result<()> {
    let signal_pipe = fds.iter().position(|entry| signals::is_pipe(entry.fd));
    let Some(signal_pipe) = signal_pipe.filter(|_| stopped::any()) else { return wait(fds, left) };
    wait(fds, Some(left.map_or(stopped::LOOK_AGAIN, |left| left.min(stopped::LOOK_AGAIN))))?;
    signals::add_sigchld();
    fds[signal_pipe].revents |= POLLIN;
    Ok(())
}

fn wait(fds: &mut [pollfd], left: Option<Duration>) -> io::Result<()> {
    let deadline = left.map(|left| now() + left);
    let mut queue = Queue::new()?;
    let fifos = watch_ends(&mut queue, fds);
    let ends = queue.as_fd().as_raw_fd();
    let highest = fds.iter().map(|entry| entry.fd).fold(ends, RawFd::max);
    let awaiting = |event| fds.iter().filter(move |entry| entry.events & event != 0).map(|entry| entry.fd);
    let wanted = (Set::of(awaiting(POLLIN).chain([ends]), highest), Set::of(awaiting(POLLOUT), highest));
    loop {
        let (mut reads, mut writes) = wanted.clone();
        let mut closed: Vec<RawFd> = fifos.iter().filter(|fifo| fifo.is_closed()).map(|fifo| fifo.0).collect();
        let next_look = (!fifos.is_empty()).then_some(if closed.is_empty() { LOOK_AT_FIFOS } else { Duration::ZERO });
        let left = deadline.map(|deadline| now().until(deadline)).into_iter().chain(next_look).min();
        match signals::admitting(fds.iter().map(|entry| entry.fd), || select(&mut reads, &mut writes, highest, left)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            selected => selected?,
        }
        closed.extend(
            queue.take().into_iter().filter_map(|it| if let Notice::Closed(fd) = it { Some(fd) } else { None }),
        );
        for entry in fds.iter_mut() {
            let events = [(reads.has(entry.fd), POLLIN), (writes.has(entry.fd), POLLOUT)];
            entry.revents = events.iter().filter(|(is, _)| *is).map(|(_, event)| event & entry.events).sum();
            entry.revents |= if closed.contains(&entry.fd) { POLLHUP } else { 0 };
        }
        if fds.iter().any(|entry| entry.revents != 0) || deadline.is_some_and(|deadline| now() >= deadline) {
            return Ok(());
        }
    }
}
