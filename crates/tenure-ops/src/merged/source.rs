//! One job's log lines, starts, exits and restarts, in order.

use std::collections::VecDeque;
use std::time::Duration;

use tenure_os::{Poll, now, wall_ms};
use tenure_proto::Moment;
use tenure_proto::record::{State, Stream};
use tenure_store::{Line, LogReader, Piece, Pin, Record, TimedReader};

use super::entry::{Entry, Event};
use super::history::History;
use super::lines::Lines;

/// How much of a log is in memory at a time.
const BATCH_BYTES: usize = 32 << 10;
/// How long an unfinished line is held back, since the rest may be coming.
const QUIET: Duration = Duration::from_millis(500);
const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

pub struct Source {
    pub record: Record,
    reader: TimedReader,
    history: History,
    pieces: VecDeque<Piece>,
    streams: [Lines; 2],
    /// Each with its place in the merged order.
    entries: VecDeque<(u64, Entry)>,
    /// After the last byte that was taken from `pieces`.
    cursor: u64,
    /// The latest time so far. A job's entries keep their order when the clock is set back, or tells nothing.
    clock: u64,
    /// Where the reading ends, once the job is no longer followed.
    end: Option<u64>,
    /// Whether the log has had no more since the last refresh.
    is_drained: bool,
    /// Whether it has been drained before, so that what is found now has just happened.
    is_current: bool,
    /// Whether the next entry is too new to be put in order yet.
    pub is_held: bool,
    quiet_at: Moment,
    /// Closes when the job's holders have gone, however they went.
    line: Option<Line>,
    _pin: Pin,
}

impl Source {
    pub fn new(record: Record, is_plain: bool) -> Self {
        let mut history = History::default();
        history.update(&record);
        let mut source = Self {
            reader: TimedReader::new(&record.store, record.job()),
            history,
            pieces: VecDeque::new(),
            streams: STREAMS.map(|_| Lines::new(is_plain)),
            entries: VecDeque::new(),
            cursor: 0,
            clock: record.header.created_ms,
            end: None,
            is_drained: false,
            is_current: false,
            is_held: false,
            quiet_at: now(),
            line: None,
            _pin: record.pin(),
            record,
        };
        source.close_if_over();
        source
    }

    fn close_if_over(&mut self) {
        if matches!(self.record.state(), State::Ended | State::Crashed) {
            self.end = Some(u64::MAX);
        }
    }

    /// Follows the job no further: one that writes faster than we read must not keep us.
    pub fn close(&mut self) {
        let end = || LogReader::end(&self.record.store, self.record.job()).max(self.record.status.output_bytes);
        self.end.get_or_insert_with(end);
    }

    /// The record first: what it tells of is then in the log.
    pub fn refresh(&mut self) {
        if self.end.is_some() {
            return;
        }
        self.is_drained = false;
        self.line = self.record.call().ok().flatten();
        match self.record.reread() {
            Some(record) => self.record = record,
            None => return self.close(),
        }
        self.history.update(&self.record);
        self.close_if_over();
    }

    pub fn is_spent(&self) -> bool {
        let is_empty = self.entries.is_empty() && self.pieces.is_empty() && self.history.changes.is_empty();
        self.end.is_some() && self.is_drained && is_empty
    }

    /// Gives whether changes to its files will be noticed.
    pub fn watch(&self, poll: &mut Poll) -> bool {
        poll.until(self.streams.iter().any(|lines| lines.is_waiting).then_some(self.quiet_at));
        let is_watchable = self.record.is_watchable();
        // A draining job has no FIFO.
        match self.line.as_ref().filter(|_| is_watchable) {
            Some(line) => poll.closed(line),
            None => poll.until(now() + Duration::from_millis(250)),
        };
        is_watchable
    }

    /// The next entry's place in the merged order. What happened at the `horizon` or since is held back, because another
    /// job may have done something before it that has not been read.
    pub fn peek(&mut self, horizon: Option<u64>) -> Option<u64> {
        self.is_held = false;
        while self.entries.is_empty() {
            if self.pieces.is_empty() && !self.is_drained {
                self.fill();
            }
            let is_change = self.history.is_next(self.pieces.front());
            let time_ms = match (self.history.changes.front().filter(|_| is_change), self.pieces.front()) {
                (Some(change), _) => change.time_ms,
                (None, Some(piece)) => piece.time_ms,
                (None, None) => {
                    self.catch_up();
                    break;
                }
            };
            // A time in the future is from before the clock was set back.
            if time_ms.zip(horizon).is_some_and(|(time, horizon)| time >= horizon && time <= wall_ms()) {
                self.is_held = true;
                break;
            }
            if is_change { self.take_change() } else { self.take_piece() }
        }
        self.entries.front().map(|(place, _)| *place)
    }

    /// The entry that [`peek`](Self::peek) told of.
    pub fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front().map(|(_, entry)| entry)
    }

    fn fill(&mut self) {
        let mut pieces = self.reader.read(BATCH_BYTES);
        pieces.retain(|piece| self.end.is_none_or(|end| piece.offset < end));
        self.is_drained = pieces.is_empty();
        self.pieces = pieces.into();
    }

    /// When there is nothing more for now.
    fn catch_up(&mut self) {
        self.skip_to(self.record.status.output_bytes, None);
        if self.end.is_some() || now() >= self.quiet_at {
            self.flush();
        }
        self.is_current = true;
    }

    fn take_change(&mut self) {
        let Some(change) = self.history.changes.pop_front() else { return };
        if self.pieces.is_empty() && matches!(change.event, Event::Ended { .. }) {
            self.skip_to(self.record.status.output_bytes, change.time_ms);
        }
        self.flush();
        self.add(change.event, change.time_ms);
    }

    fn take_piece(&mut self) {
        let Some(Piece { offset, stream, time_ms, bytes }) = self.pieces.pop_front() else { return };
        self.skip_to(offset, time_ms);
        self.cursor = self.cursor.max(offset + bytes.len() as u64);
        self.quiet_at = now() + QUIET;
        for data in self.streams[usize::from(stream == Stream::Stderr)].push(&bytes, time_ms) {
            self.add(Event::Output { stream, data }, time_ms);
        }
    }

    /// Tells of the bytes before `offset` that were never read. No line is joined over them.
    fn skip_to(&mut self, offset: u64, time_ms: Option<u64>) {
        if offset > self.cursor {
            self.flush();
            self.add(Event::Dropped { bytes: offset - self.cursor }, time_ms);
            self.cursor = offset;
        }
    }

    fn flush(&mut self) {
        for (index, stream) in STREAMS.into_iter().enumerate() {
            for data in self.streams[index].flush() {
                // The other stream may have gone on meanwhile, and times must not go back.
                self.add(Event::Output { stream, data }, self.streams[index].time_ms.map(|time| time.max(self.clock)));
            }
        }
    }

    fn add(&mut self, event: Event, time_ms: Option<u64>) {
        self.clock = self.clock.max(time_ms.or_else(|| self.is_current.then(wall_ms)).unwrap_or(0));
        let (job, name) = (self.record.job().clone(), self.record.header.name.clone());
        self.entries.push_back((self.clock, Entry { time_ms, job, name, event }));
    }
}
