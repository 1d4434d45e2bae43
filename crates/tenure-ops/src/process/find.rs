//! `find`

use std::path::PathBuf;

use tenure_os::procfs::{self, Stat};
use tenure_os::{hides_processes, me};
use tenure_proto::process::{Found, Presence, ProcessInfo, Selectors, Why};
use tenure_proto::record::Machine;
use tenure_proto::{Context, JobId, Parent, Result, Text, Token};
use tenure_store::{Record, workspace};

use super::super::registry::Registry;
use super::Setback;
use super::scan::{Conclusion, Match, Query, search};
use super::target::{Target, token_machine};
use super::view::Proc;

/// The processes for which every selector holds. Signals nothing.
pub fn find(selectors: &Selectors) -> Result<Found> {
    tenure_os::capabilities::PROCESS_TOKENS.require("find")?;
    selectors.validate()?;
    let here = token_machine()?;
    let query = query(selectors)?;
    let mut conclusion = search(&Proc, &query).system("cannot read /proc")?;
    if query.expects_refusals
        && let Some(setback) = blind_spot(&query, &conclusion)
    {
        (conclusion.result, conclusion.setback) = (Presence::Unknown, Some(setback));
    }
    // Afterwards: a parent that has its pid now has had it throughout.
    if let Some(Parent::Token(token)) = &selectors.parent
        && let Err(setback) = Target::prove(token, &here)
    {
        let gone = || Setback::new(Why::ParentGone, format!("the parent (pid {}) has exited", token.who.pid));
        let (result, setback) =
            if setback.is_gone() { (Presence::Absent, gone()) } else { (Presence::Unknown, setback) };
        conclusion = Conclusion { result, setback: Some(setback), matches: Vec::new() };
    }
    let Conclusion { result, setback, matches } = conclusion;
    let (reason, detail) = setback.map(|setback| (setback.why, setback.detail)).unzip();
    Ok(Found { result, reason, detail, processes: describe(matches, &here) })
}

fn query(selectors: &Selectors) -> Result<Query> {
    let has_pattern = selectors.argv_contains.is_some() || selectors.exe.is_some();
    // A pid or a port means whoever has it.
    let is_exact = !has_pattern && (selectors.pid.is_some() || selectors.port.is_some());
    let callers = || procfs::ancestors().iter().map(|ancestor| ancestor.pid).chain([me::pid()]).collect();
    Ok(Query {
        pid: selectors.pid,
        port: selectors.port,
        argv_contains: selectors.argv_contains.clone(),
        exe: selectors.exe.as_ref().map(programs).transpose()?.unwrap_or_default(),
        // Other users' programs cannot be read, so every answer would be `unknown`.
        uid: selectors.uid.or(Some(me::uid()).filter(|&uid| uid != 0 && selectors.exe.is_some())),
        parent: selectors.parent.as_ref().map(Parent::pid),
        exempt: if is_exact { Default::default() } else { callers() },
        skips_tenure: !is_exact,
        expects_refusals: hides_processes(),
    })
}

/// What the kernel may call the program. It follows links, so `python3` runs as `python3.13`.
fn programs(exe: &Text) -> Result<Vec<PathBuf>> {
    let path = if exe.as_bytes().contains(&b'/') {
        Some(exe.as_path().to_owned())
    } else {
        let directories = std::env::var_os("PATH").unwrap_or_default();
        std::env::split_paths(&directories).map(|directory| directory.join(exe.as_path())).find(|path| path.is_file())
    };
    let resolved = path.map(|path| workspace::canonical(&path)).transpose()?;
    Ok([exe.as_path().to_owned()].into_iter().chain(resolved).collect())
}

/// Where `/proc` hides processes, whether one of them could change the answer.
fn blind_spot(query: &Query, conclusion: &Conclusion) -> Option<Setback> {
    let is_conclusive = matches!(conclusion.result, Presence::Found | Presence::Absent);
    // A hidden process may share a listener with a holder that does not match.
    let is_no_match = conclusion.setback.as_ref().is_some_and(|setback| setback.why == Why::NoMatch);
    match query.pid {
        _ if !is_conclusive || (query.port.is_some() && !is_no_match) => None,
        Some(pid) => Target::at(pid).err().filter(|setback| !setback.is_gone()),
        None if query.uid == Some(me::uid()) => None,
        None => {
            Some(Setback::new(Why::Hidden, "/proc hides other users' processes; give --uid to look among your own"))
        }
    }
}

fn describe(matches: Vec<Match>, here: &Machine) -> Vec<ProcessInfo> {
    // The answer does not depend on the state directory, which need not even exist.
    let registry = if matches.is_empty() { None } else { Registry::read().ok() };
    let mut records = registry.map(|registry| registry.records).unwrap_or_default();
    records.retain(|record| record.is_live() && record.is_from(here));
    let info = |Match { stat, inode, uid, argv }| ProcessInfo {
        pid: stat.pid,
        token: Token::new(stat.identity(), inode, here),
        job: job_of(&stat, &records, here),
        start_ticks: stat.start_ticks,
        uid,
        argv,
        ppid: stat.parent,
        name: stat.name,
    };
    matches.into_iter().map(info).collect()
}

fn job_of(stat: &Stat, records: &[Record], here: &Machine) -> Option<JobId> {
    let parent = |child: &Stat| procfs::stat(child.parent).ok();
    // The bound is for a loop, which pids that are reused while we climb could make.
    let mut ancestors = std::iter::successors(records.first().and_then(|_| parent(stat)), parent).take(1 << 16);
    let held_by = |above: Stat| records.iter().find(|record| record.is_kept_by(above.identity(), here));
    ancestors.find_map(held_by).map(|record| record.job().clone())
}
