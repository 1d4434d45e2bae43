//! Looking for a pattern in a job's log, a little at a time.

use tenure_os::now;
use tenure_proto::{JobId, Matcher, Moment, Pattern};
use tenure_store::{LogReader, Record, Store};

use crate::log::{index, length};
use crate::plain::PlainText;

const BATCH_BYTES: usize = 256 << 10;

/// Why a search has failed. `may_be_buffered` is for a job that has no terminal, and has written nothing.
pub fn no_match(may_be_buffered: bool) -> String {
    const BUFFERED: &str = "the log is empty, and the output may be buffered since it goes to no terminal: start the job \
                            with --pty, or turn buffering off, as `-e PYTHONUNBUFFERED=1` and `stdbuf -oL` do";
    if may_be_buffered { BUFFERED } else { "the log has no match" }.to_owned()
}

/// [`no_match`], for the whole log of a job.
pub fn no_match_in(record: &Record) -> String {
    let is_piped = record.can("restart") && record.header.window.is_none();
    no_match(is_piped && LogReader::end(&record.store, record.job()) == 0)
}

/// Stdout or stderr.
struct Lane {
    plain: PlainText,
    /// Present once there has been text.
    matcher: Option<Matcher>,
    /// Text that has not been searched yet.
    waiting: Vec<u8>,
    /// Whether it has grown since a match was last sought at its very end.
    has_grown: bool,
}

impl Lane {
    fn new() -> Self {
        Self { plain: PlainText::with_every_state(), matcher: None, waiting: Vec::new(), has_grown: false }
    }

    /// `may_end` means that the job, and not the batch, stopped the text here.
    fn search(&mut self, pattern: &Pattern, work: &mut usize, may_end: bool) -> bool {
        if !self.waiting.is_empty() {
            let done = self.matcher.get_or_insert_with(|| pattern.matcher()).feed(&self.waiting, work);
            self.waiting = self.waiting.split_off(done);
            self.has_grown = true;
        }
        let Some(matcher) = &mut self.matcher else { return false };
        let is_at_end = may_end && self.waiting.is_empty() && std::mem::take(&mut self.has_grown);
        matcher.has_matched() || (is_at_end && matcher.matches_if_ended())
    }
}

/// Looks for one pattern in what a job writes from some point on.
pub struct Search {
    store: Store,
    job: JobId,
    reader: LogReader,
    lanes: [Lane; 2],
    /// The lane in which the last batch ended, if that was full.
    cut_lane: Option<usize>,
    cursor: u64,
    has_missed: bool,
}

impl Search {
    pub fn new(store: &Store, job: &JobId, after: u64) -> Self {
        Self {
            store: store.clone(),
            job: job.clone(),
            reader: LogReader::new(store, job, after),
            lanes: [Lane::new(), Lane::new()],
            cut_lane: None,
            cursor: after,
            has_missed: false,
        }
    }

    /// How many bytes the job had written at the end of the last batch.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Whether output has left the log unread, or never reached it, since this was last asked.
    pub fn take_missed(&mut self) -> bool {
        std::mem::take(&mut self.has_missed)
    }

    fn is_busy(&self) -> bool {
        self.lanes.iter().any(|lane| !lane.waiting.is_empty())
    }

    /// Searches what has been logged since the last call. `None` if the deadline comes first.
    pub fn catch_up(&mut self, pattern: &Pattern, deadline: Option<Moment>) -> Option<bool> {
        // Fixed now, since the job may write faster than we search.
        self.reach(LogReader::end(&self.store, &self.job), pattern, deadline)
    }

    /// As [`catch_up`](Self::catch_up), as far as the cursor `end`.
    pub fn reach(&mut self, end: u64, pattern: &Pattern, deadline: Option<Moment>) -> Option<bool> {
        loop {
            let found = self.advance(pattern);
            let has_more = self.cursor < end || self.is_busy() || (self.cursor == end && self.cut_lane.is_some());
            if found != Some(false) || !has_more {
                return Some(found == Some(true));
            }
            if deadline.is_some_and(|deadline| now() >= deadline) {
                return None;
            }
        }
    }

    /// Searches on for a few milliseconds at most. `None` if there is nothing new.
    pub fn advance(&mut self, pattern: &Pattern) -> Option<bool> {
        let has_text = self.is_busy() || self.read();
        let (mut work, mut is_found) = (Matcher::STEP, false);
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            is_found |= lane.search(pattern, &mut work, self.cut_lane != Some(index));
        }
        (has_text || is_found).then_some(is_found)
    }

    fn read(&mut self) -> bool {
        let output = self.reader.read(BATCH_BYTES);
        // A batch ends up to three bytes early rather than inside a character.
        let is_full = length(&output) + 3 >= BATCH_BYTES;
        self.cut_lane = output.chunks.last().filter(|_| is_full).map(|chunk| index(chunk.stream));
        self.cursor = output.cursor;
        if output.dropped_bytes > 0 {
            // A match must not join the two sides of a gap.
            (self.lanes, self.has_missed) = ([Lane::new(), Lane::new()], true);
        }
        for chunk in &output.chunks {
            let lane = &mut self.lanes[index(chunk.stream)];
            lane.waiting.extend(lane.plain.push(chunk.data.as_bytes()).as_bytes());
        }
        for lane in &mut self.lanes {
            lane.waiting.extend(lane.plain.flush().as_bytes());
        }
        !output.chunks.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use tenure_proto::record::Stream;
    use tenure_store::LogWriter;

    use super::*;

    fn log() -> (tempfile::TempDir, LogWriter, Search) {
        let home = tempfile::tempdir().unwrap();
        let (store, job) = (Store::at(home.path()).unwrap(), "job".parse().unwrap());
        (home, LogWriter::resume(&store, &job, 8 << 20), Search::new(&store, &job, 0))
    }

    #[test]
    fn a_match_may_be_split_anywhere_and_be_of_any_length() {
        let (_home, mut writer, mut search) = log();
        let pattern = "^é.*😀$".parse().unwrap();
        for piece in [&b"\xc3"[..], b"\xa9", &[b'x'; 10_000], b"\xf0\x9f", b"\x98"] {
            writer.write(Stream::Stdout, piece);
            writer.write(Stream::Stderr, b"other\n");
            assert_eq!(search.catch_up(&pattern, None), Some(false));
        }
        writer.write(Stream::Stdout, b"\x80");
        assert_eq!(search.catch_up(&pattern, None), Some(true));
    }

    #[test]
    fn the_end_of_a_batch_is_not_the_end_of_a_line() {
        for (rest, expected) in [("2\n", false), ("", true)] {
            let (_home, mut writer, mut search) = log();
            writer.write(Stream::Stdout, format!("{}\nup 1{rest}", "x".repeat(BATCH_BYTES - 5)).as_bytes());
            assert_eq!(search.catch_up(&r"^up \d$".parse().unwrap(), None), Some(expected));
        }
    }

    #[test]
    fn a_costly_search_stops_at_its_deadline_and_goes_on_from_there() {
        let (_home, mut writer, mut search) = log();
        let pattern = ".{500}done".parse().unwrap();
        writer.write(Stream::Stdout, format!("{}done", "x".repeat(600)).as_bytes());
        assert_eq!(search.catch_up(&pattern, Some(now())), None);
        assert_eq!(search.catch_up(&pattern, None), Some(true));
    }
}
