//! Writing a record, which only the job's guard and keeper do.

use std::fs::File;
use std::io::{self, Read, Write};

use tenure_os::Open;
use tenure_os::portable::{AsFd, BorrowedFd, cut, deleted_at};
use tenure_proto::record::{Header, Request, Status};
use tenure_proto::{JobId, Report, Result, json_line};

use crate::Store;
use crate::presence::Presence;

/// A record that has grown past this is cut back to its header and its last status.
const COMPACT_AT: u64 = 256 << 10;

/// The job is live for as long as any process has this. Dropping it leaves the files in place.
pub struct Recorder {
    store: Store,
    job: JobId,
    file: File,
    header_bytes: u64,
    length: u64,
    fifo: Option<File>,
    unread: Vec<u8>,
    presence: Presence,
}

impl Store {
    /// The FIFO is listened to before the record appears, so no request can be missed.
    pub fn record(&self, header: &Header) -> Result<Recorder> {
        let (job, line) = (header.job.clone(), json_line(header));
        let fifo = format!("fifo/{job}");
        self.checked(self.within("fifo", |dir| dir.make_fifo(&fifo)))?;
        let opened = (|| Ok((self.dir.open(&fifo, Open::Listen)?, self.publish("live", job.as_str(), &line)?)))();
        let (fifo, file) = self.checked(opened).inspect_err(|_| drop(self.dir.remove(&fifo)))?;
        let length = line.len() as u64;
        Ok(Recorder {
            store: self.clone(),
            presence: Presence::announce(self.numbering().job(&job)),
            job,
            file,
            header_bytes: length,
            length,
            fifo: Some(fifo),
            unread: Vec::new(),
        })
    }

    /// Moves a record among the finished ones.
    pub(crate) fn retire(&self, job: &JobId) {
        let _ = self.dir.remove(&format!("fifo/{job}"));
        let _ = self.within("done", |dir| dir.rename(&format!("live/{job}"), &format!("done/{job}")));
    }

    /// Deletes a damaged record that nobody holds, with all else of its job.
    pub fn discard(&self, job: &JobId) -> Result<()> {
        self.checked(self.dir.remove(&format!("live/{job}")).or_else(|_| self.dir.remove(&format!("done/{job}"))))?;
        let _ = self.dir.remove(&format!("fifo/{job}"));
        (0..crate::log::SEGMENTS).for_each(|slot| drop(self.dir.remove(&format!("logs/{job}.{slot}"))));
        Ok(())
    }

    /// Finishes the record of a job that nobody holds any more.
    pub fn close(&self, job: &JobId, status: Option<&Status>) {
        if let (Some(status), Ok(file)) = (status, self.dir.open(&format!("live/{job}"), Open::Append)) {
            let length = file.metadata().map_or(0, |found| found.len());
            let _ = append(&file, length, &json_line(status));
        }
        self.retire(job);
    }
}

/// All of the line or none of it.
fn append(mut file: &File, length: u64, line: &[u8]) -> io::Result<()> {
    file.write_all(line).inspect_err(|_| drop(cut(file, length)))
}

impl Recorder {
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Never fails: a full disk must not stall or end a job.
    pub fn update(&mut self, status: &Status) {
        let line = json_line(status);
        if self.length < COMPACT_AT && append(&self.file, self.length, &line).is_ok() {
            self.length += line.len() as u64;
        } else {
            self.rewrite(status);
        }
    }

    /// For a guard whose keeper may have died in the middle of a line. The whole lines stay: without the leader that they
    /// name, recovery would not trust the record if the guard died too.
    pub fn resume(&mut self, status: &Status) {
        let mut bytes = Vec::new();
        let open = |directory| self.store.dir.open(&format!("{directory}/{}", self.job), Open::Read);
        let opened = match deleted_at(&self.file) {
            Some(_) => self.store.open_lost(&self.job),
            None => open("live").or_else(|_| open("done")),
        };
        let read = opened.and_then(|mut file| file.read_to_end(&mut bytes));
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map(|at| at as u64 + 1);
        match whole.filter(|&whole| read.is_ok() && cut(&self.file, whole).is_ok()) {
            Some(whole) => {
                self.length = whole;
                self.update(status);
            }
            None => self.rewrite(status),
        }
    }

    /// Replaces all earlier statuses. The room that they took is still there on a full disk.
    fn rewrite(&mut self, status: &Status) {
        let mut brief = status.clone();
        if let Some(report) = &mut brief.report {
            report.ended.clear();
            report.spared.truncate(1);
            report.survivors.truncate(1);
        }
        let _ = cut(&self.file, self.header_bytes);
        let fits = |line: &Vec<u8>| append(&self.file, self.header_bytes, line).is_ok();
        let written = [status, &brief].into_iter().map(json_line).find(fits);
        self.length = self.header_bytes + written.map_or(0, |line| line.len() as u64);
    }

    pub fn fifo(&self) -> Option<BorrowedFd<'_>> {
        self.fifo.as_ref().map(AsFd::as_fd)
    }

    /// The requests that have arrived and that this version knows.
    pub fn requests(&mut self) -> Vec<Request> {
        let Some(fifo) = &self.fifo else { return Vec::new() };
        self.unread.reserve(4096);
        let _ = tenure_os::fd::read_into(fifo, &mut self.unread);
        let whole = self.unread.iter().rposition(|&byte| byte == b'\n').map_or(self.unread.len(), |at| at + 1);
        let lines: Vec<u8> = self.unread.drain(..whole).collect();
        lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    /// Once guard and keeper have both hung up, everyone who waits for the job wakes and reads the record.
    pub fn hang_up(&mut self) {
        self.fifo = None;
    }

    /// The job has finished. If its record was deleted, it gets a new one, provided that there is a directory for it.
    pub fn retire(&mut self, header: &Header, status: &Status) {
        if deleted_at(&self.file).is_some() {
            self.store = self.store.successor().unwrap_or_else(|| self.store.clone());
            let _ = self.store.publish("done", self.job.as_str(), &[json_line(header), json_line(status)].concat());
            // A copy that had replaced it would pass for a job that has crashed.
            let _ = self.store.dir.remove(&format!("live/{}", self.job));
        }
        if header.name.is_some() && status.report.as_ref().is_some_and(Report::has_failed) {
            self.store.note_failure(&self.job);
        }
        self.presence.withdraw();
        self.store.retire(&self.job);
        self.hang_up();
    }

    /// The job never started.
    pub fn withdraw(mut self) {
        self.presence.withdraw();
        let _ = self.store.dir.remove(&format!("live/{}", self.job));
        let _ = self.store.dir.remove(&format!("fifo/{}", self.job));
    }
}
