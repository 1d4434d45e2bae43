//! The keeper: the process that holds one job. It has one thread and one poll loop, and is a subreaper, which means
//! that the kernel makes it the parent of every orphan below it.
//!
//! The loop turns what happens into events for the [state machine](crate::machine). Each event goes to the guard first,
//! then to the machine, and only then are the machine's actions carried out.

mod actions;
mod hook;
mod leader;
mod members;
mod record;
mod sampler;
mod server;
mod successors;
mod terminal;
mod uplinks;

use std::time::Duration;

use actions::Driver;
pub use actions::become_subreaper;
pub use hook::RunFront;
use leader::Launcher;
use tenure_os::capabilities::{KEEPER_IS_PROCESS, TERMINAL_OUTLIVES_LEADER};
use tenure_os::children::{self, Change, Reaped};
use tenure_os::{Cgroup, Origin, Poll, Process, Ready, Received, Signals, me, now, self_continue};
use tenure_proto::record::Request;
use tenure_proto::{Cause, Code, Enforce, Error, Moment, Signal};
pub use uplinks::Uplinks;
use uplinks::take_closed;

use crate::ending::Ending;
use crate::identify::who_has;
use crate::job::Job;
use crate::ladder::Rung;
use crate::machine::{Action, Attention, Event, Fact, Update, Walk};
use crate::messages::{Command, Message, Shared};
use crate::mode::Mode;
use crate::role;
use crate::signals::{interpret, stop_for_term};
use crate::start::prepare::Start;

/// Members can die as fast as they are reaped, and there are deadlines to keep.
const MOST_REAPED: usize = 4096;
/// How long past a deadline a keeper with no guard stays stopped.
const STOPPED_PATIENCE: Duration = Duration::from_millis(250);

/// Starts the job and sees it to its end. Returns only where this process is not the keeper's alone.
pub fn begin(job: Box<Job>, start: Start, above: Uplinks, run_front: RunFront) -> Ending {
    let mut driver = Driver::new(job, above, run_front);
    driver.launcher = Launcher::new(start.program, start.stdio);
    driver.owners = start.owners;
    driver.group = start.group;
    driver.early = Some(start.early);
    let spawned = driver.perform(Action::Spawn);
    driver.run(spawned)
}

/// For a guard whose keeper was killed. The keeper's children are its own by now.
pub fn take_over(job: Box<Job>, above: Uplinks, run_front: RunFront) -> Ending {
    let mut driver = Driver::new(job, above, run_front);
    driver.tree.track();
    driver.tree.reserve();
    driver.record.keeper = me::rename(role::KEEPER).ok();
    driver.record.resume(&mut driver.job);
    if !driver.job.relay.is_on_standby() {
        driver.job.take_over_output();
    }
    driver.stand_alone();
    let machine = &driver.job.machine;
    let has_leader = machine
        .live_leader()
        .is_some_and(|leader| Process::child(leader.pid).is_some() && leader.may_be(who_has(leader.pid)));
    let has_hook = machine.hook().and_then(Process::child).is_some();
    let is_awaited = driver.above.front.is_none();
    // The keeper may have read the signal that stands for a child's exit.
    Signals::raise(Signal::CHLD);
    driver.run(Some(Event::TookOver { has_leader, has_hook, is_awaited }))
}

/// After a failed start. The other children of a PID 1 end with it.
fn has_no_leader_at_gate() -> bool {
    !children::any() || me::pid() == 1
}

impl Driver {
    fn run(&mut self, first: Option<Event>) -> Ending {
        let is_own_process = self.above.front.is_some() && KEEPER_IS_PROCESS;
        if let Some(event) = first {
            self.handle(event);
            self.mind_flush();
        }
        while !self.has_exited {
            let deadline = self.job.machine.next_timer(now()).map(|(at, _)| at);
            // No parent would continue this process if somebody stopped it.
            if self.above.standby().is_none() && self.job.mode != Mode::Init {
                self.continue_timer.set(deadline.map(|at| at.max(now()) + STOPPED_PATIENCE));
            }
            let mut poll = self.watch();
            let ready = poll.until(deadline).until(self.trim_at).wait();
            self.hear(&ready);
            self.look_for_end();
            self.mind_timers();
            self.mind_flush();
            if self.trim_at.take_if(|at| now() >= *at).is_some() && !self.has_exited {
                self.job.trim();
            }
        }
        self.continue_timer.set(None);
        match self.ending.take() {
            Some(ending) if !is_own_process => ending,
            // The front is waiting, and the kernel frees all this faster than we can.
            _ => me::exit(0),
        }
    }

    /// The only way in which the machine moves.
    fn handle(&mut self, event: Event) {
        let mut next = Some(event);
        while let Some(event) = next.take() {
            let at = now();
            self.above.replicate(&Update::Event(at, event.clone()));
            let actions = self.job.machine.step(at, event);
            debug_assert!(actions.is_some(), "an event that cannot happen in {:?}", self.job.machine);
            for action in actions.into_iter().flatten() {
                debug_assert!(next.is_none(), "an action follows one that has a result");
                next = self.perform(action);
            }
            // They may have died while we were not being scheduled.
            if matches!(next, Some(Event::Walked(Walk { rung: Rung::Overdue, .. }))) && self.is_empty_after_all() {
                next = Some(Event::Empty);
            }
        }
    }

    /// For what happens outside, which an earlier event of the same wake-up may have made moot.
    fn offer(&mut self, event: Event) {
        if self.job.machine.attention() == Attention::Everything && !self.has_exited {
            self.handle(event);
        }
    }

    fn watch(&mut self) -> Poll {
        let mut poll = Poll::default();
        match self.job.machine.attention() {
            Attention::Everything => self.watch_everything(&mut poll),
            Attention::Guard => self.above.guard.iter_mut().for_each(|guard| guard.watch(&mut poll)),
            Attention::Children => _ = poll.readable(&self.job.signals).until(has_no_leader_at_gate().then(now)),
            Attention::Output => {
                self.job.relay.watch(poll.readable(&self.job.signals));
                poll.until((!self.job.relay.has_writers()).then(now));
            }
            Attention::Nothing => unreachable!("a result follows its action at once"),
        }
        poll
    }

    fn watch_everything(&mut self, poll: &mut Poll) {
        self.publish();
        // That may have taken the last output to the log, and nothing else would then wake this process.
        poll.until(self.has_flushed().then(now));
        let job = &mut self.job;
        poll.readable(&job.signals);
        self.above.watch(poll);
        // If nobody is waiting to hear that the command has started, its exit is soon enough to find out.
        if let Some(launched) = self.launcher.pending().filter(|_| job.mode.is_detached() || !job.reports.is_empty()) {
            poll.readable(launched);
        }
        if let Some(fifo) = job.recorder.as_ref().and_then(|recorder| recorder.fifo()) {
            poll.readable(fifo);
        }
        job.reports.watch(poll);
        job.relay.watch(poll);
        self.owners.watch(poll);
        self.tree.watch(poll);
        if let Some(cgroup) = &job.limits.cgroup {
            cgroup.watch(poll);
        }
        poll.until(self.sampling_at());
    }

    fn hear(&mut self, ready: &Ready) {
        match self.job.machine.attention() {
            Attention::Everything => self.hear_everything(ready),
            Attention::Guard => self.hear_guard(),
            Attention::Children => {
                self.job.signals.take();
                while let Reaped::Child(..) = children::reap() {}
                if has_no_leader_at_gate() {
                    self.handle(Event::Empty);
                }
            }
            Attention::Output => {
                self.job.relay.advance(ready);
                if self.job.signals.take().iter().any(|received| received.signal == Signal::TERM) {
                    self.handle(Event::Stop { cause: Cause::Signal, grace: None });
                } else if !self.job.relay.has_writers() {
                    self.handle(Event::Writers { are_left: false });
                }
            }
            Attention::Nothing => {}
        }
    }

    fn hear_guard(&mut self) {
        let commands = self.above.guard.as_mut().map(|guard| guard.commands.take()).unwrap_or_default();
        if take_closed(&mut self.above.guard) {
            return self.handle(Event::GuardGone);
        }
        commands.into_iter().for_each(|command| self.obey(command));
    }

    /// Reasons to stop come before the leader's exit: when both are due, the first may have caused the second.
    fn hear_everything(&mut self, ready: &Ready) {
        let has_tracked_news = self.tree.advance(ready);
        self.mind_launch();
        if let Some(cause) = self.owners.take_loss(ready) {
            self.offer(Event::Stop { cause, grace: None });
        }
        self.mind_limits();
        self.above.take_commands(ready).into_iter().for_each(|command| self.obey(command));
        self.mind_uplinks();
        if let Some(recorder) = &mut self.job.recorder
            && recorder.fifo().is_some_and(|fifo| ready.may_have(fifo))
        {
            recorder.requests().into_iter().for_each(|request| self.grant(request));
        }
        if has_tracked_news {
            self.note_members_changed();
        }
        if ready.may_have(&self.job.signals) || has_tracked_news {
            self.job.signals.take().into_iter().for_each(|received| self.receive(received));
            self.reap();
        }
        self.job.relay.advance(ready);
        if self.job.machine.is_paused() {
            self.job.relay.idle.reset();
        }
        if self.job.relay.take_idle() {
            self.offer(Event::Idle);
        }
    }

    fn mind_launch(&mut self) {
        if let Some(verdict) = self.launcher.take_verdict(&self.job.spec) {
            self.offer(Event::Executed(verdict));
        }
    }

    fn mind_uplinks(&mut self) {
        let was_guarded = self.above.standby().is_some();
        let (front_is_gone, guard_is_gone) = (take_closed(&mut self.above.front), take_closed(&mut self.above.guard));
        if was_guarded && self.above.standby().is_none() {
            self.stand_alone();
            // Whoever stopped both and killed one may be about to kill the other. Recovery would then repeat each TERM.
            if self_continue::was_stopped() {
                std::thread::sleep(STOPPED_PATIENCE);
            }
        }
        if front_is_gone {
            self.job.take_over_output();
            self.offer(Event::FrontGone);
        }
        if guard_is_gone {
            self.offer(Event::GuardGone);
        }
    }

    /// With no guard left, running out of memory must not leave the members to themselves.
    fn stand_alone(&mut self) {
        self.continue_timer.set(Some(now() + 2 * STOPPED_PATIENCE));
        if !self.job.machine.ladder().may_spare() {
            self.tree.kill_all_on_abort();
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Guarded => self.handle(Event::Guarded),
            Command::Stop(cause) => self.offer(Event::Stop { cause, grace: None }),
            Command::OuterStop(left) => self.offer(Event::OuterStop { left }),
            Command::Idle => self.offer(Event::Idle),
            Command::Forward { signal, to_group } => self.offer(Event::Forward { signal, to_group }),
            Command::Recycle(cause) => self.offer(Event::Recycle(cause)),
            Command::RestartAfter(delay) => self.offer(Event::Decided(delay)),
            Command::Succeed(chosen) => self.adopt(chosen),
            Command::Ready => self.offer(Event::Ready),
            Command::Listens(listener) => self.note(Fact::Listens(listener)),
            Command::Checked(answer) => self.note(Fact::Checked(answer)),
            Command::Logged(bytes) => self.record.note_output(bytes),
            Command::AskWritten => self.above.tell(Message::Written(self.job.relay.written())),
            Command::Unrelay(stream) => self.close(Shared::Output(stream)),
            Command::Truncated => self.job.relay.truncated = true,
            Command::Flushed { serial, truncated } => {
                self.front_flush.take_if(|asked| *asked == serial);
                self.job.relay.truncated |= truncated;
            }
        }
    }

    fn grant(&mut self, request: Request) {
        if let Request::Restart { ticket } = request
            && !TERMINAL_OUTLIVES_LEADER
            && self.job.spec.service.pty
        {
            let why = "macOS revokes a terminal when its command exits, so a job with --pty cannot be restarted";
            return self.answer(ticket, Err(Error::new(Code::Unsupported, why)));
        }
        self.offer(match request {
            Request::Stop { grace_ms } => {
                Event::Stop { cause: Cause::Stop, grace: grace_ms.map(Duration::from_millis) }
            }
            Request::Signal { ticket, signal, members } => Event::Signal { ticket, signal, members },
            Request::Pause { ticket, end_after_ms } => {
                Event::Pause { ticket, end_after: end_after_ms.map(Duration::from_millis) }
            }
            Request::Resume { ticket } => Event::Resume { ticket },
            Request::Restart { ticket } => Event::Restart { ticket },
        });
    }

    fn receive(&mut self, received: Received) {
        if self.job.mode == Mode::Init && !matches!(received.origin, Origin::Deadline(_)) {
            interpret(received, None, None).into_iter().for_each(|command| self.obey(command));
        } else if received.signal == Signal::TERM {
            self.obey(stop_for_term(received.origin));
        } else if received.signal == Signal::HUP {
            self.pass_on_hang_up();
        }
    }

    fn reap(&mut self) {
        let mut has_lost_member = false;
        for count in 1..=MOST_REAPED {
            let reaped = self.reap_next();
            self.is_childless = reaped == Reaped::Childless;
            let Reaped::Child(pid, change) = reaped else { break };
            let is_leader = self.job.machine.live_leader().is_some_and(|leader| leader.pid == pid);
            match change {
                Change::Exited(exit) if self.job.machine.leaders().any(|leader| leader == pid) => {
                    self.mind_launch();
                    self.hang_up_after_leader();
                    // It may have died of a limit since this turn began.
                    self.mind_limits();
                    self.leader_exited(pid, exit);
                }
                Change::Exited(exit) if self.job.machine.hook() == Some(pid) => self.offer(Event::HookExited(exit)),
                Change::Exited(exit) => {
                    has_lost_member = true;
                    self.member_exited(pid, exit);
                }
                Change::Stopped(signal) if is_leader && self.job.seating.undo_suspension(pid, signal) => {}
                Change::Stopped(signal) if is_leader => self.offer(Event::LeaderStopped(signal)),
                Change::Continued if is_leader => self.offer(Event::LeaderContinued),
                Change::Stopped(_) | Change::Continued => {}
            }
            if count == MOST_REAPED {
                Signals::raise(Signal::CHLD);
            }
        }
        if has_lost_member {
            self.note_members_changed();
        }
    }

    /// Only if that is news. A front that Ctrl-Z has stopped would otherwise have its pipe filled, and be continued.
    fn note_members_changed(&mut self) {
        if !self.job.machine.is_hurried() {
            self.note(Fact::MembersChanged);
        }
    }

    fn sampling_at(&self) -> Option<Moment> {
        let machine = &self.job.machine;
        let is_sampling = self.job.spec.enforcement() == Some(Enforce::Poll)
            && machine.awaits_empty()
            && !(machine.is_paused() || machine.report().is_some())
            && !(self.is_childless && self.tree.tracked_roots().is_empty());
        is_sampling.then_some(self.sampler.due_at)
    }

    fn mind_limits(&mut self) {
        if let Some(limit) = self.job.limits.cgroup.as_mut().and_then(Cgroup::take_breach) {
            self.offer(Event::Limit { limit, is_polled: false });
        } else if self.sampling_at().is_some()
            && let Some(limit) = self.sampler.sample(&self.tree, &self.job)
        {
            self.offer(Event::Limit { limit, is_polled: true });
        }
    }

    fn has_no_descendant(&mut self) -> bool {
        self.is_childless && !self.tree.has_tracked()
    }

    /// In this order, because a process that entered a container leaves its children to PID 1 when it dies.
    fn has_no_outsider(&self) -> bool {
        self.tree.entered().is_some_and(|entered| entered.is_empty()) && !children::any() && self.job.limits.is_empty()
    }

    fn is_empty_after_all(&mut self) -> bool {
        self.reap();
        self.has_no_descendant() && self.has_no_outsider()
    }

    fn look_for_end(&mut self) {
        if !self.job.machine.awaits_empty() || self.has_exited || !self.has_no_descendant() {
            return;
        }
        self.mind_limits();
        // A container's PID 1 gives those who entered it their grace.
        let in_cgroup = !self.job.limits.is_empty() && self.job.mode != Mode::Init;
        self.offer(if self.has_no_outsider() { Event::Empty } else { Event::OnlyOutsiders { in_cgroup } });
    }

    /// One at a time, so that nothing that happens meanwhile has to wait.
    fn mind_timers(&mut self) {
        let at = now();
        if let Some((_, event)) = self.job.machine.next_timer(at).filter(|(due, _)| *due <= at && !self.has_exited) {
            self.handle(event);
        }
    }

    fn has_flushed(&self) -> bool {
        let front_is_done = self.front_flush.is_none() || self.above.front.is_none();
        self.job.machine.awaits_flush() && front_is_done && self.job.relay.is_flushed()
    }

    fn mind_flush(&mut self) {
        if self.has_flushed() {
            self.job.relay.end_flush();
            self.offer(Event::Flushed { truncated: self.job.relay.truncated });
        } else if !self.job.machine.awaits_flush() {
            self.job.relay.end_flush();
        }
    }
}
