//! Forking the guard, the keeper and the leader, in an order such that a kill at any moment cannot leak the command.
//!
//! The keeper forks the leader while both are still in the caller's process group. The leader then waits before `exec`,
//! at what is called its **gate**. The gate opens only when the keeper and guard have left that group. If they are
//! killed before that, the command never runs.

use tenure_os::{Signals, children, me, portable};
use tenure_proto::{Context, Pid, Result};

use crate::driver::{self, RunFront, Uplinks, become_subreaper};
use crate::guard;
use crate::job::Job;
use crate::link::{Downlink, Link};
use crate::mode::Mode;
use crate::output::relay::Relay;
use crate::signals::take_early;
use crate::start::prepare::Prepared;

/// What the front has after the fork.
pub struct Launched {
    /// The guard, or the keeper if the front is the guard.
    pub child: Pid,
    pub link: Downlink,
    pub relay: Relay,
    pub job: Box<Job>,
    pub is_guard: bool,
}

/// Returns only in the front.
pub fn fork(Prepared { mut job, mut start, relay, fronts_own }: Prepared, run_front: RunFront) -> Result<Launched> {
    job.inherited.retain(|number| !job.spec.passed_fds.contains(number));
    // A guard must know that every orphan that it gets is a member, and must be there for as long as any member is.
    let is_guard = !job.mode.is_background()
        && !job.spec.may_outlive_front()
        && !job.front_must_flush()
        && me::pid() != 1
        && !children::any();
    if job.mode != Mode::Background {
        job.count_as_holder();
    }
    let mut fork = || {
        if is_guard {
            become_subreaper()?;
        }
        let link = Link::new().system("cannot make a pipe")?;
        start.early.extend(take_early(&job.signals));
        Ok((me::fork_without(&fronts_own).system("cannot start the keeper")?, link))
    };
    match fork().inspect_err(|error| job.abandon(error))? {
        (Some(child), link) => Ok(Launched { child, link: link.down(), relay, job, is_guard }),
        (None, link) => {
            drop(relay);
            let front = link.up();
            if !is_guard {
                guard::run(job, start, front, run_front);
            }
            driver::begin(job, start, Uplinks::to_guarding_front(front), run_front);
            me::exit(0)
        }
    }
}

/// The launch where there is no fork. The keeper is a thread of the front's process, and the kernel is the guard: it ends
/// the members when that process dies. Gives the keeper, the link to it, the front's relay, and the front's signals.
pub fn thread(
    Prepared { mut job, start, relay, .. }: Prepared,
    run_front: RunFront,
) -> Result<(Pid, Downlink, Relay, Signals)> {
    let made = || Ok((Link::new()?.both()?, Signals::capture()?));
    let ((up, down), signals) = made().system("cannot make a pipe").inspect_err(|error| job.abandon(error))?;
    let keeper = portable::thread(job.machine.ladder().may_spare(), move || {
        // Each thread has its own.
        job.signals = Signals::capture().expect("a thread is made with its queue of signals");
        driver::begin(job, start, Uplinks::to(up, None), run_front);
    });
    Ok((keeper.system("cannot start the keeper")?, down, relay, signals))
}
