//! `--spare named`: which members belong to a nested job that has a name.
//!
//! The proof is the nested job's own record. Its lock shows that the job is alive, and it has the pid and start time of
//! each tenure process that holds the job. Any descendant of those belongs to the job. They are recorded before the
//! command runs, so a job that cannot be found this way yet has run nothing.

use std::cell::OnceCell;

use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::me;
use tenure_os::procfs::{self, Stat};
use tenure_proto::record::{Header, Machine};
use tenure_proto::{Identity, JobId};
use tenure_store::{Damage, Record, Store};

use crate::identify::who_has;
use crate::ladder::{Ladder, Nesting};
use crate::role;

/// Whether `--spare named` is for this job. One that the first release started does not say who holds it.
pub fn can_be_spared(record: &Record, here: &Machine) -> bool {
    record.header.name.is_some() && record.is_live() && record.is_from(here) && !record.status.holders.is_empty()
}

/// For one pass over the members. The records are read only if a member calls for it.
#[derive(Default)]
pub struct NamedJobs {
    /// `None` unless the job spares them.
    store: Option<Store>,
    /// `None` inside if the records could not be read.
    known: OnceCell<Option<Known>>,
}

struct Known {
    here: Machine,
    live: Vec<Record>,
    /// Whether a live job that may have a name has a damaged record.
    is_incomplete: bool,
}

impl NamedJobs {
    pub fn of(header: &Header, store: Option<&Store>) -> Self {
        Self { store: store.filter(|_| header.policy.spares_named).cloned(), known: OnceCell::new() }
    }

    /// For the next pass.
    pub fn afresh(&self) -> Self {
        Self { store: self.store.clone(), known: OnceCell::new() }
    }

    /// For a member that is below no named job's holder. Gives the job too, if it is one to spare.
    pub fn place(&self, ladder: &Ladder, member: &Stat) -> (Nesting, Option<&JobId>) {
        // A process's name only saves reading the records for nothing.
        let may_hold = ORPHANS_LEAVE_KEEPER || member.name.as_bytes().starts_with(role::FRONT.to_bytes());
        let Some(store) = self.store.as_ref().filter(|_| may_hold) else { return (Nesting::Plain, None) };
        let known = self.known.get_or_init(|| Known::read(store)).as_ref();
        match known.and_then(|known| Some((known, known.live.iter().find(|record| known.has(record, member))?))) {
            Some((known, record)) if known.will_last(record, ladder) => (Nesting::InNamedJob, Some(record.job())),
            Some(_) => (Nesting::Plain, None),
            None if known.is_none_or(|known| known.is_incomplete) => (Nesting::Unknown, None),
            None => (Nesting::Plain, None),
        }
    }
}

impl Known {
    fn read(store: &Store) -> Option<Self> {
        let entries = store.successor().as_ref().unwrap_or(store).unfinished().ok()?;
        let may_be_named = |damage: &Damage| match &damage.header {
            Some(header) => header.name.is_some(),
            None => damage.job.as_ref().is_none_or(JobId::may_be_named),
        };
        let mut damaged = entries.iter().filter_map(|entry| entry.as_ref().err());
        let is_incomplete = damaged.any(|damage| damage.held && may_be_named(damage));
        let live = entries.into_iter().flatten().filter(|record| record.held).collect();
        Some(Self { here: me::machine().ok()?, live, is_incomplete })
    }

    fn is(&self, record: &Record, recorded: Identity, seen: &Stat) -> bool {
        record.header.machine.is_same_process(recorded, &self.here, seen.identity())
    }

    /// Where members are tracked, a job's orphans are not below its keeper.
    fn has(&self, record: &Record, member: &Stat) -> bool {
        let is_orphan = || {
            (member.mark.is_some() && member.mark == record.header.mark)
                || record.roots(&self.here).contains(&member.identity())
        };
        record.status.holders.iter().chain(&record.status.keeper).any(|&holder| self.is(record, holder, member))
            || (ORPHANS_LEAVE_KEEPER && is_orphan())
    }

    fn is_gone(&self, record: &Record, process: Identity) -> bool {
        procfs::stat(process.pid)
            .map_or_else(|error| procfs::is_gone(&error), |stat| !stat.is_alive() || !self.is(record, process, &stat))
    }

    /// A job that is ending anyway is waited for, so that the report does not call it spared.
    fn will_last(&self, record: &Record, ladder: &Ladder) -> bool {
        let (holders, owners) = (&record.status.holders, record.header.owners.as_deref());
        let is_told_to_stop =
            |holder: &Identity| !self.is_gone(record, *holder) && ladder.will_stop(who_has(holder.pid));
        let has_lost_owner = owners.is_some_and(|owners| {
            let caller = owners.caller.filter(|_| holders.first().is_some_and(|&front| !self.is_gone(record, front)));
            owners.processes.iter().chain(&caller).any(|&owner| self.is_gone(record, owner))
        });
        can_be_spared(record, &self.here) && !has_lost_owner && !holders.iter().any(is_told_to_stop)
    }
}

/// Whether a job directly around this named one is being stopped, and spares it. Its starter is then among the ended.
pub fn is_being_spared(header: &Header, store: &Store) -> bool {
    use tenure_proto::record::State::{Kept, Paused, Running, Starting};
    let outer = header.parent_job.as_ref().filter(|_| header.name.is_some()).and_then(|job| store.get(job)?.ok());
    outer.is_some_and(|outer| {
        outer.header.policy.spares_named && !matches!(outer.state(), Starting | Running | Kept | Paused)
    })
}
