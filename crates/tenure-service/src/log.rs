//! A job's log as plain text, for `log:` checks and for saying why a start failed.

use tenure_proto::answer::{Chunk, Output};
use tenure_proto::record::Stream;
use tenure_proto::{JobId, Text};
use tenure_store::{LogReader, Store};

use crate::plain::{PlainText, continuation};
pub use crate::search::{Search, no_match, no_match_in};

const BATCH_BYTES: usize = 256 << 10;

/// How much of the log before a cursor is read to learn in which character, sequence or line the cursor lies.
const CONTEXT_BYTES: u64 = 16 << 10;

pub(crate) fn index(stream: Stream) -> usize {
    usize::from(stream == Stream::Stderr)
}

/// The cursor before its first byte.
fn start_of(output: &Output) -> u64 {
    output.cursor - length(output) as u64
}

pub(crate) fn length(output: &Output) -> usize {
    output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum()
}

fn joined(output: &Output) -> Vec<u8> {
    output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect()
}

fn append(output: &mut Output, stream: Stream, text: &str) {
    match output.chunks.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.stream == stream => {
            last.data = Text::from_bytes([last.data.as_bytes(), text.as_bytes()].concat());
        }
        _ => output.chunks.push(Chunk { stream, data: text.into() }),
    }
}

/// Turns what is read from a job's log into [plain text](PlainText), wherever the reading begins.
pub struct Plain {
    store: Store,
    job: JobId,
    streams: [PlainText; 2],
    /// The cursor after the last byte that the filters have had.
    cursor: u64,
}

impl Plain {
    pub fn new(store: &Store, job: &JobId) -> Self {
        Self { store: store.clone(), job: job.clone(), streams: Default::default(), cursor: 0 }
    }

    /// Leaves the lines that `output` finishes.
    pub fn strip(&mut self, output: &mut Output) {
        let start = start_of(output);
        let mut before_gap = Vec::new();
        if !output.chunks.is_empty() && start != self.cursor {
            before_gap = self.take_unfinished();
            if !self.resume_at(start) {
                let first = output.chunks[0].data.as_bytes();
                output.chunks[0].data = Text::from_bytes(&first[continuation(first)..]);
            }
        }
        for chunk in &mut output.chunks {
            chunk.data = self.streams[index(chunk.stream)].push(chunk.data.as_bytes()).into();
            self.cursor = output.cursor;
        }
        output.chunks.splice(..0, before_gap);
    }

    /// Goes on as if everything before `cursor` had been given. Returns whether the log still has what led up to it.
    fn resume_at(&mut self, cursor: u64) -> bool {
        self.streams = Default::default();
        let from = cursor.saturating_sub(CONTEXT_BYTES);
        // A little more than is needed, since a read does not end inside a character.
        let context = LogReader::new(&self.store, &self.job, from).read((cursor - from) as usize + 3);
        let mut left = cursor.saturating_sub(start_of(&context)) as usize;
        if left == 0 || context.cursor < cursor {
            return false;
        }
        for chunk in &context.chunks {
            let bytes = chunk.data.as_bytes();
            self.streams[index(chunk.stream)].push(&bytes[..left.min(bytes.len())]);
            left = left.saturating_sub(bytes.len());
        }
        self.take_unfinished();
        true
    }

    fn take_unfinished(&mut self) -> Vec<Chunk> {
        let streams = [Stream::Stdout, Stream::Stderr].into_iter().zip(&mut self.streams);
        let chunks = streams.map(|(stream, filter)| Chunk { stream, data: filter.flush().into() });
        chunks.filter(|chunk| !chunk.data.is_empty()).collect()
    }

    /// Adds the unfinished lines, as they stand.
    pub fn flush(&mut self, output: &mut Output) {
        for chunk in self.take_unfinished() {
            append(output, chunk.stream, &String::from_utf8_lossy(chunk.data.as_bytes()));
        }
    }

    /// For the last read of a reader that wanted `limit` bytes. If that ended in a line that is being redrawn, this reads
    /// on, so that a progress bar is one line however long its history.
    pub fn finish(&mut self, output: &mut Output, limit: usize) {
        let mut reader = LogReader::new(&self.store, &self.job, output.cursor);
        let mut room = limit.saturating_sub(length(output));
        // Fixed now, since the job may write faster than we read.
        let end = if self.is_redrawing(room) { LogReader::end(&self.store, &self.job) } else { 0 };
        while output.cursor < end && self.is_redrawing(room) {
            let more = reader.read(BATCH_BYTES);
            if more.chunks.is_empty() || more.dropped_bytes > 0 {
                break;
            }
            let bytes =
                more.chunks.iter().flat_map(|chunk| chunk.data.as_bytes().iter().map(|&byte| (chunk.stream, byte)));
            for (stream, byte) in bytes {
                if !self.is_redrawing(room) {
                    break;
                }
                let text = self.streams[index(stream)].push(&[byte]);
                append(output, stream, &text);
                room = room.saturating_sub(text.len());
                output.cursor += 1;
                self.cursor = output.cursor;
            }
        }
        self.flush(output);
    }

    /// Whether a line is being redrawn, and one more character would still fit in `room`.
    fn is_redrawing(&self, room: usize) -> bool {
        let held: usize = self.streams.iter().map(PlainText::held_bytes).sum();
        held + 4 <= room && self.streams.iter().any(PlainText::is_redrawing)
    }

    /// For a read that stands by itself, and was limited to `limit` bytes.
    pub fn page(store: &Store, job: &JobId, output: &mut Output, limit: usize) {
        let mut plain = Self::new(store, job);
        plain.strip(output);
        plain.finish(output, limit);
    }
}

/// Both streams as one plain text, which cannot reorder or break the lines around it either.
pub fn readable(output: &Output) -> String {
    let (bytes, mut filter) = (joined(output), PlainText::default());
    let text = filter.push(&bytes[continuation(&bytes)..]) + &filter.flush();
    text.replace(|character| !matches!(character, '\t' | '\n') && Text::can_drive_terminal(character), "\u{fffd}")
}

/// The last lines, safe to print.
pub fn tail(store: &Store, job: &JobId) -> Option<String> {
    const BYTES: usize = 4096;
    // Far more than is shown, so that a progress bar does not push out what came before it.
    let mut reader = LogReader::new(store, job, LogReader::end(store, job).saturating_sub(BATCH_BYTES as u64));
    reader.skip_to_last(20);
    let text = readable(&reader.read(BATCH_BYTES)).replace('\t', " ");
    let text = text[text.ceil_char_boundary(text.len().saturating_sub(BYTES))..].trim_ascii_end();
    (!text.is_empty()).then(|| format!("{text}\n"))
}
