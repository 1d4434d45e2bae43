//! Which jobs this process is inside.

use tenure_os::{mark, procfs};
use tenure_proto::record::Machine;
use tenure_store::Record;

/// The innermost first. `here` is this process's machine.
pub fn enclosing<'a>(records: &'a [Record], here: &Machine) -> Vec<&'a Record> {
    let mut found: Vec<&Record> = Vec::new();
    for ancestor in procfs::ancestors() {
        let holds = |record: &&Record| record.held && record.status.keeper == Some(ancestor.identity());
        found.extend(records.iter().filter(holds).find(|record| record.header.machine == *here));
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

/// Whether it is worth looking for an enclosing job. Most processes have none, and climbing to PID 1 would slow every
/// launch, so that is done only when there is a sign of one.
pub(crate) fn is_under_keeper() -> bool {
    mark::own().is_some() || std::env::var_os("TENURE_JOB").is_some()
}
