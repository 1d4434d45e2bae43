//! Tables of jobs, and the words that `ls` and `top` share.

use std::collections::BTreeSet;

use console::style;
use tenure_ops as ops;
use tenure_proto::answer::{JobInfo, Member};
use tenure_proto::record::State;
use tenure_proto::{AgentJob, AgentRole, Label, Labels, Text};

use crate::show::{self, count, duration, heading, size, table};

/// Enough of a conversation's id to tell it from the others.
const CONVERSATION_CHARACTERS: usize = 8;
/// In a row that is for a whole job.
const MOST_PORTS: usize = 4;

/// The agent and its conversation. Empty for a job that is no agent's.
pub fn owner(labels: &Labels, agent: Option<&AgentJob>) -> String {
    let name = labels.get(Label::AGENT).or(agent.map(|agent| &agent.name)).cloned();
    let conversation = labels.get(Label::CONVERSATION).map(|id| id.chars().take(CONVERSATION_CHARACTERS).collect());
    let role = agent.filter(|agent| agent.role == AgentRole::McpServer).map(|_| "MCP".to_owned());
    Text::from(&*[name, conversation, role].into_iter().flatten().collect::<Vec<String>>().join(" ")).to_string()
}

/// The command as an agent meant it, if it ran it in a preamble of its own.
pub fn meant(agent: Option<&AgentJob>) -> Option<&Text> {
    agent?.command.as_ref()
}

/// Leaves each process in one job, and cuts an agent's preamble from the shell that runs it.
pub fn tidy(jobs: &mut [JobInfo]) {
    ops::once_each(jobs);
    for job in jobs.iter_mut().filter(|job| meant(job.agent.as_ref()).is_some()) {
        let (Some(AgentRole::Command), [shell @ .., _, script]) = (job.agent.as_ref().map(|it| it.role), &job.argv[..])
        else {
            continue;
        };
        // The record has only the start of a long script.
        let start = &script.as_bytes()[..script.as_bytes().len().min(64)];
        for member in &mut job.processes {
            if let [before @ .., last] = &member.argv[..]
                && before.len() == shell.len() + 1
                && before.starts_with(shell)
                && last.as_bytes().starts_with(start)
            {
                member.argv = before.iter().cloned().chain(["…".into()]).collect();
            }
        }
    }
}

/// What follows a workspace's name.
pub fn totals(jobs: usize, processes: usize, rss_bytes: u64) -> String {
    format!("{}, {}, {}", count(jobs, "job"), count(processes, "process"), size(rss_bytes))
}

fn state(job: &JobInfo) -> String {
    let word = style(job.state.to_string());
    let state = match job.state {
        State::Running | State::Kept if job.lost_listener.is_none() => word.green(),
        State::Crashed => word.red(),
        State::Ended if show::has_failed(job.report.as_ref()) => style(show::FAILED.to_owned()).red(),
        State::Ended => word.dim(),
        _ => word.yellow(),
    };
    let state = if job.generation > 1 { format!("{state} #{}", job.generation) } else { state.to_string() };
    if job.lost_listener.is_some() { format!("{state}, {}", style(show::NOT_LISTENING).red()) } else { state }
}

/// JOB, NAME, STATE, and OWNER if the table has that.
fn identity(job: &JobInfo, with_owner: bool) -> Vec<String> {
    let name = job.name.as_ref().map(Text::to_string).unwrap_or_default();
    let owner = with_owner.then(|| owner(&job.labels, job.agent.as_ref()));
    [job.job.to_string(), name, state(job)].into_iter().chain(owner).collect()
}

fn has_owners(jobs: &[JobInfo]) -> bool {
    jobs.iter().any(|job| !owner(&job.labels, job.agent.as_ref()).is_empty())
}

fn headings(with_owner: bool, third: &str) -> Vec<String> {
    heading(&format!("JOB NAME STATE {}{third} AGE CPU MEM PORTS COMMAND", if with_owner { "OWNER " } else { "" }))
}

/// The job's `$PORT`, until a member is seen to listen on it.
fn promised_port(job: &JobInfo) -> Option<String> {
    let is_bound = |port: &u16| job.processes.iter().any(|member| member.ports.contains(port));
    job.port.filter(|port| !is_bound(port)).map(|port| style(format!("({port})")).dim().to_string())
}

fn ports(ports: impl IntoIterator<Item = u16>, last: impl IntoIterator<Item = String>) -> String {
    ports.into_iter().map(|port| style(port).cyan().to_string()).chain(last).collect::<Vec<_>>().join(",")
}

/// With how it ended, if it has.
fn command(job: &JobInfo) -> String {
    let command = meant(job.agent.as_ref()).map_or_else(|| show::command(&job.argv, &"?".into()), Text::to_string);
    let Some(report) = &job.report else { return command };
    let ended = format!("(cause: {}; {})", show::cause(report), report.exit());
    // A long command is cut at the terminal's edge, which must not hide why the job failed.
    if show::has_failed(Some(report)) { format!("{ended}  {command}") } else { format!("{command}  {ended}") }
}

fn process_rows(job: &JobInfo, with_owner: bool) -> Vec<Vec<String>> {
    let (mut first, mut promised, mut rows) = (identity(job, with_owner), promised_port(job), Vec::new());
    let blank = vec![String::new(); first.len()];
    let has_own_row = job.processes.is_empty() || meant(job.agent.as_ref()).is_some();
    if has_own_row {
        let mut row = std::mem::replace(&mut first, blank.clone());
        row.extend(["", &duration(job.age_ms), "", "", &promised.take().unwrap_or_default()].map(str::to_owned));
        row.push(command(job));
        rows.push(row);
    }
    for (member, branch) in job.processes.iter().zip(show::branches(&job.processes)) {
        let mut row = std::mem::replace(&mut first, blank.clone());
        row.extend([
            member.pid.to_string(),
            duration(member.age_ms),
            duration(member.cpu_ms),
            size(member.rss_bytes),
            ports(member.ports.iter().copied(), promised.take()),
            format!("{}{branch}{}", if has_own_row { "  " } else { "" }, show::command(&member.argv, &member.name)),
        ]);
        rows.push(row);
    }
    rows
}

fn sum(job: &JobInfo, figure: fn(&Member) -> u64) -> u64 {
    job.processes.iter().map(figure).sum()
}

fn job_row(job: &JobInfo, with_owner: bool) -> Vec<String> {
    let known = |text: String| if job.processes.is_empty() { String::new() } else { text };
    let open: BTreeSet<u16> = job.processes.iter().flat_map(|member| &member.ports).copied().collect();
    let more = (open.len() > MOST_PORTS).then(|| format!("+{}", open.len() - MOST_PORTS));
    let mut row = identity(job, with_owner);
    row.extend([
        known(job.processes.len().to_string()),
        duration(job.age_ms),
        known(duration(sum(job, |member| member.cpu_ms))),
        known(size(sum(job, |member| member.rss_bytes))),
        ports(open.into_iter().take(MOST_PORTS), more.into_iter().chain(promised_port(job))),
        command(job),
    ]);
    row
}

fn tidied(jobs: &[JobInfo]) -> Vec<JobInfo> {
    let mut jobs = jobs.to_vec();
    tidy(&mut jobs);
    jobs
}

fn by_workspace(jobs: &[JobInfo]) -> impl Iterator<Item = &[JobInfo]> {
    jobs.chunk_by(|one, other| one.workspace == other.workspace)
}

/// A table for each workspace, with a row for each process.
pub fn long(jobs: &[JobInfo]) -> String {
    let workspace = |jobs: &[JobInfo]| {
        let with_owner = has_owners(jobs);
        let rows = jobs.iter().flat_map(|job| process_rows(job, with_owner));
        table([vec![style(&jobs[0].workspace).bold().to_string()]])
            + &table([headings(with_owner, "PID")].into_iter().chain(rows))
    };
    by_workspace(&tidied(jobs)).map(workspace).collect::<Vec<_>>().join("\n")
}

/// One table, with a row for each job and a line of totals above each workspace's.
pub fn short(jobs: &[JobInfo]) -> String {
    if jobs.is_empty() {
        return String::new();
    }
    let (jobs, with_owner) = (tidied(jobs), has_owners(jobs));
    let rows =
        table([headings(with_owner, "PROCS")].into_iter().chain(jobs.iter().map(|job| job_row(job, with_owner))));
    let mut rows = rows.split_inclusive('\n');
    let mut text = rows.next().unwrap_or_default().to_owned();
    for jobs in by_workspace(&jobs) {
        let processes = jobs.iter().map(|job| job.processes.len()).sum();
        let totals = totals(jobs.len(), processes, jobs.iter().map(|job| sum(job, |member| member.rss_bytes)).sum());
        // Not cut to the terminal's width, since a long path would then hide the totals.
        text += &format!("{}  {}\n", style(&jobs[0].workspace).bold(), style(totals).dim());
        text.extend(rows.by_ref().take(jobs.len()));
    }
    text
}
