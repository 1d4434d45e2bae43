//! The logs of several jobs merged into one, in time order, with each job's starts, exits and restarts.

mod entry;
mod history;
mod lines;
mod source;

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::time::Duration;

pub use entry::{Ending, Entry, Event};
use source::Source;
use tenure_os::{Changes, Poll, now, wall_ms};
use tenure_proto::record::State;
use tenure_proto::{JobId, Label, Moment, Pattern, Result, Text, Workspace};
use tenure_service::plain::PlainText;
use tenure_store::{Among, Record, Store, workspace};

use crate::Registry;

const BATCH_ENTRIES: usize = 4096;
/// Every write to any log wakes a follower, so it rests this long between looks.
const REST: Duration = Duration::from_millis(20);
/// No event tells of a state directory that is new, or has been replaced. Only a live job's record shows that it is not.
const LOOK_ANYWAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Selection {
    /// As `-w`.
    pub workspace: Option<Text>,
    /// Ids, or names in the workspace. With none, every job of the workspace that has a log.
    pub jobs: Vec<Text>,
    /// Of those, only the jobs that have all of these.
    pub labels: Vec<Label>,
    /// Whether `jobs` are names that no job need have had yet. Every run of each is then taken, and not just the last.
    pub may_be_absent: bool,
    /// Whether to go on with what happens from now on, and with jobs that start later.
    pub follow: bool,
    /// Leaves out what is known to be older, in milliseconds since 1970.
    pub since_ms: Option<u64>,
    /// Only the lines whose plain text matches, and losses.
    pub grep: Option<Pattern>,
    /// Whether to strip terminal sequences.
    pub plain: bool,
}

impl Selection {
    fn admits(&self, entry: &Entry) -> bool {
        let is_old = entry.time_ms.zip(self.since_ms).is_some_and(|(time, since)| time < since);
        match (&self.grep, &entry.event) {
            _ if is_old => false,
            (None, _) | (_, Event::Dropped { .. }) => true,
            (Some(pattern), Event::Output { data, .. }) => pattern.is_match(&plain(data)),
            (Some(_), _) => false,
        }
    }
}

/// A line without its terminal sequences and its newline.
pub fn plain(line: &Text) -> String {
    let mut filter = PlainText::default();
    let mut text = filter.push(line.as_bytes()) + &filter.flush();
    text.truncate(text.trim_end_matches('\n').len());
    text
}

/// The jobs to look for, beyond those that were found by id or name.
struct Search {
    workspace: Workspace,
    /// With none, any job.
    names: Vec<Text>,
    labels: Vec<Label>,
    /// Those that have been taken or turned down.
    seen: BTreeSet<JobId>,
}

impl Search {
    fn wants(&self, record: &Record) -> bool {
        record.header.workspace == self.workspace
            && Label::all_in(&self.labels, &record.header.labels)
            && (self.names.is_empty() || record.header.name.as_ref().is_some_and(|name| self.names.contains(name)))
    }

    fn take(&mut self, record: &Record) -> bool {
        // Its start may yet be refused. And a `tenure run` writes to its caller, until it leaves something behind.
        let has_log = record.has_begun() && (record.can("restart") || record.status.output_bytes > 0);
        if !has_log && self.wants(record) && record.state() != State::Ended {
            return false;
        }
        self.seen.insert(record.job().clone()) && has_log && self.wants(record)
    }
}

pub struct Merged {
    selection: Selection,
    sources: Vec<Source>,
    search: Option<Search>,
    stores: Vec<Store>,
    /// Made only to follow: inotify instances are few.
    changes: Option<Changes>,
    /// When to look for the state directories again, if there is a doubt of them.
    renew_at: Moment,
    read_at: Moment,
    has_more: bool,
    /// Whether files had changed before the last read.
    was_woken: bool,
    warnings: Vec<String>,
}

impl Merged {
    pub fn new(selection: Selection) -> Result<Self> {
        let (flag, stores) = (selection.workspace.as_ref(), Store::for_reading()?);
        let registry = Registry::unread(stores.clone())?;
        let (mut records, mut names) = (Vec::<Record>::new(), Vec::new());
        for job in &selection.jobs {
            let found = if selection.may_be_absent { Vec::new() } else { registry.resolve(job, flag)? };
            if found.iter().all(|record| record.job().as_str().as_bytes() != job.as_bytes()) {
                names.push(job.clone());
            }
            records.extend(found);
        }
        records.sort_by(|one, other| one.job().cmp(other.job()));
        records.dedup_by(|one, other| one.job() == other.job());

        let (mut search, mut warnings) = (None, Vec::new());
        if selection.jobs.is_empty() || !names.is_empty() {
            let workspace = workspace::choose(flag, &workspace::current_directory()?)?;
            registry.check_for_slip(&workspace)?;
            let seen = records.iter().map(|record| record.job().clone()).collect();
            let search =
                search.insert(Search { workspace: workspace.clone(), names, labels: selection.labels.clone(), seen });
            let takes_all = selection.jobs.is_empty() || selection.may_be_absent;
            for store in &stores {
                let among = Among::workspace(&workspace);
                for entry in store.unfinished_among(among)?.into_iter().chain(store.finished_among(among)?) {
                    match entry {
                        // One that is live and was not found by its name has started since.
                        Ok(record) if search.take(&record) && (takes_all || record.is_live()) => records.push(record),
                        Err(damage) if takes_all => warnings.push(damage.to_string()),
                        _ => {}
                    }
                }
            }
        }
        Ok(Self::with(selection, records, search, stores, warnings))
    }

    /// Of this one job, whoever has its name later.
    pub fn of_job(record: Record, selection: Selection) -> Self {
        let stores = vec![record.store.clone()];
        Self::with(selection, vec![record], None, stores, Vec::new())
    }

    fn with(
        selection: Selection,
        mut records: Vec<Record>,
        search: Option<Search>,
        stores: Vec<Store>,
        warnings: Vec<String>,
    ) -> Self {
        // So that their logs are not read, and lines that have no time are left out too.
        let is_over_since = |record: &Record, since: u64| {
            record.state() == State::Ended
                && history::end_of(&record.header, &record.status).is_some_and(|end| end < since)
        };
        records.retain(|record| selection.since_ms.is_none_or(|since| !is_over_since(record, since)));
        records.retain(|record| Label::all_in(&selection.labels, &record.header.labels));
        records.sort_by_key(|record| record.header.created_ms);
        let sources = records.into_iter().map(|record| Source::new(record, selection.plain)).collect();
        let ((renew_at, read_at, changes, was_woken), has_more) = (Default::default(), true);
        let mut merged =
            Self { selection, sources, search, stores, changes, renew_at, read_at, has_more, was_woken, warnings };
        if !merged.selection.follow {
            merged.close();
        }
        merged
    }

    /// The records that could not be read.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The jobs that may have more to give.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.sources.iter().map(|source| &source.record)
    }

    /// Whether the next read may give entries that are there already.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// Whether nothing more can come.
    pub fn is_over(&self) -> bool {
        self.sources.is_empty() && self.search.is_none()
    }

    /// The next entries, without waiting. None means that there are no more for now.
    pub fn read(&mut self) -> Result<Vec<Entry>> {
        let horizon = self.selection.follow.then(wall_ms);
        if self.selection.follow {
            self.refresh()?;
        }
        let place = |(index, source): (usize, &mut Source)| Some(Reverse((source.peek(horizon)?, index)));
        let mut next: BinaryHeap<_> = self.sources.iter_mut().enumerate().filter_map(place).collect();
        let mut entries = Vec::new();
        while entries.len() < BATCH_ENTRIES
            && let Some(Reverse((_, index))) = next.pop()
        {
            entries.extend(self.sources[index].pop().filter(|entry| self.selection.admits(entry)));
            next.extend(place((index, &mut self.sources[index])));
        }
        self.has_more = !next.is_empty();
        self.read_at = now();
        self.sources.retain(|source| !source.is_spent());
        Ok(entries)
    }

    /// Stops following, and gives all that has happened so far, with the lines that are unfinished.
    pub fn finish(&mut self) -> Result<Vec<Entry>> {
        self.refresh()?;
        self.close();
        let mut entries = Vec::new();
        while !self.is_over() {
            entries.extend(self.read()?);
        }
        Ok(entries)
    }

    fn close(&mut self) {
        self.selection.follow = false;
        self.search = None;
        self.sources.iter_mut().for_each(Source::close);
    }

    /// Has `poll` wake when a [`read`](Self::read) may give something.
    pub fn watch(&self, poll: &mut Poll) {
        if self.has_more {
            poll.until(now());
        } else if self.was_woken || self.sources.iter().any(|source| source.is_held) {
            poll.until(self.read_at + REST);
        } else if let Some(changes) = &self.changes {
            changes.watch(poll);
            let watched = self.sources.iter().filter(|source| source.watch(poll)).count();
            poll.until((watched == 0).then_some(self.renew_at));
        } else {
            poll.until(self.read_at + REST * 10);
        }
    }

    fn refresh(&mut self) -> Result<()> {
        let is_sure = self.sources.iter().any(|source| source.record.is_watchable());
        if self.changes.is_none() || (!is_sure && now() >= self.renew_at) {
            self.stores = Store::for_reading()?;
            let paths: Vec<_> = self.stores.iter().flat_map(|store| store.changing_directories(true)).collect();
            let can_watch = !paths.is_empty() && paths.iter().all(|path| path.is_dir());
            self.changes = can_watch.then(|| Changes::to_contents(&paths));
            self.renew_at = now() + LOOK_ANYWAY;
        }
        self.was_woken = false;
        if let Some(changes) = self.changes.as_ref().filter(|changes| changes.is_exact()) {
            let take = |_: &usize| {
                let mut poll = Poll::default();
                changes.watch(&mut poll);
                changes.take(&poll.peek())
            };
            self.was_woken = (0..256).take_while(take).count() > 0;
        }
        if let Some(search) = &mut self.search {
            let mut present = BTreeSet::new();
            for store in &self.stores {
                for job in store.ids_among(Among::workspace(&search.workspace))? {
                    let record = (!search.seen.contains(&job)).then(|| store.get(&job)?.ok()).flatten();
                    if let Some(record) = record.filter(|record| search.take(record)) {
                        self.sources.push(Source::new(record, self.selection.plain));
                    }
                    present.insert(job);
                }
            }
            // One whose record was deleted may come back as it ends.
            present.extend(self.sources.iter().map(|source| source.record.job().clone()));
            search.seen.retain(|job| present.contains(job));
        }
        self.sources.iter_mut().for_each(Source::refresh);
        Ok(())
    }
}
