//! `logs`

use std::time::Duration;

use tenure_os::{Changes, Poll, now};
use tenure_proto::Moment;
use tenure_proto::answer::Output;
use tenure_proto::record::State;
use tenure_store::{LogReader, Pin, Record};

/// Reads a job's log from a cursor on.
pub struct Follower {
    record: Record,
    reader: LogReader,
    /// Made only when there is a wait: inotify instances are few.
    changes: Option<Changes>,
    _pin: Pin,
}

impl Follower {
    pub fn new(record: Record, after: u64) -> Self {
        Self { reader: LogReader::new(&record.store, record.job(), after), _pin: record.pin(), record, changes: None }
    }

    pub fn skip_to_last(&mut self, lines: usize) {
        self.reader.skip_to_last(lines);
    }

    /// The cursor after the last byte so far, be that a lost one.
    pub fn end(&self) -> u64 {
        LogReader::end(&self.record.store, self.record.job()).max(self.record.status.output_bytes)
    }

    /// At most `limit` bytes, without waiting.
    pub fn read(&mut self, limit: usize) -> Output {
        // The state first: if the job had ended by then, what is read next is all that there is.
        let fresh = self.record.reread();
        let is_over = fresh.as_ref().is_none_or(|record| matches!(record.state(), State::Ended | State::Crashed));
        if let Some(fresh) = fresh {
            self.record = fresh;
        }
        let (mut output, written) = (self.reader.read(limit), self.record.status.output_bytes);
        // A loss that nothing follows. Like any other, it is told after the bytes that came before it.
        if output.chunks.is_empty() && limit > 0 && output.cursor < written && !self.reader.has_more() {
            (output.dropped_bytes, output.cursor) = (output.dropped_bytes + written - output.cursor, written);
            self.reader.skip_to(written);
        }
        output.closed = is_over && output.cursor >= written && !self.reader.has_more();
        output
    }

    /// As [`read`](Self::read), once there is something to read, the log is closed, or `deadline` has passed.
    pub fn read_by(&mut self, limit: usize, deadline: Option<Moment>) -> Output {
        loop {
            let line = self.record.call().ok().flatten();
            let output = self.read(limit);
            if output.is_news() || limit == 0 || deadline.is_some_and(|at| now() >= at) {
                return output;
            }
            let Some(changes) = &self.changes else {
                self.changes = Some(self.record.changes(true));
                continue;
            };
            let mut poll = Poll::default();
            changes.watch(&mut poll);
            // A holder that is killed writes nothing, a draining one has no FIFO, and a deleted file gives no notice.
            match line.as_ref().filter(|_| self.record.is_watchable()) {
                Some(line) => poll.closed(line),
                None => poll.until(now() + Duration::from_millis(250)),
            };
            changes.take(&poll.until(deadline).wait());
        }
    }
}
