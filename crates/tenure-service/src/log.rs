//! A job's log as plain text, for `log:` checks and for saying why a start failed.

use anstream::adapter::{StripBytes, strip_str};
use tenure_os::now;
use tenure_proto::answer::Output;
use tenure_proto::record::Stream;
use tenure_proto::{JobId, Moment, Pattern, Text};
use tenure_store::{LogReader, Store};

const BATCH_BYTES: usize = 256 << 10;
/// How far back a match may begin, before the bytes that complete it.
const OVERLAP_BYTES: usize = 4096;

/// Strips terminal sequences and carriage returns from a run of outputs, also those that are split between chunks.
#[derive(Default)]
pub struct Plain([StripBytes; 2]);

impl Plain {
    pub fn strip(&mut self, output: &mut Output) {
        for chunk in &mut output.chunks {
            let printable = self.0[usize::from(chunk.stream == Stream::Stderr)].strip_next(chunk.data.as_bytes());
            let bytes: Vec<u8> = printable.flatten().copied().filter(|&byte| byte != b'\r').collect();
            chunk.data = Text::from_bytes(bytes);
        }
    }
}

/// Both streams as one text, no longer in characters than it was in bytes. Its only controls are tabs, newlines, and
/// carriage returns that do not end a line.
pub fn readable(output: &Output) -> String {
    let bytes: Vec<u8> = output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect();
    let is_unsafe = |character| !matches!(character, '\t' | '\r') && Text::can_drive_terminal(character);
    // Line by line, so that a sequence which never ends cannot hide all that follows.
    let plain = |line: &str| strip_str(line).to_string().trim_matches('\r').replace(is_unsafe, "\u{fffd}");
    String::from_utf8_lossy(&bytes).split('\n').map(plain).collect::<Vec<_>>().join("\n")
}

/// Looks for a pattern in what a job writes from some point on.
pub struct Search {
    store: Store,
    job: JobId,
    reader: LogReader,
    plain: Plain,
    /// The end of what has been searched, for stdout and for stderr.
    overlap: [Vec<u8>; 2],
    cursor: u64,
}

impl Search {
    pub fn new(store: &Store, job: &JobId, after: u64) -> Self {
        Self {
            store: store.clone(),
            job: job.clone(),
            reader: LogReader::new(store, job, after),
            plain: Plain::default(),
            overlap: Default::default(),
            cursor: after,
        }
    }

    /// Searches what has been logged since the last call. `None` if the deadline comes first.
    pub fn catch_up(&mut self, pattern: &Pattern, deadline: Option<Moment>) -> Option<bool> {
        // Fixed now, since the job may write faster than we search.
        let end = LogReader::end(&self.store, &self.job);
        loop {
            match self.advance(pattern) {
                Some(false) if self.cursor < end && deadline.is_some_and(|deadline| now() >= deadline) => return None,
                Some(false) if self.cursor < end => {}
                found => return Some(found == Some(true)),
            }
        }
    }

    /// Searches the next batch. `None` if there is nothing new.
    pub fn advance(&mut self, pattern: &Pattern) -> Option<bool> {
        let mut output = Some(self.reader.read(BATCH_BYTES)).filter(|output| !output.chunks.is_empty())?;
        self.cursor = output.cursor;
        self.plain.strip(&mut output);
        for chunk in &output.chunks {
            self.overlap[usize::from(chunk.stream == Stream::Stderr)].extend(chunk.data.as_bytes());
        }
        let is_found =
            self.overlap.iter().any(|text| !text.is_empty() && pattern.is_match(&String::from_utf8_lossy(text)));
        for text in &mut self.overlap {
            // From the start of a line where possible, so that `^` stays true to its word.
            let cut = text.len().saturating_sub(OVERLAP_BYTES);
            let line = text[cut..].iter().position(|&byte| byte == b'\n').filter(|_| cut > 0);
            text.drain(..line.map_or(cut, |at| cut + at + 1));
        }
        Some(is_found)
    }
}

/// The last lines, safe to print.
pub fn tail(store: &Store, job: &JobId) -> Option<String> {
    const BYTES: u64 = 4096;
    let mut reader = LogReader::new(store, job, LogReader::end(store, job).saturating_sub(BYTES));
    reader.skip_to_last(20);
    let mut output = reader.read(BYTES as usize);
    Plain::default().strip(&mut output);
    let bytes: Vec<u8> = output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect();
    let escape = |line: &[u8]| {
        Text::from_bytes(line.iter().map(|&byte| if byte == b'\t' { b' ' } else { byte }).collect::<Vec<_>>())
            .to_string()
            + "\n"
    };
    let bytes = bytes.trim_ascii_end();
    (!bytes.is_empty()).then(|| bytes.split(|&byte| byte == b'\n').map(escape).collect())
}
