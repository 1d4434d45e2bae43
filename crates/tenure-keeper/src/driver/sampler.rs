//! Enforcing limits under `--enforce poll`, by measuring the job at intervals.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::now;
use tenure_proto::{Limit, Moment};

use crate::identify::who_has;
use crate::job::Job;
use crate::ladder::{Sighting, Who};
use crate::round::sighting;
use crate::tree::Tree;

const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
/// Until a child has called `exec`, its parent's memory is counted twice. So an excess is looked at again.
const BEFORE_SECOND_LOOK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Sampler {
    pub due_at: Moment,
    excess: Option<Limit>,
}

impl Sampler {
    /// The limit that this sample and the one before it have both found exceeded. Does nothing unless one is due.
    pub fn sample(&mut self, tree: &Tree, job: &Job) -> Option<Limit> {
        let began = Some(now()).filter(|&began| began >= self.due_at)?;
        let (ladder, bounds, named) = (job.machine.ladder(), job.spec.bounds(), job.named_jobs());
        // Ending the job would not end those that it spares, so they do not count.
        let mut spared = BTreeSet::new();
        let (mut bytes, mut threads) = (0, 0);
        for member in tree.members() {
            let who = if ladder.may_spare() { who_has(member.pid) } else { Who::anyone(member.pid) };
            let nesting = named.place(ladder, &member).0;
            if ladder.spares(&Sighting { nesting, ..sighting(who, &member, spared.contains(&member.parent)) }) {
                spared.insert(member.pid);
            } else {
                bytes += member.rss_bytes();
                threads += member.threads;
            }
        }
        let pids = bounds.pids.filter(|&most| threads > most.into()).map(|_| Limit::Pids);
        let excess = pids.or(bounds.memory.filter(|most| bytes > most.0).map(|_| Limit::Memory));
        // A tenth of a CPU at the most, however large the job is.
        let rest = if excess.is_some() { BEFORE_SECOND_LOOK } else { BETWEEN_SAMPLES.max(began.until(now()) * 9) };
        let earlier = std::mem::replace(self, Self { due_at: now() + rest, excess }).excess;
        earlier.and(excess)
    }
}
