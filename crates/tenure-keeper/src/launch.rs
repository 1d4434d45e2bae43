//! Making the processes, in the order that leaves no moment in which a kill could leak the command.
//!
//! The keeper forks the leader while both are still in the caller's process group, and holds it at a gate. The gate opens
//! only when keeper and guard have left that group. Until then, whatever kills them finds a leader that never runs.

use tenure_os::terminal::Terminal;
use tenure_os::{Origin, Signals, children, me};
use tenure_proto::{Code, Context, Error, Owner, Pid, Result, Spec};

use crate::guard;
use crate::job::Job;
use crate::keeper::{Company, Keeper};
use crate::messages::{Downlink, Ending, Link};
use crate::prepare::{Mode, Options, Prepared, Start};
use crate::pump::Pump;

/// What the front has after the fork.
pub struct Launched {
    /// The guard, or the keeper if the front is the guard.
    pub child: Pid,
    pub link: Downlink,
    pub relay: Pump,
    pub job: Job,
    pub is_guard: bool,
}

impl Start {
    /// Takes in what this process has been sent so far. Its next child would never see that.
    pub fn collect_early(&mut self, signals: &Signals) {
        let received = signals.take().into_iter().filter(|received| received.origin != Origin::Internal);
        self.early.extend(received.map(|received| received.signal).filter(|&signal| !Signals::ignored(signal)));
    }
}

pub fn become_subreaper() -> Result<()> {
    me::become_subreaper().context(Code::Unsupported, || "cannot hold a job without being a subreaper".to_owned())
}

/// Returns only in the front.
pub fn launch(Prepared { mut job, mut start, relay, fronts_own }: Prepared) -> Result<Launched> {
    // A guard must know that every orphan that it gets is a member, and must be there for as long as any member is.
    let is_guard = !job.mode.is_background()
        && !job.spec.may_outlive_front()
        && !job.front_must_flush()
        && me::pid() != 1
        && !children::any();
    let mut fork = || {
        if is_guard {
            become_subreaper()?;
        }
        let link = Link::new().system("cannot make a pipe")?;
        start.collect_early(&job.signals);
        Ok((me::fork_without(&fronts_own).system("cannot start the keeper")?, link))
    };
    match fork().inspect_err(|error| job.abandon(error))? {
        (Some(child), link) => Ok(Launched { child, link: link.down(), relay, job, is_guard }),
        (None, link) => {
            drop(relay);
            let front = link.up();
            if !is_guard {
                guard::run(job, start, front);
            }
            Keeper::begin(job, start, Company::GuardingFront(front));
            me::exit(0)
        }
    }
}

/// `tenure init`.
pub fn init(mut spec: Spec) -> Ending {
    if let Err(error) = tenure_os::capabilities::INIT.require("init") {
        return error.into();
    }
    if me::pid() != 1 {
        if spec.owner.is_empty() {
            spec.owner.push(Owner::None);
        }
        return crate::front::run(spec, Options::default());
    }
    if spec.may_outlive_front() {
        return Error::usage("nothing can outlive PID 1, so --leftovers keep and --spare make no sense here").into();
    }
    match Prepared::new(spec, Options { mode: Mode::Init, ..Options::default() }) {
        Ok(Prepared { job, start, .. }) => {
            let terminal = Terminal::controlling();
            let ending = Keeper::begin(job, start, Company::Alone);
            terminal.iter().for_each(|terminal| crate::front::tidy(terminal, &ending));
            ending
        }
        Err(error) => error.into(),
    }
}
