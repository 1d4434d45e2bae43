//! Moves a job's output from its pipes to the caller or to the log.

use std::fs::File;
use std::io;

use tenure_os::portable::AsFd;
use tenure_os::{Poll, Ready, Sink, Stdio, fd, now};
use tenure_proto::record::Stream;
use tenure_proto::{JobId, Moment, Spec};
use tenure_store::{LogWriter, Store};

use super::flood::Flood;
use super::idle::IdleTimer;

const PIPE_BYTES: usize = 64 << 10;
/// For a job that has filled its pipe. Not for all, because a user's pipes share one allowance.
const LARGE_PIPE_BYTES: usize = 256 << 10;
/// A job that writes without pause must not keep its relay from other events.
const READS_PER_TURN: usize = 8;

struct Flow {
    stream: Stream,
    source: File,
    /// `None` for the log.
    sink: Option<Sink>,
    buffer: Vec<u8>,
    sent: usize,
    /// During a flush, how much is still to be read.
    quota: Option<usize>,
    /// `None` until it has been asked for.
    is_enlarged: Option<bool>,
    flood: Flood,
    /// The source is not watched until then.
    rests_until: Option<Moment>,
}

#[derive(Default)]
pub struct Relay {
    flows: Vec<Flow>,
    /// Without one, output is read and discarded.
    log: Option<LogWriter>,
    /// A keeper holds the relay's pipes from the start, and reads them only once the front has left.
    is_dormant: bool,
    pub idle: IdleTimer,
    pub truncated: bool,
}

impl Flow {
    fn new(stream: Stream, source: File, sink: Option<Sink>) -> Self {
        let (buffer, sent, quota, is_enlarged, flood, rests_until) = Default::default();
        Self { stream, source, sink, buffer, sent, quota, is_enlarged, flood, rests_until }
    }

    fn enlarge(&mut self) -> bool {
        *self.is_enlarged.get_or_insert_with(|| fd::enlarge(&self.source, LARGE_PIPE_BYTES))
    }

    /// After a read that has emptied the pipe. A small one would fill during a rest, and hold up its writer.
    fn consider_rest(&mut self) {
        self.rests_until = self.flood.emptied(now()).filter(|_| self.quota.is_none() && self.enlarge());
    }

    fn is_stalled(&self) -> bool {
        self.sent < self.buffer.len()
    }

    fn is_flushed(&self) -> bool {
        self.quota == Some(0) && !self.is_stalled()
    }

    /// Returns whether the source may still give more. An error is the sink's.
    fn advance(&mut self, log: &mut Option<LogWriter>) -> io::Result<bool> {
        self.rests_until = None;
        for _ in 0..READS_PER_TURN {
            if !self.is_stalled() && self.quota != Some(0) {
                if self.buffer.len() == PIPE_BYTES {
                    self.enlarge();
                }
                self.sent = 0;
                self.buffer.clear();
                self.buffer.reserve_exact(PIPE_BYTES);
                let Ok(length) = fd::read_into(&self.source, &mut self.buffer) else { break };
                if length == 0 {
                    return Ok(false);
                }
                self.quota = self.quota.map(|quota| quota.saturating_sub(length));
                self.flood.add(length);
                if length < PIPE_BYTES {
                    self.consider_rest();
                }
            }
            let unsent = &self.buffer[self.sent..];
            self.sent += match (&mut self.sink, &mut *log) {
                _ if unsent.is_empty() => break,
                (Some(sink), _) => sink.write(unsent)?,
                (None, log) => {
                    log.iter_mut().for_each(|log| log.write(self.stream, unsent));
                    unsent.len()
                }
            };
            if self.is_stalled() || self.rests_until.is_some() {
                break;
            }
        }
        Ok(true)
    }
}

/// Under `--merge-output`, gives the leader its stdout as stderr too. Only one open file keeps the order of writes.
fn merge(spec: &Spec, stdio: &mut Stdio) -> io::Result<()> {
    if spec.merge_output {
        stdio.files[2] = Some(match &stdio.files[1] {
            Some(stdout) => stdout.try_clone()?,
            None if fd::is_inherited(1) => fd::copy_inherited(1)?,
            None => return Err(io::Error::other("--merge-output needs a stdout, and that is closed")),
        });
    }
    Ok(())
}

impl Relay {
    fn new(flows: Vec<Flow>, spec: &Spec) -> Self {
        Self { flows, idle: IdleTimer::new(spec.idle_timeout()), ..Self::default() }
    }

    /// Gives the leader a pipe to the log for stdout and stderr, unless it has been given something else.
    pub fn to_log(spec: &Spec, stdio: &mut Stdio) -> io::Result<Self> {
        let mut flows = Vec::new();
        for (stream, file) in [Stream::Stdout, Stream::Stderr].into_iter().zip(&mut stdio.files[1..]) {
            if file.is_none() && !(spec.merge_output && stream == Stream::Stderr) {
                let (read, write) = fd::output_pipe()?;
                *file = Some(write);
                flows.push(Flow::new(stream, read, None));
            }
        }
        merge(spec, stdio)?;
        Ok(if flows.is_empty() { Self::default() } else { Self::new(flows, spec) })
    }

    /// Puts a pipe before the caller's stdout and stderr where the spec needs one.
    pub fn to_caller(spec: &Spec, stdio: &mut Stdio) -> io::Result<Self> {
        if stdio.is_terminal || (spec.idle_timeout().is_none() && !spec.may_outlive_front()) {
            return merge(spec, stdio).map(|()| Self::default());
        }
        let mut flows = Vec::<Flow>::new();
        let streams = [(Stream::Stdout, 1), (Stream::Stderr, 2)];
        for (stream, number) in streams.into_iter().take(if spec.merge_output { 1 } else { 2 }) {
            let Some(target) = fd::is_inherited(number).then(|| fd::copy_inherited(number)).transpose()? else {
                continue;
            };
            let shares =
                |flow: &Flow| flow.sink.as_ref().is_some_and(|sink| fd::is_same_file(sink.as_fd(), target.as_fd()));
            stdio.files[number as usize] = if flows.iter().any(shares) {
                // One pipe, so that the two keep their order.
                stdio.files[1].as_ref().map(File::try_clone).transpose()?
            } else if spec.idle_timeout().is_some() || fd::is_pipe_or_socket(&target) {
                let (read, write) = fd::output_pipe()?;
                flows.push(Flow::new(stream, read, Some(Sink::new(target))));
                Some(write)
            } else {
                None
            };
        }
        merge(spec, stdio)?;
        Ok(Self::new(flows, spec))
    }

    /// A relay to the log that can take over from this one.
    pub fn standby(&self) -> io::Result<Self> {
        let copy = |flow: &Flow| Ok(Flow::new(flow.stream, flow.source.try_clone()?, None));
        Ok(Self { flows: self.flows.iter().map(copy).collect::<io::Result<_>>()?, is_dormant: true, ..Self::default() })
    }

    /// Whether someone else is reading the pipes.
    pub fn is_on_standby(&self) -> bool {
        self.is_dormant && !self.flows.is_empty()
    }

    /// Starts to read, if it was not reading, and writes to this log from now on.
    pub fn take_over(&mut self, log: Option<(&Store, &JobId, u64)>) {
        if self.log.is_none() && !self.flows.is_empty() {
            self.log = log.map(|(store, job, bound)| LogWriter::resume(store, job, bound));
        }
        self.is_dormant = false;
    }

    /// See [`LogWriter::take_news`].
    pub fn take_news(&mut self) -> Option<u64> {
        self.log.as_mut()?.take_news()
    }

    pub fn written(&self) -> u64 {
        self.log.as_ref().map_or(0, LogWriter::written)
    }

    /// Once every holder has done this, the writer gets SIGPIPE.
    pub fn close(&mut self, stream: Stream) {
        self.flows.retain(|flow| flow.stream != stream);
    }

    /// Whether any process can still write, or has written what was not read.
    pub fn has_writers(&self) -> bool {
        let is_spent =
            |source: &File| Poll::default().readable(source).peek().is_closed(source) && fd::waiting(source) == 0;
        self.flows.iter().any(|flow| !is_spent(&flow.source))
    }

    pub fn watch(&self, poll: &mut Poll) {
        for flow in self.flows.iter().filter(|_| !self.is_dormant) {
            if let Some(sink) = &flow.sink {
                _ = if flow.is_stalled() { poll.writable(sink) } else { poll.broken(sink) };
            }
            if !flow.is_stalled() && flow.quota != Some(0) {
                _ = if flow.rests_until.is_some() { poll.until(flow.rests_until) } else { poll.readable(&flow.source) };
            }
        }
        poll.until(self.idle.deadline(self.is_stalled()));
    }

    /// Returns the streams whose reader has left.
    pub fn advance(&mut self, ready: &Ready) -> Vec<Stream> {
        let mut left = Vec::new();
        self.flows.retain_mut(|flow| {
            let sink_is = |test: &dyn Fn(&Sink) -> bool| flow.sink.as_ref().is_some_and(test);
            let has_rested = flow.rests_until.is_some() && !flow.is_stalled();
            let advanced = if sink_is(&|sink| ready.is_closed(sink)) {
                Err(io::ErrorKind::BrokenPipe.into())
            } else if !self.is_dormant
                && (has_rested || ready.may_have(&flow.source) || sink_is(&|sink| ready.has(sink)))
            {
                self.idle.reset();
                flow.advance(&mut self.log)
            } else {
                Ok(true)
            };
            advanced.unwrap_or_else(|error| {
                self.truncated |= !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset);
                left.push(flow.stream);
                false
            })
        });
        left
    }

    /// From now on, reads only what has been written so far.
    pub fn begin_flush(&mut self) {
        self.flows.iter_mut().for_each(|flow| flow.quota = Some(fd::waiting(&flow.source)));
    }

    /// For a relay to the log, which never has to wait. A flush that was under way still is.
    pub fn flush_to_log(&mut self) {
        for flow in &mut self.flows {
            let was_flushing = flow.quota.replace(fd::waiting(&flow.source)).is_some();
            // A pipe can hold more than one turn reads.
            let mut left_before = None;
            while flow.quota != left_before {
                left_before = flow.quota;
                let _ = flow.advance(&mut self.log);
            }
            flow.quota = flow.quota.filter(|_| was_flushing);
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.is_dormant || self.flows.iter().all(Flow::is_flushed)
    }

    pub fn end_flush(&mut self) {
        self.flows.iter_mut().for_each(|flow| flow.quota = None);
    }

    fn is_stalled(&self) -> bool {
        self.flows.iter().any(Flow::is_stalled)
    }

    /// True once, when `--idle-timeout` runs out.
    pub fn take_idle(&mut self) -> bool {
        self.idle.take_overdue(self.is_stalled())
    }
}
