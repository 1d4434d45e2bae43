//! The guard: the keeper's parent. It sleeps until the keeper dies, and then becomes the keeper.

use serde_json::value::RawValue;
use tenure_os::children::{self, Change, Reaped};
use tenure_os::{Poll, Process, Signals, me};
use tenure_proto::{Context, Pid, Signal};

use crate::driver::{self, RunFront, Uplinks};
use crate::ending::Ending;
use crate::job::Job;
use crate::link::{Line, Link, Uplink};
use crate::messages::{Command, Message};
use crate::role;
use crate::signals::{stop_for_term, take_early};
use crate::start::prepare::Start;

/// A short job has fewer, so its guard never decodes one.
const MOST_UNREPLAYED: usize = 64;

/// A guard's copy of the job.
pub struct Standby {
    job: Box<Job>,
    unreplayed: Vec<Box<RawValue>>,
}

impl Standby {
    pub fn new(job: Box<Job>) -> Self {
        Self { job, unreplayed: Vec::new() }
    }

    pub fn signals(&self) -> &Signals {
        &self.job.signals
    }

    pub fn hear(&mut self, line: Line) {
        match line {
            Line::Update(update) => self.unreplayed.push(update),
            Line::Close(shared) => self.job.close(shared),
            Line::Front(_) => {}
        }
        if self.unreplayed.len() == MOST_UNREPLAYED {
            self.replay();
        }
    }

    fn replay(&mut self) {
        for update in self.unreplayed.drain(..) {
            let decoded = serde_json::from_str(update.get()).map(|update| self.job.machine.replay(update));
            debug_assert!(decoded.is_ok(), "cannot replay {update}");
        }
    }

    pub fn take_over(mut self, above: Uplinks, run_front: RunFront) -> Ending {
        self.replay();
        driver::take_over(self.job, above, run_front)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Alive,
    /// It exited with 0, which it does only when nothing is left to do.
    Finished,
    Crashed,
}

/// Looks at a child, and continues it if it has been stopped. No other child's status is taken.
pub fn check_on(child: Pid) -> Fate {
    match children::reap_one(child) {
        Reaped::Nothing | Reaped::Child(_, Change::Continued) => Fate::Alive,
        Reaped::Child(_, Change::Stopped(_)) => {
            let _ = Process::child(child).map(|child| child.send(Signal::CONT));
            Fate::Alive
        }
        Reaped::Child(_, Change::Exited(exit)) if exit.success() => Fate::Finished,
        Reaped::Child(_, Change::Exited(_)) | Reaped::Childless => Fate::Crashed,
    }
}

/// A guard that is a process of its own. It keeps the keeper's link to the front, to use if it takes over.
pub fn run(mut job: Box<Job>, mut start: Start, mut front: Uplink, run_front: RunFront) -> ! {
    job.count_as_holder();
    let mut fork = || {
        me::rename(role::GUARD).system("cannot start the guard")?;
        driver::become_subreaper()?;
        let link = Link::new().system("cannot make a pipe")?;
        start.early.extend(take_early(&job.signals));
        Ok((me::fork().system("cannot start the keeper")?, link))
    };
    let (keeper, mut link) = match fork() {
        Ok((Some(keeper), link)) => (keeper, link.down()),
        Ok((None, link)) => {
            driver::begin(job, start, Uplinks::to(front, Some(link.up())), run_front);
            me::exit(0)
        }
        Err(error) => {
            job.abandon(&error);
            front.send(&Line::Front(Message::Return(error.into())));
            front.continue_reader();
            me::exit(0)
        }
    };
    drop(start);
    if me::leave_session().is_err() {
        // The keeper takes that as a failed start.
        me::exit(0);
    }
    link.send(&Command::Guarded);
    me::leave_directory();
    job.release_inherited(false);
    job.trim();
    let mut standby = Standby::new(job);

    let mut fate = Fate::Alive;
    while fate == Fate::Alive {
        let mut poll = Poll::default();
        link.watch(&mut poll);
        let ready = poll.readable(standby.signals()).wait();
        for received in standby.signals().take() {
            if received.signal == Signal::TERM {
                // Not as a signal, which could merge with an outer job's and hide its deadline.
                link.send(&stop_for_term(received.origin));
            }
        }
        // The keeper first, so that the lines include its last.
        fate = check_on(keeper);
        link.listen(&ready).into_iter().for_each(|line| standby.hear(line));
    }
    if fate == Fate::Crashed {
        drop(link);
        front.start_afresh();
        standby.take_over(Uplinks::to(front, None), run_front);
    }
    me::exit(0)
}
