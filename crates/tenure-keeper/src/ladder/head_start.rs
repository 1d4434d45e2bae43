//! Which members get the head start. In a stop the leader is signalled before the others, so that a server has time to
//! end its own workers.
//!
//! If the leader is a [wrapper](crate::wrapper), the head start passes down to its children. When a wrapper dies, its
//! children are at the top of the job, and are signalled next. When it survives, the head start passes to those
//! children that the wrapper will not signal itself.

use std::collections::BTreeSet;

use tenure_proto::{Exit, Pid};

use super::who::Who;

/// What a member is like, as far as its head start goes. The default is a member that dies of TERM.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Habits {
    /// Also if that cannot be found out.
    pub catches_stop_signal: bool,
    /// Present for a shell or `npm`: the children that it will leave unasked.
    pub wraps: Option<Vec<Who>>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct HeadStart {
    /// The live leader, or its live successors. Each is a child that has not been reaped.
    pub leaders: Vec<Pid>,
    /// Once there is no leader, whether the topmost members have what is left of it.
    pub is_passed_down: bool,
    /// Members below a live wrapper that have it too.
    heirs: BTreeSet<Who>,
    /// Present once a leader has been asked to stop.
    pub asked: Option<Asked>,
}

/// What the leader was like when it was asked.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Asked {
    has_children: bool,
    is_wrapper: bool,
}

impl HeadStart {
    pub fn is_heir(&self, who: Who) -> bool {
        self.heirs.range(Who::all_with(who.pid)).any(|heir| heir.may_be(who))
    }

    /// `wraps` is as in [`Habits`].
    pub fn note_step(&mut self, pid: Pid, children: &[Who], wraps: Option<&[Who]>) {
        self.heirs.extend(wraps.unwrap_or_default());
        if self.leaders.contains(&pid) {
            let asked = self.asked.get_or_insert_default();
            asked.has_children |= !children.is_empty();
            asked.is_wrapper |= wraps.is_some();
        }
    }

    /// A leader with no children wraps nothing. One that exits 0 was the server, unless it is a known wrapper.
    pub fn leader_exited(&mut self, exit: Exit) {
        self.leaders.clear();
        self.is_passed_down =
            self.asked.is_some_and(|asked| asked.has_children && (asked.is_wrapper || !exit.success()));
    }

    /// Forgets the last stop.
    pub fn rest(&mut self) {
        *self = Self { leaders: std::mem::take(&mut self.leaders), ..Self::default() };
    }
}
