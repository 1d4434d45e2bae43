//! Whether a job runs again, and after how long.

use std::time::Duration;

use tenure_proto::{Cause, Exit, Restart, Service, Span};

/// Unless `--restart-delay` is longer.
const LONGEST: Duration = Duration::from_secs(30);
/// A generation that lasts this long starts the doubling afresh.
const STEADY: Duration = Duration::from_secs(10);
/// `--restart-delay 0` must not become a fork loop.
const LEAST_REPEAT: Duration = Duration::from_millis(10);

pub struct Backoff {
    policy: Restart,
    first: Duration,
    next: Duration,
    restarts: u32,
}

impl Backoff {
    pub fn new(service: &Service) -> Self {
        let first = service.restart_delay.unwrap_or(Span::seconds(1)).0;
        Self { policy: service.restart(), first, next: first, restarts: 0 }
    }

    pub fn after(&mut self, cause: Cause, exit: Exit, lasted: Duration) -> Option<Duration> {
        let has_failed = cause != Cause::Exit || !exit.success();
        match self.policy {
            Restart::Always => {}
            Restart::OnFailure(most) if has_failed && most.is_none_or(|most| self.restarts < most) => {}
            _ => return None,
        }
        // Running out of time to become ready takes long, and is no sign of health.
        let delay = if lasted >= STEADY && cause != Cause::NotReady { self.first } else { self.next };
        self.next = (delay * 2).clamp(LEAST_REPEAT, LONGEST.max(self.first));
        self.restarts = self.restarts.saturating_add(1);
        Some(delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delays(policy: Restart, ends: &[(u8, u64)]) -> Vec<Option<u64>> {
        let mut backoff = Backoff::new(&Service { restart: Some(policy), ..Service::default() });
        let delay = |&(code, lasted)| backoff.after(Cause::Exit, Exit::code(code), Duration::from_secs(lasted));
        ends.iter().map(delay).map(|delay| delay.map(|delay| delay.as_secs())).collect()
    }

    #[test]
    fn the_delay_doubles_up_to_a_bound_and_a_steady_run_resets_it() {
        let ends = [(0, 0), (1, 0), (1, 0), (1, 0), (1, 0), (1, 0), (1, 9), (1, 10), (1, 0)];
        assert_eq!(delays(Restart::Always, &ends), [1, 2, 4, 8, 16, 30, 30, 1, 2].map(Some));
    }

    #[test]
    fn on_failure_counts_and_leaves_success_alone() {
        assert_eq!(delays(Restart::OnFailure(Some(2)), &[(1, 0), (1, 99), (1, 0)]), [Some(1), Some(1), None]);
        assert_eq!(delays(Restart::OnFailure(None), &[(0, 0)]), [None]);
        assert_eq!(delays(Restart::No, &[(1, 0)]), [None]);
    }
}
