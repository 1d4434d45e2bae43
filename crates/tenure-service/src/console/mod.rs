//! A job's terminal or open stdin, and the socket through which commands reach it.
//!
//! No client can stall the job: one that falls behind is skipped, and gets the screen drawn afresh when it has caught up.

mod client;
mod device;
mod emulator;
mod wire;

use std::collections::{BTreeMap, VecDeque};
use std::os::unix::net::UnixListener;
use std::time::Duration;

pub use client::{Client, Detach};
pub(crate) use device::Device;
pub use emulator::Emulator;
use tenure_keeper::Prepared;
use tenure_keeper::channel::{Inbox, Outbox};
use tenure_os::{Poll, Ready, fd, now};
use tenure_proto::record::Stream;
use tenure_proto::{Code, Context, Error, Exit, JobId, Moment, Result, Spec, Text};
use tenure_store::{LogWriter, Store};
use wire::{Call, Reply};

const MAX_CLIENTS: usize = 64;
const MAX_BACKLOG_BYTES: usize = 256 << 10;
/// Enough reads to empty a terminal, and a bound for when a spared process keeps filling it.
pub(crate) const LAST_READS: usize = 16;

struct Peer {
    calls: Inbox<Call>,
    replies: Outbox<Reply>,
    /// Whether it writes, if it is attached.
    attached: Option<bool>,
    has_missed_output: bool,
}

/// Input on its way to the job.
struct Typing {
    /// `None` for the emulator's own answers.
    peer: Option<u64>,
    bytes: Vec<u8>,
    closes: bool,
}

pub(crate) struct Console {
    device: Device,
    listener: UnixListener,
    peers: BTreeMap<u64, Peer>,
    next_peer: u64,
    typing: VecDeque<Typing>,
    is_mid_line: bool,
    /// Nobody holds the terminal's other side, which happens only at the job's end.
    is_deserted: bool,
    store: Store,
    job: JobId,
    log: LogWriter,
    revision: u64,
    idle_timeout: Option<Duration>,
    /// `None` while the job is paused.
    heard_at: Option<Moment>,
}

impl Console {
    pub fn new(device: Device, prepared: &Prepared, spec: &Spec) -> Result<Self> {
        let (store, job) = (prepared.store().expect("a background job has a record"), &prepared.header().job);
        let listener = UnixListener::bind(store.socket_path(job));
        let listener = listener.and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
        Ok(Self {
            listener: listener.context(Code::Unsupported, || "--pty and --stdin pipe need a Unix socket".to_owned())?,
            device,
            peers: BTreeMap::new(),
            next_peer: 0,
            typing: VecDeque::new(),
            is_mid_line: false,
            is_deserted: false,
            store: store.clone(),
            job: job.clone(),
            log: LogWriter::resume(store, job, spec.log_size()),
            revision: 0,
            // The output of a job without a terminal goes to its keeper, which then minds this.
            idle_timeout: spec.idle_timeout().filter(|_| spec.service.pty),
            heard_at: Some(now()),
        })
    }

    pub fn descriptors(&self) -> impl Iterator<Item = i32> {
        self.device.fd().map(fd::number).into_iter().chain([fd::number(&self.listener)])
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        poll.readable(&self.listener).until(self.idle_at());
        if let Some(device) = self.device.fd().filter(|_| !self.is_deserted) {
            if matches!(self.device, Device::Terminal(..)) {
                poll.readable(device);
            }
            if !self.typing.is_empty() {
                poll.writable(device);
            }
        }
        for peer in self.peers.values_mut() {
            if let (true, Device::Terminal(_, emulator)) =
                (peer.has_missed_output && peer.replies.flush(), &self.device)
            {
                peer.has_missed_output = false;
                peer.replies.post(&Reply::Output(Text::from_bytes(emulator.drawing())));
            }
            peer.calls.watch(poll);
            peer.replies.watch(poll);
        }
    }

    pub fn advance(&mut self, ready: &Ready) {
        if self.device.fd().is_some_and(|device| ready.may_have(device)) {
            self.read();
        }
        while ready.may_have(&self.listener)
            && let Ok((socket, _)) = self.listener.accept()
        {
            if self.peers.len() < MAX_CLIENTS
                && fd::is_own_peer(&socket)
                && let Ok((replies, calls)) = wire::split(socket)
            {
                self.next_peer += 1;
                self.peers.insert(self.next_peer, Peer { calls, replies, attached: None, has_missed_output: false });
            }
        }
        let calls = self.peers.iter_mut().map(|(&id, peer)| (id, peer.calls.take_if_ready(ready)));
        let calls: Vec<(u64, Vec<Call>)> = calls.collect();
        self.peers.retain(|_, peer| !peer.calls.is_closed());
        for (id, call) in calls.into_iter().flat_map(|(id, calls)| calls.into_iter().map(move |call| (id, call))) {
            if let Some(reply) = self.answer(id, call).unwrap_or_else(|error| Some(Reply::Failed(error))) {
                self.reply(Some(id), &reply);
            }
        }
        self.write();
        // Whoever gave up waiting does not want it typed later.
        self.typing.retain(|typing| typing.peer.is_none_or(|id| self.peers.contains_key(&id)));
    }

    fn reply(&mut self, peer: Option<u64>, reply: &Reply) {
        if let Some(peer) = peer.and_then(|id| self.peers.get_mut(&id)) {
            peer.replies.post(reply);
        }
    }

    fn has_writer(&self) -> bool {
        self.peers.values().any(|peer| peer.attached == Some(true))
    }

    /// `None` if the reply comes later.
    fn answer(&mut self, id: u64, call: Call) -> Result<Option<Reply>> {
        let has_writer = self.has_writer();
        let (bytes, closes) = match (call, &mut self.device) {
            (Call::Write(text), _) => (text.as_bytes().to_vec(), false),
            (Call::Press(key), Device::Terminal(_, emulator)) => (key.bytes(emulator.application_cursor()), false),
            (Call::Press(key), Device::Pipe(_)) => {
                (if key.bytes(false) == b"\r" { b"\n".into() } else { key.bytes(false) }, false)
            }
            (Call::EndOfFile, Device::Terminal(pty, _)) => {
                (pty.end_of_file(std::mem::take(&mut self.is_mid_line)), false)
            }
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
            (Call::Attach { writes: true }, _) if has_writer => {
                let message = format!("somebody is attached to job {} already; --read-only can watch", self.job);
                return Err(Error::new(Code::Attached, message));
            }
            (Call::Attach { writes }, _) => {
                self.peers.entry(id).and_modify(|peer| (peer.attached, peer.has_missed_output) = (Some(writes), true));
                return Ok(Some(Reply::Done));
            }
        };
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |last| !last.is_ascii_control());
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
            self.reply(typing.peer, &reply);
        }
    }

    /// Returns whether there was anything.
    fn read(&mut self) -> bool {
        let has_writer = self.has_writer();
        let Device::Terminal(pty, emulator) = &mut self.device else { return false };
        let mut buffer = [0; 32 << 10];
        let length = pty.read(&mut buffer);
        self.is_deserted = length.is_none();
        let Some(output) = length.map(|length| &buffer[..length]).filter(|output| !output.is_empty()) else {
            return false;
        };
        self.log.write(Stream::Stdout, output);
        (self.revision, self.heard_at) = (self.revision + 1, self.heard_at.map(|_| now()));
        let answers = emulator.feed(output);
        // An attached writer's own terminal answers. A job that asks and never reads must not fill our memory.
        if !answers.is_empty() && !has_writer && self.typing.len() < MAX_CLIENTS {
            self.typing.push_back(Typing { peer: None, bytes: answers, closes: false });
        }
        for peer in self.peers.values_mut().filter(|peer| peer.attached.is_some()) {
            peer.has_missed_output |= peer.replies.backlog() > MAX_BACKLOG_BYTES;
            if !peer.has_missed_output {
                peer.replies.post(&Reply::Output(Text::from_bytes(output)));
            }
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
        self.heard_at = (!is_paused).then(now);
    }

    fn idle_at(&self) -> Option<Moment> {
        Some(self.heard_at? + self.idle_timeout?)
    }

    /// True once, when `--idle-timeout` runs out.
    pub fn take_idle(&mut self) -> bool {
        self.idle_at().is_some_and(|at| now() >= at) && self.idle_timeout.take().is_some()
    }

    pub fn close(mut self, status: Exit) {
        let _ = std::fs::remove_file(self.store.socket_path(&self.job));
        self.watch(&mut Poll::default());
        let deadline = now() + Duration::from_secs(1);
        for peer in self.peers.values_mut() {
            peer.replies.post(&Reply::Ended(status));
            let _ = peer.replies.flush_by(deadline);
        }
    }
}
