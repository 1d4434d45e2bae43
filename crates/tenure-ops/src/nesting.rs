//! A process of a nested job is a member of each outer job too. People want to see it once, where it belongs.

use std::collections::{BTreeMap, BTreeSet};

use tenure_keeper::role;
use tenure_proto::Pid;
use tenure_proto::answer::{JobInfo, Member};

/// For each process, the place in `jobs` of the innermost one that has it.
pub(super) fn innermost(jobs: &[JobInfo]) -> BTreeMap<Pid, usize> {
    let mut best = BTreeMap::<Pid, ((usize, usize), usize)>::new();
    for (index, job) in jobs.iter().enumerate() {
        let mut depths = BTreeMap::<Pid, usize>::new();
        for member in &job.processes {
            let depth = depths.get(&member.ppid).map_or(0, |depth| depth + 1);
            depths.insert(member.pid, depth);
            // An orphan can be at the top of both jobs: after a crash, or where members are tracked.
            let rank = (depth, job.processes.len());
            if best.get(&member.pid).is_none_or(|(known, _)| rank <= *known) {
                best.insert(member.pid, (rank, index));
            }
        }
    }
    best.into_iter().map(|(pid, (_, index))| (pid, index)).collect()
}

/// Whether it is a guard, a keeper, a service process or a drain.
pub(super) fn holds_a_job(member: &Member) -> bool {
    role::is_tenure(&member.name) && !role::is(&member.name, role::FRONT)
}

/// Leaves each process in its innermost job only, and leaves out those with which tenure holds a nested job.
pub fn once_each(jobs: &mut [JobInfo]) {
    let homes = innermost(jobs);
    for (index, job) in jobs.iter_mut().enumerate() {
        // Any other process that is named `tenure`, such as `tenure mcp`, is a command like any other.
        let fronts: BTreeSet<Pid> = job.processes.iter().filter(|it| holds_a_job(it)).map(|it| it.ppid).collect();
        let mut stand_ins = BTreeMap::<Pid, Pid>::new();
        job.processes.retain_mut(|member| {
            let is_own = holds_a_job(member) || (role::is_tenure(&member.name) && fronts.contains(&member.pid));
            let is_shown = !is_own && homes[&member.pid] == index;
            member.ppid = stand_ins.get(&member.ppid).copied().unwrap_or(member.ppid);
            if !is_shown {
                stand_ins.insert(member.pid, member.ppid);
            }
            is_shown
        });
    }
}
