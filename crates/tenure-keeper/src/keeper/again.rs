//! Running a background job's command again, once the last generation has been proved empty.
//!
//! Only the mechanism is here. Whether and when is decided by `tenure restart`, or by the service process.

use std::time::Duration;

use tenure_os::capabilities::TERMINAL_OUTLIVES_LEADER;
use tenure_os::now;
use tenure_proto::{Cause, Code, Error, Outcome, Result};

use super::Keeper;
use crate::messages::{News, Note};
use crate::prepare::Mode;

/// A service process answers at once. This is for one that does not.
const PATIENCE: Duration = Duration::from_secs(5);

impl Keeper {
    /// Ends this generation, and has the next one follow without delay.
    pub(super) fn restart(&mut self) -> Result<()> {
        if self.urgency.is_some() || self.again.is_none() {
            return Err(Error::new(Code::NotRunning, "the job is stopping"));
        }
        if !TERMINAL_OUTLIVES_LEADER && self.job.spec.service.pty {
            let why = "macOS revokes a terminal when its command exits, so a job with --pty cannot be restarted";
            return Err(Error::new(Code::Unsupported, why));
        }
        self.wants_restart = true;
        if self.backoff_until.is_none() {
            self.climb(Cause::Stop, None);
        }
        // Between two generations there is nobody to thaw, and a pause only holds the next one back.
        self.resume()
    }

    /// Returns whether there is a new leader to hold.
    pub(super) fn go_again(&mut self, outcome: Outcome) -> bool {
        if self.again.is_none() || self.urgency.is_some() || outcome > Outcome::Spared {
            return false;
        }
        let Some(delay) = self.decide() else { return false };
        // The next report is the next generation's, unless a stop comes first.
        let until = now() + delay;
        self.backoff_until = Some(until);
        self.note(Note::Rested);
        while self.urgency.is_none() && (self.job.progress.is_paused || (now() < until && !self.wants_restart)) {
            self.turn(Some(until).filter(|_| !self.job.progress.is_paused));
        }
        self.backoff_until = None;
        let Some((program, stdio)) = self.again.as_ref().filter(|_| self.urgency.is_none()) else { return false };
        match self.job.limits.renew().and_then(|()| self.job.limits.spawn(program, stdio)) {
            Ok(gate) => {
                self.status.previous = self.job.leader();
                (self.wants_restart, self.linger_until, self.failure) = (false, None, None);
                (self.pace, self.census, self.sampler) = Default::default();
                self.lead(gate.pid);
                self.open(gate);
                true
            }
            Err(error) => {
                self.stop(Cause::Crash, None);
                self.failure = Some(error);
                false
            }
        }
    }

    /// The delay before the next generation, if there is to be one.
    fn decide(&mut self) -> Option<Duration> {
        if self.job.mode == Mode::Service {
            // The service process looks for the next generation's output after this one's.
            self.job.pump.flush_to_log();
            self.verdict = None;
            let (cause, exit) = (self.job.progress.cause.unwrap_or(Cause::Exit), self.job.progress.exit);
            self.tell_service(&News::Over { cause, exit, was_asked: self.wants_restart });
            let deadline = now() + PATIENCE;
            while self.verdict.is_none() && self.urgency.is_none() && now() < deadline {
                self.turn(Some(deadline));
            }
        }
        let delay = if self.wants_restart { Some(Duration::ZERO) } else { self.verdict.flatten() };
        delay.filter(|_| self.urgency.is_none())
    }
}
