//! Refusing the job options that macOS cannot support.

use tenure_proto::{Code, Contain, Error, Restart, Result, Spec};

/// Refuses a job that cannot be held as it asks.
pub fn check_spec(spec: &Spec, _is_background: bool) -> Result<()> {
    let asks = [
        (spec.needs_cgroup(), "macOS has no cgroups; --max-memory and --max-pids work with --enforce poll"),
        (spec.contain == Some(Contain::Subreaper), "macOS has no subreaper, and tracks a job; leave out --contain"),
        (spec.fence_signals, "macOS cannot fence signals"),
        (
            spec.service.pty && spec.service.restart() != Restart::No,
            "macOS revokes a terminal when its command exits, so --pty cannot go with --restart",
        ),
    ];
    asks.into_iter().find(|(is_asked, _)| *is_asked).map_or(Ok(()), |(_, why)| Err(Error::new(Code::Unsupported, why)))
}
