//! Recovering a job that has a cgroup. The cgroup finds members that have lost their [mark](tenure_os::mark), and
//! proves that none is left.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tenure_os::procfs::{self, Stat};
use tenure_os::{Cgroup, me, now};
use tenure_proto::record::Machine;
use tenure_proto::{JobId, Mark, Outcome, Pid, Reason, Report};
use tenure_store::Record;

use super::scan::Scan;
use crate::limits;

/// The cgroups of a crashed job and of the crashed jobs nested in it.
pub struct Cgroups {
    top: JobId,
    held: Vec<(JobId, Cgroup)>,
    /// Everyone who was seen outside them all. A member can move itself out, and no proof covers it then.
    outside: RefCell<BTreeSet<(Pid, Option<Mark>)>>,
}

impl Cgroups {
    /// Thaws them, so that their members can act on a TERM. `top` is the outermost job.
    pub fn open<'a>(top: &Record, records: impl Iterator<Item = &'a Record>, here: &Machine) -> Self {
        let mut held: Vec<_> =
            records.filter_map(|record| Some((record.job().clone(), limits::recorded(record, here)?))).collect();
        held.iter().for_each(|(_, cgroup)| drop(cgroup.thaw()));
        let exempt = || procfs::ancestors().into_iter().map(|ancestor| ancestor.pid).chain([me::pid()]);
        // A cgroup is killed as a whole, so it must hold nobody who is to live.
        held.retain(|(_, cgroup)| {
            top.header.policy.spare.is_empty()
                && !top.header.policy.spares_named
                && !exempt().any(|pid| cgroup.holds(pid).unwrap_or(pid == me::pid()))
        });
        Self { top: top.job().clone(), held, outside: RefCell::default() }
    }

    pub fn of(&self, job: &JobId) -> Option<&Cgroup> {
        self.held.iter().find(|(known, _)| known == job).map(|(_, cgroup)| cgroup)
    }

    pub fn hold(&self, process: &Stat) -> bool {
        let places: Vec<_> = self.held.iter().map(|(_, cgroup)| cgroup.holds(process.pid).ok()).collect();
        if !places.is_empty() && process.is_alive() && places.iter().all(|&is_inside| is_inside == Some(false)) {
            self.outside.borrow_mut().insert((process.pid, process.mark));
        }
        places.contains(&Some(true))
    }

    /// After the scan, for whatever it could not see or signal.
    pub fn kill(&self, top: &Record) {
        let deadline = now() + top.header.policy.kill_wait.0;
        for (_, cgroup) in self.held.iter().filter(|(_, cgroup)| !cgroup.is_empty() && cgroup.kill().is_ok()) {
            cgroup.await_empty(deadline);
        }
    }

    /// Whether one that may be a member of `job` was seen outside.
    fn has_escapee(&self, job: &JobId, marks: &BTreeSet<Mark>, scan: &Scan<'_>) -> bool {
        let survivors = scan.survivors().iter().map(|survivor| survivor.pid);
        let found: BTreeSet<Pid> = scan.signalled().iter().map(|ended| ended.pid).chain(survivors).collect();
        self.outside.borrow().iter().any(|(pid, mark)| {
            // One that was found by descent alone could be any job's.
            mark.is_some_and(|mark| marks.contains(&mark))
                || (found.contains(pid) && (mark.is_none() || *job == self.top))
        })
    }

    /// Replaces the scan's outcome by what the cgroup of `job` says. `marks` are those of the jobs within that one.
    pub fn judge(&self, job: &JobId, marks: &BTreeSet<Mark>, scan: &Scan<'_>, report: &mut Report) {
        let Some(cgroup) = self.of(job) else { return };
        if *job == report.job {
            cgroup.measure(&mut report.usage);
        }
        // All of them, because a nested job's cgroup need not be below this one.
        if self.held.iter().all(|(_, cgroup)| cgroup.is_empty()) && !self.has_escapee(job, marks, scan) {
            (report.outcome, report.reason, report.survivors) = (Outcome::Empty, None, Vec::new());
        } else if !cgroup.is_empty() && *job == report.job && report.survivors.is_empty() {
            (report.outcome, report.reason) = (Outcome::Unverified, Some(Reason::Unproved));
        }
    }
}
