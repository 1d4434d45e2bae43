//! Sleeping until a handle or a deadline needs attention.
//!
//! Windows can wait for events and processes. It cannot wait for a pipe or a file, unless its creator allowed that. So
//! those are polled: often at first, and ten times a second once nothing happens. What this process itself writes wakes
//! its threads at once.

use std::os::windows::io::BorrowedHandle;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tenure_proto::Moment;
use windows_sys::Win32::Foundation::{HANDLE, WAIT_FAILED};
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, FILE_TYPE_PIPE, FILE_TYPE_UNKNOWN};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForMultipleObjects};

use super::handle::{AsFd, Event, is_signalled, lock, raw};
use super::{dir, fd, now, sink};

const SHORTEST_TICK: Duration = Duration::from_millis(1);
const LONGEST_TICK: Duration = Duration::from_millis(100);
/// As many as one wait takes.
const MOST_OBJECTS: usize = 64;

static SLEEPERS: Mutex<Vec<Weak<Event>>> = Mutex::new(Vec::new());

thread_local! {
    static NUDGE: Option<Arc<Event>> = Event::new().ok().map(Arc::new).inspect(|event| lock(&SLEEPERS).push(Arc::downgrade(event)));
}

/// Has every thread of this process look at its pipes again.
pub(super) fn nudge() {
    lock(&SLEEPERS).retain(|sleeper| sleeper.upgrade().inspect(|event| event.set()).is_some());
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Interest {
    Readable,
    Writable,
    Closed,
}

struct Entry {
    handle: HANDLE,
    kind: u32,
    interest: Interest,
    is_ready: bool,
    is_closed: bool,
}

impl Entry {
    fn look(&mut self) {
        // SAFETY: callers keep a handle open until the wait is over.
        let handle = unsafe { BorrowedHandle::borrow_raw(self.handle) };
        let has_input;
        (has_input, self.is_closed) = match self.kind {
            FILE_TYPE_UNKNOWN => (is_signalled(&handle, 0), false),
            // A pipe answers no question while a read or a write waits on it.
            _ if sink::is_busy(self.handle) => (false, false),
            FILE_TYPE_PIPE => (self.interest == Interest::Readable && fd::waiting(handle) > 0, fd::is_broken(handle)),
            FILE_TYPE_DISK if self.interest != Interest::Writable => dir::look_at_fifo(handle),
            _ => (false, false),
        };
        self.is_ready = self.is_closed
            || match self.interest {
                Interest::Readable => has_input,
                Interest::Writable => !sink::is_busy(self.handle),
                Interest::Closed => false,
            };
    }
}

/// What to wake up for.
#[derive(Default)]
pub struct Poll {
    entries: Vec<Entry>,
    deadline: Option<Moment>,
}

/// What woke a [`Poll`].
pub struct Ready(Vec<Entry>);

impl Poll {
    fn add(&mut self, fd: impl AsFd, interest: Interest) -> &mut Self {
        self.entries.push(Entry { handle: raw(&fd), kind: fd::kind(&fd), interest, is_ready: false, is_closed: false });
        self
    }

    pub fn readable(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, Interest::Readable)
    }

    /// For a [`Sink`](super::Sink).
    pub fn writable(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, Interest::Writable)
    }

    /// Wakes when the other end has gone.
    pub fn closed(&mut self, fd: impl AsFd) -> &mut Self {
        self.add(fd, Interest::Closed)
    }

    /// The same, since a pipe cannot be half closed. A file that is only written to never is.
    pub fn broken(&mut self, fd: impl AsFd) -> &mut Self {
        if fd::is_pipe_or_socket(&fd) { self.closed(fd) } else { self }
    }

    /// The earliest deadline counts.
    pub fn until(&mut self, deadline: impl Into<Option<Moment>>) -> &mut Self {
        self.deadline = [self.deadline, deadline.into()].into_iter().flatten().min();
        self
    }

    /// Looks, without sleeping.
    pub fn peek(&mut self) -> Ready {
        self.until(now()).wait()
    }

    pub fn wait(&mut self) -> Ready {
        let (mut entries, began, nudge) = (std::mem::take(&mut self.entries), now(), NUDGE.with(Clone::clone));
        let waitable = entries.iter().filter(|entry| entry.kind == FILE_TYPE_UNKNOWN).map(|entry| entry.handle);
        let mut objects: Vec<HANDLE> =
            nudge.as_deref().map(raw).into_iter().chain(waitable).take(MOST_OBJECTS).collect();
        let needs_ticks = objects.len() <= entries.len();
        objects.sort_unstable();
        objects.dedup();
        loop {
            nudge.iter().for_each(|event| event.clear());
            entries.iter_mut().for_each(Entry::look);
            let left = self.deadline.map(|deadline| now().until(deadline));
            if left == Some(Duration::ZERO) || entries.iter().any(|entry| entry.is_ready) {
                return Ready(entries);
            }
            let tick = needs_ticks.then(|| tick(began.until(now())));
            let to_millis = |span: Duration| span.as_micros().div_ceil(1000).min(u128::from(INFINITE - 1)) as u32;
            let millis = left.into_iter().chain(tick).min().map_or(INFINITE, to_millis);
            // SAFETY: the length is the vector's.
            if unsafe { WaitForMultipleObjects(objects.len() as u32, objects.as_ptr(), 0, millis) } == WAIT_FAILED {
                std::thread::sleep(SHORTEST_TICK * 5);
            }
        }
    }
}

/// How long to sleep between two looks, when nothing has happened for this long.
pub(super) fn tick(quiet: Duration) -> Duration {
    (quiet / 8).clamp(SHORTEST_TICK, LONGEST_TICK)
}

impl Ready {
    fn any(&self, fd: impl AsFd, test: impl Fn(&Entry) -> bool) -> bool {
        self.0.iter().any(|entry| entry.handle == raw(&fd) && test(entry))
    }

    /// Whether the handle is known to need attention.
    pub fn has(&self, fd: impl AsFd) -> bool {
        self.any(fd, |entry| entry.is_ready)
    }

    /// Whether a call that does not block is worth trying.
    pub fn may_have(&self, fd: impl AsFd) -> bool {
        self.has(fd)
    }

    pub fn is_closed(&self, fd: impl AsFd) -> bool {
        self.any(fd, |entry| entry.is_closed)
    }
}
