//! Ctrl-Z. The caller's shell shows its prompt again only when the front is suspended, so the front suspends itself
//! whenever the leader is suspended.

use tenure_proto::Signal;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct JobControl {
    leader_is_stopped: bool,
    /// A stop that the front has yet to mirror.
    wanted: Option<Signal>,
    front: Front,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Front {
    #[default]
    Running,
    StoppedWithLeader,
    /// There was no leader left to stop.
    StoppedAlone,
}

impl JobControl {
    pub fn front_got(&mut self, signal: Signal) {
        if signal == Signal::CONT && self.front == Front::StoppedAlone {
            self.front = Front::Running;
        }
        // A leader such as `top` catches TSTP, and stops itself later with STOP.
        if signal.suspends() && self.front != Front::StoppedWithLeader {
            self.wanted = Some(signal);
        }
    }

    pub fn leader_stopped(&mut self, signal: Signal) {
        self.leader_is_stopped = true;
        if signal.suspends() {
            self.wanted = Some(signal);
        }
    }

    /// The signal that the front is to stop itself with, if it is time.
    pub fn take_suspension(&mut self, has_leader: bool) -> Option<Signal> {
        let signal = self.wanted.take_if(|_| self.leader_is_stopped || !has_leader)?;
        self.front = if has_leader { Front::StoppedWithLeader } else { Front::StoppedAlone };
        Some(signal)
    }

    pub fn front_mirrors_leader(self) -> bool {
        self.front == Front::StoppedWithLeader
    }

    /// Whether the user has suspended the job, so that its front is meant to stay stopped.
    pub fn is_suspended(self) -> bool {
        self.leader_is_stopped || self.front != Front::Running
    }
}
