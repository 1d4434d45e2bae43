//! From a command to the client. No more is read from the command until the client has had room for the last piece.

use std::io;

use russh::server::{Handle, Msg};
use russh::{ChannelWriteHalf, Sig};
use tenure_os::fd;
use tenure_proto::Exit;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::watch;

const CHUNK: usize = 64 << 10;
/// As much as a pipe can be made to hold. More than this after a job's end was not written by the job.
const MAX_DRAIN: usize = 1 << 20;
const STDOUT: usize = 0;
const STDERR: usize = 1;

/// The way to the client. What is sent once the channel has closed is dropped.
pub struct Wire {
    pub half: ChannelWriteHalf<Msg>,
    pub handle: Handle,
    /// Its sender goes when the channel or the connection closes.
    pub open: watch::Receiver<()>,
}

impl Wire {
    pub async fn closed(&self) {
        let _ = self.open.clone().changed().await;
    }

    /// The half waits for the window. Data past it, which the handle would send, holds up every channel.
    async fn send(&self, stream: usize, bytes: Vec<u8>) {
        let sent = async {
            match stream {
                STDOUT => self.half.data_bytes(bytes).await,
                _ => self.half.extended_data_bytes(1, bytes).await,
            }
        };
        tokio::select! {
            biased;
            () = self.closed() => {}
            _ = sent => {}
        }
    }

    pub async fn complain(&self, message: &str, has_terminal: bool) {
        let newline = if has_terminal { "\r\n" } else { "\n" };
        self.send(STDERR, format!("tenure: {message}{newline}").into()).await;
    }

    /// This needs no room in the window.
    pub async fn tell(&self, exit: Exit) {
        let (id, none) = (self.half.id(), String::new);
        let _ = match exit.signal {
            Some(signal) => {
                self.handle.exit_signal_request(id, Sig::Custom(signal.to_string()), false, none(), none()).await
            }
            None => self.handle.exit_status_request(id, exit.as_code().into()).await,
        };
    }

    pub async fn close(&self) {
        let _ = self.half.eof().await;
        let _ = self.half.close().await;
    }
}

/// stdout and stderr, until their ends. A terminal has only the first.
pub struct Outputs(pub [Option<Receiver>; 2]);

fn read(file: &Receiver) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(CHUNK);
    fd::read_into(file, &mut bytes).map(|_| bytes)
}

impl Outputs {
    /// Returns once the job has ended and what it wrote has been sent. It never waits for end of file, which a process
    /// outside the job could withhold.
    pub async fn carry(mut self, wire: &Wire, has_ended: impl Future) {
        let mut has_ended = std::pin::pin!(has_ended);
        loop {
            let (stream, bytes) = tokio::select! {
                _ = &mut has_ended => break,
                bytes = self.next(STDOUT) => (STDOUT, bytes),
                bytes = self.next(STDERR) => (STDERR, bytes),
            };
            self.0[stream].take_if(|_| bytes.is_empty());
            wire.send(stream, bytes).await;
            // Once the channel has closed, nothing above need wait.
            tokio::task::coop::consume_budget().await;
        }
        for (stream, file) in self.0.iter().enumerate() {
            let mut room = MAX_DRAIN;
            while let Some(Ok(bytes)) = file.as_ref().filter(|_| room > 0).map(read)
                && !bytes.is_empty()
            {
                room = room.saturating_sub(bytes.len());
                wire.send(stream, bytes).await;
            }
        }
    }

    /// For a socket, which is the first stream. Returns at its end of file.
    pub async fn carry_to_end(self, wire: &Wire) {
        loop {
            let bytes = self.next(STDOUT).await;
            if bytes.is_empty() {
                return;
            }
            wire.send(STDOUT, bytes).await;
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Empty at the end.
    async fn next(&self, stream: usize) -> Vec<u8> {
        let Some(file) = &self.0[stream] else { return std::future::pending().await };
        loop {
            match file.readable().await.and_then(|()| file.try_io(|| read(file))) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result.unwrap_or_default(),
            }
        }
    }
}
