//! How another process would take a signal, and whether a shell is waiting for it. Nothing here waits for the process.

use std::path::PathBuf;

use tenure_proto::{Pid, Signal};

use super::facts::{field, read};
use crate::procfs::Stat;
pub use crate::shared::Disposition;

/// `None` where `/proc` does not say, as under gVisor.
pub fn disposition(process: &Stat, signal: Signal) -> Option<Disposition> {
    let directory = process.directory();
    let status = read(&format!("{directory}/status")).ok()?;
    let is_in = |mask| Some(u64::from_str_radix(field(&status, mask)?, 16).ok()? >> (signal.number() - 1) & 1 == 1);
    // `sigwait` unblocks its signals for as long as it waits for them.
    let is_in_sigwait = || {
        let place = read(&format!("{directory}/wchan")).unwrap_or_default();
        place.starts_with(b"do_sigtimedwait") && !matches!(signal, Signal::KILL | Signal::STOP)
    };
    Some(if is_in("SigIgn:")? {
        Disposition::Ignored
    } else if is_in("SigCgt:")? || is_in("SigBlk:")? || is_in_sigwait() {
        Disposition::Caught
    } else {
        Disposition::Default
    })
}

/// The file that it executes. For a script, that is the interpreter.
pub fn program(process: &Stat) -> Option<PathBuf> {
    let path = std::fs::read_link(format!("{}/exe", process.directory())).ok()?;
    Some(path.to_str().and_then(|text| text.strip_suffix(" (deleted)")).map_or_else(|| path.clone(), PathBuf::from))
}

/// Whether it is certain that a shell did not start this child with `&`.
///
/// POSIX gives such a child `/dev/null` to read, or with job control a process group of its own.
pub fn is_in_foreground(shell: Pid, child: Pid) -> bool {
    let input = |pid: Pid| {
        let details = read(&format!("/proc/{pid}/fdinfo/0")).ok()?;
        let access = i32::from_str_radix(field(&details, "flags:")?, 8).ok()? & libc::O_ACCMODE;
        let file = std::fs::read_link(format!("/proc/{pid}/fd/0")).ok()?;
        // SAFETY: it only looks.
        let group = unsafe { libc::getpgid(pid as i32) };
        (access != libc::O_RDONLY || file.as_os_str() != "/dev/null").then_some((file, access, group))
    };
    input(shell).is_some_and(|shells| Some(shells) == input(child))
}
