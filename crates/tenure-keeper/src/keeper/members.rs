//! Signals that are not part of a stop: `signal`, `pause` and `resume`.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::{Process, now, procfs};
use tenure_proto::{Code, Context, Error, Result, Signal};

use super::Keeper;
use crate::messages::{News, Note};
use crate::role;
use crate::round::{Ground, Member};

/// A member that has gone meanwhile is no failure.
fn send(member: &Member, signal: Signal) -> Result<()> {
    match member.process.send(signal) {
        Err(error) if procfs::is_gone(&error) => Ok(()),
        sent => sent.context(Code::System, || format!("cannot signal {} ({})", member.stat.name, member.stat.pid)),
    }
}

impl Keeper {
    /// Visits every live member, each parent before its children or after them, and says whether it has any.
    /// Gives the first failure.
    fn each_member(&mut self, parents_first: bool, mut visit: impl FnMut(&Member, bool) -> Result<()>) -> Result<()> {
        enum Task {
            Enter(tenure_proto::Pid, Option<Member>),
            Visit(Member, bool),
        }
        let mut stack: Vec<Task> = self.tree.roots().into_iter().map(|pid| Task::Enter(pid, None)).collect();
        let mut result = Ok(());
        while let Some(task) = stack.pop() {
            match task {
                Task::Visit(member, is_parent) => result = result.and(visit(&member, is_parent)),
                Task::Enter(pid, parent) => {
                    let member = self.tree.claim(pid, parent.as_ref());
                    let Some(member) = member.filter(|member| member.stat.is_alive()) else { continue };
                    let children = self.tree.children(&member.stat);
                    let is_parent = !children.is_empty();
                    let place = stack.len() + if parents_first { children.len() } else { 0 };
                    stack.extend(children.into_iter().map(|child| Task::Enter(child, Some(member.clone()))));
                    stack.insert(place, Task::Visit(member, is_parent));
                }
            }
        }
        result
    }

    pub(super) fn signal_leader(&self, signal: Signal) -> Result<()> {
        let leader = self.job.ladder.live_leader().and_then(Process::child);
        let leader = leader.ok_or_else(|| Error::new(Code::NotRunning, "the job's leader has exited"))?;
        leader.send(signal).system("cannot signal the leader")
    }

    /// Not a nested job's front, which would pass the signal on to a leader that gets it from us.
    pub(super) fn signal_members(&mut self, signal: Signal) -> Result<()> {
        self.each_member(
            true,
            |member, _| if role::is_tenure(&member.stat.name) { Ok(()) } else { send(member, signal) },
        )
    }

    /// One pass. It succeeds only if it found everyone frozen already, so the asker repeats it until then.
    ///
    /// Parents go first, so that none sees a child stop and moves on without it.
    pub(super) fn pause(&mut self, end_after: Option<Duration>) -> Result<()> {
        if self.is_stopping() {
            // If it may run again, the asker should catch it then.
            let code = if self.urgency.is_none() && self.again.is_some() { Code::Timeout } else { Code::NotRunning };
            return Err(Error::new(code, "it is stopping"));
        }
        let is_first_pass = !self.job.progress.is_paused;
        self.set_paused(true);
        self.pause_ends_at = end_after.map(|span| now() + span);
        if let Some(frozen) = self.freeze_cgroup() {
            return frozen;
        }
        let mut were_stopped = BTreeSet::new();
        let deadline = now() + Duration::from_secs(1);
        let frozen = self.each_member(true, |member, is_parent| {
            let stat = &member.stat;
            if stat.is_stopped() {
                were_stopped.insert(stat.identity());
                return Ok(());
            }
            send(member, Signal::STOP)?;
            // Until it has had the CPU, a parent in `wait` can still come back with the news of its child's stop.
            let is_running = |stat: procfs::Stat| matches!(stat.state, b'R' | b'S');
            while is_parent && now() < deadline && member.process.stat().is_ok_and(is_running) {
                std::thread::sleep(Duration::from_micros(100));
            }
            // One that waits in the kernel, as a parent does in `vfork`, stops before it runs another instruction.
            let is_held = !is_first_pass && (stat.is_uninterruptible() || stat.state == b'Z');
            if is_held {
                Ok(())
            } else {
                Err(Error::new(Code::Timeout, format!("{} ({}) did not stop", stat.name, stat.pid)))
            }
        });
        if is_first_pass {
            self.were_stopped = were_stopped;
        }
        frozen
    }

    /// Children go first, for the same reason. Those that were stopped before the pause stay so.
    pub(super) fn resume(&mut self) -> Result<()> {
        if !self.job.progress.is_paused {
            return Ok(());
        }
        let were_stopped = std::mem::take(&mut self.were_stopped);
        let thaw = |member: &Member, _| {
            if were_stopped.contains(&member.stat.identity()) { Ok(()) } else { send(member, Signal::CONT) }
        };
        let resumed = match &self.job.limits.cgroup {
            Some(cgroup) => cgroup.thaw().system("cannot thaw its cgroup"),
            None => self.each_member(false, thaw),
        };
        self.pause_ends_at = None;
        self.set_paused(false);
        resumed
    }

    fn set_paused(&mut self, is_paused: bool) {
        if self.job.progress.is_paused != is_paused {
            self.note(Note::Paused(is_paused));
            self.above.flush_notes();
            self.tell_service(&News::Paused(is_paused));
        }
    }
}
