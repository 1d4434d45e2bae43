//! A job's terminal or open stdin: what is typed into it, and where its output goes.

mod client;
mod device;
mod emulator;
mod line_set;
mod paste;
mod peers;
mod wire;

use std::collections::VecDeque;
use std::time::Duration;

pub use client::{Client, Detach, MAX_PASTE_BYTES};
pub(crate) use device::Device;
pub use emulator::Emulator;
use paste::EnterPause;
use peers::{PeerId, Peers};
use tenure_keeper::{IdleTimer, Prepared};
use tenure_os::{Poll, Ready, fd, now};
use tenure_proto::record::Stream;
use tenure_proto::{Code, Context, Error, Exit, JobId, Result, Spec};
use tenure_store::{LogWriter, Store};
use wire::{Call, Reply};

/// A job that asks its terminal questions and never reads the answers must not fill our memory.
const MAX_UNREAD_ANSWERS: usize = 64;
/// Enough reads to empty a terminal, and a bound for when a spared process keeps filling it.
pub(crate) const LAST_READS: usize = 16;

/// The job is not read while the emulator is this far behind.
const MAX_UNDRAWN_BYTES: usize = 32 << 10;
/// How long the emulator may draw in one turn. The keeper waits only a few seconds for a decision on a restart.
const DRAWING_TURN: Duration = Duration::from_millis(20);
/// The same, when somebody is about to depend on the screen or its modes.
const CATCHING_UP: Duration = Duration::from_millis(500);

/// Input on its way to the job.
struct Typing {
    /// `None` if nobody waits for it, as with the emulator's own answers.
    peer: Option<PeerId>,
    bytes: Vec<u8>,
    sent: usize,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Text,
    BracketedPaste,
    Enter,
    /// Any other key that is no character, or an answer.
    Control,
    ClosePipe,
}

impl Kind {
    fn of_key(bytes: &[u8]) -> Self {
        match bytes {
            b"\r" => Self::Enter,
            [first, ..] if first.is_ascii_control() => Self::Control,
            _ => Self::Text,
        }
    }
}

pub(crate) struct Console {
    device: Device,
    peers: Peers,
    typing: VecDeque<Typing>,
    last_typed: Option<u8>,
    enter_pause: EnterPause,
    /// Nobody holds the terminal's other side, which happens only at the job's end.
    is_deserted: bool,
    store: Store,
    job: JobId,
    log: LogWriter,
    revision: u64,
    pub(crate) idle: IdleTimer,
    is_paused: bool,
}

impl Console {
    pub fn new(device: Device, prepared: &Prepared, spec: &Spec) -> Result<Self> {
        let (store, job) = (prepared.store().expect("a background job has a record"), &prepared.header().job);
        let peers = Peers::listen(&store.socket_path(job));
        Ok(Self {
            peers: peers.context(Code::Unsupported, || "--pty and --stdin pipe need a Unix socket".to_owned())?,
            device,
            typing: VecDeque::new(),
            last_typed: None,
            enter_pause: EnterPause::default(),
            is_deserted: false,
            store: store.clone(),
            job: job.clone(),
            log: LogWriter::resume(store, job, spec.log_size()),
            revision: 0,
            // The output of a job without a terminal goes to its keeper, which then minds this.
            idle: IdleTimer::new(spec.idle_timeout().filter(|_| spec.service.pty)),
            is_paused: false,
        })
    }

    /// See [`LogWriter::take_news`].
    pub fn take_news(&mut self) -> Option<u64> {
        self.log.take_news()
    }

    pub fn written(&self) -> u64 {
        self.log.written()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = i32> {
        self.device.fd().map(fd::number).into_iter().chain([self.peers.descriptor()])
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        poll.until(self.idle.deadline(self.is_paused));
        if let Some(device) = self.device.fd().filter(|_| !self.is_deserted) {
            if self.device.emulator().is_some() && self.backlog() < MAX_UNDRAWN_BYTES {
                poll.readable(device);
            }
            if !self.typing.is_empty() && self.enter_pause.next_look().is_none() {
                poll.writable(device);
            }
        }
        poll.until(self.enter_pause.next_look()).until((self.backlog() > 0).then(now));
        self.peers.watch(poll, self.device.emulator());
    }

    pub fn advance(&mut self, ready: &Ready) {
        if self.device.fd().is_some_and(|device| ready.may_have(device)) && self.backlog() < MAX_UNDRAWN_BYTES {
            self.read();
        }
        let calls = self.peers.take_calls(ready);
        self.draw(if calls.iter().all(|(_, call)| matches!(call, Call::Write(_))) {
            DRAWING_TURN
        } else {
            CATCHING_UP
        });
        for (id, call) in calls {
            if let Some(reply) = self.answer(id, call).unwrap_or_else(|error| Some(Reply::Failed(error))) {
                self.peers.reply(id, &reply);
            }
        }
        self.write();
        self.forget_abandoned();
    }

    /// Whoever gave up waiting does not want it typed later.
    fn forget_abandoned(&mut self) {
        self.typing.retain_mut(|typing| match typing.kind {
            _ if typing.peer.is_none_or(|id| self.peers.has(id)) => true,
            Kind::BracketedPaste => {
                let bytes = paste::cut_short(&typing.bytes, typing.sent);
                *typing = Typing { peer: None, bytes, sent: 0, kind: Kind::Control };
                true
            }
            _ => false,
        });
        if self.typing.front().is_none_or(|next| next.kind != Kind::Enter) {
            self.enter_pause.cancel();
        }
    }

    fn backlog(&self) -> usize {
        self.device.emulator().map_or(0, Emulator::backlog)
    }

    fn draw(&mut self, time: Duration) {
        let Device::Terminal(_, emulator) = &mut self.device else { return };
        if emulator.backlog() == 0 {
            return;
        }
        self.revision += 1;
        let answers = emulator.draw(Some(now() + time));
        // A job that we keep waiting is not idle.
        self.idle.reset();
        if !answers.is_empty() && self.typing.len() < MAX_UNREAD_ANSWERS {
            self.typing.push_back(Typing { peer: None, bytes: answers, sent: 0, kind: Kind::Control });
        }
    }

    /// `None` if the reply comes later.
    fn answer(&mut self, id: PeerId, call: Call) -> Result<Option<Reply>> {
        let (bytes, kind) = match (call, &mut self.device) {
            (Call::Paste(text), Device::Terminal(_, emulator)) if emulator.brackets_pastes() => {
                (paste::bracketed(text.as_bytes()), Kind::BracketedPaste)
            }
            (Call::Write(text) | Call::Paste(text), _) => (text.as_bytes().to_vec(), Kind::Text),
            (Call::Press(key), Device::Terminal(_, emulator)) => {
                (key.bytes(emulator.application_cursor()), Kind::of_key(&key.bytes(false)))
            }
            (Call::Press(key), Device::Pipe(_)) => {
                (if key.bytes(false) == b"\r" { b"\n".into() } else { key.bytes(false) }, Kind::Text)
            }
            (Call::EndOfFile, Device::Terminal(pty, _)) => (pty.end_of_file(self.last_typed), Kind::Control),
            (Call::EndOfFile, Device::Pipe(_)) => (Vec::new(), Kind::ClosePipe),
            (Call::IsInputAwaited, _) => {
                let is_awaited = self.typing.is_empty() && self.device.is_awaited();
                // After the look, so that the log has the prompt.
                let _ = (0..LAST_READS).all(|_| self.read());
                return Ok(Some(Reply::InputAwaited(is_awaited)));
            }
            (_, Device::Pipe(_)) => {
                return Err(Error::new(Code::Unsupported, format!("job {} has no terminal", self.job)));
            }
            (Call::Resize(size), Device::Terminal(pty, emulator)) => {
                emulator.resize(size);
                pty.resize(size);
                return Ok(Some(Reply::Done));
            }
            (Call::Screen, Device::Terminal(_, emulator)) => {
                return Ok(Some(Reply::Screen { screen: emulator.screen(), revision: self.revision }));
            }
            (Call::Attach { writes: true, .. }, _) if self.peers.has_writer() => {
                let message = format!("somebody is attached to job {} already; --read-only can watch", self.job);
                return Err(Error::new(Code::Attached, message));
            }
            (Call::Attach { writes, size }, _) => {
                size.map(|size| self.answer(id, Call::Resize(size))).transpose()?;
                self.peers.attach(id, writes);
                return Ok(Some(Reply::Done));
            }
        };
        self.last_typed = bytes.last().copied().or(self.last_typed);
        self.typing.push_back(Typing { peer: Some(id), bytes, sent: 0, kind });
        Ok(None)
    }

    fn write(&mut self) {
        while let Some(mut typing) = self.typing.pop_front() {
            if let (Kind::Enter, Device::Terminal(pty, emulator)) = (typing.kind, &self.device)
                && self.enter_pause.holds_enter(pty, emulator)
            {
                return self.typing.push_front(typing);
            }
            let unsent = &typing.bytes[typing.sent..];
            let written = if unsent.is_empty() { Some(0) } else { self.device.write(unsent) };
            if matches!(typing.kind, Kind::Text | Kind::BracketedPaste) && !unsent.is_empty() {
                self.enter_pause.text_was_typed(if typing.kind == Kind::Text { unsent } else { &[] });
            }
            let reply = match written.filter(|_| !self.is_deserted) {
                None => Reply::Failed(Error::new(Code::NotRunning, format!("the stdin of job {} is closed", self.job))),
                Some(length) if length == unsent.len() => Reply::Done,
                Some(length) => {
                    typing.sent += length;
                    return self.typing.push_front(typing);
                }
            };
            if typing.kind == Kind::ClosePipe {
                self.device = Device::Pipe(None);
            }
            typing.peer.into_iter().for_each(|id| self.peers.reply(id, &reply));
        }
    }

    /// Returns whether there was anything.
    fn read(&mut self) -> bool {
        let Device::Terminal(pty, emulator) = &mut self.device else { return false };
        let mut buffer = [0; 32 << 10];
        let length = pty.read(&mut buffer);
        self.is_deserted = length.is_none();
        let Some(output) = length.map(|length| &buffer[..length]).filter(|output| !output.is_empty()) else {
            return false;
        };
        self.log.write(Stream::Stdout, output);
        self.enter_pause.output_came();
        let is_answered_by_writer = self.peers.show(output);
        emulator.queue(output, !is_answered_by_writer);
        true
    }

    /// A generation has ended.
    pub fn settle(&mut self) {
        for _ in 0..LAST_READS {
            if !self.read() {
                break;
            }
        }
        self.draw(CATCHING_UP);
        if let Device::Terminal(pty, emulator) = &mut self.device {
            emulator.forget_program();
            pty.reset();
        }
    }

    pub fn pause(&mut self, is_paused: bool) {
        self.is_paused = is_paused;
        self.idle.reset();
    }

    /// True once, when `--idle-timeout` runs out.
    pub fn take_idle(&mut self) -> bool {
        self.idle.take_overdue(self.is_paused)
    }

    pub fn close(self, status: Exit) {
        let _ = std::fs::remove_file(self.store.socket_path(&self.job));
        self.peers.close(status, self.device.emulator());
    }
}
