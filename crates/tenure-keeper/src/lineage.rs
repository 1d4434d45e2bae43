//! Which jobs this process is inside, and which processes are inside a job.

use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::procfs::{self, Family, Stat};
use tenure_os::{mark, me};
use tenure_proto::record::Machine;
use tenure_store::Record;

/// The innermost first. `here` is this process's machine.
pub fn enclosing<'a>(records: &'a [Record], here: &Machine) -> Vec<&'a Record> {
    let mut found: Vec<&Record> = Vec::new();
    // A tracked orphan is below no keeper, and this process may be one.
    let own = ORPHANS_LEAVE_KEEPER.then(me::identity).and_then(Result::ok);
    for above in own.into_iter().chain(procfs::ancestors().iter().map(Stat::identity)) {
        let holds = |record: &&Record| record.is_kept_by(above, here) || record.roots(here).contains(&above);
        // An inner job is the later one.
        for record in records.iter().rev().filter(|record| record.held).filter(holds) {
            if found.iter().all(|known| known.job() != record.job()) {
                found.push(record);
            }
        }
    }
    // Ancestry stops at the edge of a PID namespace, and is lost when a keeper is killed. The mark is not.
    let mark = mark::own();
    let marked = records.iter().find(|record| mark.is_some() && record.header.mark == mark);
    let outer = |inner: &&Record| records.iter().find(|record| Some(record.job()) == inner.header.parent_job.as_ref());
    for record in std::iter::successors(marked, outer).take(records.len()) {
        if found.iter().all(|known| known.job() != record.job()) {
            found.push(record);
        }
    }
    found
}

/// The live members of the job that `keeper` holds, each parent before its children.
pub fn members(keeper: &Stat, record: &Record, family: &Family) -> Vec<Stat> {
    let mut found = family.descendants(keeper);
    let orphans = if ORPHANS_LEAVE_KEEPER { family.children(&Stat::hidden(1, 0, 0)) } else { Vec::new() };
    // The marker covers an orphan that the keeper has yet to record.
    let is_marked = |stat: &Stat| stat.mark.is_some() && stat.mark == record.header.mark;
    for orphan in orphans.into_iter().filter_map(|pid| procfs::stat(pid).ok()).filter(Stat::is_alive) {
        if is_marked(&orphan) || record.status.roots.contains(&orphan.identity()) {
            let below = family.descendants(&orphan);
            found.extend([orphan].into_iter().chain(below));
        }
    }
    found
}

/// Whether it is worth looking for an enclosing job. Most processes have none, and climbing to PID 1 would slow every
/// launch, so that is done only when there is a sign of one.
pub(crate) fn is_under_keeper() -> bool {
    mark::own().is_some() || std::env::var_os("TENURE_JOB").is_some()
}
