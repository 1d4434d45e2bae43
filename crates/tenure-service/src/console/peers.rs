//! A job's socket, and the clients on it.
//!
//! No client can stall the job: one that falls behind is skipped, and gets the screen drawn afresh when it has caught
//! up.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use tenure_keeper::channel::{Inbox, Outbox};
use tenure_os::portable::UnixListener;
use tenure_os::{Poll, Ready, fd, now};
use tenure_proto::{Code, Error, Exit, Text};

use super::Emulator;
use super::wire::{self, Call, Reply};

const MAX_CLIENTS: usize = 64;
const MAX_BACKLOG_BYTES: usize = 256 << 10;

pub type PeerId = u64;

struct Peer {
    calls: Inbox<Call>,
    replies: Outbox<Reply>,
    /// Whether it writes, if it is attached.
    attached: Option<bool>,
    has_missed_output: bool,
}

impl Peer {
    fn redraw(&mut self, emulator: Option<&Emulator>) {
        if let Some(emulator) = emulator.filter(|_| std::mem::take(&mut self.has_missed_output)) {
            self.replies.post(&Reply::Output(Text::from_bytes(emulator.drawing())));
        }
    }
}

pub struct Peers {
    listener: UnixListener,
    peers: BTreeMap<PeerId, Peer>,
    last_id: PeerId,
}

impl Peers {
    pub fn listen(path: &Path) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, peers: BTreeMap::new(), last_id: 0 })
    }

    pub fn descriptor(&self) -> i32 {
        fd::number(&self.listener)
    }

    pub fn watch(&mut self, poll: &mut Poll, emulator: Option<&Emulator>) {
        poll.readable(&self.listener);
        for peer in self.peers.values_mut() {
            if peer.replies.flush() {
                peer.redraw(emulator);
            }
            peer.calls.watch(poll);
            peer.replies.watch(poll);
        }
    }

    /// Also those of a client that has left since.
    pub fn take_calls(&mut self, ready: &Ready) -> Vec<(PeerId, Call)> {
        let calls = self.peers.iter_mut().map(|(&id, peer)| (id, peer.calls.take_if_ready(ready)));
        let calls = calls.flat_map(|(id, calls)| calls.into_iter().map(move |call| (id, call))).collect();
        self.peers.retain(|_, peer| !peer.calls.is_closed());
        while ready.may_have(&self.listener)
            && let Ok((socket, _)) = self.listener.accept()
        {
            let Some(Ok((mut replies, calls))) = fd::is_own_peer(&socket).then(|| wire::split(socket)) else {
                continue;
            };
            if self.peers.len() < MAX_CLIENTS {
                self.last_id += 1;
                self.peers.insert(self.last_id, Peer { calls, replies, attached: None, has_missed_output: false });
            } else {
                let message = format!("the job has {MAX_CLIENTS} clients already, which is the most");
                replies.post(&Reply::Failed(Error::new(Code::System, message)));
                replies.flush();
            }
        }
        calls
    }

    pub fn has(&self, id: PeerId) -> bool {
        self.peers.contains_key(&id)
    }

    pub fn reply(&mut self, id: PeerId, reply: &Reply) {
        self.peers.entry(id).and_modify(|peer| peer.replies.post(reply));
    }

    pub fn has_writer(&self) -> bool {
        self.peers.values().any(|peer| peer.attached == Some(true))
    }

    pub fn attach(&mut self, id: PeerId, writes: bool) {
        self.peers.entry(id).and_modify(|peer| (peer.attached, peer.has_missed_output) = (Some(writes), true));
    }

    /// Returns whether a writer got it, whose own terminal then answers the queries in it.
    pub fn show(&mut self, output: &[u8]) -> bool {
        let mut has_reached_writer = false;
        for peer in self.peers.values_mut().filter(|peer| peer.attached.is_some()) {
            peer.has_missed_output |= peer.replies.backlog() > MAX_BACKLOG_BYTES;
            if !peer.has_missed_output {
                peer.replies.post(&Reply::Output(Text::from_bytes(output)));
                has_reached_writer |= peer.attached == Some(true);
            }
        }
        has_reached_writer
    }

    pub fn close(mut self, status: Exit, emulator: Option<&Emulator>) {
        for peer in self.peers.values_mut() {
            peer.redraw(emulator);
            peer.replies.post(&Reply::Ended(status));
        }
        // Side by side, so that one that does not read costs the others nothing.
        let deadline = now() + Duration::from_secs(1);
        loop {
            let mut poll = Poll::default();
            self.peers.retain(|_, peer| !peer.replies.watch(&mut poll));
            if self.peers.is_empty() || now() >= deadline {
                return;
            }
            poll.until(deadline).wait();
        }
    }
}
