//! The front: the process that the caller started and waits for. It stands in for the leader. It passes signals down,
//! is suspended when the leader is, and exits with the leader's status.

use std::fs::File;
use std::time::Duration;

use tenure_os::children::{self, Change, Reaped};
use tenure_os::terminal::{RESET_MODES, Terminal};
use tenure_os::{Poll, Process, Ready, Signals, fd, me, now};
use tenure_proto::{Cause, Code, Error, Owner, Pid, Result, Signal, Spec};

use crate::driver::{self, Uplinks};
use crate::ending::Ending;
use crate::guard::{self, Fate, Standby};
use crate::link::{Downlink, Line};
use crate::messages::{Command, Message};
use crate::mode::Mode;
use crate::output::relay::Relay;
use crate::signals::interpret;
use crate::start::bare;
use crate::start::launch::{self, Launched};
use crate::start::prepare::{Options, Prepared};

/// A keeper that has said its last word exits at once. This is for one that does not.
const REAP_PATIENCE: Duration = Duration::from_secs(2);

/// Runs a job until its front may return.
pub fn run(spec: Spec, options: Options) -> Ending {
    if bare::is_all_that_is_left(&spec, &options) {
        return bare::execute(&spec, &options).into();
    }
    match Prepared::new(spec, options) {
        Ok(prepared) => attend(prepared),
        Err(error) => error.into(),
    }
}

/// Runs a job for a wrapper that has another way to run the command. If keeper or leader could not be made, the command has
/// not run, and this gives back the caller's stdin and stdout, of which a front lets go.
pub fn run_or_hand_back(prepared: Prepared) -> Result<Ending, [Option<File>; 2]> {
    let streams = [0, 1].map(|number| fd::copy_inherited(number).ok());
    match attend(prepared.without(streams.iter().flatten().map(fd::number).collect())) {
        Ending { error: Some(error), end: None, .. } if error.code != Code::Crashed => Err(streams),
        // The leader failed before its `exec`, as where `setsid` is refused.
        Ending { error: Some(error), end: Some((Cause::Exit, _)), .. } if error.code == Code::System => Err(streams),
        ending => Ok(ending),
    }
}

/// For a background job without a service process. Returns once the command has been executed.
pub fn start(prepared: Prepared) -> Result<()> {
    match attend(prepared) {
        Ending { error: Some(error), .. } => Err(error),
        Ending { end: None, .. } => Ok(()),
        Ending { end: Some((cause, _)), .. } => {
            Err(Error::new(Code::NotRunning, format!("the job ended while it was starting (cause: {cause})")))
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
        return run(spec, Options::default());
    }
    if spec.may_outlive_front() {
        return Error::usage("nothing can outlive PID 1, so leave out --leftovers keep and --spare").into();
    }
    match Prepared::new(spec, Options { mode: Mode::Init, ..Options::default() }) {
        Ok(Prepared { job, start, .. }) => {
            let terminal = Terminal::controlling();
            let ending = driver::begin(job, start, Uplinks::default(), run);
            tidy(terminal.as_ref(), &ending);
            ending
        }
        Err(error) => error.into(),
    }
}

fn attend(prepared: Prepared) -> Ending {
    let mut front = match Front::launch(prepared) {
        Ok(front) => front,
        Err(error) => return error.into(),
    };
    loop {
        let mut poll = Poll::default();
        front.watch(&mut poll);
        if let Some(ending) = front.advance(&poll.wait()) {
            front.leave(&ending);
            return ending;
        }
    }
}

enum Duty {
    /// The front is the guard.
    Guard(Standby),
    FrontOnly(Signals),
}

/// A front, for those who give it more to do and so run its loop themselves.
pub struct Front {
    /// Until it has been reaped.
    child: Option<Pid>,
    link: Downlink,
    relay: Relay,
    /// `None` only while it is being used to take over.
    duty: Option<Duty>,
    terminal: Option<Terminal>,
    leader: Option<Pid>,
    /// The flush that the keeper is waiting for.
    flush: Option<u32>,
    /// Whether the loop's owner, and not the relay, answers a flush.
    passes_flush: bool,
    unhandled: Vec<Message>,
    ending: Option<Ending>,
}

impl Front {
    /// Returns only in the front.
    pub fn launch(prepared: Prepared) -> Result<Self> {
        let is_foreground = prepared.job.mode == Mode::Foreground;
        let terminal = if is_foreground { Terminal::controlling() } else { None };
        let passes_flush = prepared.job.mode == Mode::Service || prepared.job.spec.service.pty;
        let (child, link, relay, duty) = if tenure_os::capabilities::KEEPER_IS_PROCESS {
            let Launched { child, link, relay, mut job, is_guard } = launch::fork(prepared, run)?;
            if is_foreground || job.mode == Mode::Service {
                job.release_inherited(is_foreground);
            }
            // Dropping the rest of the job matters: its lock and FIFO are the guard's and the keeper's alone.
            (
                child,
                link,
                relay,
                Some(if is_guard { Duty::Guard(Standby::new(job)) } else { Duty::FrontOnly(job.signals) }),
            )
        } else {
            let (keeper, link, relay, signals) = launch::thread(prepared, run)?;
            (keeper, link, relay, Some(Duty::FrontOnly(signals)))
        };
        let (leader, flush, unhandled, ending) = Default::default();
        Ok(Self { child: Some(child), link, relay, duty, terminal, leader, flush, passes_flush, unhandled, ending })
    }

    pub fn send(&mut self, command: &Command) {
        self.link.send(command);
    }

    /// This generation's, once the keeper has made it.
    pub fn leader(&self) -> Option<Pid> {
        self.leader
    }

    /// What the keeper has said that a plain front has no use for.
    pub fn take_messages(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.unhandled)
    }

    fn signals(duty: &Option<Duty>) -> Option<&Signals> {
        duty.as_ref().map(|duty| match duty {
            Duty::Guard(standby) => standby.signals(),
            Duty::FrontOnly(signals) => signals,
        })
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        Self::signals(&self.duty).into_iter().for_each(|signals| _ = poll.readable(signals));
        self.link.watch(poll);
        self.relay.watch(poll);
    }

    /// Gives the ending once it is time to return.
    pub fn advance(&mut self, ready: &Ready) -> Option<Ending> {
        let signals = Self::signals(&self.duty).filter(|signals| ready.may_have(signals));
        let received = signals.map(Signals::take).unwrap_or_default();
        let fate = if received.is_empty() { Fate::Alive } else { self.check_on_children() };
        // After looking at the keeper, so that its last words are among these.
        let lines = self.link.listen(ready);
        let leader = |line: &Line| if let Line::Front(Message::Leader(leader)) = line { Some(*leader) } else { None };
        self.leader = lines.iter().find_map(leader).or(self.leader);
        for received in received {
            interpret(received, self.leader, self.terminal.as_ref()).iter().for_each(|command| self.link.send(command));
        }
        self.hear(lines);
        self.relay(ready);

        match (self.ending.take(), &self.duty) {
            (Some(ending), _) => Some(ending),
            (None, Some(Duty::Guard(_))) if fate == Fate::Alive => None,
            (None, Some(Duty::FrontOnly(_))) if !self.link.lines.is_closed() => None,
            (None, _) => Some(match self.duty.take() {
                Some(Duty::Guard(standby)) => standby.take_over(Uplinks::default(), run),
                _ => {
                    Error::new(Code::Crashed, "guard and keeper were both killed; `tenure gc` ends what is left").into()
                }
            }),
        }
    }

    fn check_on_children(&mut self) -> Fate {
        if let (Some(Duty::Guard(_)), Some(keeper)) = (&self.duty, self.child) {
            let fate = guard::check_on(keeper);
            self.child.take_if(|_| fate != Fate::Alive);
            return fate;
        }
        // Children that we inherited through `exec`, or adopted as PID 1, have nobody else to reap them.
        while let Reaped::Child(pid, change) = children::reap() {
            match change {
                Change::Exited(_) => drop(self.child.take_if(|child| *child == pid)),
                Change::Stopped(_) if self.child == Some(pid) => {
                    Process::child(pid).into_iter().for_each(|guard| drop(guard.send(Signal::CONT)));
                }
                Change::Stopped(_) | Change::Continued => {}
            }
        }
        Fate::Alive
    }

    fn hear(&mut self, mut batch: Vec<Line>) {
        let mut suspended = None;
        while !batch.is_empty() {
            for line in std::mem::take(&mut batch) {
                match (line, &mut self.duty) {
                    (Line::Front(Message::Leader(_)), _) => {}
                    (Line::Front(Message::Suspended(signal)), _) => suspended = Some(signal),
                    (Line::Front(Message::Continued), _) => suspended = None,
                    (Line::Front(Message::Flush { serial }), _) if !self.passes_flush => {
                        self.relay.begin_flush();
                        self.flush = Some(serial);
                        suspended = None;
                    }
                    (Line::Front(Message::Return(ending)), _) => {
                        self.ending = Some(ending);
                        suspended = None;
                    }
                    (Line::Front(message), _) => self.unhandled.push(message),
                    (line, Some(Duty::Guard(standby))) => standby.hear(line),
                    (Line::Update(_) | Line::Close(_), _) => {}
                }
            }
            if let (Some(signal), Some(signals)) = (suspended, Self::signals(&self.duty)) {
                signals.suspend(signal, || {
                    batch = self.link.lines.take();
                    !batch.is_empty() || self.link.lines.is_closed()
                });
                // Time that the job spent suspended is not silence.
                self.relay.idle.reset();
            }
        }
    }

    fn relay(&mut self, ready: &Ready) {
        for stream in self.relay.advance(ready) {
            // Now, because a keeper with no stream left asks for no flush.
            if self.relay.truncated {
                self.link.send(&Command::Truncated);
            }
            self.link.send(&Command::Unrelay(stream));
        }
        if self.relay.take_idle() {
            self.link.send(&Command::Idle);
        }
        if let Some(serial) = self.flush.take_if(|_| self.relay.is_flushed()) {
            self.link.send(&Command::Flushed { serial, truncated: self.relay.truncated });
        }
    }

    pub fn leave(mut self, ending: &Ending) {
        self.relay = Relay::default();
        // An unreaped keeper would stay a zombie under a PID 1 that never reaps.
        let deadline = now() + REAP_PATIENCE;
        if let (Some(child), Some(signals), false) = (self.child, Self::signals(&self.duty), ending.stays) {
            while guard::check_on(child) == Fate::Alive && now() < deadline {
                Poll::default().readable(signals).until(deadline).wait();
                signals.take();
            }
        }
        tidy(self.terminal.as_ref(), ending);
    }
}

/// Puts the terminal back in order, if the job did not end in its own way.
fn tidy(terminal: Option<&Terminal>, ending: &Ending) {
    let (Some(terminal), Some((cause, exit))) = (terminal, ending.end) else { return };
    let (was_stopped, was_signalled) = (cause != Cause::Exit, exit.code.is_none());
    if (was_stopped || was_signalled) && terminal.reclaim() {
        // A plain Ctrl-C of a plain program gets no sequences.
        let was_forced = terminal.restore() || exit.signal == Some(Signal::KILL) || (was_stopped && was_signalled);
        if was_forced && std::env::var_os("TERM").is_some_and(|kind| kind != "dumb") {
            terminal.write(RESET_MODES);
        }
    }
}
