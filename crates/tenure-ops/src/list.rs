//! `ls`

use std::collections::{BTreeMap, BTreeSet};

use tenure_keeper::recovery::{self, Namespaces};
use tenure_keeper::{lineage, role};
use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::procfs::{self, Family, Stat, Table};
use tenure_os::{me, ports};
use tenure_proto::answer::{JobInfo, Listing, Member};
use tenure_proto::record::{Machine, State};
use tenure_proto::{AgentJob, Context, Identity, Label, Pid, Result, Text};
use tenure_store::{Among, Record, workspace};

use super::registry::Registry;

/// Jobs of one workspace or of all, oldest first in each. Only those that have all of `labels`.
pub fn list(workspace: Option<&Text>, labels: &[Label], with_finished: bool) -> Result<Listing> {
    list_with(workspace, labels, with_finished, false)
}

/// As [`list`], for people: the members of a nested job that is listed too are left out of its outer jobs, and
/// named jobs that have [failed](super::failed()) are there. tenure's own calls of git are not.
pub fn list_briefly(workspace: Option<&Text>, labels: &[Label], with_finished: bool) -> Result<Listing> {
    list_with(workspace, labels, with_finished, true)
}

fn list_with(workspace: Option<&Text>, labels: &[Label], with_finished: bool, is_brief: bool) -> Result<Listing> {
    let workspace = workspace.map(workspace::parse).transpose()?;
    let registry = workspace.as_ref().map_or_else(Registry::read, Registry::of_workspace)?;
    let among = workspace.as_ref().map_or(Among::All, Among::workspace);
    if let Some(workspace) = &workspace {
        registry.check_for_slip(workspace)?;
    }
    let (mut records, mut warnings) = (registry.records.clone(), registry.warnings());
    for entry in if with_finished { registry.finished_among(among)? } else { Vec::new() } {
        match entry {
            Ok(record) if registry.records.iter().all(|seen| seen.job() != record.job()) => records.push(record),
            Ok(_) => {}
            Err(damage) => warnings.push(damage.to_string()),
        }
    }
    let failed = if is_brief && !with_finished { super::failed(workspace.as_ref())? } else { Vec::new() };
    let failed_jobs: BTreeSet<_> = failed.iter().map(|record| record.job().clone()).collect();
    records.retain(|record| !failed_jobs.contains(record.job()));
    records.extend(failed);
    records.retain(|record| workspace.as_ref().is_none_or(|wanted| record.header.workspace == *wanted));
    records.retain(|record| Label::all_in(labels, &record.header.labels));
    records.sort_by(|one, other| {
        (&one.header.workspace, one.header.created_ms).cmp(&(&other.header.workspace, other.header.created_ms))
    });
    let mut jobs = describe_among(&records, if is_brief { &records } else { &[] })?;
    let git_calls = records.iter().filter(|record| is_brief && super::is_own_git_call(record));
    let git_calls: BTreeSet<_> = git_calls.map(Record::job).collect();
    jobs.retain(|job| !git_calls.contains(&job.job));
    jobs.retain(|job| with_finished || job.state != State::Ended || failed_jobs.contains(&job.job));
    Ok(Listing { jobs, warnings })
}

/// The jobs as they are now, with their members.
pub fn describe(records: &[Record]) -> Result<Vec<JobInfo>> {
    describe_among(records, &[])
}

/// As [`describe`], without the members of any nested job that is among `listed`.
pub fn describe_among(records: &[Record], listed: &[Record]) -> Result<Vec<JobInfo>> {
    let look = || Ok(Inspector::new(me::machine()?, Family::new()?));
    let mut inspector = look().system("cannot read /proc")?;
    let keepers = listed.iter().filter(|record| record.is_live() && record.is_from(&inspector.here));
    inspector.listed_apart = keepers.filter_map(|record| record.status.keeper).collect();
    // An outer job is the older one, and looking at it first finds the members of all those inside it.
    let mut order: Vec<usize> = (0..records.len()).collect();
    order.sort_by_key(|&index| records[index].header.created_ms);
    let described: BTreeMap<_, _> = order.into_iter().map(|index| (index, inspector.job(&records[index]))).collect();
    let mut jobs: Vec<JobInfo> = described.into_values().collect();
    // A start that had lost both its mark and its environment did not know that it was nested.
    for (index, record) in records.iter().enumerate().filter(|(_, record)| record.header.parent_job.is_none()) {
        let Some(keeper) = record.status.keeper.filter(|_| !jobs[index].processes.is_empty()) else { continue };
        let holders = jobs.iter().filter(|outer| outer.processes.iter().any(|member| member.pid == keeper.pid));
        jobs[index].parent_job = holders.min_by_key(|outer| outer.processes.len()).map(|outer| outer.job.clone());
    }
    Ok(jobs)
}

/// The process that holds a live job, if it is in this PID namespace.
pub(super) fn keeper_of(record: &Record, here: &Machine) -> Option<Stat> {
    let keeper = record.status.keeper.filter(|_| record.is_live())?;
    procfs::stat(keeper.pid).ok().filter(|stat| record.is_kept_by(stat.identity(), here))
}

/// A keeper or guard has written its title over its arguments, and each byte left over would pass for an empty one.
fn arguments(stat: &Stat) -> Vec<Text> {
    let mut argv = procfs::argv(stat);
    if role::is_tenure(&stat.name) && !role::is(&stat.name, role::FRONT) {
        argv.truncate(argv.iter().rposition(|word| !word.is_empty()).map_or(0, |last| last + 1));
    }
    argv
}

/// Reads each thing that jobs share at most once, and only when a job needs it.
struct Inspector {
    here: Machine,
    family: Family,
    namespaces: Namespaces,
    table: Option<Table>,
    /// For each network namespace, the port of each listening socket.
    ports: BTreeMap<u64, BTreeMap<u64, u16>>,
    /// The children of every member so far. A member of a nested job is one of each outer job too.
    children: BTreeMap<Identity, Vec<Stat>>,
    described: BTreeMap<Identity, Member>,
    /// The keepers whose members are not to be repeated in their outer jobs.
    listed_apart: BTreeSet<Identity>,
}

impl Inspector {
    fn new(here: Machine, family: Family) -> Self {
        Self {
            here,
            family,
            namespaces: Namespaces::default(),
            table: None,
            ports: BTreeMap::new(),
            children: BTreeMap::new(),
            described: BTreeMap::new(),
            listed_apart: BTreeSet::new(),
        }
    }

    /// Each parent before its children.
    fn members(&mut self, keeper: &Stat, record: &Record) -> Vec<Stat> {
        if ORPHANS_LEAVE_KEEPER {
            return lineage::members(keeper, record, &self.family);
        }
        if !self.children.contains_key(&keeper.identity()) {
            let mut parents = BTreeMap::<Pid, Identity>::from([(keeper.pid, keeper.identity())]);
            self.children.insert(keeper.identity(), Vec::new());
            for member in lineage::members(keeper, record, &self.family) {
                let parent = parents.get(&member.parent).copied().unwrap_or(keeper.identity());
                parents.insert(member.pid, member.identity());
                self.children.insert(member.identity(), Vec::new());
                self.children.entry(parent).or_default().push(member);
            }
        }
        // Any member may be the one that listens.
        let is_left_out =
            |stat: &Stat| record.status.listener.is_none() && self.listed_apart.contains(&stat.identity());
        let below = |parent: &Stat| self.children.get(&parent.identity()).into_iter().flatten().rev();
        let (mut stack, mut found): (Vec<&Stat>, _) = (below(keeper).collect(), Vec::new());
        while let Some(member) = stack.pop() {
            stack.extend(below(member).filter(|_| !is_left_out(member)));
            found.push(member.clone());
        }
        found
    }

    fn job(&mut self, record: &Record) -> JobInfo {
        let state = match record.state() {
            State::Crashed if recovery::was_outlived(record, &self.namespaces) => State::Ended,
            state => state,
        };
        let members = match keeper_of(record, &self.here) {
            Some(keeper) => self.members(&keeper, record),
            None if state == State::Crashed && recovery::is_recoverable(record, &self.here) => self.marked(record),
            None => Vec::new(),
        };
        let header = record.header.clone();
        let mut processes: Vec<Member> = members.iter().map(|member| self.member(member)).collect();
        let lost_listener = super::service::lost_listener(record, &members, &processes);
        // Those of nested jobs, if they were needed to look for the listener.
        let apart = members.iter().filter(|member| self.listed_apart.contains(&member.identity()));
        let mut above: BTreeSet<Pid> = apart.map(|keeper| keeper.pid).collect();
        processes.retain(|member| {
            let is_nested = above.contains(&member.ppid);
            above.extend(is_nested.then_some(member.pid));
            !is_nested
        });
        JobInfo {
            job: header.job,
            name: header.name,
            workspace: header.workspace,
            parent_job: header.parent_job,
            state,
            argv: header.argv,
            directory: header.directory,
            labels: header.labels,
            agent: header.agent.map(|agent| AgentJob { process: None, ..*agent }),
            port: header.port,
            lost_listener,
            generation: record.status.generation.max(1),
            generations: record.status.generations.clone(),
            age_ms: tenure_os::wall_ms().saturating_sub(header.created_ms),
            processes,
            report: record.status.report.clone(),
        }
    }

    fn marked(&mut self, record: &Record) -> Vec<Stat> {
        let table = &*self.table.get_or_insert_with(|| procfs::scan().unwrap_or_default());
        let is_marked = |stat: &&Stat| {
            (stat.mark == record.header.mark || record.roots(&self.here).contains(&stat.identity())) && stat.is_alive()
        };
        let is_top = |stat: &&Stat| !procfs::lineage(stat, table).skip(1).any(|above| is_marked(&above));
        let tops = table.values().filter(is_marked).filter(is_top);
        tops.flat_map(|top| [top.clone()].into_iter().chain(self.family.descendants(top))).collect()
    }

    fn member(&mut self, stat: &Stat) -> Member {
        if let Some(known) = self.described.get(&stat.identity()) {
            return known.clone();
        }
        let member = Member {
            pid: stat.pid,
            ppid: stat.parent,
            name: stat.name.clone(),
            argv: arguments(stat).into(),
            ports: self.ports(stat).unwrap_or_default(),
            age_ms: stat.age().as_millis() as u64,
            cpu_ms: stat.cpu().as_millis() as u64,
            rss_bytes: stat.rss_bytes(),
        };
        self.described.entry(stat.identity()).or_insert(member).clone()
    }

    fn ports(&mut self, stat: &Stat) -> Option<Vec<u16>> {
        let sockets = procfs::sockets(stat).ok().filter(|sockets| !sockets.is_empty())?;
        let read = || {
            ports::listeners(stat.pid).ok().map(|all| all.iter().map(|one| (one.inode, one.address.port())).collect())
        };
        let listening = match self.ports.entry(ports::namespace(stat.pid).ok()?) {
            std::collections::btree_map::Entry::Occupied(known) => known.into_mut(),
            std::collections::btree_map::Entry::Vacant(unknown) => unknown.insert(read()?),
        };
        let mut found: Vec<u16> = sockets.iter().filter_map(|inode| listening.get(inode).copied()).collect();
        found.sort_unstable();
        found.dedup();
        Some(found)
    }
}
