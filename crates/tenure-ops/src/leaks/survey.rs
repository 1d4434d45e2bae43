//! One scan of the machine, and the verdict on each orphan in it.
//!
//! The cheap questions come first, so that a process with no evidence against it costs a few system calls.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;

use tenure_keeper::role;
use tenure_os::capabilities::ORPHANS_LEAVE_KEEPER;
use tenure_os::me;
use tenure_os::ports::Network;
use tenure_os::procfs::{self, Family, Stat, Table};
use tenure_os::surroundings::{self, Environment, Peers, Ties, Unit};
use tenure_proto::leaks::{Doubt, Evidence, Tree, TreeMember};
use tenure_proto::record::Machine;
use tenure_proto::{Context, Pid, Result, Text};

use super::agents::{self, Trace, agent_named};
use super::doubts::Company;
use super::places::{Place, Places};
use super::wanted;
use crate::pipeline::Pipeline;
use crate::process::target::{Target, token_machine};
use crate::registry::Registry;

pub struct Survey {
    pub table: Table,
    pub here: Machine,
    family: Family,
    /// Only where a job's orphans are below no keeper.
    pub registry: Option<Registry>,
    pipeline: RefCell<Pipeline>,
    places: Places,
    peers: Peers,
    /// The port of each listening socket.
    ports: OnceCell<BTreeMap<u64, u16>>,
    pub company: OnceCell<Company>,
    /// Whether each parent adopts orphans, and how.
    reapers: RefCell<BTreeMap<Pid, Option<Reaper>>>,
}

#[derive(Clone, Copy)]
struct Reaper {
    is_supervisor: bool,
    /// The one command that it was started to run.
    command: Option<Pid>,
}

struct Member<'a> {
    stat: &'a Stat,
    argv: Vec<Text>,
    ports: Vec<u16>,
    ties: Ties,
}

/// An orphan, and what is known of where it came from.
pub struct Orphan<'a> {
    pub stat: &'a Stat,
    pub place: Place,
    pub environment: Environment,
    traces: Vec<Trace>,
}

impl Survey {
    pub fn new() -> Result<Self> {
        let here = token_machine()?;
        let mut table = procfs::scan().system("cannot read /proc")?;
        table.retain(|_, process| process.is_alive());
        let callers: Vec<Stat> = procfs::stat(me::pid()).into_iter().chain(procfs::ancestors()).collect();
        Ok(Self {
            here,
            family: Family::of(table.values()),
            table,
            registry: ORPHANS_LEAVE_KEEPER.then(Registry::read).transpose()?,
            pipeline: Pipeline::new(&callers).into(),
            places: Places::default(),
            peers: Peers::default(),
            ports: OnceCell::new(),
            company: OnceCell::new(),
            reapers: RefCell::default(),
        })
    }

    /// The tree that starts at this process, if it is a leak or, with `all`, any orphan that may be listed.
    pub fn examine(&self, stat: &Stat, all: bool) -> io::Result<Option<Tree>> {
        let Some((parent, reaper)) = self.reaper_of(stat) else { return Ok(None) };
        if reaper.command == Some(stat.pid) || self.is_in_job(stat) {
            return Ok(None);
        }
        let is_ours = |process: &Stat| procfs::uid(process.pid) == Some(me::uid());
        let mut orphan = match self.read(stat) {
            // Key agents forbid it on purpose.
            Err(_) if !is_ours(stat) || wanted::protects_tree(&stat.name, &procfs::argv(stat)) => return Ok(None),
            orphan => orphan?,
        };
        let may_have_evidence =
            orphan.place.worktree.is_some() || !orphan.traces.is_empty() || !orphan.environment.is_whole();
        if !all && (!may_have_evidence || orphan.traces.iter().any(|trace| self.doubt_about(trace, stat).is_some())) {
            return Ok(None);
        }
        if !is_ours(stat) || surroundings::is_in_other_pid_namespace(stat) {
            return Ok(None);
        }
        let members = self.members(stat)?;
        let is_foreign = |process: &Stat| !is_ours(process) && procfs::stat(process.pid).is_ok();
        if self.is_wanted(&members) || members[1..].iter().any(|member| is_foreign(member.stat)) {
            return Ok(None);
        }
        if !orphan.environment.is_whole() {
            orphan.traces.extend(members[0].ties.output.as_deref().and_then(agents::trace_in_output));
        }
        let is_managed = match surroundings::unit(stat, &orphan.environment) {
            Unit::Service => return Ok(None),
            unit => unit == Unit::Shared || reaper.is_supervisor,
        };
        // A child starts in its parent's session, and can only leave that for one of its own.
        let may_be_parents = stat.session == parent.session || (stat.session == stat.pid && is_managed);
        if may_be_parents && !self.came_by_way_of_agent(&orphan, parent) {
            return Ok(None);
        }
        Ok(self.describe(orphan, members).filter(|tree| all || tree.leak))
    }

    fn reaper_of(&self, child: &Stat) -> Option<(&Stat, Reaper)> {
        let parent = self.table.get(&child.parent);
        let judge = || {
            let parent = parent.filter(|parent| parent.pid == 1 || wanted::is_subreaper(&parent.name))?;
            let children = self.family.children(parent).into_iter().filter_map(|pid| self.table.get(&pid));
            let oldest = children.min_by_key(|child| child.start_ticks).map(|child| child.pid);
            Some(Reaper {
                is_supervisor: wanted::is_supervisor(&parent.name, &procfs::argv(parent)),
                command: oldest.filter(|_| wanted::is_init_wrapper(&parent.name)),
            })
        };
        parent.zip(*self.reapers.borrow_mut().entry(child.parent).or_insert_with(judge))
    }

    /// By its mark it is in a job, live or crashed, of whichever state directory. A subreaper can itself be in one.
    fn is_in_job(&self, process: &Stat) -> bool {
        let mut records = self.registry.iter().flat_map(|registry| &registry.records);
        process.mark.is_some()
            || records.any(|record| record.roots(&self.here).contains(&process.identity()))
            || procfs::lineage(process, &self.table).any(|above| role::is_tenure(&above.name))
    }

    fn read<'a>(&self, stat: &'a Stat) -> io::Result<Orphan<'a>> {
        let (place, environment) = (self.places.of(stat)?, surroundings::environment(stat)?);
        Ok(Orphan { stat, place, traces: self.own_traces(&environment, stat), environment })
    }

    /// The orphan first. Fails if its own descriptors cannot be read.
    fn members<'a>(&'a self, orphan: &'a Stat) -> io::Result<Vec<Member<'a>>> {
        let (mut members, mut stack) = (Vec::new(), vec![orphan]);
        // The bound is for a loop, which pids that were reused during the scan could make.
        while let Some(stat) = stack.pop().filter(|_| members.len() < self.table.len()) {
            let sockets = match procfs::sockets(stat) {
                Err(error) if members.is_empty() => return Err(error),
                sockets => sockets.unwrap_or_default(),
            };
            let mut ports: Vec<u16> = sockets.iter().filter_map(|socket| self.ports().get(socket).copied()).collect();
            ports.sort_unstable();
            ports.dedup();
            members.push(Member { stat, argv: procfs::argv(stat), ports, ties: self.peers.ties(stat, &sockets) });
            stack.extend(self.family.children(stat).iter().rev().filter_map(|child| self.table.get(child)));
        }
        Ok(members)
    }

    fn is_wanted<'a>(&'a self, members: &[Member<'a>]) -> bool {
        // A headless browser's helpers lack its flag. It says nothing of the program above it, or of another browser.
        let headless: Vec<Pid> =
            members.iter().filter(|member| wanted::is_headless(&member.argv)).map(|member| member.stat.pid).collect();
        let is_headless = |stat| procfs::lineage(stat, &self.table).any(|above| headless.contains(&above.pid));
        let protects = |Member { stat, argv, ties, .. }: &Member<'a>| {
            stat.has_terminal
                || ties.has_terminal
                || ((ties.has_window || wanted::is_browser(&stat.name, argv)) && !is_headless(stat))
                || stat.pid == me::pid()
                || role::is_tenure(&stat.name)
                || agent_named(&stat.name, argv).is_some()
                || wanted::protects_tree(&stat.name, argv)
                || surroundings::has_other_mounts(stat)
                || self.pipeline.borrow_mut().has(stat, &self.table)
        };
        wanted::protects_own_tree(&members[0].stat.name, &members[0].argv) || members.iter().any(protects)
    }

    /// It has a trace that its parent did not give it.
    fn came_by_way_of_agent(&self, orphan: &Orphan<'_>, parent: &Stat) -> bool {
        // Root's init is closed to us, and no agent of ours started that.
        let given = || agents::traces(&surroundings::environment(parent).unwrap_or_default());
        orphan.traces.iter().any(|trace| !given().contains(trace))
    }

    /// `None` if it has exited, or if its pid has changed hands since the scan.
    fn describe(&self, orphan: Orphan<'_>, members: Vec<Member<'_>>) -> Option<Tree> {
        let Orphan { stat, place, traces, .. } = &orphan;
        let mut ports: Vec<u16> = members.iter().flat_map(|member| member.ports.clone()).collect();
        ports.sort_unstable();
        ports.dedup();
        let has_client = members[0].ties.has_client;
        let agents_doubt = traces.iter().find_map(|trace| self.doubt_about(trace, stat));
        let is_agent_gone = !traces.is_empty() && agents_doubt.is_none();
        let serves = !ports.is_empty() || has_client == Some(false);
        let evidence = [
            (place.is_deleted, Evidence::DirectoryDeleted),
            (is_agent_gone, Evidence::AgentGone),
            (serves && place.worktree.is_some() && !place.is_deleted, Evidence::ServesFromWorktree),
        ];
        let evidence: Vec<Evidence> = evidence.into_iter().filter_map(|(holds, what)| holds.then_some(what)).collect();
        let doubt = agents_doubt
            .or_else(|| self.may_be_from_job(&orphan).then_some(Doubt::FromJob))
            .or((has_client == Some(true)).then_some(Doubt::ClientAlive))
            .or_else(|| traces.is_empty().then(|| self.doubt_without_trace(&orphan)).flatten())
            .or_else(|| members[1..].iter().find_map(|member| self.doubt_about_descendant(member.stat, traces)));
        // Last, so that all that was read was about the process that the token names.
        let target = Target::at(stat.pid).ok().filter(|target| target.stat.identity() == stat.identity())?;
        let process = |Member { stat, argv, ports, .. }: Member<'_>| TreeMember {
            pid: stat.pid,
            ppid: stat.parent,
            name: stat.name.clone(),
            argv,
            rss_bytes: stat.rss_bytes(),
            ports,
        };
        Some(Tree {
            leak: !evidence.is_empty() && doubt.is_none(),
            evidence,
            doubt,
            pid: stat.pid,
            token: target.token(&self.here),
            cwd: place.cwd.as_path().into(),
            worktree: place.worktree.as_deref().map(Text::from),
            worktree_deleted: place.is_deleted,
            agent: traces.iter().find(|trace| self.doubt_about(trace, stat) == agents_doubt).map(|trace| trace.agent),
            age_ms: stat.age().as_millis() as u64,
            rss_bytes: members.iter().map(|member| member.stat.rss_bytes()).sum(),
            ports,
            processes: members.into_iter().map(process).collect(),
        })
    }

    fn ports(&self) -> &BTreeMap<u64, u16> {
        let read = || Network::Ours.listeners().unwrap_or_default();
        self.ports.get_or_init(|| read().iter().map(|listener| (listener.inode, listener.address.port())).collect())
    }

    /// The directory that its shell was in.
    pub fn started_in(&self, tree: &Tree) -> Option<Text> {
        let environment = surroundings::environment(self.table.get(&tree.pid)?).ok()?;
        environment.get("PWD").map(Text::from_bytes).filter(|path| path.as_path().is_absolute())
    }
}
