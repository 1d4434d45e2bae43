//! The other commands of the caller's pipeline, such as the `sort` of `tenure sweep . --kill | sort`.
//!
//! They are recognised by following the pipes. The process group would not do, because in a script it also has the
//! background jobs. The direction of a pipe matters: a process that merely inherited the caller's stdout is not in the
//! pipeline.

use std::collections::{BTreeMap, BTreeSet};

use tenure_os::me;
use tenure_os::procfs::{self, PipeEnd, Stat, Table};
use tenure_proto::{Identity, Pid};

pub struct Pipeline {
    /// The caller and its ancestors.
    callers: BTreeSet<Pid>,
    sessions: BTreeSet<Pid>,
    /// The pipes that a part writes to.
    fed: BTreeSet<u64>,
    /// The ancestors' write ends that were not passed down, each with that ancestor's parent. A shell keeps its stdout
    /// in one while a command is redirected. Only a sibling counts as the reader: a child would be one that it feeds.
    set_aside: BTreeSet<(u64, Pid)>,
    /// The pipes that lead to the caller's stdin.
    feeding: BTreeSet<u64>,
    /// Whether each process that was looked at is a part.
    known: BTreeMap<Identity, bool>,
}

impl Pipeline {
    pub fn new(callers: &[Stat]) -> Self {
        let (mut fed, mut set_aside, mut feeding) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        let own = callers.iter().filter(|caller| caller.pid == me::pid()).flat_map(procfs::pipe_ends);
        let own: BTreeSet<u64> = own.map(|end| end.pipe).collect();
        for caller in callers {
            for end in procfs::pipe_ends(caller) {
                match end.number {
                    0 if caller.pid == me::pid() => feeding.insert(end.pipe),
                    1 | 2 => fed.insert(end.pipe),
                    _ => end.writes && !own.contains(&end.pipe) && set_aside.insert((end.pipe, caller.parent)),
                };
            }
        }
        let (pids, sessions) = callers.iter().map(|caller| (caller.pid, caller.session)).unzip();
        Self { callers: pids, sessions, fed, set_aside, feeding, known: BTreeMap::new() }
    }

    pub fn has(&mut self, process: &Stat, table: &Table) -> bool {
        if !self.is_near(process) {
            return false;
        }
        if !self.known.contains_key(&process.identity()) {
            self.trace(table);
        }
        self.known.get(&process.identity()) == Some(&true)
    }

    fn is_near(&self, process: &Stat) -> bool {
        let has_pipes = !(self.fed.is_empty() && self.set_aside.is_empty() && self.feeding.is_empty());
        has_pipes && self.sessions.contains(&process.session) && !self.callers.contains(&process.pid)
    }

    /// Any descriptor counts, since a command that the shell has only just forked has not moved its ends to 0 and 1 yet.
    fn trace(&mut self, table: &Table) {
        let near = table.values().filter(|process| self.is_near(process));
        let mut others: Vec<(&Stat, Vec<PipeEnd>)> =
            near.map(|process| (process, procfs::pipe_ends(process))).collect();
        loop {
            let before = others.len();
            others.retain(|(process, ends)| {
                let pipes = |writes| ends.iter().filter(move |end| end.writes == writes).map(|end| end.pipe);
                let is_after = pipes(false)
                    .any(|pipe| self.fed.contains(&pipe) || self.set_aside.contains(&(pipe, process.parent)));
                let is_before = pipes(true).any(|pipe| self.feeding.contains(&pipe));
                if is_after {
                    self.fed.extend(pipes(true));
                } else if is_before {
                    self.feeding.extend(ends.iter().filter(|end| end.number == 0).map(|end| end.pipe));
                }
                *self.known.entry(process.identity()).or_default() |= is_after || is_before;
                !(is_after || is_before)
            });
            if others.len() == before {
                return;
            }
        }
    }
}
