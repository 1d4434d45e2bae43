//! Reading records, for every process other than the job's own guard and keeper.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, Read, Seek, Write};

use tenure_os::portable::{AsFd, BorrowedFd};
use tenure_os::{Changes, Open};
use tenure_proto::record::{Answer, Header, Machine, Request, State, Status};
use tenure_proto::{Code, Error, Identity, JobId, Report, Result, Text, VERSION, Workspace, json_line};

use crate::home::is_held;
use crate::presence::{is_any_missing, is_refused};
use crate::{Pin, Store};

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
    /// Whether its file was deleted, and was reached through a process that has it open.
    pub is_lost: bool,
}

/// Which records to read. Some of other workspaces may come with them.
#[derive(Clone, Copy)]
pub enum Among<'a> {
    All,
    Workspaces(&'a [Workspace]),
}

impl<'a> Among<'a> {
    pub fn workspace(workspace: &'a Workspace) -> Self {
        Self::Workspaces(std::slice::from_ref(workspace))
    }

    /// Tells by a record's name whether to read it.
    pub(crate) fn filter(self) -> impl Fn(&str) -> bool {
        let hashes: Option<Vec<u16>> = match self {
            Self::All => None,
            Self::Workspaces(workspaces) => Some(workspaces.iter().map(Workspace::short_hash).collect()),
        };
        move |name| {
            let told = hashes.as_ref().zip(JobId::workspace_hash_in(name));
            !name.starts_with('.') && told.is_none_or(|(hashes, hash)| hashes.contains(&hash))
        }
    }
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
        return Err(format!("is garbled (it describes another job, {})", header.job));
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

    /// As [`Record::call`], for a job whose record cannot be read.
    pub fn call(&self, job: &JobId) -> Option<Line> {
        self.dir.open(&format!("fifo/{job}"), Open::Call).ok().map(Line)
    }

    fn damage(&self, directory: &str, name: &str, why: String, held: bool) -> Damage {
        let path = self.path().join(directory).join(name).into();
        Damage { job: name.parse().ok(), path, why, header: None, held }
    }

    /// The record in an open file. `None` if its start was refused.
    fn read(&self, directory: &str, name: &str, mut file: &File, is_lost: bool) -> Option<Result<Record, Damage>> {
        let mut bytes = Vec::with_capacity(2048);
        let mut read = || {
            // The lock first: if it is free, what we read next is final.
            let held = is_held(file);
            if !std::mem::take(&mut bytes).is_empty() {
                file.rewind()?;
            }
            bytes.reserve(2048);
            file.take(MAX_RECORD_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok((parse(name, &bytes, held), held))
        };
        // A keeper may have been compacting the record as we read it.
        let read = read().and_then(|first| if matches!(first, (Err(_), true)) { read() } else { Ok(first) });
        let is_removed = || {
            self.dir.measure(&format!("{directory}/{name}")).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        Some(match read {
            // A start that was refused removed it and let go, after we had opened it.
            Ok((Ok((_, Status { leader: None, report: None, .. })), false)) if is_removed() => return None,
            Ok((Ok((header, status)), held)) => {
                let retired = directory == "done" || (is_lost && status.state == State::Ended);
                Ok(Record { store: self.clone(), header, status, held, retired, is_lost })
            }
            Ok((Err(why), held)) => {
                let first = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
                Err(Damage { header: serde_json::from_slice(first).ok(), ..self.damage(directory, name, why, held) })
            }
            Err(error) => Err(self.damage(directory, name, format!("cannot be read ({error})"), true)),
        })
    }

    fn read_opened(
        &self,
        directory: &str,
        name: &str,
        opened: io::Result<File>,
        is_lost: bool,
    ) -> Option<Result<Record, Damage>> {
        match opened {
            Ok(file) => self.read(directory, name, &file, is_lost),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => Some(Err(self.damage(directory, name, format!("cannot be read ({error})"), true))),
        }
    }

    pub(crate) fn load(&self, directory: &str, name: &str) -> Option<Result<Record, Damage>> {
        let found =
            self.read_opened(directory, name, self.dir.open(&format!("{directory}/{name}"), Open::Read), false)?;
        // It may be a copy that has replaced the record. A job that runs must not pass for one that has crashed.
        let is_free = directory == "live" && !found.as_ref().map_or_else(|damage| damage.held, |record| record.held);
        let original = is_free.then(|| self.load_lost(&name.parse().ok()?)).flatten();
        Some(original.filter(|original| original.as_ref().ok().is_none_or(|record| record.held)).unwrap_or(found))
    }

    fn load_lost(&self, job: &JobId) -> Option<Result<Record, Damage>> {
        self.read_opened("live", job.as_str(), self.open_lost(job), true)
    }

    /// `None` if there is no such record, on the disk or in a live keeper's hands.
    pub fn get(&self, job: &JobId) -> Option<Result<Record, Damage>> {
        // Records move only from the first place to the second.
        let stored = self.load("live", job.as_str()).or_else(|| self.load("done", job.as_str()));
        stored.or_else(|| {
            let current = || self.successor().unwrap_or_else(|| self.clone());
            self.search_if_refused();
            // As it finishes, a job whose record was deleted writes a new one.
            current().load_lost(job).or_else(|| current().load("done", job.as_str()))
        })
    }

    /// Live jobs, draining ones, and those that crashed.
    pub fn unfinished(&self) -> Result<Vec<Result<Record, Damage>>> {
        self.unfinished_among(Among::All)
    }

    /// Live jobs whose record was deleted are among them. Only if there is one does this look at any process.
    pub fn unfinished_among(&self, among: Among<'_>) -> Result<Vec<Result<Record, Damage>>> {
        let (numbering, is_wanted) = (self.numbering(), among.filter());
        let numbers = |names: &[String]| -> Vec<u64> {
            names.iter().filter_map(|name| Some(numbering.job(&name.parse().ok()?))).collect()
        };
        let mut names = self.checked(self.dir.list_where("live", &is_wanted))?;
        let mut found = Vec::with_capacity(names.len());
        names.retain(|name| self.load("live", name).map(|entry| found.push(entry)).is_some());

        let ranges = match among {
            Among::All => vec![numbering.jobs()],
            Among::Workspaces(workspaces) => numbering.jobs_in(workspaces),
        };
        let is_missing =
            is_any_missing(&ranges, numbers(&names), || Ok(numbers(&self.dir.list_where("live", &is_wanted)?)));
        if matches!(is_missing, Ok(true)) || is_refused(&is_missing) {
            let (mut lost, doubt) = self.search_for_records();
            let is_unlisted = |job: &JobId| is_wanted(job.as_str()) && !names.iter().any(|name| name == job.as_str());
            lost.retain(is_unlisted);
            let is_live = |entry: &Result<Record, Damage>| {
                entry.as_ref().map_or_else(|damage| damage.held, |record| record.held && !record.retired)
            };
            found.extend(lost.iter().filter_map(|job| self.load_lost(job)).filter(is_live));
            let moved = if is_missing.is_ok() { self.moved_jobs() } else { Default::default() };
            for (job, path) in moved.iter().filter(|(job, _)| is_unlisted(job) && !lost.contains(job)) {
                let why = format!("of a running job was moved away; its keeper has {}", Text::from(path.as_path()));
                found.push(Err(self.damage("live", job.as_str(), why, true)));
            }
            if let (Some(doubt), Ok(true)) = (doubt, is_missing) {
                let why = format!("of a running job was deleted, and {doubt}; try from outside any sandbox");
                found.push(Err(self.damage("live", "*", why, true)));
            }
        }
        Ok(found)
    }

    /// Where the records of unfinished jobs change and, if `with_logs`, their logs. For one who watches many jobs.
    pub fn changing_directories(&self, with_logs: bool) -> Vec<std::path::PathBuf> {
        let logs = with_logs.then_some("logs").inspect(|logs| drop(self.dir.make_directory(logs)));
        ["live"].into_iter().chain(logs).map(|name| self.dir.short_path(name)).collect()
    }

    /// Of the records on the disk, none of which is read. One that is being retired may be there twice.
    pub fn ids_among(&self, among: Among<'_>) -> Result<Vec<JobId>> {
        let list = |directory| self.checked(self.dir.list_where(directory, among.filter()));
        Ok(list("live")?.into_iter().chain(list("done")?).filter_map(|name| name.parse().ok()).collect())
    }

    pub fn finished(&self) -> Result<Vec<Result<Record, Damage>>> {
        self.finished_among(Among::All)
    }

    pub fn finished_among(&self, among: Among<'_>) -> Result<Vec<Result<Record, Damage>>> {
        let names = self.checked(self.dir.list_where("done", among.filter()))?;
        Ok(names.iter().filter_map(|name| self.load("done", name)).collect())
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

    /// Keeps it, and its log, from being pruned.
    pub fn pin(&self) -> Pin {
        self.store.pin(self.job())
    }

    /// Its file, which stays readable whatever is deleted.
    pub fn open(&self) -> Option<File> {
        let stored = |directory| self.store.dir.open(&format!("{directory}/{}", self.job()), Open::Read).ok();
        let lost = || self.store.open_lost(self.job()).ok();
        self.is_lost.then(lost).flatten().or_else(|| stored("live")).or_else(|| stored("done")).or_else(lost)
    }

    /// As [`reread`](Self::reread), and from the file that [`open`](Self::open) gave if it is to be had nowhere else.
    pub fn reread_with(&self, file: Option<&File>) -> Option<Self> {
        let from_file = || {
            file?.rewind().ok()?;
            self.store.read("live", self.job().as_str(), file?, true)
        };
        self.store.get(self.job()).or_else(from_file)?.ok()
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

    /// Whether its start got as far as a leader or a report. Before that it may be refused, and leave no record.
    pub fn has_begun(&self) -> bool {
        self.status.leader.is_some() || self.status.report.is_some() || self.status.generation > 1
    }

    /// Those that its file has now, oldest first.
    pub fn statuses(&self) -> impl Iterator<Item = Status> {
        let lines = |file: File| io::BufReader::new(file.take(MAX_RECORD_BYTES)).split(b'\n').map_while(io::Result::ok);
        let lines = std::iter::once_with(|| self.open()).flatten().flat_map(lines);
        lines.skip(1).filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// The keeper's answer to a request, which on a busy job may be some way back.
    pub fn answer(&self, ticket: u32) -> Option<Answer> {
        let mut answers = self.status.answers.iter().cloned().chain(self.statuses().flat_map(|status| status.answers));
        answers.find(|answer| answer.ticket == ticket)
    }

    pub fn can(&self, capability: &str) -> bool {
        self.header.capabilities.iter().any(|known| known == capability)
    }

    /// `None` when nobody listens any more.
    pub fn call(&self) -> io::Result<Option<Line>> {
        let may_listen = self.held && !self.retired && self.status.state != State::Draining;
        let opened = match (self.store.dir.open(&format!("fifo/{}", self.job()), Open::Call), self.status.keeper) {
            (Err(error), Some(keeper)) if error.kind() == io::ErrorKind::NotFound && may_listen => {
                self.store.call_lost(self.job(), keeper.pid)
            }
            (opened, _) => opened,
        };
        match opened {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => Ok(Some(Line(opened?))),
        }
    }

    /// False once its file is no longer where changes are watched for.
    pub fn is_watchable(&self) -> bool {
        !self.is_lost && self.store.dir.measure(&format!("live/{}", self.job())).is_ok()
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
