//! Filters that leave some jobs out of a stop. A filter can never add a job.

use tenure_keeper::Sandbox;
use tenure_os::procfs::{self, Stat};
use tenure_proto::record::Header;
use tenure_proto::{AgentJob, AgentRole, JobId, Label};
use tenure_store::{Damage, Record};

use crate::Registry;

#[derive(Debug, Clone, Default)]
pub struct Narrowing {
    /// Only jobs that have all of these. Such a stop raises no barrier, since a barrier would refuse other jobs too.
    pub labels: Vec<Label>,
    /// Leaves out what `setup`'s wrapper made for the calling command, and for the MCP servers of its agent.
    pub passes_over_own_agent: bool,
}

/// What becomes of the jobs that a target covers.
pub(crate) struct Choice {
    pub to_end: Vec<Record>,
    pub skipped: Vec<JobId>,
    pub passed_over: Vec<JobId>,
}

impl Narrowing {
    pub(crate) fn admits(&self, header: &Header) -> bool {
        Label::all_in(&self.labels, &header.labels)
    }

    /// A record whose header cannot be read may have any label.
    pub(crate) fn may_admit(&self, damage: &Damage) -> bool {
        damage.header.as_ref().is_none_or(|header| self.admits(header))
    }

    pub(crate) fn apply(&self, registry: &Registry, (mut to_end, mut skipped): (Vec<Record>, Vec<JobId>)) -> Choice {
        to_end.retain(|record| self.admits(&record.header));
        skipped.retain(|job| {
            registry.records.iter().all(|record| record.job() != job || self.admits(&record.header))
                && registry.damaged.iter().all(|damage| damage.job.as_ref() != Some(job) || self.may_admit(damage))
        });
        let own = if self.passes_over_own_agent { own_agents_jobs(registry) } else { Vec::new() };
        let mut passed_over: Vec<JobId> = skipped.extract_if(.., |job| own.contains(&&*job)).collect();
        let servers = to_end.extract_if(.., |record| own.contains(&record.job()));
        passed_over.extend(servers.map(|record| record.header.job));
        Choice { to_end, skipped, passed_over }
    }
}

/// The wrapper's live jobs that the caller is inside, and the MCP servers of each agent that it runs under.
fn own_agents_jobs(registry: &Registry) -> Vec<&JobId> {
    let wrapped: Vec<Wrapped<'_>> = registry.records.iter().filter_map(Wrapped::of).collect();
    if wrapped.is_empty() {
        return Vec::new();
    }
    let around: Vec<Wrapped<'_>> = registry.enclosing().into_iter().filter_map(Wrapped::of).collect();
    // Not every agent lets its commands be wrapped.
    let ancestors: Vec<_> = procfs::ancestors().iter().map(Stat::identity).collect();
    // An agent's sandbox hides the agent. Any run of it may then be the caller's.
    let hidden = match Sandbox::around() {
        Some(Sandbox::ClaudeCode) => Some("claude"),
        Some(Sandbox::Codex) => Some("codex"),
        Some(Sandbox::Other) | None => None,
    };
    let is_above = |job: &Wrapped<'_>| match job.record.is_from(&registry.here) {
        true => job.agent.process.is_some_and(|process| ancestors.contains(&process)),
        false => hidden == Some(&job.agent.name),
    };
    let is_own = |job: &&Wrapped<'_>| match job.agent.role {
        AgentRole::Command => around.iter().any(|outer| outer.record.job() == job.record.job()),
        AgentRole::McpServer => is_above(job) || around.iter().any(|outer| outer.may_share_agent_with(job)),
        AgentRole::Unknown => false,
    };
    wrapped.iter().filter(is_own).map(|job| job.record.job()).collect()
}

struct Wrapped<'a> {
    record: &'a Record,
    agent: &'a AgentJob,
}

impl<'a> Wrapped<'a> {
    fn of(record: &'a Record) -> Option<Self> {
        Some(Self { record, agent: record.header.agent.as_deref().filter(|_| record.is_live())? })
    }

    /// A wrapper in a sandbox may not have seen its agent. What cannot be found out is no reason to end a server.
    fn may_share_agent_with(&self, other: &Self) -> bool {
        let can_compare = self.record.header.machine.is_here(&other.record.header.machine);
        let processes = self.agent.process.zip(other.agent.process).filter(|_| can_compare);
        self.agent.name == other.agent.name && processes.is_none_or(|(one, other)| one == other)
    }
}
