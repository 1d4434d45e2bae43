//! `--report` and `--events`.

use std::io;
use std::time::Duration;

use tenure_os::{Poll, Sink, fd, now, portable};
use tenure_proto::{Code, Context, Error, Event, Report, Result, Text, Versioned};

use crate::channel::Outbox;
use crate::descriptor;

/// How long a reader that has let its pipe fill may hold the job's end up.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ReportWriters {
    report: Option<Outbox<Report>>,
    events: Option<Outbox<Versioned<Event>>>,
    /// Files whose old contents go once the job is sure to start.
    stale: Vec<std::fs::File>,
}

impl ReportWriters {
    fn open<T>(&mut self, flag: &str, place: Option<&Text>) -> Result<Option<Outbox<T>>> {
        let mut open = |place: &Text| {
            let Some(number) = descriptor::number(place, 1) else {
                let file = fd::open_to_append(place.as_path())?;
                self.stale.push(file.try_clone()?);
                return Ok(file);
            };
            Some(fd::copy_inherited(number?)?)
                .filter(|file| fd::is_writable(file))
                .ok_or(io::Error::other("it is read-only"))
        };
        let file = place.map(|place| open(place).context(Code::BadPath, || format!("cannot open {flag} {place}")));
        Ok(file.transpose()?.map(|file| Outbox::new(Sink::new(file))))
    }

    pub fn open_events(&mut self, place: Option<&Text>) -> Result<()> {
        self.events = self.open("--events", place)?;
        self.clear();
        Ok(())
    }

    pub fn open_report(&mut self, place: Option<&Text>) -> Result<()> {
        self.report = self.open("--report", place)?;
        Ok(())
    }

    /// Empties the files that were opened by path. Until then, a start that fails has cost no earlier report.
    pub fn clear(&mut self) {
        self.stale.drain(..).for_each(|file| drop(portable::cut(&file, 0)));
    }

    pub fn is_empty(&self) -> bool {
        self.report.is_none() && self.events.is_none()
    }

    pub fn emit(&mut self, event: Event) {
        if let Some(events) = &mut self.events {
            events.post(&Versioned::new(event));
            events.flush();
        }
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        if let Some(events) = &mut self.events {
            events.watch(poll);
        }
    }

    /// Writes the last lines. Returns what went wrong.
    pub fn deliver(&mut self, report: &Report) -> Vec<String> {
        let deadline = now() + PATIENCE;
        // The report first, so that it is there for whoever sees `ended`.
        let reported = self.report.as_mut().map(|outbox| {
            outbox.post(report);
            outbox.flush_by(deadline).system("cannot write --report")
        });
        self.emit(Event::Ended { job: report.job.clone(), report: Box::new(report.clone()) });
        // A reader of events that has gone away is the usual reason for the end, and no news.
        let emitted = self.events.as_mut().map(|outbox| match outbox.flush_by(deadline) {
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(()),
            flushed => flushed.system("cannot write --events"),
        });
        reported.into_iter().chain(emitted).filter_map(Result::err).map(|error| error.message).collect()
    }

    pub fn fail(&mut self, error: &Error) {
        self.emit(Event::Failed { error: error.clone() });
    }
}
