//! `leaks --kill`

use std::time::Duration;

use tenure_keeper::recovery::scan::{Scan, stop_all};
use tenure_os::Process;
use tenure_os::capabilities::ORPHANS;
use tenure_proto::leaks::{Fate, LeaksEnded, TreeEnded};
use tenure_proto::process::Why;
use tenure_proto::{Context, Identity, Policy, Result, Span, Token};

use super::survey::Survey;
use crate::process::Setback;
use crate::process::target::Target;

/// A tree that the user has chosen to end.
pub struct Pick {
    pub token: Token,
    /// The user has been told that it may be wanted.
    pub despite_doubt: bool,
}

/// An orphan that may be ended.
struct Pinned {
    process: Process,
    who: Identity,
    label: String,
}

/// Climbs the ladder for each token's process and its descendants, side by side.
pub fn end(picks: &[Pick], grace: Option<Duration>) -> Result<LeaksEnded> {
    ORPHANS.require("leaks")?;
    let survey = Survey::new()?;
    let distinct = picks.iter().enumerate().filter(|(at, pick)| picks[..*at].iter().all(|it| it.token != pick.token));
    let picked: Vec<_> = distinct.map(|(_, pick)| (pick.token.who.pid, pin(pick, &survey))).collect();

    let policy = grace.map_or_else(Policy::default, |grace| Policy { grace: Span(grace), ..Policy::default() });
    let mut scans = Vec::new();
    for orphan in picked.iter().filter_map(|(_, pinned)| pinned.as_ref().ok()) {
        // The scan pins the pid again. That is the same process only while the first pin's still exists.
        let scan = Scan::new(&policy, |stat, _| stat.identity() == orphan.who && orphan.process.exists());
        scans.push(scan.with_descendants());
    }
    stop_all(&mut scans).system("cannot read /proc")?;

    let mut scans = scans.iter();
    let mut trees = Vec::new();
    for (pid, pinned) in &picked {
        trees.push(match pinned {
            Ok(orphan) => outcome(orphan, scans.next().expect("each pinned orphan has a scan")),
            Err(setback) => TreeEnded {
                pid: *pid,
                result: if setback.is_gone() { Fate::Gone } else { Fate::Refused },
                reason: Some(setback.why),
                detail: format!("{}; nothing was signalled", setback.detail),
                signalled: Vec::new(),
                survivors: Vec::new(),
            },
        });
    }
    Ok(LeaksEnded { trees })
}

/// The tree is judged afresh: since it was listed, it may have got a terminal, an agent or a doubt.
fn pin(Pick { token, despite_doubt }: &Pick, survey: &Survey) -> Result<Pinned, Setback> {
    let Target { process, stat, .. } = Target::prove(token, &survey.here)?;
    let label = format!("{} (pid {})", stat.name, stat.pid);
    let Some(process) = process else {
        let detail =
            format!("{label} can be reached safely only with a pidfd, and there is none here (see `tenure doctor`)");
        return Err(Setback::new(Why::NoPidfd, detail));
    };
    match survey.examine(&stat, true) {
        Ok(Some(tree)) if tree.doubt.is_some() && !despite_doubt => {
            Err(Setback::new(Why::Protected, format!("{label} may be wanted, and `tenure leaks --all` says why")))
        }
        Ok(Some(_)) => Ok(Pinned { process, who: stat.identity(), label }),
        _ if process.has_exited() => Err(Setback::new(Why::Exited, format!("{label} has exited"))),
        Ok(None) => {
            let why = "it has a parent, a job or a terminal, or is a service or a tool like tmux";
            Err(Setback::new(Why::Protected, format!("{label} is never a leak: {why}")))
        }
        Err(error) => Err(Setback::unreadable(&label, &error)),
    }
}

fn outcome(Pinned { process, label, .. }: &Pinned, scan: &Scan<'_>) -> TreeEnded {
    let (signalled, survivors) = (scan.signalled(), scan.survivors().to_vec());
    let left: Vec<String> = survivors.iter().map(|one| format!("{} ({}, {})", one.name, one.pid, one.reason)).collect();
    let (result, detail) = match signalled.len() {
        _ if !left.is_empty() => (Fate::Survivors, format!("{label}: still there: {}", left.join(", "))),
        _ if !process.has_exited() => (Fate::Survivors, format!("{label} is still there")),
        0 | 1 => (Fate::Ended, label.clone()),
        count => (Fate::Ended, format!("{label} and {} more", count - 1)),
    };
    TreeEnded { pid: process.pid(), result, reason: None, detail, signalled, survivors }
}
