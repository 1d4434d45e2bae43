//! The operations on this process that are specific to macOS.

use std::ffi::CStr;
use std::io;
use std::path::PathBuf;

pub use kernel::{MAX_RSS_UNIT, errno_location, is_elevated};
use tenure_proto::record::Machine;
use tenure_proto::{Identity, Signal};

use super::kernel;
pub use super::signals::after_fork;
use crate::me;

pub const WAIT_FOR_ALL: i32 = 0;

/// A [`Signal`] has Linux's number everywhere, so that records and messages mean one thing. These are the kernel's.
pub(super) const SIGNALS: [(Signal, i32); 29] = [
    (Signal::HUP, libc::SIGHUP),
    (Signal::INT, libc::SIGINT),
    (Signal::QUIT, libc::SIGQUIT),
    (Signal::ILL, libc::SIGILL),
    (Signal::TRAP, libc::SIGTRAP),
    (Signal::ABRT, libc::SIGABRT),
    (Signal::BUS, libc::SIGBUS),
    (Signal::FPE, libc::SIGFPE),
    (Signal::KILL, libc::SIGKILL),
    (Signal::USR1, libc::SIGUSR1),
    (Signal::SEGV, libc::SIGSEGV),
    (Signal::USR2, libc::SIGUSR2),
    (Signal::PIPE, libc::SIGPIPE),
    (Signal::ALRM, libc::SIGALRM),
    (Signal::TERM, libc::SIGTERM),
    (Signal::CHLD, libc::SIGCHLD),
    (Signal::CONT, libc::SIGCONT),
    (Signal::STOP, libc::SIGSTOP),
    (Signal::TSTP, libc::SIGTSTP),
    (Signal::TTIN, libc::SIGTTIN),
    (Signal::TTOU, libc::SIGTTOU),
    (Signal::URG, libc::SIGURG),
    (Signal::XCPU, libc::SIGXCPU),
    (Signal::XFSZ, libc::SIGXFSZ),
    (Signal::VTALRM, libc::SIGVTALRM),
    (Signal::PROF, libc::SIGPROF),
    (Signal::WINCH, libc::SIGWINCH),
    (Signal::IO, libc::SIGIO),
    (Signal::SYS, libc::SIGSYS),
];

/// For a signal that there is not, a number that every call refuses.
pub fn number_of(signal: Signal) -> i32 {
    SIGNALS.iter().find(|(known, _)| *known == signal).map_or(i32::MAX, |&(_, number)| number)
}

pub fn signal_of(number: i32) -> Option<Signal> {
    SIGNALS.iter().find(|(_, known)| *known == number).map(|&(signal, _)| signal)
}

/// Where this program was when it started.
pub fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_else(|_| "tenure".into())
}

/// Fails if a sandbox hides processes. Gives a bound for descriptors that cannot be listed.
pub fn check_proc() -> io::Result<u32> {
    super::facts::sighting(me::pid()).and_then(|_| kernel::pids()).map(|_| 1024)
}

/// The agents' sandboxes refuse to say which boot this is.
pub fn machine() -> io::Result<Machine> {
    Ok(Machine { boot: kernel::boot().unwrap_or_default(), ..Machine::default() })
}

/// There is none. Members are [tracked](crate::members) instead.
pub fn become_subreaper() -> io::Result<()> {
    Ok(())
}

/// Sets the process name, and leaves the arguments as they are.
pub fn set_name(name: &CStr) {
    let _ = kernel::set_name(name);
}

/// Sets the process name, and replaces the arguments with it so that a pattern aimed at the command misses.
///
/// A sandbox may refuse the name. An outer job then ends this one's processes like any others.
pub fn rename(name: &CStr) -> io::Result<Identity> {
    set_name(name);
    me::retitle(kernel::own_arguments(), name);
    me::identity()
}

pub fn trim_memory() {}

pub fn trim_code() {}
