//! What cgroups add to a recovery: members that have lost their mark, and a proof that none is left.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tenure_os::procfs::{self, Stat};
use tenure_os::{Cgroup, me, now};
use tenure_proto::record::Machine;
use tenure_proto::{JobId, Mark, Outcome, Reason, Report};
use tenure_store::Record;

use crate::limits;

/// The cgroups of a crashed job and of the crashed jobs nested in it.
#[derive(Default)]
pub struct Cgroups {
    held: Vec<(JobId, Cgroup)>,
    /// The marks that were seen outside them all. A member can move itself out, and no proof covers it then.
    escaped: RefCell<BTreeSet<Mark>>,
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
            top.header.policy.spare.is_empty() && !exempt().any(|pid| cgroup.holds(pid).unwrap_or(pid == me::pid()))
        });
        Self { held, ..Self::default() }
    }

    pub fn hold(&self, process: &Stat) -> bool {
        let places: Vec<_> = self.held.iter().map(|(_, cgroup)| cgroup.holds(process.pid).ok()).collect();
        if process.is_alive() && places.iter().all(|&is_inside| is_inside == Some(false)) {
            self.escaped.borrow_mut().extend(process.mark);
        }
        places.contains(&Some(true))
    }

    /// After the hunt, for whatever it could not see or signal.
    pub fn kill(&self, top: &Record) {
        let deadline = now() + top.header.policy.kill_wait.0;
        for (_, cgroup) in self.held.iter().filter(|(_, cgroup)| !cgroup.is_empty() && cgroup.kill().is_ok()) {
            cgroup.await_empty(deadline);
        }
    }

    /// Replaces a hunt's outcome by what the cgroup of `job` says. `marks` are those of the jobs within that one.
    pub fn judge(&self, job: &JobId, marks: &BTreeSet<Mark>, report: &mut Report) {
        let Some((_, cgroup)) = self.held.iter().find(|(known, _)| known == job) else { return };
        if *job == report.job {
            cgroup.measure(&mut report.usage);
        }
        if cgroup.is_empty() && self.escaped.borrow().is_disjoint(marks) {
            (report.outcome, report.reason, report.survivors) = (Outcome::Empty, None, Vec::new());
        } else if !cgroup.is_empty() && *job == report.job && report.survivors.is_empty() {
            (report.outcome, report.reason) = (Outcome::Unverified, Some(Reason::Unproved));
        }
    }
}
