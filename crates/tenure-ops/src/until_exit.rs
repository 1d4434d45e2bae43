//! Reading a log up to its leader's exit, though other members may write on.

use std::time::Duration;

use tenure_proto::answer::Output;
use tenure_proto::{Awaited, Code, Result};
use tenure_store::Record;

use super::Follower;

const TERMINAL_QUIET: Duration = Duration::from_millis(50);
const TERMINAL_PATIENCE: Duration = Duration::from_millis(500);

/// Once the leader has exited: a cursor that lies after all that it wrote.
pub fn cursor_at_exit(record: &Record) -> Result<Option<u64>> {
    let waited = match super::wait_for(record, &Awaited::Exit, Some(Duration::ZERO)) {
        Err(error) if error.code == Code::Timeout => return Ok(None),
        waited => waited?,
    };
    // The keeper empties the pipes before it records an exit. A terminal is read by another process, which may be behind.
    if record.header.window.is_some() && waited.report.is_none() {
        let _ = super::screen(record, None, Some(TERMINAL_QUIET), Some(TERMINAL_PATIENCE));
    }
    Ok(Some(Follower::new(record.reread().unwrap_or_else(|| record.clone()), 0).end()))
}

/// As [`Follower::read`], for a log that is taken to close at the cursor `until`.
pub fn read_until(follower: &mut Follower, limit: usize, until: Option<u64>) -> Output {
    let Some(until) = until else { return follower.read(limit) };
    let left = usize::try_from(until.saturating_sub(follower.read(0).cursor)).unwrap_or(usize::MAX);
    let mut output = follower.read(limit.min(left));
    output.closed |= output.cursor >= until;
    output
}
