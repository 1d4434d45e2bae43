//! This process: its identity, and the changes that it can make to itself, such as becoming a subreaper.

use std::io;

use rustix::process::{Resource, Rlimit, setrlimit};
use tenure_proto::{Identity, Pid};

use super::{check, procfs};
pub use crate::os::own::{become_subreaper, check_proc, machine, rename, trim_code, trim_memory};

pub fn pid() -> Pid {
    std::process::id()
}

/// `None` when the parent is outside this PID namespace.
pub fn parent() -> Option<Pid> {
    Some(std::os::unix::process::parent_id()).filter(|&pid| pid != 0)
}

pub fn uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// 0 when the session's leader is outside this PID namespace.
pub fn session() -> Pid {
    // SAFETY: it only looks, and cannot fail for this process.
    unsafe { libc::getsid(0) as Pid }
}

/// 0 when the group's leader is outside this PID namespace.
pub fn group() -> Pid {
    // SAFETY: it only looks.
    unsafe { libc::getpgrp() as Pid }
}

pub fn identity() -> io::Result<Identity> {
    Ok(procfs::stat(pid())?.identity())
}

pub fn leave_session() -> io::Result<()> {
    #[cfg(not(tracked))]
    crate::os::session::part_from_children()?;
    Ok(rustix::process::setsid().map(drop)?)
}

/// Overwrites this process's arguments, which are at these addresses.
pub(crate) fn retitle(arguments: std::ops::Range<usize>, name: &std::ffi::CStr) {
    if let Some(room) = arguments.len().checked_sub(1) {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(arguments.start);
        // SAFETY: these bytes are our arguments, which were copied before anyone forked.
        unsafe {
            start.write_bytes(0, room);
            start.copy_from_nonoverlapping(name.as_ptr().cast(), name.count_bytes().min(room));
        }
    }
}

pub fn leave_directory() {
    let _ = rustix::process::chdir(c"/");
}

/// `None` where a sandbox refuses the call. rustix takes it that none does, and would read what was never written.
pub(crate) fn limit(resource: Resource) -> Option<Rlimit> {
    let mut found = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    check(unsafe { libc::getrlimit(resource as _, &mut found) }).ok()?;
    let finite = |value| (value != libc::RLIM_INFINITY).then_some(value);
    Some(Rlimit { current: finite(found.rlim_cur), maximum: finite(found.rlim_max) })
}

/// The soft limit on open files, if there is one.
pub fn descriptor_limit() -> Option<u64> {
    limit(Resource::Nofile)?.current
}

/// Runs `work` with as many descriptors as the hard limit allows. Recovery holds one for each process.
pub fn with_many_descriptors<T>(work: impl FnOnce() -> T) -> T {
    let Some(usual) = limit(Resource::Nofile) else { return work() };
    let _ = setrlimit(Resource::Nofile, Rlimit { current: usual.maximum, ..usual });
    let result = work();
    let _ = setrlimit(Resource::Nofile, usual);
    result
}

/// Gives the child's pid in the parent, and `None` in the child. The process must have only one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: tenure forks only in its own processes, which start no thread first, and never in a library's host.
    let child = check(unsafe { libc::fork() })?;
    if child == 0 {
        crate::os::own::after_fork();
    }
    Ok((child != 0).then_some(child as Pid))
}

/// Runs `work` in a child that has only the standard descriptors, so `work` must own no other.
pub fn fork_apart(stdout: Option<std::fs::File>, work: impl FnOnce() -> u8) -> io::Result<Pid> {
    let open = crate::os::files::all_open()?;
    let kept = stdout.as_ref().map(super::fd::number);
    let closed: Vec<i32> =
        open.into_iter().map(|number| number as i32).filter(|&number| number > 2 && Some(number) != kept).collect();
    match fork_without(&closed)? {
        Some(child) => Ok(child),
        None if stdout.is_some_and(|file| rustix::stdio::dup2_stdout(file).is_err()) => exit(125),
        None => exit(work()),
    }
}

/// As [`fork`], and the child closes these descriptors. It must end in [`exit`], never returning to their owners.
pub fn fork_without(descriptors: &[i32]) -> io::Result<Option<Pid>> {
    let child = fork()?;
    for &number in descriptors.iter().filter(|_| child.is_none()) {
        // SAFETY: their owners are in frames that this process never returns to.
        unsafe { libc::close(number) };
    }
    Ok(child)
}

/// Ends a forked process, without running what its parent registered or flushing what its parent buffered.
pub fn exit(code: u8) -> ! {
    // SAFETY: always allowed.
    unsafe { libc::_exit(code.into()) }
}

/// Whether this process could make the directory its own.
pub fn may_enter(directory: &std::path::Path) -> io::Result<()> {
    Ok(rustix::fs::access(directory.join("."), rustix::fs::Access::EXEC_OK)?)
}
