//! Ending the jobs whose guard and keeper were both killed.

mod cgroups;
mod dead_namespace;
pub mod scan;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenure_os::capabilities::{KERNEL_ENDS_CRASHED_JOB, MARK_CAN_BE_SENT, SANDBOX_HIDES_OUTSIDERS};
use tenure_os::me;
use tenure_os::procfs::{self, Stat, Table};
use tenure_proto::record::{Machine, Place, State, Status};
use tenure_proto::{Cause, Context, JobId, Leader, Mark, Outcome, Policy, Reason, Report, Result};
use tenure_store::{Record, Store};

use self::cgroups::Cgroups;
pub use self::dead_namespace::Namespaces;
use self::scan::{Scan, stop_all};
use crate::ladder::Ladder;
use crate::limits;
use crate::named::{self, NamedJobs};

/// Every readable record of a state directory, by id.
struct Archive(BTreeMap<JobId, Record>);

impl Archive {
    fn read(store: &Store) -> Result<Self> {
        // In this order, a job that finishes meanwhile is not missed.
        let records = store.unfinished()?.into_iter().chain(store.finished()?).flatten();
        Ok(Self(records.map(|record| (record.job().clone(), record)).collect()))
    }

    /// The jobs that enclose this one, innermost first.
    fn above<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a Record> {
        let outer = |inner: &&'a Record| self.0.get(inner.header.parent_job.as_ref()?);
        std::iter::successors(outer(&record), outer).take(self.0.len())
    }

    /// Whether `record` is a named job that `top` spares, or is inside one.
    fn is_spared_by(&self, record: &Record, top: &Record) -> bool {
        let mut below_top = [record].into_iter().chain(self.above(record)).take_while(|job| job.job() != top.job());
        top.header.policy.spares_named && below_top.any(|job| named::can_be_spared(job, &top.header.machine))
    }

    /// A job and those nested in it, less the spared. The marks of those would lead to members without their keeper.
    fn within<'a>(&'a self, top: &'a Record) -> impl Iterator<Item = &'a Record> {
        let is_within =
            |record: &&Record| record.job() == top.job() || self.above(record).any(|outer| outer.job() == top.job());
        self.0.values().filter(is_within).filter(move |record| !self.is_spared_by(record, top))
    }

    fn marks(&self, top: &Record, here: &Machine) -> BTreeSet<Mark> {
        let within = self.within(top).filter(|record| record.header.machine.place(here) != Place::OtherBoot);
        within.filter_map(|record| record.header.mark).collect()
    }

    /// Also the nested jobs that nobody asked about, which the outer job's scan ends all the same.
    fn crashed_within<'a>(&'a self, top: &'a Record, here: &'a Machine) -> impl Iterator<Item = &'a Record> {
        self.within(top).filter(|record| record.state() == State::Crashed && record.is_from(here))
    }

    fn cgroups(&self, top: &Record, here: &Machine) -> Cgroups {
        Cgroups::open(top, self.crashed_within(top, here), here)
    }
}

/// A Mac sandbox that hides the boot also hides every process but its own, so a search from there would find nobody.
fn is_in_sight(record: &Record, here: &Machine) -> bool {
    record.is_from(here) && (here.knows_boot() || !SANDBOX_HIDES_OUTSIDERS)
}

/// Whether a crashed job's members can be looked for from here, by their mark.
pub fn is_recoverable(record: &Record, here: &Machine) -> bool {
    is_in_sight(record, here) && record.header.mark.is_some()
}

/// Whether a crashed job of this machine has neither a mark nor a cgroup to find its members by.
pub fn is_lost(record: &Record, here: &Machine) -> bool {
    is_in_sight(record, here) && record.header.mark.is_none() && limits::recorded(record, here).is_none()
}

/// Whether a crashed job is over: the kernel ended it with its keeper or its PID namespace, or an outer keeper has proved
/// that nothing is left.
pub fn was_outlived(record: &Record, namespaces: &Namespaces) -> bool {
    KERNEL_ENDS_CRASHED_JOB || was_proved_empty(record) || namespaces.has_ended(record)
}

fn was_proved_empty(record: &Record) -> bool {
    let outer = |inner: &Record| inner.store.get(inner.header.parent_job.as_ref()?)?.ok();
    let is_proof = |outer: Record| outer.final_report().is_some_and(|report| report.outcome == Outcome::Empty);
    // A hook starts after its job's proof.
    let chain = std::iter::successors(Some(record.clone()), outer).take(64).take_while(|inner| !inner.header.cleanup);
    chain.filter_map(|inner| outer(&inner)).any(is_proof)
}

/// The report of a job that [`was_outlived`].
pub fn outlived_report(record: &Record, namespaces: &Namespaces) -> Option<Report> {
    let mut report = was_outlived(record, namespaces).then(|| blank_report(record))?;
    if !KERNEL_ENDS_CRASHED_JOB || was_proved_empty(record) {
        report.outcome = Outcome::Empty;
    } else {
        // Nobody saw the members go.
        report.reason = Some(Reason::Recovered);
    }
    Some(report)
}

fn blank_report(record: &Record) -> Report {
    let earlier = record.status.report.as_ref().map(|report| report.cause);
    let mut report = Report::new(&record.header, earlier.unwrap_or(Cause::Crash));
    report.containment = limits::containment(&record.header);
    let exit = record.status.exit;
    report.leader = record.status.leader.filter(|_| exit.is_known()).map(|pid| Leader { pid, exit });
    report.successors = record.status.successors.clone();
    report.usage.wall_ms = tenure_os::wall_ms().saturating_sub(record.header.created_ms);
    report
}

/// A report that claims nothing, for a job that could not be reached.
pub fn unverified(record: &Record, reason: Reason) -> Report {
    let mut report = blank_report(record);
    report.reason = Some(reason);
    report
}

/// Recovers these crashed jobs of one state directory, side by side. Gives a report for each.
pub fn recover(store: &Store, crashed: &[Record], grace: Option<Duration>) -> Result<Vec<Report>> {
    let here = me::machine().system("cannot tell which machine this is")?;
    let patience = |record: &Record| record.header.policy.grace.0 + record.header.policy.kill_wait.0;
    // One at a time, or each member would get a TERM from each of us.
    let turn = store.turn("recovery", crashed.iter().map(patience).max().unwrap_or_default() + Duration::from_secs(5));
    let _turn = turn
        .map(Some)
        .or_else(|error| if error.code == tenure_proto::Code::Timeout { Err(error) } else { Ok(None) })?;
    let archive = Archive::read(store)?;
    let table = procfs::scan().system("cannot read /proc")?;
    let namespaces = Namespaces::default();

    let mut reports = BTreeMap::new();
    let mut open = Vec::new();
    for stale in crashed {
        match archive.0.get(stale.job()) {
            None => drop(reports.insert(stale.job(), unverified(stale, Reason::NoRecord))),
            Some(record) => match without_signals(record, &here, &table, &namespaces) {
                Some(report) => drop(reports.insert(record.job(), report)),
                None => open.push(record),
            },
        }
    }
    // A job that is nested in another crashed one is covered by that one's scan.
    let is_open = |outer: &&Record| open.iter().any(|record| record.job() == outer.job());
    let top_of = |record: &Record| {
        let covering = archive.above(record).filter(is_open).filter(|outer| !archive.is_spared_by(record, outer));
        covering.last().unwrap_or(record).job().clone()
    };
    let tops: Vec<&Record> = open.iter().copied().filter(|record| top_of(record) == *record.job()).collect();
    let cgroups: Vec<Cgroups> = tops.iter().map(|top| archive.cgroups(top, &here)).collect();
    let mut scans: Vec<Scan<'_>> =
        tops.iter().zip(&cgroups).map(|(top, cgroups)| scan_for(top, cgroups, &archive, &here, grace)).collect();
    let (checked, of_checks): (Vec<&JobId>, Vec<Scan<'_>>) =
        tops.iter().filter_map(|top| Some((top.job(), scan_for_checks(top, &archive, &here, &table)?))).unzip();
    scans.extend(of_checks);
    stop_all(&mut scans).system("cannot read /proc")?;
    tops.iter().zip(&cgroups).for_each(|(top, cgroups)| cgroups.kill(top));
    for record in &open {
        let mut report = blank_report(record);
        let top = top_of(record);
        for ((_, scan), cgroups) in tops.iter().zip(&scans).zip(&cgroups).filter(|((known, _), _)| *known.job() == top)
        {
            if record.header.mark.is_some() || cgroups.of(record.job()).is_some() {
                scan.describe(&mut report);
            } else {
                // Its cgroup could not be used, so nobody has looked for its members.
                report.reason = Some(Reason::Unmarked);
            }
            let holders = [*record].into_iter().chain(archive.above(record));
            for holder in holders.filter(|holder| holder.header.cgroup.is_some()) {
                cgroups.judge(holder.job(), &archive.marks(holder, &here), scan, &mut report);
            }
        }
        if top != *record.job() {
            (report.ended, report.ended_total) = Default::default();
        }
        for (_, scan) in checked.iter().zip(&scans[tops.len()..]).filter(|(job, _)| ***job == top) {
            if !scan.survivors().is_empty() {
                (report.outcome, report.reason) = (Outcome::Survivors, None);
                report.survivors.extend_from_slice(scan.survivors());
            }
        }
        reports.insert(record.job(), report);
    }

    for (job, report) in &reports {
        // Anything less stays listed, or the next stop would find no jobs and call that a proof.
        let is_closed = |record: &&Record| record.state() == State::Crashed && report.is_stopped();
        if let Some(record) = archive.0.get(*job).filter(is_closed) {
            close(record, report);
            limits::clear_away(record, &here);
        }
    }
    Ok(reports.into_values().collect())
}

/// Gives a crashed job up, and signals nothing. Its report claims only what can be proved.
pub fn give_up(record: &Record, here: &Machine) -> Report {
    let reason = if is_recoverable(record, here) { Reason::Unproved } else { Reason::Unmarked };
    let report = outlived_report(record, &Namespaces::default()).unwrap_or_else(|| unverified(record, reason));
    close(record, &report);
    limits::clear_away(record, here);
    report
}

/// Finishes a crashed job's record.
pub fn close(record: &Record, report: &Report) {
    let at_ms = Some(tenure_os::wall_ms());
    let status = Status { state: State::Ended, report: Some(report.clone()), at_ms, ..record.status.clone() };
    record.store.close(record.job(), Some(&status));
}

/// The report, where the record gives no ground for a signal.
fn without_signals(record: &Record, here: &Machine, table: &Table, namespaces: &Namespaces) -> Option<Report> {
    if record.state() != State::Crashed {
        // Someone else has recovered it while we waited for our turn.
        return Some(record.status.report.clone().unwrap_or_else(|| unverified(record, Reason::NoRecord)));
    }
    if let Some(report) = outlived_report(record, namespaces) {
        return Some(report);
    }
    if !is_in_sight(record, here) || is_lost(record, here) {
        return Some(unverified(record, Reason::Unmarked));
    }
    // A keeper gives up its memory before its lock. So one that still has memory holds another file, and this is a copy.
    let keeper =
        record.status.keeper.and_then(|keeper| table.get(&keeper.pid).filter(|stat| stat.identity() == keeper));
    if keeper.is_some_and(|keeper| {
        keeper.is_alive() && keeper.rss_bytes() > 0 && crate::role::is(&keeper.name, crate::role::KEEPER)
    }) {
        return Some(unverified(record, Reason::NoRecord));
    }
    // The leader is recorded before it runs. Members without one mean that the record has lost its end.
    let is_cut = record.status.leader.is_none()
        && table.values().any(|stat| stat.mark.is_some() && stat.mark == record.header.mark);
    is_cut.then(|| unverified(record, Reason::NoRecord))
}

fn scan_for<'a>(
    record: &Record,
    cgroups: &'a Cgroups,
    archive: &Archive,
    here: &Machine,
    grace: Option<Duration>,
) -> Scan<'a> {
    let header = &record.header;
    let mut ladder = Ladder::new(&header.policy, header.session);
    record.status.leader.into_iter().for_each(|leader| ladder.leader_started(leader));
    if record.status.exit.is_known() {
        ladder.leader_exited(Default::default());
    }
    let enclosing = archive.above(record).next().and_then(|outer| outer.header.mark);
    let marks = archive.marks(record, here);
    let roots = record.roots(here).to_vec();
    let born = record.status.keeper.map_or(u64::MAX, |keeper| keeper.start_ticks);
    let scan = Scan::new(&header.policy, move |stat, table| {
        let is_root = |stat: &Stat| roots.contains(&stat.identity());
        let is_marked = |stat: &Stat| stat.mark.is_some_and(|mark| marks.contains(&mark));
        // A marker can be sent to a stranger over a socket. So, as for the tracker, it counts only from a young orphan down.
        let vouches = |top: &Stat| is_root(top) || (top.parent == 1 && top.start_ticks > born && is_marked(top));
        let descends = || !MARK_CAN_BE_SENT || procfs::lineage(stat, table).any(vouches);
        cgroups.hold(stat) || is_root(stat) || (is_marked(stat) && descends())
    });
    let was_paused = archive.crashed_within(record, here).any(|crashed| crashed.status.state == State::Paused);
    scan.for_job(ladder, header.mark.map(|mark| (mark, enclosing)), grace)
        .thawing(was_paused)
        .sparing(NamedJobs::of(header, Some(&record.store)))
}

/// For the `cmd:` checks that were running, if there were any. As ever, they get no grace and are never spared.
fn scan_for_checks(top: &Record, archive: &Archive, here: &Machine, table: &Table) -> Option<Scan<'static>> {
    let marks = archive.crashed_within(top, here).filter_map(|record| record.header.mark);
    let marks: BTreeSet<Mark> = marks.map(Mark::of_checks).collect();
    let is_check = move |stat: &Stat, _: &Table| stat.mark.is_some_and(|mark| marks.contains(&mark));
    let policy = Policy { spare: Vec::new(), spares_named: false, ..top.header.policy.clone() };
    let is_any = !MARK_CAN_BE_SENT && table.values().any(|stat| is_check(stat, table));
    is_any.then(|| Scan::new(&policy, is_check).for_job(Ladder::new(&policy, None), None, Some(Duration::ZERO)))
}
