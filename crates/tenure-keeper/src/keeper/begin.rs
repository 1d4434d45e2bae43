//! The two ways to become a job's keeper: by starting the job, and by outliving its keeper.

use std::time::Duration;

use tenure_os::capabilities::SIGNALS_REACH_ANY_LEADER;
use tenure_os::{Failure, Gate, Poll, Process, me, now};
use tenure_proto::{Cause, Code, Context, Error, Event, Exit, Pid, Result, Signal};

use super::{Company, Keeper};
use crate::job::Job;
use crate::messages::{Ending, News, Note, Order};
use crate::prepare::{Mode, Start};
use crate::role;
use crate::round::who_has;

impl Keeper {
    pub fn begin(job: Job, start: Start, company: Company) -> Ending {
        let mut keeper = Self::new(job, company);
        match keeper.start(start) {
            Ok(()) => keeper.see_through(),
            Err(error) => {
                keeper.job.abandon(&error);
                // A leader at the gate leaves when it sees the gate's pipe close.
                let deadline = now() + Duration::from_secs(1);
                while tenure_os::children::any() && now() < deadline && me::pid() != 1 {
                    Poll::default().readable(&keeper.job.signals).until(deadline).wait();
                    keeper.job.signals.take();
                    tenure_os::children::reap();
                }
                let ending = Ending::from(error);
                keeper.release(&ending);
                ending
            }
        }
    }

    /// The guard goes on from the last note that it got. The keeper's children are its own by now.
    pub fn succeed(job: Job, company: Company) -> Ending {
        let mut keeper = Self::new(job, company);
        keeper.is_successor = true;
        keeper.tree.track();
        keeper.status.keeper = me::rename(role::KEEPER).ok();
        keeper.refresh_status();
        if let Some(recorder) = &mut keeper.job.recorder {
            recorder.resume(&keeper.status);
        }
        let birth = keeper.job.progress.leader_birth;
        let is_another = |pid| birth != 0 && ![0, birth].contains(&who_has(pid).start_ticks);
        if keeper.job.ladder.live_leader().is_some_and(|pid| Process::child(pid).is_none() || is_another(pid)) {
            // The keeper reaped it and took its status to the grave.
            keeper.note(Note::Exited(Exit::default()));
        }
        if !keeper.job.pump.is_understudy() {
            keeper.job.take_over_output();
        }
        keeper.stand_alone();
        keeper.stop(Cause::Crash, None);
        keeper.reap();
        keeper.see_through()
    }

    /// With no guard left, running out of memory must not leave the members to themselves.
    pub(super) fn stand_alone(&self) {
        if !self.job.ladder.may_spare() {
            self.tree.kill_all_on_abort();
        }
    }

    fn start(&mut self, mut start: Start) -> Result<()> {
        let mode = self.job.mode;
        let is_init = mode == Mode::Init;
        let identity = if is_init { me::identity() } else { me::rename(role::KEEPER) };
        self.status.keeper = Some(identity.system("cannot start the keeper")?);
        if !is_init {
            crate::launch::become_subreaper()?;
        }
        if mode.is_detached() {
            self.job.release_inherited(false);
        }
        if !self.job.pump.is_understudy() {
            self.job.take_over_output();
        }

        let gate = self.job.limits.spawn(start.program, &start.stdio)?;
        self.lead(gate.pid);
        if !is_init {
            me::leave_session().system("cannot leave the caller's session")?;
        }
        let orders = self.await_guard()?;
        // The leader has all signals blocked, so one that it has had too is not doubled.
        start.collect_early(&self.job.signals);
        start.early.iter().filter(|&&signal| signal != Signal::TERM).for_each(|&signal| self.forward(signal));
        (self.ties, self.group) = (start.ties, start.group);
        self.open(gate);

        // On Windows a leader at its gate cannot be asked.
        if start.early.iter().any(|&signal| signal == Signal::TERM || !SIGNALS_REACH_ANY_LEADER) {
            self.stop(Cause::Signal, None);
        }
        orders.into_iter().for_each(|order| self.obey(order));
        self.again = mode.is_background().then_some((start.program, start.stdio));
        if !is_init {
            me::leave_directory();
        }
        self.job.release_inherited(is_init);
        Ok(())
    }

    /// Waits until a guard that is a process of its own has left the caller's group. Returns what else it said.
    fn await_guard(&mut self) -> Result<Vec<Order>> {
        let Some(guard) = &mut self.above.guard else { return Ok(Vec::new()) };
        let mut orders = Vec::new();
        // Counted, not timed: the whole group may be stopped for a while, and this process with it.
        for _ in 0..200 {
            orders.extend(guard.orders.take());
            if guard.orders.is_closed() {
                break;
            }
            if orders.iter().any(|order| matches!(order, Order::Guarded)) {
                return Ok(orders);
            }
            guard.bell.ring();
            let mut poll = Poll::default();
            guard.orders.watch(&mut poll);
            poll.until(now() + Duration::from_millis(50)).wait();
        }
        Err(Error::new(Code::Crashed, "the guard was lost while the job was starting"))
    }

    pub(super) fn lead(&mut self, leader: Pid) {
        self.is_ready = self.job.spec.service.ready.is_none();
        self.note(Note::Led(who_has(leader)));
        self.tell_front(&News::Leader(leader));
    }

    /// The guard and the record both know the leader before it can run.
    pub(super) fn open(&mut self, gate: Gate) {
        self.tree.track();
        self.publish();
        self.above.flush_notes();
        self.launched = Some(gate.open());
        self.is_childless = false;
        self.timeout_at = self.job.spec.timeout().map(|timeout| self.job.began + timeout);
    }

    /// Passes on whether the command could be executed, if that is known by now.
    pub(super) fn check_launch(&mut self) {
        let Some(verdict) = self.launched.as_mut().and_then(|launched| launched.verdict()) else { return };
        self.launched = None;
        let (job, leader) = (self.job.header.job.clone(), self.job.progress.leader.unwrap_or_default());
        let Err(failure) = verdict else {
            self.job.outlets.emit(Event::Started { job, pid: leader });
            self.tell_service(&News::Started);
            if self.job.mode == Mode::Background {
                self.release(&Ending { stays: true, ..Ending::new(Exit::code(0)) });
            }
            return;
        };
        let program = self.job.spec.command().swap_remove(0);
        let error = match failure {
            Failure::NotFound(_) if program.as_bytes().contains(&b' ') && !program.as_path().is_absolute() => {
                Error::new(
                    Code::NotFound,
                    format!("cannot run '{program}': No such file or directory; for a shell string, use -c"),
                )
            }
            Failure::NotFound(cause) => Error::io(Code::NotFound, &format!("cannot run {program}"), &cause),
            Failure::NotExecutable(cause) => Error::io(Code::NotExecutable, &format!("cannot run {program}"), &cause),
            Failure::Setup(cause) => Error::io(Code::System, &format!("cannot set up {program}"), &cause),
        };
        self.job.outlets.fail(&error);
        self.failure = Some(error);
    }
}
