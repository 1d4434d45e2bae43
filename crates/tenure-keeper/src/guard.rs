//! The keeper's parent. It sleeps until the keeper dies, and then becomes the keeper.

use tenure_os::children::{self, Change, Reaped};
use tenure_os::{Poll, Process, me};
use tenure_proto::{Cause, Context, Pid, Signal};

use crate::job::Job;
use crate::keeper::{Company, Keeper};
use crate::messages::{Link, News, Order, Uplink};
use crate::prepare::Start;
use crate::role;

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
            Process::child(child).into_iter().for_each(|child| drop(child.send(Signal::CONT)));
            Fate::Alive
        }
        Reaped::Child(_, Change::Exited(exit)) if exit.success() => Fate::Finished,
        Reaped::Child(_, Change::Exited(_)) | Reaped::Childless => Fate::Crashed,
    }
}

/// A guard that is a process of its own. It keeps the keeper's link to the front, to use if it takes over.
pub fn run(mut job: Job, mut start: Start, mut front: Uplink) -> ! {
    let mut fork = || {
        me::rename(role::GUARD).system("cannot start the guard")?;
        crate::launch::become_subreaper()?;
        let link = Link::new().system("cannot make a pipe")?;
        start.collect_early(&job.signals);
        Ok((me::fork().system("cannot start the keeper")?, link))
    };
    let (keeper, mut link) = match fork() {
        Ok((Some(keeper), link)) => (keeper, link.down()),
        Ok((None, link)) => {
            Keeper::begin(job, start, Company::Both { front, guard: link.up() });
            me::exit(0)
        }
        Err(error) => {
            job.abandon(&error);
            front.rouse(&News::Return(error.into()));
            me::exit(0)
        }
    };
    drop(start);
    if me::leave_session().is_err() {
        // The keeper takes that as a failed start.
        me::exit(0);
    }
    link.orders.post(&Order::Guarded);
    link.orders.flush();
    me::leave_directory();
    job.release_inherited(false);
    job.settle_down();

    let mut fate = Fate::Alive;
    while fate == Fate::Alive {
        let mut poll = Poll::default();
        link.watch(&mut poll);
        let ready = poll.readable(&job.signals).wait();
        for received in job.signals.take() {
            if received.signal == Signal::TERM {
                // Not as a signal, which could merge with an outer job's and hide its deadline.
                link.orders.post(&Order::Stop(Cause::Signal));
            }
        }
        // The keeper first, so that the notes include its last.
        fate = check_on(keeper);
        for news in link.listen(&ready) {
            if let News::Note(note) = news {
                job.apply(note);
            }
        }
    }
    if fate == Fate::Crashed {
        drop(link);
        front.news.start_afresh();
        Keeper::succeed(job, Company::Front(front));
    }
    me::exit(0)
}
