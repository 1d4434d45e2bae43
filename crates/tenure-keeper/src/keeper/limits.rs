//! Watching a job's limits, and the steps that go through its cgroup.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::{Cgroup, Poll, now};
use tenure_proto::{Cause, Code, Context, Enforce, Error, Limit, Moment, Report, Result};

use super::Keeper;
use crate::ladder::{Sighting, Step};
use crate::messages::Note;
use crate::round::who_has;

const BETWEEN_SAMPLES: Duration = Duration::from_millis(100);
/// Until a child has called `exec`, its parent's memory is counted twice. So an excess is looked at again.
const BEFORE_SECOND_LOOK: Duration = Duration::from_millis(20);

/// For `--enforce poll`.
#[derive(Default)]
pub(super) struct Sampler {
    due_at: Moment,
    excess: Option<Limit>,
}

impl Keeper {
    fn is_sampling(&self) -> bool {
        let progress = &self.job.progress;
        self.job.spec.enforcement() == Some(Enforce::Poll)
            && !(progress.is_paused || progress.report.is_some())
            && !(self.is_childless && self.tree.tracked_roots().is_empty())
    }

    pub(super) fn watch_limits(&self, poll: &mut Poll) {
        self.job.limits.cgroup.iter().for_each(|cgroup| cgroup.watch(poll));
        poll.until(self.is_sampling().then_some(self.sampler.due_at));
    }

    /// Ends this generation if it has reached a limit.
    pub(super) fn mind_limits(&mut self) {
        let enforced = self.job.limits.cgroup.as_mut().and_then(Cgroup::take_breach);
        let Some(limit) = enforced.or_else(|| self.sample()).filter(|_| self.job.progress.report.is_none()) else {
            return;
        };
        if self.job.progress.cause.is_none() {
            self.note(Note::Limited(limit));
        }
        // Nothing holds a polled job back, so it would go on growing for the length of its grace.
        let grace = enforced.is_none().then_some(Duration::ZERO);
        if self.again.is_some() { self.climb(Cause::Limit, grace) } else { self.stop(Cause::Limit, grace) }
    }

    fn sample(&mut self) -> Option<Limit> {
        let began = self.is_sampling().then(now).filter(|&began| began >= self.sampler.due_at)?;
        // Ending the job would not end those that it spares, so they do not count.
        let mut spared = BTreeSet::new();
        let (mut bytes, mut threads) = (0, 0);
        for member in self.tree.members() {
            // The ladder remembers those that it has spared under its own name for them.
            let who = if self.job.ladder.may_spare() { who_has(member.pid) } else { member.identity() };
            let (name, session) = (Some(&member.name), member.session);
            let parent_is_spared = spared.contains(&member.parent);
            if self.job.ladder.spares(&Sighting { who, name, session, parent_is_spared, children: &[] }) {
                spared.insert(member.pid);
            } else {
                (bytes, threads) = (bytes + member.rss_bytes(), threads + member.threads);
            }
        }
        let bounds = self.job.spec.bounds();
        let pids = bounds.pids.filter(|&most| threads > most.into()).map(|_| Limit::Pids);
        let excess = pids.or(bounds.memory.filter(|most| bytes > most.0).map(|_| Limit::Memory));
        // A tenth of a CPU at the most, however large the job is.
        let rest = if excess.is_some() { BEFORE_SECOND_LOOK } else { BETWEEN_SAMPLES.max(began.until(now()) * 9) };
        let earlier = std::mem::replace(&mut self.sampler, Sampler { due_at: now() + rest, excess }).excess;
        earlier.and(excess)
    }

    /// Follows a round of KILL, whose `steps` say who was there. It reaches those that the round could not.
    pub(super) fn kill_cgroup(&mut self, steps: &[Step]) {
        let Some(cgroup) = &self.job.limits.cgroup else { return };
        let ladder = &mut self.job.ladder;
        if !ladder.is_waiting_for_nested(now()) && cgroup.kill().is_ok() {
            steps.iter().for_each(|step| ladder.delivered(step));
        }
    }

    /// One pass of a pause. `None` for a job that has no cgroup.
    pub(super) fn freeze_cgroup(&self) -> Option<Result<()>> {
        let cgroup = self.job.limits.cgroup.as_ref()?;
        Some(cgroup.freeze().system("cannot freeze its cgroup").and_then(|is_frozen| {
            if !is_frozen {
                return Err(Error::new(Code::Timeout, "its cgroup did not freeze"));
            }
            self.tree.members().iter().find(|member| cgroup.holds(member.pid).is_ok_and(|holds| !holds)).map_or(
                Ok(()),
                |member| {
                    Err(Error::new(Code::Unsupported, format!("{} ({}) has left its cgroup", member.name, member.pid)))
                },
            )
        }))
    }

    pub(super) fn describe_limits(&self, report: &mut Report) {
        report.enforce = self.job.spec.enforcement();
        report.limit = self.job.progress.limit.filter(|_| report.cause == Cause::Limit);
        self.job.limits.cgroup.iter().for_each(|cgroup| cgroup.measure(&mut report.usage));
    }
}
