//! This process's own children.

use std::io;
use std::mem::zeroed;

use tenure_proto::{Exit, Pid, Signal, Usage};

use super::{calls, check};
#[cfg(not(tracked))]
pub use crate::os::child_list::lists_children as are_listed;
#[cfg(tracked)]
pub use crate::os::facts::lists_children as are_listed;
use crate::os::own::{MAX_RSS_UNIT, WAIT_FOR_ALL, signal_of};
pub use crate::shared::{Change, Reaped};

/// Takes one piece of news about any child. Never blocks.
pub fn reap() -> Reaped {
    wait(-1)
}

/// Takes one piece of news about this child only. Never blocks.
pub fn reap_one(child: Pid) -> Reaped {
    i32::try_from(child).ok().filter(|&child| child > 0).map_or(Reaped::Childless, wait)
}

fn wait(which: i32) -> Reaped {
    let mut status = 0;
    let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | WAIT_FOR_ALL;
    // SAFETY: the pointer is to a live integer.
    let reaped = match check(unsafe { calls::waitpid(which, &mut status, options) }) {
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Reaped::Childless,
        Ok(0) | Err(_) => Reaped::Nothing,
        Ok(pid) if libc::WIFCONTINUED(status) => Reaped::Child(pid as Pid, Change::Continued),
        Ok(pid) if libc::WIFSTOPPED(status) => {
            let signal = signal_of(libc::WSTOPSIG(status)).unwrap_or(Signal::STOP);
            Reaped::Child(pid as Pid, Change::Stopped(signal))
        }
        Ok(pid) => {
            let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status) as u8);
            let signal = signal_of(libc::WTERMSIG(status));
            let native_signal = (cfg!(target_os = "macos") && code.is_none()).then(|| libc::WTERMSIG(status) as u8);
            Reaped::Child(pid as Pid, Change::Exited(Exit { code, signal, native_code: None, native_signal }))
        }
    };
    #[cfg(tracked)]
    crate::os::stopped::note(reaped);
    reaped
}

/// Whether a matching child has exited, without reaping it. Fails if there is no such child.
pub(crate) fn peek(kind: libc::idtype_t, pid: Pid) -> io::Result<bool> {
    // SAFETY: zero is a valid `siginfo_t`, and `si_pid` is set or left zero by `waitid`.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        check(libc::waitid(kind, pid, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | WAIT_FOR_ALL))?;
        Ok(info.si_pid() != 0)
    }
}

/// True also when that cannot be found out.
pub fn any() -> bool {
    !peek(libc::P_ALL, 0).is_err_and(|error| error.raw_os_error() == Some(libc::ECHILD))
}

pub fn any_to_reap() -> bool {
    peek(libc::P_ALL, 0).unwrap_or(false)
}

/// What the reaped children used, with everything that they reaped.
pub fn usage() -> Usage {
    // SAFETY: zero is a valid `rusage`, and the call only fills it in.
    let usage = unsafe {
        let mut usage: libc::rusage = zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    let cpu_ms = (micros(usage.ru_utime) + micros(usage.ru_stime)) / 1000;
    Usage { cpu_ms, max_rss_bytes: usage.ru_maxrss as u64 * MAX_RSS_UNIT, ..Usage::default() }
}
