//! Signals that are not part of a stop: `signal`, `pause` and `resume`.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::{Cgroup, Process, now, procfs};
use tenure_proto::{Code, Context, Error, Identity, Pid, Result, Signal};

use crate::ground::{Ground, Member};
use crate::ladder::Who;
use crate::role;
use crate::tree::Tree;

/// A member that has gone meanwhile is no failure.
pub fn send(member: &Member, signal: Signal) -> Result<()> {
    match member.process.send(signal) {
        Err(error) if procfs::is_gone(&error) => Ok(()),
        sent => sent.context(Code::System, || format!("cannot signal {} ({})", member.stat.name, member.stat.pid)),
    }
}

/// Visits every live member, each parent before its children or after them, and says whether it has any.
/// Gives the first failure.
fn each_member(tree: &mut Tree, parents_first: bool, mut visit: impl FnMut(&Member, bool) -> Result<()>) -> Result<()> {
    enum Task {
        Enter(Pid, Option<Member>),
        Visit(Member, bool),
    }
    let (mut stack, mut entered, mut result) = (Vec::new(), BTreeSet::new(), Ok(()));
    // A member whose parent exits meanwhile moves to the top, so that is listed again. Not for ever: they may be forking.
    let mut listings = 0..3;
    loop {
        if stack.is_empty() && listings.next().is_some() {
            stack.extend(
                tree.roots().into_iter().filter(|pid| !entered.contains(pid)).map(|pid| Task::Enter(pid, None)),
            );
        }
        let Some(task) = stack.pop() else { return result };
        match task {
            Task::Visit(member, is_parent) => result = result.and(visit(&member, is_parent)),
            Task::Enter(pid, parent) => {
                let member = tree.claim(pid, parent.as_ref());
                let Some(member) = member.filter(|member| member.stat.is_alive() && entered.insert(pid)) else {
                    continue;
                };
                let children = tree.children(&member.stat);
                let is_parent = !children.is_empty();
                let place = stack.len() + if parents_first { children.len() } else { 0 };
                stack.extend(children.into_iter().map(|child| Task::Enter(child, Some(member.clone()))));
                stack.insert(place, Task::Visit(member, is_parent));
            }
        }
    }
}

pub fn signal_leader(leader: Option<Who>, signal: Signal) -> Result<()> {
    let leader = leader.and_then(|leader| Process::child(leader.pid));
    let leader = leader.ok_or_else(|| Error::new(Code::NotRunning, "the job's leader has exited"))?;
    leader.send(signal).system("cannot signal the leader")
}

/// Not a nested job's front, which would pass the signal on to a leader that gets it from us.
pub fn signal_all(tree: &mut Tree, signal: Signal) -> Result<()> {
    each_member(tree, true, |member, _| if role::is_tenure(&member.stat.name) { Ok(()) } else { send(member, signal) })
}

#[derive(Default)]
pub struct Freezer {
    /// The members that were stopped before the pause, and stay so after it.
    were_stopped: BTreeSet<Identity>,
}

impl Freezer {
    /// One pass. It succeeds only if it found everyone frozen already, so the asker repeats it until then.
    ///
    /// Parents go first, so that none sees a child stop and moves on without it.
    pub fn freeze(&mut self, tree: &mut Tree, cgroup: Option<&Cgroup>, is_first_pass: bool) -> Result<()> {
        if let Some(cgroup) = cgroup {
            return freeze_cgroup(tree, cgroup);
        }
        let deadline = now() + Duration::from_secs(1);
        each_member(tree, true, |member, is_parent| {
            let stat = &member.stat;
            if stat.is_stopped() {
                self.were_stopped.extend(is_first_pass.then(|| stat.identity()));
                return Ok(());
            }
            send(member, Signal::STOP)?;
            // Until it has had the CPU, a parent in `wait` can still come back with the news of its child's stop.
            let is_running = |stat: procfs::Stat| matches!(stat.state, b'R' | b'S');
            while is_parent && now() < deadline && member.process.stat().is_ok_and(is_running) {
                std::thread::sleep(Duration::from_micros(100));
            }
            // One that waits in the kernel, as a parent does in `vfork`, stops before it runs another instruction.
            if !is_first_pass && (stat.is_uninterruptible() || stat.state == b'Z') {
                return Ok(());
            }
            Err(Error::new(Code::Timeout, format!("{} ({}) did not stop", stat.name, stat.pid)))
        })
    }

    /// Children go first, for the same reason.
    pub fn thaw(&mut self, tree: &mut Tree, cgroup: Option<&Cgroup>) -> Result<()> {
        if let Some(cgroup) = cgroup {
            return cgroup.thaw().system("cannot thaw its cgroup");
        }
        let were_stopped = std::mem::take(&mut self.were_stopped);
        each_member(tree, false, |member, _| {
            if were_stopped.contains(&member.stat.identity()) { Ok(()) } else { send(member, Signal::CONT) }
        })
    }
}

fn freeze_cgroup(tree: &Tree, cgroup: &Cgroup) -> Result<()> {
    if !cgroup.freeze().system("cannot freeze its cgroup")? {
        return Err(Error::new(Code::Timeout, "its cgroup did not freeze"));
    }
    match tree.members().iter().find(|member| cgroup.holds(member.pid).is_ok_and(|holds| !holds)) {
        Some(left) => Err(Error::new(Code::Unsupported, format!("{} ({}) has left its cgroup", left.name, left.pid))),
        None => Ok(()),
    }
}
