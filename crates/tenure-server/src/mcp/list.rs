//! The `list` tool.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use tenure_keeper::role;
use tenure_ops::{self as ops, Record, Registry};
use tenure_proto::answer::{JobInfo, Member};
use tenure_proto::record::State;
use tenure_proto::{Result, Text, Workspace};

use super::answer::{self, Answer, USUAL_BYTES, clip};
use super::scope::Scope;
use crate::rpc::connection::Work;

const PAGE_JOBS: usize = 50;
/// For each job of a page.
const FEW_PROCESSES: usize = 5;
const MAX_PORTS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Arguments {
    job: Option<Text>,
    all: Option<bool>,
    offset: Option<usize>,
}

pub async fn list(scope: &Scope, arguments: Arguments) -> Result<Answer> {
    let record = arguments.job.map(|job| scope.find(&job)).transpose()?;
    let (workspace, offset) = (scope.workspace.clone(), arguments.offset.unwrap_or_default());
    let list = move || match record {
        Some(record) => one_job(&record, offset),
        None => all_jobs(&workspace, arguments.all.unwrap_or_default(), offset),
    };
    scope.connection.blocking(Work::Query, list).await.map(Answer::new)
}

fn all_jobs(workspace: &Workspace, with_finished: bool, offset: usize) -> Result<Value> {
    let registry = Registry::of_workspace(workspace)?;
    let finished = if with_finished { registry.finished()? } else { Vec::new() };
    let mut seen = BTreeSet::new();
    let mut records: Vec<Record> = registry.records.iter().cloned().chain(finished.into_iter().flatten()).collect();
    records.retain(|record| record.header.workspace == *workspace && seen.insert(record.job().clone()));
    records.retain(|record| with_finished || record.state() != State::Ended);
    records.sort_by_key(|record| (record.state() == State::Ended, Reverse(record.header.created_ms)));

    let shown = &records[offset.min(records.len())..];
    let shown = &shown[..shown.len().min(PAGE_JOBS)];
    let brief = |(record, info): (&Record, JobInfo)| {
        let (mut facts, members) = describe(&registry, record, &info, 200);
        facts["processes"] = members.iter().take(FEW_PROCESSES).map(|member| process(member, 120)).collect();
        facts
    };
    let mut facts = json!({"workspace": workspace.to_string(), "total": records.len()});
    fill_page(&mut facts, "jobs", shown.iter().zip(ops::describe(shown)?).map(brief), offset, records.len());
    Ok(facts)
}

fn one_job(record: &Record, offset: usize) -> Result<Value> {
    let info = ops::describe(std::slice::from_ref(record))?.remove(0);
    let (mut facts, members) = describe(&Registry::of_workspace(&record.header.workspace)?, record, &info, 2000);
    facts["directory"] = clip(&info.directory.to_string(), 1000).into();
    let processes = members.iter().skip(offset).map(|member| process(member, 500));
    fill_page(&mut facts, "processes", processes, offset, members.len());
    Ok(facts)
}

/// Adds as many of the items as fit, and says how to get the others.
fn fill_page(facts: &mut Value, field: &str, items: impl Iterator<Item = Value>, offset: usize, total: usize) {
    let mut bytes = facts.to_string().len() + 200;
    let fits = |(index, item): &(usize, Value)| {
        bytes += item.to_string().len() + 1;
        *index == 0 || bytes <= USUAL_BYTES
    };
    let page: Vec<Value> = items.enumerate().take_while(fits).map(|(_, item)| item).collect();
    let next = offset + page.len();
    facts[field] = page.into();
    if next < total {
        facts["next_offset"] = next.into();
        facts["note"] = format!("Cut: {} more {field}. Call list again with offset {next}.", total - next).into();
    }
}

/// The facts but for the processes, and those.
fn describe<'a>(registry: &Registry, record: &Record, info: &'a JobInfo, bytes: usize) -> (Value, Vec<&'a Member>) {
    let members = own_members(info);
    let ports: BTreeSet<u16> = members.iter().flat_map(|member| &member.ports).copied().collect();
    let is_enclosing = registry.enclosing().iter().any(|outer| outer.job() == record.job());
    let mut facts = answer::job(record);
    facts["command"] = command(&info.argv, bytes).into();
    facts["age_seconds"] = (info.age_ms / 1000).into();
    facts["restarts"] = json!(Some(info.generation - 1).filter(|&restarts| restarts > 0));
    facts["listening"] = some_ports(ports);
    facts["lost_listener"] = json!(info.lost_listener.as_deref().map(|listener| clip(listener, 200)));
    facts["terminal"] = json!(record.header.window.map(|_| true));
    facts["holds_this_client"] = json!(is_enclosing.then_some(true));
    facts["process_count"] = members.len().into();
    (facts, members)
}

/// Without the jobs that are nested in this one. They are listed by themselves, or are another workspace's.
fn own_members(info: &JobInfo) -> Vec<&Member> {
    let mut nested = BTreeSet::new();
    let is_own = |member: &&Member| {
        let holds_a_job = role::is_tenure(&member.name) && !role::is(&member.name, role::FRONT);
        !((holds_a_job || nested.contains(&member.ppid)) && nested.insert(member.pid))
    };
    info.processes.iter().filter(is_own).collect()
}

fn process(member: &Member, bytes: usize) -> Value {
    let argv = if member.argv.is_empty() { std::slice::from_ref(&member.name) } else { &member.argv };
    json!({
        "pid": member.pid, "ppid": member.ppid, "command": command(argv, bytes), "cpu_ms": member.cpu_ms,
        "memory_kb": member.rss_bytes >> 10, "listening": some_ports(member.ports.iter().copied()),
    })
}

fn some_ports(ports: impl IntoIterator<Item = u16>) -> Value {
    json!(Some(ports.into_iter().take(MAX_PORTS).collect::<Vec<_>>()).filter(|ports| !ports.is_empty()))
}

fn command(argv: &[Text], bytes: usize) -> String {
    clip(argv.iter().take(bytes).map(Text::to_string).collect::<Vec<_>>().join(" ").trim_end(), bytes)
}
