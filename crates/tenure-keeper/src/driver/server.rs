//! `tenure signal`. The signal is meant for the job's server, which may be several [wrappers](crate::wrapper) below the
//! leader.

use tenure_os::habits::Disposition;
use tenure_os::procfs::Stat;
use tenure_proto::{Code, Error, Pid, Result, Signal, Spec};

use super::members::send;
use crate::ground::{Ground, Member};
use crate::tree::Tree;
use crate::wrapper::{MOST_WRAPPERS, Wrapper, disposition, is_heeded_below, traps};

pub fn signal(tree: &mut Tree, leaders: &[Pid], spec: &Spec, signal: Signal) -> Result<()> {
    // Where the kernel does not say what a shell catches, the text of the one that `-c` adds still does.
    let may_trap = spec.shell.as_ref().is_none_or(|text| text.as_bytes().windows(4).any(|word| word == b"trap"));
    let leaders: Vec<Member> = tree.only(leaders).into_iter().filter_map(|pid| tree.claim(pid, None)).collect();
    if leaders.is_empty() {
        return Err(Error::new(Code::NotRunning, "the job's leader has exited"));
    }
    let mut search = Search { tree, signal, targets: Vec::new() };
    for leader in leaders {
        search.descend(leader, may_trap, 0);
    }
    // A shell that saw its command die first would go on to the next. One that ran first would see it stopped.
    if signal != Signal::CONT {
        search.targets.reverse();
    }
    search.targets.iter().map(|target| send(target, signal)).fold(Ok(()), Result::and)
}

struct Search<'a> {
    tree: &'a mut Tree,
    signal: Signal,
    /// Each after those below it.
    targets: Vec<Member>,
}

impl Search<'_> {
    /// Gives whether the signal means something to the server, which then gets it alone. Otherwise its wrappers get it
    /// too, and so end or stop with it.
    fn descend(&mut self, member: Member, may_trap: bool, depth: usize) -> bool {
        let wrapper = Wrapper::of(&member.stat).filter(|_| depth < MOST_WRAPPERS);
        let below = match wrapper {
            Some(wrapper) => self.below(wrapper, &member, may_trap),
            None if depth < MOST_WRAPPERS => self.below_stranger(&member),
            None => Vec::new(),
        };
        if below.is_empty() {
            let is_heeded = self.is_heeded(&member.stat);
            self.targets.push(member);
            return is_heeded;
        }
        let mut is_heeded = false;
        for child in below {
            is_heeded |= self.descend(child, true, depth + 1);
        }
        // A shell takes INT along with its command, as it does from a terminal. npm would pass it on a second time.
        let is_for_wrapper = match (wrapper, self.signal) {
            (Some(Wrapper::Npm), Signal::INT | Signal::TERM) | (Some(Wrapper::Make), Signal::TERM) => false,
            (_, Signal::INT) => true,
            _ => !is_heeded,
        };
        self.targets.extend(is_for_wrapper.then_some(member));
        is_heeded
    }

    fn is_heeded(&self, process: &Stat) -> bool {
        !matches!(self.signal, Signal::KILL | Signal::STOP | Signal::CONT)
            && disposition(process, self.signal) != Some(Disposition::Default)
    }

    fn children(&mut self, member: &Member) -> Vec<Member> {
        let pids = self.tree.children(&member.stat);
        let mut children: Vec<Member> = pids.into_iter().filter_map(|pid| self.tree.claim(pid, Some(member))).collect();
        children.retain(|child| child.stat.is_alive());
        children
    }

    /// Any program that would only die of a reload signal, as `flock` would, stands for an only child that takes it.
    fn below_stranger(&mut self, member: &Member) -> Vec<Member> {
        if !matches!(self.signal, Signal::HUP | Signal::USR1 | Signal::USR2) || self.is_heeded(&member.stat) {
            return Vec::new();
        }
        let children = self.children(member);
        let is_server = matches!(&children[..], [only] if is_heeded_below(&only.stat, &[self.signal], 0));
        if is_server { children } else { Vec::new() }
    }

    /// The commands that a wrapper stands for. None if the signal is for a trap of its own.
    fn below(&mut self, wrapper: Wrapper, member: &Member, may_trap: bool) -> Vec<Member> {
        let mut children = self.children(member);
        let stats: Vec<Stat> = children.iter().map(|child| child.stat.clone()).collect();
        let foreground = wrapper.foreground(&member.stat, &stats);
        let is_trapped = match disposition(&member.stat, self.signal) {
            _ if !wrapper.is_shell() || !may_trap => false,
            // For the sake of an EXIT trap, bash catches every fatal signal, even one that nobody would trap.
            Some(Disposition::Caught) if disposition(&member.stat, Signal::VTALRM) == Some(Disposition::Caught) => {
                !foreground.iter().any(|child| is_heeded_below(child, &[self.signal], 0))
            }
            Some(Disposition::Caught) => self.signal != Signal::INT || foreground.is_empty(),
            Some(Disposition::Ignored) => foreground.is_empty() && traps(&member.stat),
            Some(Disposition::Default | Disposition::Blocked) => false,
            None => true,
        };
        let heeding: Vec<&Stat> = stats.iter().filter(|child| self.is_heeded(child)).collect();
        let chosen = [foreground, heeding].into_iter().find(|some| !some.is_empty());
        // With nothing else to go by, it may be waiting for any child. One that is at work waits for none.
        let may_wait = !matches!(member.stat.state, b'R' | b'D');
        let is_chosen = |pid| chosen.as_ref().map_or(may_wait, |chosen| chosen.iter().any(|stat| stat.pid == pid));
        children.retain(|child| !is_trapped && is_chosen(child.stat.pid));
        children
    }
}
