//! A run's output, on its way from two pipes to the client.

use std::fs::File;
use std::io::{self, Read};

use tenure_ops::Cut;
use tenure_os::fd;
use tenure_os::portable::{AsFd, BorrowedFd, without_blocking};
use tenure_proto::record::Stream;
use tenure_proto::{Result, Text};
use tenure_store::LogWriter;

use crate::rpc::connection::Connection;
use crate::rpc::messages::{RequestId, RunOutput};

const PIECE_BYTES: usize = 64 << 10;

struct Source {
    stream: Stream,
    pipe: Option<File>,
    cut: Cut,
}

pub struct Outlet<'a> {
    connection: &'a Connection,
    request: &'a RequestId,
    sources: [Source; 2],
    /// A copy, for `tenure logs`.
    pub log: Option<LogWriter>,
}

impl<'a> Outlet<'a> {
    /// The pipes must not block.
    pub fn new(connection: &'a Connection, request: &'a RequestId, pipes: [File; 2], cut: impl Fn() -> Cut) -> Self {
        let source = |stream, pipe| Source { stream, pipe: Some(pipe), cut: cut() };
        let [stdout, stderr] = pipes;
        let sources = [source(Stream::Stdout, stdout), source(Stream::Stderr, stderr)];
        Self { connection, request, sources, log: None }
    }

    pub fn pipes(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sources.iter().filter_map(|source| source.pipe.as_ref().map(AsFd::as_fd))
    }

    fn send(&self, index: usize, bytes: &[u8], tail: bool) {
        if !bytes.is_empty() {
            let (request, stream) = (self.request.clone(), self.sources[index].stream);
            let data = Text::from_bytes(bytes.to_vec());
            self.connection.notify(RunOutput::METHOD, &RunOutput { request, stream, data, tail });
        }
    }

    /// Gives how many bytes there were.
    fn pass_on(&mut self, index: usize, most: usize) -> usize {
        let source = &mut self.sources[index];
        let Some(pipe) = &source.pipe else { return 0 };
        let mut bytes = Vec::with_capacity(most);
        let read = without_blocking(pipe).take(most as u64).read_to_end(&mut bytes);
        match read {
            Ok(length) if length == most => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => source.pipe = None,
        }
        if let Some(log) = self.log.as_mut().filter(|_| !bytes.is_empty()) {
            log.write(source.stream, &bytes);
        }
        let head = source.cut.push(&bytes);
        self.send(index, head, false);
        bytes.len()
    }

    /// Passes on one piece of each stream, and gives whether there may be more already.
    pub fn advance(&mut self) -> bool {
        [0, 1].map(|index| self.pass_on(index, PIECE_BYTES)).contains(&PIECE_BYTES)
    }

    /// Passes on what the pipes hold now, and the tails. Gives how much was left out of each stream.
    pub async fn finish(mut self) -> Result<[u64; 2]> {
        let mut omitted = [0; 2];
        for (index, omitted) in omitted.iter_mut().enumerate() {
            // Not until the pipe's end: a survivor, or a stranger that was given it, may hold it open.
            let mut left = self.sources[index].pipe.as_ref().map_or(0, fd::waiting);
            while left > 0 {
                self.connection.room().await?;
                let piece = left.min(PIECE_BYTES);
                self.pass_on(index, piece);
                left -= piece;
            }
            let tail;
            (tail, *omitted) = self.sources[index].cut.finish();
            for piece in tail.chunks(PIECE_BYTES) {
                self.connection.room().await?;
                self.send(index, piece, *omitted > 0);
            }
        }
        Ok(omitted)
    }
}
