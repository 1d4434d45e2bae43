//! The **mark**: a number that a job's members inherit, so that they can be found if the keeper and guard both die. It
//! is stored as the soft `RLIMIT_RSS`, a limit that Linux never enforces.

use rustix::process::{Resource, Rlimit, setrlimit};
use tenure_proto::Mark;

use super::{Process, me};

/// The mark of the job that this process is in.
pub fn own() -> Option<Mark> {
    me::limit(Resource::Rss)?.current.and_then(|limit| Mark::try_from(limit).ok())
}

/// Whether a child of this process could take a mark. A hard limit or a sandbox may forbid it.
pub fn is_possible() -> bool {
    me::limit(Resource::Rss).is_some_and(|limit| limit.maximum.is_none() && setrlimit(Resource::Rss, limit).is_ok())
}

/// Touches no memory but its stack, so the leader may call it before `exec`.
pub(crate) fn take(mark: Mark) -> rustix::io::Result<()> {
    setrlimit(Resource::Rss, Rlimit { current: Some(mark.value()), maximum: None })
}

/// Gives a process that carries `mark` the enclosing job's instead, or none.
pub fn replace(process: &Process, mark: Mark, enclosing: Option<Mark>) {
    let pid = process.pid() as i32;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live `rlimit`, or null.
    unsafe {
        // Only a pid can be named here, so look first: whoever carries the mark is a member.
        if libc::prlimit(pid, libc::RLIMIT_RSS, std::ptr::null(), &mut limit) == 0 && limit.rlim_cur == mark.value() {
            limit.rlim_cur = enclosing.map_or(limit.rlim_max, Mark::value);
            libc::prlimit(pid, libc::RLIMIT_RSS, &limit, std::ptr::null_mut());
        }
    }
}
