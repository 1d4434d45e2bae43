//! Records, as everyone else sees them.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read, Write};

use tenure_os::portable::{AsFd, BorrowedFd};
use tenure_os::{Changes, Open};
use tenure_proto::record::{Answer, Header, Machine, Request, State, Status};
use tenure_proto::{Code, Error, Identity, JobId, Report, Result, Text, VERSION, json_line};

use crate::Store;
use crate::home::is_held;

const MAX_RECORD_BYTES: u64 = 4 << 20;

/// A job's record at one moment.
#[derive(Clone)]
pub struct Record {
    pub store: Store,
    pub header: Header,
    pub status: Status,
    /// Whether its guard or keeper is alive.
    pub held: bool,
    /// Whether it has been moved among the finished ones.
    pub retired: bool,
}

/// A record that cannot be trusted. Nothing is ever signalled on its word.
#[derive(Debug, Clone)]
pub struct Damage {
    pub job: Option<JobId>,
    pub path: Text,
    pub why: String,
    /// If that much can be read.
    pub header: Option<Box<Header>>,
    pub held: bool,
}

impl fmt::Display for Damage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the record {} {}", self.path, Text::from(self.why.as_str()))
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::new(Code::BadRecord, damage.to_string())
    }
}

/// The writing end of a job's FIFO. It polls as closed when the job's end has been recorded, or its holders have died.
pub struct Line(File);

impl Line {
    /// Does not block.
    pub fn send(&self, request: &Request) -> io::Result<()> {
        // One short write, which the kernel does not interleave with others.
        tenure_os::fd::persist(|| (&self.0).write(&json_line(request))).map(drop)
    }
}

impl AsFd for Line {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn parse(name: &str, bytes: &[u8], held: bool) -> Result<(Header, Status), String> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let garbled =
        |error: serde_json::Error| format!("is garbled ({})", error.to_string().chars().take(80).collect::<String>());
    let whole = bytes.iter().rposition(|&byte| byte == b'\n').ok_or("is cut short")?;
    // While a job is held, an unfinished line is one that is being written.
    if whole + 1 < bytes.len() && !held {
        return Err("is cut short".to_owned());
    }
    let mut lines = bytes[..whole].split(|&byte| byte == b'\n');
    let first = lines.next().unwrap_or_default();
    let header = serde_json::from_slice::<Header>(first);
    let version = header.as_ref().map(|header| header.version).ok();
    match version.or_else(|| serde_json::from_slice::<Versioned>(first).ok().map(|header| header.version)) {
        Some(newer) if newer > VERSION => return Err(format!("is from a newer tenure (format {newer})")),
        Some(0) => return Err("is garbled (format 0)".to_owned()),
        _ => {}
    }
    let header = header.map_err(garbled)?;
    if header.job.as_str() != name {
        return Err(format!("is garbled (it speaks of job {})", header.job));
    }
    let status = lines.next_back().map(serde_json::from_slice).transpose().map_err(garbled)?;
    if !held {
        // This record may lead to signals, so all of it has to be sound.
        lines.try_for_each(|line| serde_json::from_slice::<Status>(line).map(drop)).map_err(garbled)?;
    }
    Ok((header, status.unwrap_or_default()))
}

impl Store {
    /// Where the service process of a job that takes input listens. The path is short enough for a socket however long
    /// the directory's is, and is good only while this `Store` lives.
    pub fn socket_path(&self, job: &JobId) -> std::path::PathBuf {
        self.dir.short_path(&format!("fifo/{job}.socket"))
    }

    fn load(&self, directory: &str, name: &str) -> Option<Result<Record, Damage>> {
        let file = format!("{directory}/{name}");
        let damage = |why, held| {
            let header = self.lines(&file).next().and_then(|line| serde_json::from_slice(&line).ok());
            Damage { job: name.parse().ok(), path: self.path().join(&file).into(), why, header, held }
        };
        let read = || {
            let opened = self.dir.open(&file, Open::Read)?;
            // The lock first: if it is free, what we read next is final.
            let held = is_held(&opened);
            let mut bytes = Vec::with_capacity(2048);
            opened.take(MAX_RECORD_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok((parse(name, &bytes, held), held))
        };
        // A keeper may have been compacting the record as we read it.
        let read = read().and_then(|first| if matches!(first, (Err(_), true)) { read() } else { Ok(first) });
        let is_removed = || self.dir.measure(&file).is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        Some(match read {
            // A start that was refused removed it and let go, after we had opened it.
            Ok((Ok((_, Status { leader: None, report: None, .. })), false)) if is_removed() => return None,
            Ok((Ok((header, status)), held)) => {
                Ok(Record { store: self.clone(), header, status, held, retired: directory == "done" })
            }
            Ok((Err(why), held)) => Err(damage(why, held)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => Err(damage(format!("cannot be read ({error})"), true)),
        })
    }

    fn lines(&self, file: &str) -> impl Iterator<Item = Vec<u8>> {
        let lines = |file: File| io::BufReader::new(file.take(MAX_RECORD_BYTES)).split(b'\n').map_while(io::Result::ok);
        self.dir.open(file, Open::Read).into_iter().flat_map(lines)
    }

    /// `None` if there is no such record.
    pub fn get(&self, job: &JobId) -> Option<Result<Record, Damage>> {
        // Records move only from the first place to the second.
        self.load("live", job.as_str()).or_else(|| self.load("done", job.as_str()))
    }

    fn all(&self, directory: &str) -> Result<Vec<Result<Record, Damage>>> {
        let names = self.checked(self.published(directory))?;
        Ok(names.iter().filter_map(|name| self.load(directory, name)).collect())
    }

    /// Live jobs, draining ones, and those that crashed.
    pub fn unfinished(&self) -> Result<Vec<Result<Record, Damage>>> {
        self.all("live")
    }

    /// Where the records of unfinished jobs change and, if `with_logs`, their logs. For one who watches many jobs.
    pub fn changing_directories(&self, with_logs: bool) -> Vec<std::path::PathBuf> {
        let logs = with_logs.then_some("logs").inspect(|logs| drop(self.dir.make_directory(logs)));
        ["live"].into_iter().chain(logs).map(|name| self.dir.short_path(name)).collect()
    }

    pub fn finished(&self) -> Result<Vec<Result<Record, Damage>>> {
        self.all("done")
    }
}

impl Record {
    pub fn job(&self) -> &JobId {
        &self.header.job
    }

    /// The record as it is now. `None` if it has been deleted or damaged.
    pub fn reread(&self) -> Option<Self> {
        self.store.get(self.job())?.ok()
    }

    /// The report, once nothing is left for a stop to do.
    pub fn final_report(&self) -> Option<&Report> {
        self.status.report.as_ref().filter(|report| report.is_clean() || self.status.state == State::Ended)
    }

    pub fn state(&self) -> State {
        match self.held {
            _ if self.retired => State::Ended,
            true => self.status.state,
            false if self.final_report().is_some() => State::Ended,
            false => State::Crashed,
        }
    }

    /// Whether a keeper holds members for it, or is about to.
    pub fn is_live(&self) -> bool {
        self.held && !self.retired && self.final_report().is_none()
    }

    /// Whether the job's pids are those of `here`.
    pub fn is_from(&self, here: &Machine) -> bool {
        self.header.machine.is_here(here)
    }

    /// Whether this process, as it is seen from `here`, holds the job.
    pub fn is_kept_by(&self, process: Identity, here: &Machine) -> bool {
        self.held && self.status.keeper.is_some_and(|keeper| self.header.machine.is_same_process(keeper, here, process))
    }

    /// The tracked members that can be recognised from `here`. Their ids begin again at each boot, so the boot must be
    /// known to be the same, as it is while the keeper lives.
    pub fn roots(&self, here: &Machine) -> &[Identity] {
        let is_same_boot = self.held || self.header.machine.shares_boot(here);
        if is_same_boot && self.is_from(here) { &self.status.roots } else { &[] }
    }

    /// The keeper's answer to a request, which on a busy job may be some way back.
    pub fn answer(&self, ticket: u32) -> Option<Answer> {
        let file = format!("{}/{}", if self.retired { "done" } else { "live" }, self.job());
        let statuses = self.store.lines(&file).filter_map(|line| serde_json::from_slice::<Status>(&line).ok());
        let mut answers = self.status.answers.iter().cloned().chain(statuses.flat_map(|status| status.answers));
        answers.find(|answer| answer.ticket == ticket)
    }

    pub fn can(&self, capability: &str) -> bool {
        self.header.capabilities.iter().any(|known| known == capability)
    }

    /// `None` when nobody listens any more.
    pub fn call(&self) -> io::Result<Option<Line>> {
        match self.store.dir.open(&format!("fifo/{}", self.job()), Open::Call) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(Line(opened?))),
        }
    }

    /// Changes to the record and, if `with_log`, to logs.
    pub fn changes(&self, with_log: bool) -> Changes {
        let mut paths = vec![self.store.dir.short_path(&format!("live/{}", self.job()))];
        if with_log {
            let _ = self.store.dir.make_directory("logs");
            paths.push(self.store.dir.short_path("logs"));
        }
        Changes::to_contents(&paths)
    }
}
