//! A job's terminal or open stdin: what is typed into it, and where its output goes.

mod client;
mod device;
mod emulator;
mod peers;
mod wire;

use std::collections::VecDeque;

pub use client::{Client, Detach};
pub(crate) use device::Device;
pub use emulator::Emulator;
use peers::{PeerId, Peers};
use tenure_keeper::{IdleTimer, Prepared};
use tenure_os::{Poll, Ready, fd};
use tenure_proto::record::Stream;
use tenure_proto::{Code, Context, Error, Exit, JobId, Result, Spec};
use tenure_store::{LogWriter, Store};
use wire::{Call, Reply};

/// A job that asks its terminal questions and never reads the answers must not fill our memory.
const MAX_UNREAD_ANSWERS: usize = 64;
/// Enough reads to empty a terminal, and a bound for when a spared process keeps filling it.
pub(crate) const LAST_READS: usize = 16;

/// Input on its way to the job.
struct Typing {
    /// `None` for the emulator's own answers.
    peer: Option<PeerId>,
    bytes: Vec<u8>,
    closes: bool,
}

pub(crate) struct Console {
    device: Device,
    peers: Peers,
    typing: VecDeque<Typing>,
    last_typed: Option<u8>,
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

    pub fn written(&self) -> u64 {
        self.log.written()
    }

    pub fn descriptors(&self) -> impl Iterator<Item = i32> {
        self.device.fd().map(fd::number).into_iter().chain([self.peers.descriptor()])
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        poll.until(self.idle.deadline(self.is_paused));
        if let Some(device) = self.device.fd().filter(|_| !self.is_deserted) {
            if matches!(self.device, Device::Terminal(..)) {
                poll.readable(device);
            }
            if !self.typing.is_empty() {
                poll.writable(device);
            }
        }
        self.peers.watch(poll, self.device.emulator());
    }

    pub fn advance(&mut self, ready: &Ready) {
        if self.device.fd().is_some_and(|device| ready.may_have(device)) {
            self.read();
        }
        for (id, call) in self.peers.take_calls(ready) {
            if let Some(reply) = self.answer(id, call).unwrap_or_else(|error| Some(Reply::Failed(error))) {
                self.peers.reply(id, &reply);
            }
        }
        self.write();
        // Whoever gave up waiting does not want it typed later.
        self.typing.retain(|typing| typing.peer.is_none_or(|id| self.peers.has(id)));
    }

    /// `None` if the reply comes later.
    fn answer(&mut self, id: PeerId, call: Call) -> Result<Option<Reply>> {
        let (bytes, closes) = match (call, &mut self.device) {
            (Call::Write(text), _) => (text.as_bytes().to_vec(), false),
            (Call::Press(key), Device::Terminal(_, emulator)) => (key.bytes(emulator.application_cursor()), false),
            (Call::Press(key), Device::Pipe(_)) => {
                (if key.bytes(false) == b"\r" { b"\n".into() } else { key.bytes(false) }, false)
            }
            (Call::EndOfFile, Device::Terminal(pty, _)) => (pty.end_of_file(self.last_typed), false),
            (Call::EndOfFile, Device::Pipe(_)) => (Vec::new(), true),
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
        self.typing.push_back(Typing { peer: Some(id), bytes, closes });
        Ok(None)
    }

    fn write(&mut self) {
        while let Some(mut typing) = self.typing.pop_front() {
            let written = if typing.bytes.is_empty() { Some(0) } else { self.device.write(&typing.bytes) };
            let reply = match written.filter(|_| !self.is_deserted) {
                None => Reply::Failed(Error::new(Code::NotRunning, format!("the stdin of job {} is closed", self.job))),
                Some(length) if length == typing.bytes.len() => Reply::Done,
                Some(length) => {
                    typing.bytes.drain(..length);
                    return self.typing.push_front(typing);
                }
            };
            if typing.closes {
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
        self.revision += 1;
        self.idle.reset();
        let answers = emulator.feed(output);
        if !self.peers.show(output) && !answers.is_empty() && self.typing.len() < MAX_UNREAD_ANSWERS {
            self.typing.push_back(Typing { peer: None, bytes: answers, closes: false });
        }
        true
    }

    /// A generation has ended.
    pub fn settle(&mut self) {
        for _ in 0..LAST_READS {
            if !self.read() {
                break;
            }
        }
        if let Device::Terminal(pty, _) = &self.device {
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
