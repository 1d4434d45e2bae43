//! How another process would react to a signal, and whether a shell is waiting for it. Nothing here can be blocked by
//! that process.

use std::io::ErrorKind;
use std::path::PathBuf;

use tenure_proto::{Pid, Signal};

use super::facts::{field, read};
use super::user::read_as_owner;
use crate::procfs::{Stat, is_gone};
pub use crate::shared::Disposition;

/// `None` where `/proc` does not say, as under gVisor. A process that has gone has arranged nothing.
pub fn disposition(process: &Stat, signal: Signal) -> Option<Disposition> {
    let directory = process.directory();
    let status = match read(&format!("{directory}/status")) {
        Err(error) if is_gone(&error) && !process.is_hidden() => return Some(Disposition::Default),
        status => status.ok()?,
    };
    let is_in = |mask| Some(u64::from_str_radix(field(&status, mask)?, 16).ok()? >> (signal.number() - 1) & 1 == 1);
    // `sigwait` unblocks its signals for as long as it waits for them.
    let is_in_sigwait = || {
        // One who may not trace it is told "0".
        let wchan = || match read(&format!("{directory}/wchan"))? {
            place if place == b"0" && process.state == b'S' => Err(ErrorKind::PermissionDenied.into()),
            place => Ok(place),
        };
        let place = read_as_owner(process.pid, wchan).unwrap_or_default();
        place.starts_with(b"do_sigtimedwait") && !matches!(signal, Signal::KILL | Signal::STOP)
    };
    Some(if is_in("SigIgn:")? {
        Disposition::Ignored
    } else if is_in("SigCgt:")? {
        Disposition::Caught
    } else if is_in("SigBlk:")? || is_in_sigwait() {
        Disposition::Blocked
    } else {
        Disposition::Default
    })
}

/// The file that it executes. For a script, that is the interpreter.
pub fn program(process: &Stat) -> Option<PathBuf> {
    let path = read_as_owner(process.pid, || std::fs::read_link(format!("{}/exe", process.directory()))).ok()?;
    Some(path.to_str().and_then(|text| text.strip_suffix(" (deleted)")).map_or_else(|| path.clone(), PathBuf::from))
}

/// Whether its last argument is the package script that its environment names, as pnpm and yarn have it.
///
/// Both are read under the process's memory lock, which one that sleeps and has one thread cannot be holding.
pub fn runs_package_script(shell: &Stat) -> bool {
    let script = || {
        let environment = read_as_owner(shell.pid, || read(&format!("/proc/{}/environ", shell.pid))).ok()?;
        let script =
            environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(b"npm_lifecycle_script="));
        Some(super::facts::argv(shell).pop()?.as_bytes().starts_with(script?))
    };
    shell.state == b'S' && shell.threads == 1 && script() == Some(true)
}

/// Whether it has called `exec` since it was forked. Also if that cannot be found out.
pub fn has_executed(process: &Stat) -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    let line = read(&format!("/proc/{}/stat", process.pid)).unwrap_or_default();
    let after_name = line.rsplit(|&byte| byte == b')').next().and_then(|rest| str::from_utf8(rest).ok());
    let flags = after_name.and_then(|rest| rest.split_ascii_whitespace().nth(6)?.parse::<u64>().ok());
    flags.is_none_or(|flags| flags & PF_FORKNOEXEC == 0)
}

/// Whether a child has its shell's stdin and process group. POSIX gives one that was started with `&` `/dev/null` to read,
/// or with job control a group of its own.
pub fn shares_input(shell: Pid, child: Pid) -> bool {
    let input = |pid: Pid| {
        let both = || Ok((read(&format!("/proc/{pid}/fdinfo/0"))?, std::fs::read_link(format!("/proc/{pid}/fd/0"))?));
        let (details, file) = read_as_owner(pid, both).ok()?;
        let access = i32::from_str_radix(field(&details, "flags:")?, 8).ok()? & libc::O_ACCMODE;
        // SAFETY: it only looks.
        let group = unsafe { libc::getpgid(pid as i32) };
        (access != libc::O_RDONLY || file.as_os_str() != "/dev/null").then_some((file, access, group))
    };
    input(shell).is_some_and(|shells| Some(shells) == input(child))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_has_gone_heeds_no_signal() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        let seen = crate::procfs::stat(child.id()).unwrap();
        child.wait().unwrap();
        assert_eq!(disposition(&seen, Signal::USR1), Some(Disposition::Default));
    }
}
