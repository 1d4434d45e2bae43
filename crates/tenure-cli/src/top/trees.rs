//! The processes of the jobs that are on the screen, and of the other jobs in their workspaces.
//!
//! Each refresh reads only their `stat` files. Arguments and ports cost several times as much to read, so they are read
//! again only when the `stat` files show a change, and now and then in any case.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_os::now;
use tenure_os::procfs::{self, Family, Stat};
use tenure_proto::answer::{JobInfo, Member};
use tenure_proto::record::State;
use tenure_proto::{JobId, Moment, Pid, Text};

use crate::{listing, show};

/// A process can begin to listen without using a tick of CPU time or a page of memory.
const DESCRIBE_ANYWAY: Duration = Duration::from_secs(5);
/// CPU time comes in ticks, so a rate over less than this is noise.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(500);
/// For each job. The totals count them all.
const MAX_ROWS: usize = 10;

/// Of one process, or of a whole job.
#[derive(Default)]
pub struct Usage {
    /// Percent of one core. Unknown at first sight.
    pub cpu: Option<f64>,
    pub rss_bytes: u64,
    pub ports: BTreeSet<u16>,
}

pub struct Process {
    pub pid: Pid,
    pub age_ms: u64,
    pub usage: Usage,
    pub branch: String,
    pub command: String,
}

pub struct Tree {
    pub state: State,
    pub lost_listener: Option<String>,
    pub total: Usage,
    /// The first few.
    pub processes: Vec<Process>,
    pub count: usize,
    pub described_at: Moment,
    /// Only a sign of change, so it does no harm if the keeper's pid is another process's here.
    pulse: Vec<Stat>,
    cpu_ms: BTreeMap<Pid, u64>,
    looked_at: Moment,
    recorded: State,
}

#[derive(Default)]
pub struct Trees {
    known: BTreeMap<JobId, Tree>,
    describe_all_at: Moment,
}

/// Escaped, and no longer than a screen can be wide.
pub fn command(argv: &[Text], name: &Text) -> String {
    let start = |argument: &Text| Text::from_bytes(&argument.as_bytes()[..argument.as_bytes().len().min(1000)]);
    show::command(&argv.iter().take(200).map(start).collect::<Vec<_>>(), name).chars().take(1000).collect()
}

/// The keeper and all below it.
fn pulse(record: &Record, family: &Family) -> Vec<Stat> {
    let keeper =
        record.status.keeper.and_then(|keeper| procfs::stat(keeper.pid).ok().filter(|it| it.identity() == keeper));
    keeper.map(|keeper| [family.descendants(&keeper), vec![keeper]].concat()).unwrap_or_default()
}

impl Trees {
    pub fn get(&self, job: &JobId) -> Option<&Tree> {
        self.known.get(job)
    }

    /// Forgets the jobs that are out of sight.
    pub fn retain(&mut self, records: &[Record]) {
        self.known.retain(|job, _| records.iter().any(|record| record.job() == job));
    }

    /// Looks at the jobs that have just come into sight.
    pub fn meet(&mut self, listed: &[Record], watched: Range<usize>) {
        let new: Vec<&Record> =
            listed[watched].iter().filter(|record| !self.known.contains_key(record.job())).collect();
        self.sample(new, listed, true);
    }

    /// Gives whether a job has lost its keeper, which its record may not have told yet.
    pub fn look(&mut self, listed: &[Record], watched: Range<usize>) -> bool {
        let is_due = now() >= self.describe_all_at;
        if is_due {
            self.describe_all_at = now() + DESCRIBE_ANYWAY;
        }
        let is_ripe = |record: &&Record| {
            self.get(record.job())
                .is_none_or(|tree| tree.looked_at.until(now()) >= SHORTEST_INTERVAL || tree.recorded != record.state())
        };
        self.sample(listed[watched].iter().filter(is_ripe).collect(), listed, is_due)
    }

    fn sample(&mut self, records: Vec<&Record>, listed: &[Record], describes_all: bool) -> bool {
        let Some(Ok(family)) = (!records.is_empty()).then(Family::new) else { return false };
        let (mut changed, mut pulses, mut has_lost_keeper) = (Vec::new(), Vec::new(), false);
        for record in records {
            let (pulse, known) = (pulse(record, &family), self.known.get_mut(record.job()));
            has_lost_keeper |= pulse.is_empty() && known.as_ref().is_some_and(|tree| !tree.pulse.is_empty());
            // A crashed job has members and no pulse.
            let is_still = |tree: &Tree| tree.pulse == pulse && (tree.count == 0 || !pulse.is_empty());
            match known {
                Some(tree) if !describes_all && is_still(tree) && tree.recorded == record.state() => tree.rest(),
                _ => {
                    changed.push(record.clone());
                    pulses.push(pulse);
                }
            }
        }
        let mut described =
            if changed.is_empty() { Vec::new() } else { ops::describe_among(&changed, listed).unwrap_or_default() };
        listing::tidy(&mut described);
        for ((record, pulse), info) in changed.iter().zip(pulses).zip(described) {
            let tree = Tree::new(&info, record.state(), pulse, self.get(record.job()));
            self.known.insert(info.job, tree);
        }
        has_lost_keeper
    }
}

impl Tree {
    fn new(info: &JobInfo, recorded: State, pulse: Vec<Stat>, before: Option<&Self>) -> Self {
        let at = now();
        let rate = |member: &Member| {
            let before = before?;
            let interval_ms = before.looked_at.until(at).max(SHORTEST_INTERVAL).as_secs_f64() * 1000.0;
            // One that was not there before has used all its time since.
            let used = member.cpu_ms.saturating_sub(before.cpu_ms.get(&member.pid).copied().unwrap_or_default());
            Some(used as f64 * 100.0 / interval_ms)
        };
        let usage = |members: &[Member]| Usage {
            cpu: members.iter().map(rate).sum(),
            rss_bytes: members.iter().map(|member| member.rss_bytes).sum(),
            ports: members.iter().flat_map(|member| &member.ports).copied().collect(),
        };
        let process = |(member, branch): (&Member, String)| Process {
            pid: member.pid,
            age_ms: member.age_ms,
            usage: usage(std::slice::from_ref(member)),
            branch,
            command: command(&member.argv, &member.name),
        };
        let members = &info.processes;
        Self {
            state: info.state,
            lost_listener: info.lost_listener.clone(),
            total: usage(members),
            processes: members.iter().zip(show::branches(members)).take(MAX_ROWS).map(process).collect(),
            count: members.len(),
            described_at: at,
            pulse,
            cpu_ms: members.iter().map(|member| (member.pid, member.cpu_ms)).collect(),
            looked_at: at,
            recorded,
        }
    }

    /// Nothing has changed since the last look.
    fn rest(&mut self) {
        self.looked_at = now();
        let usages = self.processes.iter_mut().map(|process| &mut process.usage).chain([&mut self.total]);
        usages.for_each(|usage| usage.cpu = Some(0.0));
    }

    /// How many rows it takes below its job's. A job of one process needs none.
    pub fn rows(&self) -> usize {
        if self.count > 1 { self.count.min(MAX_ROWS + 1) } else { 0 }
    }
}
