//! A job's starts, exits and restarts, from the statuses in its record.

use std::collections::VecDeque;

use tenure_proto::record::{Header, State, Status};
use tenure_store::{Piece, Record};

use super::entry::Event;

/// The time of a status that has a report. An older keeper's is reckoned from how long the job lived.
pub fn end_of(header: &Header, status: &Status) -> Option<u64> {
    let lived = status.report.as_ref()?.usage.wall_ms;
    status.at_ms.or((lived > 0).then(|| header.created_ms.saturating_add(lived)))
}

pub struct Change {
    pub event: Event,
    pub time_ms: Option<u64>,
    /// At least this much output came before it.
    offset: u64,
}

impl Change {
    /// Within one millisecond, output belongs to the run: after its start, and before its end.
    fn precedes(&self, piece: &Piece) -> bool {
        let is_start = matches!(self.event, Event::Started | Event::Restarted { .. });
        match (&self.event, self.time_ms.zip(piece.time_ms)) {
            (Event::Started, _) => true,
            _ if piece.offset < self.offset => false,
            (_, Some((ours, its))) => ours < its || (ours == its && is_start),
            (Event::Ended { .. } | Event::Crashed, None) => false,
            // The first release did not count output either.
            (_, None) => self.offset > 0 || self.time_ms.is_some(),
        }
    }
}

#[derive(Default)]
pub struct History {
    pub changes: VecDeque<Change>,
    /// The last runs whose start and whose exit have been seen.
    started: u32,
    exited: u32,
    has_ended: bool,
}

impl History {
    /// Adds what is new in the record.
    pub fn update(&mut self, record: &Record) {
        if self.started == 0 && record.has_begun() {
            self.started = 1;
            self.changes.push_back(Change {
                event: Event::Started,
                time_ms: Some(record.header.created_ms),
                offset: 0,
            });
        }
        let last = &record.status;
        let has_exited = last.generations.last().is_some_and(|run| run.generation > self.exited);
        if !self.has_ended && (last.generation > self.started || has_exited || last.report.is_some()) {
            for status in record.statuses().chain([last.clone()]) {
                self.take(&record.header, &status);
            }
        }
        if record.state() == State::Crashed && !std::mem::replace(&mut self.has_ended, true) {
            self.changes.push_back(Change { event: Event::Crashed, time_ms: None, offset: 0 });
        }
    }

    fn take(&mut self, header: &Header, status: &Status) {
        if self.has_ended {
            return;
        }
        // A record that has grown long loses its older statuses, and with them the times of these changes.
        let time_ms = status.at_ms.filter(|_| status.generation <= self.started + 1);
        let mut add = |event, time_ms| self.changes.push_back(Change { event, time_ms, offset: status.output_bytes });
        let run = |number: u32| status.generations.iter().find(|run| run.generation == number);
        if status.generation > self.started.max(1) {
            let before = run(status.generation - 1);
            if let Some(run) = before.filter(|run| run.generation > self.exited) {
                add(Event::Exited { generation: run.generation, how: run.into() }, time_ms);
            }
            add(Event::Restarted { generation: status.generation, after: before.map(Into::into) }, time_ms);
            self.started = status.generation;
            self.exited = status.generation - 1;
        }
        if let Some(report) = &status.report {
            let event = Event::Ended { how: report.into(), outcome: report.outcome, reason: report.reason };
            add(event, end_of(header, status));
            self.has_ended = true;
        } else if let Some(run) = run(status.generation).filter(|run| run.generation > self.exited)
            // The last run is listed too, a moment before the report.
            && matches!(status.state, State::Backoff | State::Paused)
        {
            add(Event::Exited { generation: run.generation, how: run.into() }, time_ms);
            self.exited = run.generation;
        }
    }

    /// Whether the next change comes before this output. An exit does if the restart that follows it does.
    pub fn is_next(&self, piece: Option<&Piece>) -> bool {
        self.changes.iter().take(2).any(|change| piece.is_none_or(|piece| change.precedes(piece)))
    }
}
