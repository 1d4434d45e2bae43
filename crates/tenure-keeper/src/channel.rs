//! Lines of JSON over a pipe. Neither side ever blocks.

use std::fs::File;
use std::io;
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_os::{Poll, Ready, Sink, fd};
use tenure_proto::Moment;

pub fn channel<T>() -> io::Result<(Outbox<T>, Inbox<T>)> {
    let (read, write) = fd::pipe()?;
    Ok((Outbox::new(Sink::own(write)), Inbox::new(read)))
}

pub struct Outbox<T> {
    sink: Sink,
    unsent: Vec<u8>,
    failure: Option<io::Error>,
    kind: PhantomData<T>,
}

impl<T> Outbox<T> {
    pub fn new(sink: Sink) -> Self {
        Self { sink, unsent: Vec::new(), failure: None, kind: PhantomData }
    }

    /// Sends what fits. Returns whether that was everything.
    pub fn flush(&mut self) -> bool {
        while !self.unsent.is_empty() {
            match self.sink.write(&self.unsent) {
                Ok(0) => return false,
                Ok(sent) => drop(self.unsent.drain(..sent)),
                Err(error) => (self.unsent, self.failure) = (Vec::new(), Some(error)),
            }
        }
        true
    }

    /// Fails if anything, now or earlier, was not sent.
    pub fn flush_by(&mut self, deadline: Moment) -> io::Result<()> {
        let sent = self.sink.write_by(&std::mem::take(&mut self.unsent), deadline);
        self.failure.take().map_or(sent, Err)
    }

    pub fn await_room(&self, deadline: Moment) {
        Poll::default().writable(&self.sink).until(deadline).wait();
    }

    /// Flushes, and has `poll` wake when the rest can go.
    pub fn watch(&mut self, poll: &mut Poll) -> bool {
        let is_flushed = self.flush();
        if !is_flushed {
            poll.writable(&self.sink);
        }
        is_flushed
    }

    pub fn descriptor(&self) -> i32 {
        fd::number(&self.sink)
    }

    pub fn watch_for_end(&self, poll: &mut Poll) {
        poll.broken(&self.sink);
    }

    /// Whether the reader has gone.
    pub fn is_abandoned(&self, ready: &Ready) -> bool {
        ready.is_closed(&self.sink)
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    /// Ends whatever line an earlier writer died in the middle of.
    pub fn start_afresh(&mut self) {
        self.unsent.push(b'\n');
    }
}

impl<T: Serialize> Outbox<T> {
    /// Queues a message, so that several cost the reader one wake-up.
    pub fn post(&mut self, message: &T) {
        self.unsent.extend(tenure_proto::json_line(message));
    }
}

pub struct Inbox<T> {
    file: File,
    unread: Vec<u8>,
    is_closed: bool,
    kind: PhantomData<T>,
}

impl<T> Inbox<T> {
    /// `file` must not block.
    pub fn new(file: File) -> Self {
        Self { file, unread: Vec::new(), is_closed: false, kind: PhantomData }
    }
}

impl<T: DeserializeOwned> Inbox<T> {
    pub fn watch(&self, poll: &mut Poll) {
        if !self.is_closed {
            poll.readable(&self.file);
        }
    }

    pub fn watch_for_end(&self, poll: &mut Poll) {
        if !self.is_closed {
            poll.broken(&self.file);
        }
    }

    pub fn take_if_ready(&mut self, ready: &Ready) -> Vec<T> {
        if ready.may_have(&self.file) { self.take() } else { Vec::new() }
    }

    /// Everything that has arrived.
    pub fn take(&mut self) -> Vec<T> {
        while !self.is_closed {
            self.unread.reserve(1024);
            match fd::read_into(&self.file, &mut self.unread) {
                Err(error) if error.kind() != io::ErrorKind::ConnectionReset => break,
                read => self.is_closed = read.unwrap_or(0) == 0,
            }
        }
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let lines = self.unread[..whole].split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let messages = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
        self.unread.drain(..whole);
        messages
    }

    /// Whether every sender has gone.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }
}
