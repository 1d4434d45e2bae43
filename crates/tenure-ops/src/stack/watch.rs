//! For `up --attach`: noticing that a service has ended for good.

use std::time::Duration;

use tenure_os::{Poll, now};
use tenure_proto::stack::{EntryKind, StackUp};
use tenure_proto::{Report, Result};
use tenure_store::{Line, Pin, Record, Store};

use super::jobs::{Jobs, name_of};
use super::location::Location;
use crate::find_job;

const LOOK_AGAIN: Duration = Duration::from_millis(50);

struct Watched {
    record: Record,
    /// It closes when the job has ended.
    line: Option<Line>,
    _pin: Pin,
}

impl Watched {
    fn new(record: Record) -> Self {
        Self { line: record.call().ok().flatten(), _pin: record.pin(), record }
    }
}

/// The services of a stack that is up.
pub struct Services {
    location: Location,
    watched: Vec<Watched>,
}

impl Services {
    pub fn new(up: &StackUp) -> Result<Self> {
        let services = up.entries.iter().filter(|entry| entry.kind == EntryKind::Service);
        let watched = services.map(|entry| find_job(&entry.job.as_str().into(), None).map(Watched::new));
        let location = Location { file: up.file.clone(), workspace: up.workspace.clone() };
        Ok(Self { location, watched: watched.collect::<Result<_>>()? })
    }

    pub fn is_empty(&self) -> bool {
        self.watched.is_empty()
    }

    pub fn watch(&self, poll: &mut Poll) {
        for watched in &self.watched {
            match &watched.line {
                Some(line) => poll.closed(line),
                None => poll.until(now() + LOOK_AGAIN),
            };
        }
    }

    /// A service that has ended, with its report. One that another `up` has replaced is watched in its new job.
    pub fn take_ended(&mut self) -> Result<Option<(String, Report)>> {
        for watched in &mut self.watched {
            // The line first: if it is open now, its closing cannot be missed.
            watched.line = watched.record.call().ok().flatten();
            let Ok(report) = crate::wait(&watched.record, Some(Duration::ZERO)) else { continue };
            watched.line = None;
            let turn = Store::for_writing().and_then(|store| store.claim_stack(&self.location.file, Duration::ZERO));
            if matches!(turn, Ok(None)) {
                continue;
            }
            let name = name_of(&watched.record);
            let successor = Jobs::read(&self.location)?.named(&name).find(|record| record.is_live()).cloned();
            match successor {
                Some(record) if record.job() != watched.record.job() => *watched = Watched::new(record),
                _ => return Ok(Some((name, report))),
            }
        }
        Ok(None)
    }
}
