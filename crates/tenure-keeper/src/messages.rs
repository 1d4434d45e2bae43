//! What front, guard and keeper say to each other. They are forks of one process, so none of this is a stored format.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_os::{Bell, Ear, Poll, Ready, now};
use tenure_proto::record::Stream;
use tenure_proto::{Cause, Code, Error, Exit, Identity, Limit, Pid, Report, Signal};

use crate::channel::{Inbox, Outbox, channel};
use crate::ladder::{Schedule, Step};

/// To the keeper.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The guard has left the caller's process group, so the command may run.
    Guarded,
    Stop(Cause),
    /// `to_group` means that the front's whole process group got it.
    Forward {
        signal: Signal,
        to_group: bool,
    },
    /// The caller has stopped reading this stream.
    Unrelay(Stream),
    /// Relayed output could not be written.
    Truncated,
    /// End this generation, but not for good: [`News::Over`] follows.
    Recycle(Cause),
    /// The answer to [`News::Over`]: the delay before the next generation, if there is to be one.
    Again(Option<Duration>),
    /// The readiness check has passed.
    Ready,
    /// The answer to [`News::Flush`].
    Flushed {
        serial: u32,
        truncated: bool,
    },
}

/// From the keeper. News waits in its pipe, and costs nobody a wake-up, until the keeper knocks or dies.
#[derive(Debug, Serialize, Deserialize)]
pub enum News {
    Note(Note),
    Leader(Pid),
    Suspended(Signal),
    Continued,
    /// Relay what has been written so far, and no more.
    Flush {
        serial: u32,
    },
    Return(Ending),
    /// The rest is for a service process only. This generation's command has been executed.
    Started,
    /// The record now says that the job is ready.
    Ready,
    Paused(bool),
    /// This generation is empty. `was_asked` means that the next one follows whatever the answer.
    Over {
        cause: Cause,
        exit: Exit,
        was_asked: bool,
    },
}

/// A change to what the guard must know to finish the job. The keeper changes its own copy by the same notes.
#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    Led(Identity),
    Exited(Exit),
    /// The tracked members whose parent is not one. A guard would inherit none of them.
    Rooted(Vec<Identity>),
    Caused(Cause),
    Limited(Limit),
    Scheduled(Schedule),
    Stepped(Step),
    Unrelayed(Stream),
    Paused(bool),
    /// The ladder is over, and another generation is to come.
    Rested,
    /// The ladder is over. Unless there are survivors, nothing more is to be signalled.
    Settled(Box<Report>),
    /// `--report` and `--events` have had their last line.
    Reported,
    /// The hook is about to start; then, it has, with this front.
    Hooked(Option<Pid>),
    /// The front has been told to return.
    Released,
    /// Those who wait on the FIFO have their answer.
    Answered,
}

/// How the front is to return.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ending {
    pub status: Exit,
    /// Why the command never ran.
    pub error: Option<Error>,
    /// Lines for stderr.
    pub complaints: Vec<String>,
    /// What ended the job and how its leader went, once it is over.
    pub end: Option<(Cause, Exit)>,
    /// Whether the keeper stays behind.
    pub(crate) stays: bool,
}

impl Ending {
    pub(crate) fn new(status: Exit) -> Self {
        Self { status, error: None, complaints: Vec::new(), end: None, stays: false }
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        let code = match error.code {
            Code::NotExecutable => 126,
            Code::NotFound => 127,
            _ => 125,
        };
        Self { error: Some(error), ..Self::new(Exit::code(code)) }
    }
}

const LONGEST_STALL: Duration = Duration::from_secs(2);

/// The keeper's end of its link with the front or the guard.
pub struct Uplink {
    pub orders: Inbox<Order>,
    pub news: Outbox<News>,
    pub bell: Bell,
    /// How many messages have been sent since the last knock.
    unheard: u32,
}

/// The front's or the guard's end.
pub struct Downlink {
    pub orders: Outbox<Order>,
    pub news: Inbox<News>,
    ear: Ear,
}

/// Both ends, until the fork after which each side keeps one.
pub struct Link {
    up: Uplink,
    orders: Outbox<Order>,
    news: Inbox<News>,
}

impl Link {
    /// Must be made by the process that will have the [`Downlink`], which is the one that the bell wakes.
    pub fn new() -> io::Result<Self> {
        let ((orders_out, orders_in), (news_out, news_in)) = (channel()?, channel()?);
        Ok(Self {
            up: Uplink { orders: orders_in, news: news_out, bell: Bell::new()?, unheard: 0 },
            orders: orders_out,
            news: news_in,
        })
    }

    pub fn up(self) -> Uplink {
        self.up
    }

    pub fn down(self) -> Downlink {
        Downlink { orders: self.orders, news: self.news, ear: self.up.bell.into_ear() }
    }

    /// For two threads of one process.
    pub fn both(self) -> io::Result<(Uplink, Downlink)> {
        let ear = tenure_os::portable::ear(&self.up.bell)?;
        Ok((self.up, Downlink { orders: self.orders, news: self.news, ear }))
    }
}

impl Uplink {
    pub fn watch(&mut self, poll: &mut Poll) {
        self.orders.watch(poll);
        if !self.news.watch(poll) {
            // A reader that lets its pipe fill is probably stopped.
            self.bell.ring();
        }
    }

    /// Puts the news in the pipe now, and has the pipe emptied well before it is full.
    pub fn send(&mut self, news: &News) {
        self.news.post(news);
        self.news.flush();
        self.unheard = (self.unheard + 1) % 128;
        if self.unheard == 0 {
            self.bell.knock();
        }
    }

    /// Sends all that is queued, however much, for as long as the other side goes on reading.
    pub fn catch_up(&mut self) {
        let (mut backlog, mut deadline) = (usize::MAX, now());
        while !self.news.flush() {
            if self.news.backlog() < backlog {
                (backlog, deadline) = (self.news.backlog(), now() + LONGEST_STALL);
            } else if now() >= deadline {
                return;
            }
            // Each time, since the reader goes back to sleep once it has emptied the pipe.
            self.bell.ring();
            self.news.await_room(deadline);
        }
    }

    /// For news that the other side must act on even if it is stopped. The news goes first: see `Signals::suspend`.
    pub fn rouse(&mut self, news: &News) {
        self.send(news);
        self.bell.ring();
    }
}

impl Downlink {
    pub fn watch(&mut self, poll: &mut Poll) {
        poll.readable(&self.ear);
        self.news.watch_for_end(poll);
        self.orders.watch(poll);
    }

    pub fn listen(&mut self, ready: &Ready) -> Vec<News> {
        if ready.has(&self.ear) {
            self.ear.clear();
        }
        self.news.take()
    }
}
