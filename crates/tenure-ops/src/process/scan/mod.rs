//! Scanning until the answer can be trusted.
//!
//! Processes are born, change and exit while a scan reads them. So a scan goes back for those that it could not judge
//! and for those born meanwhile, and an answer needs two scans in a row that agree.

mod judge;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::time::Duration;

use judge::{Judge, Miss};
pub(super) use judge::{Match, Query};
use tenure_proto::Pid;
use tenure_proto::process::{Presence, Why};

use super::Setback;
use super::view::View;

const MOST_SCANS: usize = 6;
const MOST_LISTINGS: usize = 64;
/// A process in the middle of `exec` or `exit` cannot be read. These add up to about half a second.
const PAUSES_MS: [u64; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];

pub(super) struct Conclusion {
    pub result: Presence,
    pub setback: Option<Setback>,
    pub matches: Vec<Match>,
}

#[derive(Default)]
struct Scan {
    matches: Vec<Match>,
    /// Why there may be more matches.
    doubt: Option<Setback>,
    listeners: Vec<u64>,
    /// The listeners that nobody was seen to hold.
    unheld: Vec<u64>,
    /// Who may match, by sharing a listener with a holder that does not.
    unread: Option<Setback>,
}

pub(super) fn search(view: &impl View, query: &Query) -> io::Result<Conclusion> {
    let mut last = scan(view, query)?;
    for pause in &PAUSES_MS[..MOST_SCANS - 1] {
        // A doubt has outlasted its retries, and only two matches would make it moot.
        if last.doubt.is_some() && last.matches.len() < 2 {
            break;
        }
        if !last.unheld.is_empty() {
            // An exiting process drops its descriptors a moment before its sockets close.
            view.pause(Duration::from_millis(50 + pause));
        }
        let next = scan(view, query)?;
        if let Some((result, setback)) = agreement(query, &last, &next) {
            return Ok(Conclusion { result, setback, matches: next.matches });
        }
        last = next;
    }
    let setback =
        last.doubt.unwrap_or_else(|| Setback::new(Why::Churn, "the matching processes kept changing; try again"));
    Ok(Conclusion { result: Presence::Unknown, setback: Some(setback), matches: last.matches })
}

/// What two scans in a row prove.
fn agreement(query: &Query, first: &Scan, second: &Scan) -> Option<(Presence, Option<Setback>)> {
    let answer = |result, why, detail: String| Some((result, Some(Setback::new(why, detail))));
    let lasting = second.matches.iter().filter(|one| first.matches.iter().any(|other| one.is(other))).count();
    let is_clean = |scan: &Scan| scan.doubt.is_none() && scan.unheld.is_empty() && scan.matches.len() == lasting;
    let is_unheld = first.unheld.iter().any(|inode| second.unheld.contains(inode));
    match (lasting, query.port) {
        (2.., _) => {
            answer(Presence::Ambiguous, Why::SeveralMatches, format!("{} processes match", second.matches.len()))
        }
        (_, Some(port)) if is_unheld => {
            answer(Presence::Unknown, Why::HolderUnreadable, format!("cannot see which process listens on port {port}"))
        }
        _ if !is_clean(first) || !is_clean(second) => None,
        (1, _) => Some((Presence::Found, None)),
        (0, Some(port)) if second.listeners.is_empty() => {
            answer(Presence::Absent, Why::NoListener, format!("nothing listens on port {port}"))
        }
        (0, _) if first.unread.is_some() != second.unread.is_some() => None,
        (0, _) if second.unread.is_some() => Some((Presence::Unknown, second.unread.clone())),
        (0, _) => answer(Presence::Absent, Why::NoMatch, "no process matches".into()),
    }
}

fn scan(view: &impl View, query: &Query) -> io::Result<Scan> {
    let listeners = query.port.map(|port| view.listeners(port)).transpose()?;
    if listeners.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Scan::default());
    }
    let mut judge =
        Judge { view, query, listeners: listeners.unwrap_or_default(), held: BTreeSet::new(), unread: None };
    let (mut scan, mut seen) = (Scan::default(), BTreeSet::new());
    // One that exited unjudged may have been a match, and have forked another since the listing.
    let mut listings = 0;
    while examine(&mut judge, view.pids()?.into_iter().filter(|&pid| seen.insert(pid)).collect(), &mut scan) {
        listings += 1;
        if listings == MOST_LISTINGS {
            scan.doubt = Some(Setback::new(Why::Churn, "processes kept exiting before they could be read"));
            break;
        }
    }
    scan.matches.sort_by_key(|one| one.stat.pid);
    scan.unheld = judge.listeners.iter().copied().filter(|inode| !judge.held.contains(inode)).collect();
    Ok(Scan { listeners: judge.listeners, unread: judge.unread, ..scan })
}

/// Judges these, retrying the doubtful. Returns whether another listing is called for.
fn examine<V: View>(judge: &mut Judge<'_, V>, mut pids: Vec<Pid>, scan: &mut Scan) -> bool {
    let (mut any_gone, mut pauses) = (false, PAUSES_MS.into_iter());
    loop {
        let mut doubts = Vec::new();
        // The newest first, since those are the likeliest to exit.
        for pid in pids.into_iter().rev() {
            match judge.judge(pid) {
                Ok(one) => scan.matches.push(one),
                Err(Miss::RuledOut) => {}
                Err(Miss::Gone) => any_gone = true,
                Err(Miss::Doubt(doubt)) => doubts.push((pid, doubt)),
            }
        }
        if doubts.is_empty() {
            return any_gone;
        }
        let Some(pause) = pauses.next() else {
            scan.doubt = doubts.pop().map(|(_, doubt)| doubt);
            return false;
        };
        judge.view.pause(Duration::from_millis(pause));
        pids = doubts.into_iter().map(|(pid, _)| pid).rev().collect();
    }
}
