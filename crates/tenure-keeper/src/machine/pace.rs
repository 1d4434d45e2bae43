//! When the next round, or pass over the members, is due.
//!
//! Adopting an orphan raises no event, so rounds repeat on a timer, which slows down while nothing happens. A child's
//! exit brings the next round forward. But the keeper first rests for as long as the last round took, so that a large
//! job's many exits do not cost a round each.

use std::time::Duration;

use tenure_proto::Moment;

use crate::ladder::Rung;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pace {
    rung: Option<Rung>,
    rested_at: Moment,
    /// Zero when something has happened that a pass should follow.
    interval: Duration,
}

impl Pace {
    /// A new rung does not wait.
    pub fn due_at(&self, rung: Rung) -> Moment {
        if self.rung == Some(rung) { self.rested_at + self.interval } else { Moment::default() }
    }

    pub fn hurry(&mut self) {
        self.interval = Duration::ZERO;
    }

    pub fn is_hurried(&self) -> bool {
        self.interval.is_zero()
    }

    pub fn done(&mut self, rung: Rung, began: Moment, ended: Moment) {
        let longest = match rung {
            Rung::Leader | Rung::Topmost | Rung::Everyone | Rung::Kill => Duration::from_millis(20),
            Rung::Idle | Rung::Overdue => Duration::from_secs(1),
        };
        let interval = if self.rung == Some(rung) { self.interval * 2 } else { Duration::ZERO };
        self.rung = Some(rung);
        self.interval = interval.clamp(Duration::from_millis(1), longest);
        self.rested_at = ended + began.until(ended);
    }
}
