//! The pipes between a keeper and its front or guard.
//!
//! A line that has been sent waits in the pipe, so it is not lost if the keeper dies. Sending does not wake the reader,
//! which reads when it is woken separately or when the keeper exits. Waking the guard for each line would double the
//! time to end a large job.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tenure_os::{Poll, Ready, WakeReceiver, Waker, now};

use crate::channel::{Inbox, Outbox, channel};
use crate::messages::{Command, Message, Shared};

const LONGEST_STALL: Duration = Duration::from_secs(2);
/// The reader is woken after so many lines, well before the pipe is full.
const MOST_UNREAD: u32 = 128;

#[derive(Debug, Serialize, Deserialize)]
pub enum Line {
    /// For the guard's machine. Most guards never need to decode it.
    Update(Box<RawValue>),
    /// For the guard.
    Close(Shared),
    Front(Message),
}

/// The keeper's end.
pub struct Uplink {
    pub commands: Inbox<Command>,
    lines: Outbox<Line>,
    waker: Waker,
    /// How many lines have been sent since the reader was last woken.
    unread: u32,
    /// The reader let its pipe stay full for so long that it is no longer waited for.
    is_stalled: bool,
}

/// The front's or the guard's end.
pub struct Downlink {
    commands: Outbox<Command>,
    pub lines: Inbox<Line>,
    wakes: WakeReceiver,
}

/// Both ends, until the fork after which each side keeps one.
pub struct Link {
    up: Uplink,
    commands: Outbox<Command>,
    lines: Inbox<Line>,
}

impl Link {
    /// Must be made by the process that will have the [`Downlink`], which is the one that can be woken.
    pub fn new() -> io::Result<Self> {
        let ((commands_out, commands_in), (lines_out, lines_in)) = (channel()?, channel()?);
        let up = Uplink { commands: commands_in, lines: lines_out, waker: Waker::new()?, unread: 0, is_stalled: false };
        Ok(Self { up, commands: commands_out, lines: lines_in })
    }

    pub fn up(self) -> Uplink {
        self.up
    }

    pub fn down(self) -> Downlink {
        Downlink { commands: self.commands, lines: self.lines, wakes: self.up.waker.into_receiver() }
    }

    /// For two threads of one process.
    pub fn both(self) -> io::Result<(Uplink, Downlink)> {
        let wakes = tenure_os::portable::wake_receiver(&self.up.waker)?;
        Ok((self.up, Downlink { commands: self.commands, lines: self.lines, wakes }))
    }
}

impl Uplink {
    pub fn watch(&mut self, poll: &mut Poll) {
        self.commands.watch(poll);
        if !self.lines.watch(poll) {
            // A reader that lets its pipe fill is probably stopped.
            self.continue_reader();
        }
    }

    /// Returns once the line is in the pipe, unless the reader has stalled.
    pub fn send(&mut self, line: &Line) {
        self.lines.post(line);
        self.flush();
        self.unread += 1;
        if self.unread == MOST_UNREAD {
            self.wake_reader();
        }
    }

    /// For the line that nothing follows: even a reader that has stalled before is waited for.
    pub fn send_last(&mut self, line: &Line) {
        self.is_stalled = false;
        self.send(line);
    }

    fn flush(&mut self) {
        let mut progress = None;
        while !self.lines.flush() {
            let backlog = self.lines.backlog();
            let (_, deadline) = match progress {
                Some(same @ (before, _)) if before == backlog => same,
                _ => *progress.insert((backlog, now() + LONGEST_STALL)),
            };
            self.is_stalled |= now() >= deadline;
            if self.is_stalled {
                return;
            }
            // Each time, since the reader goes back to sleep once it has emptied the pipe.
            self.continue_reader();
            self.lines.await_room(deadline);
        }
        self.is_stalled = false;
    }

    /// Wakes the reader from its poll. One that is stopped stays so.
    pub fn wake_reader(&mut self) {
        self.unread = 0;
        self.waker.wake();
    }

    /// Wakes the reader even if it is stopped. Send first: see `Signals::suspend`.
    pub fn continue_reader(&mut self) {
        self.unread = 0;
        self.waker.wake_even_if_stopped();
    }

    /// For a guard, whose keeper may have died in the middle of a line.
    pub fn start_afresh(&mut self) {
        self.lines.start_afresh();
    }
}

impl Downlink {
    pub fn watch(&mut self, poll: &mut Poll) {
        poll.readable(&self.wakes);
        self.lines.watch_for_end(poll);
        self.commands.watch(poll);
    }

    pub fn send(&mut self, command: &Command) {
        self.commands.post(command);
        self.commands.flush();
    }

    pub fn listen(&mut self, ready: &Ready) -> Vec<Line> {
        if ready.has(&self.wakes) {
            self.wakes.clear();
        }
        self.lines.take()
    }
}
