//! `sweep`: processes that sit in a directory, and that stopping its jobs would not end.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_keeper::recovery::scan::{Scan, stop_all};
use tenure_keeper::{SpareRules, named, recovery, role};
use tenure_os::capabilities::{ORPHANS_LEAVE_KEEPER, WORKING_DIRECTORIES};
use tenure_os::procfs::{self, Stat, Table};
use tenure_os::{me, now};
use tenure_proto::answer::{Stray, Swept};
use tenure_proto::{Context, Error, Identity, JobId, Moment, Outcome, Pid, Policy, Reason, Result, Span, Text};
use tenure_store::{Record, workspace};

use super::Target;
use super::pipeline::Pipeline;
use super::registry::Registry;

struct Sweeper {
    top: PathBuf,
    only_deleted: bool,
    registry: Registry,
    /// The jobs that `stop --under` would end.
    doomed: BTreeSet<JobId>,
    /// The caller and its ancestors.
    exempt: BTreeSet<Pid>,
    pipeline: RefCell<Pipeline>,
    began: Moment,
}

impl Sweeper {
    fn new(directory: &Text, only_deleted: bool) -> Result<Self> {
        let target = Target::Under(directory.clone());
        target.scope()?;
        let registry = Registry::read()?;
        let doomed = target.select(&registry)?.0.iter().map(|record| record.job().clone()).collect();
        let callers: Vec<Stat> = procfs::stat(me::pid()).into_iter().chain(procfs::ancestors()).collect();
        let exempt = callers.iter().map(|caller| caller.pid).chain([me::pid()]).collect();
        Ok(Self {
            top: workspace::canonical(directory.as_path())?,
            only_deleted,
            registry,
            doomed,
            exempt,
            pipeline: Pipeline::new(&callers).into(),
            began: now(),
        })
    }

    /// Fails if the process's directory cannot be read.
    fn examine(&self, stat: &Stat, table: &Table) -> io::Result<Option<Stray>> {
        if !stat.is_alive() || self.exempt.contains(&stat.pid) || role::is_tenure(&stat.name) {
            return Ok(None);
        }
        // The link's text first: following it could hang on somebody's dead network mount.
        if !procfs::cwd_text(stat)?.as_os_str().as_encoded_bytes().starts_with(self.top.as_os_str().as_encoded_bytes())
        {
            return Ok(None);
        }
        let cwd = procfs::cwd(stat)?;
        if cwd.foreign || !cwd.path.starts_with(&self.top) || (self.only_deleted && !cwd.deleted) {
            return Ok(None);
        }
        let jobs = self.jobs_of(stat, table);
        // What an inner job spares passes to the outer one, so one job that does not spare it is enough.
        let last_doomed = jobs.iter().rposition(|(record, _)| self.doomed.contains(record.job()));
        if last_doomed.is_some_and(|last| jobs[..=last].iter().any(|(_, is_spared)| !is_spared)) {
            return Ok(None);
        }
        if self.pipeline.borrow_mut().has(stat, table) {
            return Ok(None);
        }
        Ok(Some(Stray {
            pid: stat.pid,
            name: stat.name.clone(),
            argv: procfs::argv(stat),
            cwd: cwd.path.into(),
            deleted: cwd.deleted,
            job: jobs.first().map(|(record, _)| record.job().clone()),
            outcome: None,
            reason: None,
        }))
    }

    /// The jobs that a process is in, innermost first, and whether each would spare it.
    fn jobs_of(&self, stat: &Stat, table: &Table) -> Vec<(&Record, bool)> {
        let (here, lineage): (_, Vec<&Stat>) = (&self.registry.here, procfs::lineage(stat, table).collect());
        let mut jobs = Vec::new();
        for record in self.registry.records.iter().filter(|record| record.final_report().is_none()) {
            let is_local = record.is_from(here);
            let is_root = |above: &&Stat| record.roots(here).contains(&above.identity());
            let is_marked =
                |above: &&Stat| (above.mark.is_some() && above.mark == record.header.mark) || is_root(above);
            // How many of its lineage are members.
            let depth = if record.held && is_local {
                lineage
                    .iter()
                    .position(|above| record.is_kept_by(above.identity(), here))
                    .or_else(|| lineage.iter().rposition(is_marked).map(|top| top + 1).filter(|_| ORPHANS_LEAVE_KEEPER))
            } else if record.held || recovery::is_recoverable(record, here) {
                lineage.iter().rposition(is_marked).map(|top| top + 1)
            } else {
                None
            };
            if let Some(depth) = depth {
                let (rules, leader) =
                    (SpareRules::new(&record.header.policy.spare, record.header.session), record.status.leader);
                let matches = |above: &&Stat| {
                    Some(above.pid) != leader && rules.matches(&above.name, above.pid, above.session, leader)
                };
                jobs.push((depth, record, is_local && lineage[..depth].iter().any(matches)));
            }
        }
        jobs.sort_by_key(|&(depth, ..)| depth);
        let named_at = jobs.iter().position(|(_, record, _)| named::can_be_spared(record, here)).unwrap_or(usize::MAX);
        let spares_job = |at: usize, record: &Record| at > named_at && record.header.policy.spares_named;
        let jobs = jobs.into_iter().enumerate();
        jobs.map(|(at, (_, record, is_spared))| (record, is_spared || spares_job(at, record))).collect()
    }

    /// False for a process that may be in a job which is newer than our sight of the records or of its parent.
    fn can_place(&self, stat: &Stat, table: &Table) -> bool {
        let Registry { records, here, .. } = &self.registry;
        let is_known = |keeper: &Stat| records.iter().any(|record| record.is_kept_by(keeper.identity(), here));
        let is_recent = |keeper: &Stat| keeper.age() < self.began.until(now()) + Duration::from_secs(1);
        let is_new_keeper = |above: &Stat| role::is(&above.name, role::KEEPER) && !is_known(above) && is_recent(above);
        let has_new_parent = !table.contains_key(&stat.parent) && procfs::stat(stat.parent).is_ok();
        // A tracked orphan is below no keeper, so it may belong to any that is older.
        let may_be_tracked = |above: &Stat| {
            let is_elder = |keeper: &&Stat| keeper.start_ticks < above.start_ticks;
            ORPHANS_LEAVE_KEEPER && above.parent == 1 && table.values().filter(is_elder).any(is_new_keeper)
        };
        !has_new_parent && !procfs::lineage(stat, table).any(|above| is_new_keeper(above) || may_be_tracked(above))
    }

    fn sweep(&self) -> Result<Swept> {
        let table = procfs::scan().system("cannot read /proc")?;
        let mut swept = Swept::default();
        for stat in table.values() {
            match self.examine(stat, &table) {
                Ok(stray) => swept.strays.extend(stray.filter(|_| self.can_place(stat, &table))),
                Err(error) if procfs::is_gone(&error) => {}
                Err(_) => swept.unreadable += usize::from(procfs::uid(stat.pid) == Some(me::uid())),
            }
        }
        Ok(swept)
    }
}

/// With `only_deleted`, only those whose directory is gone.
pub fn strays(directory: &Text, only_deleted: bool) -> Result<Swept> {
    WORKING_DIRECTORIES.require("sweep")?;
    Sweeper::new(directory, only_deleted)?.sweep()
}

/// Nobody means to end everything that they have running.
pub(super) fn check_not_home(top: &Path) -> Result<()> {
    let home = std::env::home_dir().and_then(|home| workspace::canonical(&home).ok());
    if top.parent().is_none() || home.is_some_and(|home| home.starts_with(top)) {
        let top = Text::from(top);
        return Err(Error::usage(format!(
            "refusing to end the processes in {top}: it is, or holds, the home directory; give a narrower directory"
        )));
    }
    Ok(())
}

/// Climbs the ladder for the strays, and for any that they leave in their place.
pub fn end_strays(directory: &Text, only_deleted: bool, grace: Option<Duration>) -> Result<Swept> {
    WORKING_DIRECTORIES.require("sweep")?;
    let sweeper = Sweeper::new(directory, only_deleted)?;
    check_not_home(&sweeper.top)?;
    let unreadable = sweeper.sweep()?.unreadable;
    let seen = RefCell::new(BTreeMap::<Identity, Stray>::new());
    let policy = grace.map_or_else(Policy::default, |grace| Policy { grace: Span(grace), ..Policy::default() });
    let mut scan = [Scan::new(&policy, |stat, table| {
        let stray = sweeper.examine(stat, table).ok().flatten().filter(|_| sweeper.can_place(stat, table));
        stray.map(|stray| seen.borrow_mut().insert(stat.identity(), stray)).is_some()
    })];
    stop_all(&mut scan).system("cannot read /proc")?;

    let settle = |(who, mut stray): (Identity, Stray)| {
        let lives = procfs::stat(who.pid).is_ok_and(|stat| stat.identity() == who && stat.is_alive());
        let reason =
            scan[0].survivors().iter().find(|survivor| survivor.pid == who.pid).map(|survivor| survivor.reason);
        stray.outcome = Some(if lives { Outcome::Survivors } else { Outcome::Empty });
        stray.reason = lives.then(|| reason.unwrap_or(Reason::StillRunning));
        stray
    };
    let strays = seen.take().into_iter().map(settle).collect();
    Ok(Swept { strays, unreadable })
}
