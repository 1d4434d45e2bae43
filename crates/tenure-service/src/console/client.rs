//! The client of a job's socket, as `send`, `screen` and `attach` use it.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenure_keeper::channel::{Inbox, Outbox};
use tenure_os::capabilities::UNIX_SOCKETS;
use tenure_os::portable::UnixStream;
use tenure_os::pty::Raw;
use tenure_os::{Poll, Signals, Sink, fd, now, terminal};
use tenure_proto::answer::Screen;
use tenure_proto::record::State;
use tenure_proto::{Code, Context, Error, Exit, JobId, Key, Moment, Result, Signal, Text, WindowSize};
use tenure_store::Record;

use super::paste::LONGEST_PAUSE;
use super::wire::{self, Call, Reply};
use crate::foreground::window_size;

/// For calls that do not wait for the job.
const PATIENCE: Duration = Duration::from_secs(5);
/// How often a call that may be abandoned looks whether it was.
const LOOK_EVERY: Duration = Duration::from_millis(50);
const PIECE_BYTES: usize = 64 << 10;

/// A paste is one call, so that nobody else's input can land inside its bracket.
pub const MAX_PASTE_BYTES: usize = 1 << 20;

pub struct Client {
    job: JobId,
    can_paste: bool,
    calls: Outbox<Call>,
    replies: Inbox<Reply>,
    /// What came behind the last reply.
    unread: Vec<Reply>,
    is_abandoned: Option<Arc<AtomicBool>>,
}

/// How an attachment came to an end.
pub enum Detach {
    Keys,
    Ended(Exit),
    Signal(Signal),
}

impl Client {
    pub fn connect(record: &Record) -> Result<Self> {
        UNIX_SOCKETS.require("a job's input")?;
        let job = record.job().clone();
        if !record.can("input") {
            return Err(Error::new(
                Code::Unsupported,
                format!("job {job} takes no input; start it with --pty or --stdin pipe"),
            ));
        }
        let (deadline, mut is_starting) = (now() + PATIENCE, record.state() == State::Starting);
        loop {
            match UnixStream::connect(record.store.socket_path(&job)).and_then(wire::split) {
                Ok((calls, replies)) => {
                    let can_paste = record.can("paste");
                    return Ok(Self { job, can_paste, calls, replies, unread: Vec::new(), is_abandoned: None });
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {}
                Err(error) => return Err(Error::io(Code::System, &format!("cannot reach job {job}"), &error)),
            }
            if !is_starting || now() >= deadline {
                return Err(unreachable(record));
            }
            // The record appears a moment before the socket.
            std::thread::sleep(Duration::from_millis(2));
            is_starting = record.reread().is_some_and(|record| record.state() == State::Starting);
        }
    }

    /// Calls time out once this is true.
    pub fn give_up_on(&mut self, is_abandoned: Arc<AtomicBool>) {
        self.is_abandoned = Some(is_abandoned);
    }

    fn call(&mut self, call: &Call, deadline: Option<Moment>) -> Result<Reply> {
        self.calls.post(call);
        loop {
            let mut poll = Poll::default();
            self.calls.watch(&mut poll);
            self.replies.watch(&mut poll);
            poll.until(deadline).until(self.is_abandoned.as_ref().map(|_| now() + LOOK_EVERY)).wait();
            let is_abandoned = self.is_abandoned.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed));
            let mut replies = self.replies.take().into_iter();
            let reply = replies.next();
            self.unread.extend(replies);
            match reply {
                Some(Reply::Failed(error)) => return Err(error),
                Some(Reply::Ended(_)) => return Err(ended(&self.job)),
                Some(reply) => return Ok(reply),
                None if self.replies.is_closed() => return Err(ended(&self.job)),
                None if is_abandoned || deadline.is_some_and(|deadline| now() >= deadline) => {
                    let is_input = matches!(call, Call::Write(_) | Call::Paste(_) | Call::Press(_) | Call::EndOfFile);
                    let what = if is_input { "take the input" } else { "answer" };
                    return Err(Error::new(Code::Timeout, format!("job {} did not {what} in time", self.job)));
                }
                None => {}
            }
        }
    }

    /// Returns when the job's stdin has taken it all.
    pub fn write(&mut self, bytes: &[u8], deadline: Option<Moment>) -> Result<()> {
        bytes
            .chunks(PIECE_BYTES)
            .try_for_each(|piece| self.call(&Call::Write(Text::from_bytes(piece)), deadline).map(drop))
    }

    /// As [`write`](Self::write), and in brackets if the program has asked for them.
    pub fn paste(&mut self, bytes: &[u8], deadline: Option<Moment>) -> Result<()> {
        if bytes.len() > MAX_PASTE_BYTES {
            return Err(Error::new(Code::TooLarge, "a paste can be at most 1 MiB"));
        }
        if !self.can_paste {
            let why = format!("job {} was started by an older tenure, which cannot paste", self.job);
            return Err(Error::new(Code::Unsupported, why));
        }
        if bytes.is_empty() { Ok(()) } else { self.call(&Call::Paste(Text::from_bytes(bytes)), deadline).map(drop) }
    }

    pub fn press(&mut self, key: &Key, deadline: Option<Moment>) -> Result<()> {
        // The pause before an Enter is ours, and does not count against the job.
        let deadline = deadline.map(|deadline| if *key == Key::enter() { deadline + LONGEST_PAUSE } else { deadline });
        self.call(&Call::Press(key.clone()), deadline).map(drop)
    }

    pub fn end_of_file(&mut self, deadline: Option<Moment>) -> Result<()> {
        self.call(&Call::EndOfFile, deadline).map(drop)
    }

    pub fn resize(&mut self, size: WindowSize) -> Result<()> {
        self.call(&Call::Resize(size), Some(now() + PATIENCE)).map(drop)
    }

    /// Also gives a number that changes with every output.
    pub fn screen(&mut self) -> Result<(Screen, u64)> {
        match self.call(&Call::Screen, Some(now() + PATIENCE))? {
            Reply::Screen { screen, revision } => Ok((screen, revision)),
            _ => Err(Error::new(Code::System, format!("job {} did not answer with its screen", self.job))),
        }
    }

    /// Whether a member is waiting to read the job's input. False where the kernel will not say.
    pub fn is_input_awaited(&mut self) -> Result<bool> {
        Ok(matches!(self.call(&Call::IsInputAwaited, Some(now() + PATIENCE))?, Reply::InputAwaited(true)))
    }

    /// Joins this process's terminal to the job's. It takes over the process's signals, so it is not for a library.
    pub fn attach(mut self, writes: bool, detach_keys: &[Key]) -> Result<Detach> {
        if std::env::var_os("TENURE_JOB").is_some_and(|inside| inside == self.job.as_str()) {
            return Err(Error::usage(format!(
                "this command is inside job {}, and would show it to itself; attach from another terminal",
                self.job
            )));
        }
        let not_a_terminal = || Error::usage("attach needs a terminal; `send`, `screen` and `logs` do not");
        let (mut keyboard, display) =
            fd::copy_inherited(0).ok().zip(fd::copy_inherited(1).ok()).ok_or_else(not_a_terminal)?;
        // First, so that no signal can end us between entering raw mode and leaving it.
        let signals = Signals::capture().system("cannot receive signals")?;
        let _raw = Raw::enter(&keyboard).ok_or_else(not_a_terminal)?;
        let size = window_size(&keyboard).filter(|_| writes);
        self.call(&Call::Attach { writes, size }, Some(now() + PATIENCE))?;
        let sequence = detach_keys.iter().flat_map(|key| key.bytes(false)).collect();
        let (typed, shown, unanswered) = Default::default();
        let mut session = Session { client: self, writes, sequence, typed, shown, unanswered, size };
        let mut display = Sink::new(display);
        let detach = session.run(&signals, &mut keyboard, &mut display);
        // CAN ends a sequence that has been written in part.
        let cancel: &[u8] = if session.shown.is_empty() { b"" } else { b"\x18" };
        // The job's line set goes too, and its scrolling region, which moves the cursor unless that is saved.
        let last = [cancel, b"\x1b(B\x0f", terminal::RESET_MODES, b"\x1b7\x1b[r\x1b8\r\n"].concat();
        let _ = display.write_by(&last, now() + Duration::from_secs(2));
        detach
    }
}

/// The socket is removed only after the job's end, so the record is read after it was missed.
fn unreachable(record: &Record) -> Error {
    let (job, runs) = (record.job(), |now: Record| matches!(now.state(), State::Running | State::Paused));
    if record.store.socket_path(job).exists() || !record.reread().is_some_and(runs) {
        return ended(job);
    }
    let why = format!("job {job} runs, but the socket for its input and screen was deleted from the state directory");
    Error::new(Code::StateUnusable, format!("{why}; stop it and start it again"))
}

fn ended(job: &JobId) -> Error {
    Error::new(Code::NotRunning, format!("job {job} is not running"))
}

struct Session {
    client: Client,
    writes: bool,
    /// The keys that detach.
    sequence: Vec<u8>,
    /// Keys that are not sent yet, because they may be the start of that sequence or the job is slow to take them.
    typed: Vec<u8>,
    /// Output that our terminal has not taken yet. No more is read until it has, and keys and signals still work.
    shown: Vec<u8>,
    unanswered: usize,
    size: Option<WindowSize>,
}

impl Session {
    fn post(&mut self, call: &Call) {
        self.client.calls.post(call);
        self.unanswered += 1;
    }

    fn run(&mut self, signals: &Signals, keyboard: &mut File, display: &mut Sink) -> Result<Detach> {
        let mut status = None;
        loop {
            let fresh = if self.shown.is_empty() { self.client.replies.take() } else { Vec::new() };
            for reply in std::mem::take(&mut self.client.unread).into_iter().chain(fresh) {
                match reply {
                    Reply::Output(bytes) => self.shown.extend(bytes.as_bytes()),
                    Reply::Ended(last) => status = Some(last),
                    Reply::Done | Reply::Failed(_) | Reply::InputAwaited(_) | Reply::Screen { .. } => {
                        self.unanswered = self.unanswered.saturating_sub(1)
                    }
                }
            }
            self.show(display).system("cannot write to the terminal")?;
            if self.shown.is_empty() && (status.is_some() || self.client.replies.is_closed()) {
                return status.map(Detach::Ended).ok_or_else(|| ended(&self.client.job));
            }
            let size = window_size(keyboard);
            if let Some(size) = size.filter(|&size| self.writes && self.size.replace(size) != Some(size)) {
                self.post(&Call::Resize(size));
            }
            if let Some(at) = self.typed.windows(self.sequence.len()).position(|keys| keys == self.sequence) {
                self.send(at);
                let _ = self.client.calls.flush_by(now() + Duration::from_millis(100));
                return Ok(Detach::Keys);
            }
            if self.unanswered == 0 || !self.writes {
                let held =
                    (0..self.sequence.len()).rev().find(|&length| self.typed.ends_with(&self.sequence[..length]));
                self.send(self.typed.len() - held.unwrap_or(0));
            }

            let mut poll = Poll::default();
            self.client.calls.watch(&mut poll);
            if self.shown.is_empty() {
                self.client.replies.watch(&mut poll);
            } else {
                poll.writable(&*display);
            }
            let ready = poll.readable(signals).readable(&*keyboard).wait();
            let ends = |signal: &Signal| matches!(*signal, Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM);
            if let Some(signal) = signals.take().into_iter().map(|received| received.signal).find(ends) {
                return Ok(Detach::Signal(signal));
            }
            if ready.has(&*keyboard) {
                let mut keys = [0; 4096];
                match keyboard.read(&mut keys) {
                    Ok(length @ 1..) => self.typed.extend(&keys[..length]),
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    _ => return Ok(Detach::Signal(Signal::HUP)),
                }
            }
        }
    }

    /// Writes what fits, and little enough that keys are heard in between.
    fn show(&mut self, display: &mut Sink) -> io::Result<()> {
        let mut written = 0;
        while written < self.shown.len().min(PIECE_BYTES)
            && let length @ 1.. = display.write(&self.shown[written..])?
        {
            written += length;
        }
        self.shown.drain(..written);
        Ok(())
    }

    fn send(&mut self, length: usize) {
        let keys: Vec<u8> = self.typed.drain(..length).collect();
        if self.writes && !keys.is_empty() {
            self.post(&Call::Write(Text::from_bytes(keys)));
        }
    }
}
