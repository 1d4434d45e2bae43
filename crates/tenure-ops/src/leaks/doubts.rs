//! Whether the program or session that started an orphan may still be running.

use tenure_keeper::role;
use tenure_os::me;
use tenure_os::procfs::{self, Stat};
use tenure_os::surroundings::{self, Environment};
use tenure_proto::Pid;
use tenure_proto::leaks::Doubt;

use super::agents::{self, Trace, agent_named};
use super::places::worktree_around;
use super::survey::{Orphan, Survey};
use super::wanted;
use crate::registry::Registry;

/// What a multiplexer or an editor gives to the programs in its terminals.
const HOST_VARIABLES: &str = "TMUX STY ZELLIJ TERM_PROGRAM VSCODE_PID INSIDE_EMACS NVIM VIM_TERMINAL TERMINAL_EMULATOR";

/// The live processes that an orphan may have come from.
#[derive(Default)]
pub struct Company {
    agents: Vec<(&'static str, Stat)>,
    /// The traces in multiplexers and editors, which reach whatever a person starts there.
    in_hosts: Vec<Trace>,
    /// The traces in PID 1 and the caller. Their agent may be outside this PID namespace.
    around_us: Vec<Trace>,
}

fn is_no_younger(one: &Stat, other: &Stat) -> bool {
    one.start_ticks <= other.start_ticks
}

impl Survey {
    /// Less those of a departed agent that may have come by way of a multiplexer or an editor that it started.
    pub(super) fn own_traces(&self, environment: &Environment, orphan: &Stat) -> Vec<Trace> {
        let mut traces = agents::traces(environment);
        if HOST_VARIABLES.split(' ').any(|name| environment.get(name).is_some()) {
            traces
                .retain(|trace| !self.company().in_hosts.contains(trace) || self.doubt_about(trace, orphan).is_some());
        }
        traces
    }

    /// `None` if the agent that left this trace has gone. A process that is younger than the orphan cannot be it.
    pub(super) fn doubt_about(&self, trace: &Trace, orphan: &Stat) -> Option<Doubt> {
        let Company { agents, around_us, .. } = self.company();
        let may_be_it = |(name, agent): &(&str, Stat)| *name == trace.agent && is_no_younger(agent, orphan);
        match trace.pid {
            Some(pid) if self.lived_before(pid, orphan) => Some(Doubt::AgentAlive),
            None if agents.iter().any(may_be_it) => Some(Doubt::AgentMayBeAlive),
            _ => around_us.contains(trace).then_some(Doubt::AgentMayBeAlive),
        }
    }

    /// A daemon that runs commands for its clients gives each command the variables of the client.
    pub(super) fn doubt_about_descendant(&self, process: &Stat, inherited: &[Trace]) -> Option<Doubt> {
        let traces = agents::traces(&surroundings::environment(process).unwrap_or_default());
        let is_live = |trace: &Trace| !inherited.contains(trace) && self.doubt_about(trace, process).is_some();
        traces.iter().any(is_live).then_some(Doubt::UsedByAgent)
    }

    fn lived_before(&self, pid: Pid, orphan: &Stat) -> bool {
        pid != orphan.pid && self.table.get(&pid).is_some_and(|process| is_no_younger(process, orphan))
    }

    pub(super) fn doubt_without_trace(&self, Orphan { stat, place, environment, .. }: &Orphan<'_>) -> Option<Doubt> {
        // Codex leaves no trace in an MCP server, and a command can clear its variables.
        let works_there = |agent: &Stat| {
            let Some(worktree) = &place.worktree else { return false };
            let Ok(cwd) = procfs::cwd(agent) else { return procfs::uid(agent.pid) == Some(me::uid()) };
            cwd.path.starts_with(worktree) || worktree_around(&cwd.path).is_some_and(|top| worktree.starts_with(top))
        };
        let mut elders = self.company().agents.iter().filter(|(_, agent)| is_no_younger(agent, stat));
        let editor = environment.get("VSCODE_PID").and_then(|pid| str::from_utf8(pid).ok()?.parse().ok());
        if agents::has_any_sign(environment) || elders.any(|(_, agent)| !environment.is_whole() || works_there(agent)) {
            Some(Doubt::AgentMayBeAlive)
        } else if editor.is_some_and(|pid| self.lived_before(pid, stat)) {
            Some(Doubt::EditorAlive)
        } else {
            self.lived_before(stat.session, stat).then_some(Doubt::SessionAlive)
        }
    }

    pub(super) fn may_be_from_job(&self, orphan: &Orphan<'_>) -> bool {
        // Only its record lists a tracked orphan that has closed its marker.
        let has_unknown_keeper = |registry: &Registry| {
            let is_known =
                |keeper: &Stat| registry.records.iter().any(|it| it.is_kept_by(keeper.identity(), &self.here));
            let mut keepers = self.table.values().filter(|process| role::is(&process.name, role::KEEPER));
            keepers.any(|keeper| is_no_younger(keeper, orphan.stat) && !is_known(keeper))
        };
        orphan.environment.get("TENURE_JOB").is_some() || self.registry.as_ref().is_some_and(has_unknown_keeper)
    }

    fn company(&self) -> &Company {
        self.company.get_or_init(|| {
            let traces = |process| agents::traces(&surroundings::environment(process).unwrap_or_default());
            let mut company = Company::default();
            for process in self.table.values() {
                let argv = procfs::argv(process);
                company.agents.extend(agent_named(&process.name, &argv).map(|name| (name, process.clone())));
                if process.pid == 1 || process.pid == me::pid() {
                    company.around_us.extend(traces(process));
                } else if wanted::is_host(&process.name, &argv) {
                    company.in_hosts.extend(traces(process));
                }
            }
            company
        })
    }
}
