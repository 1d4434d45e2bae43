//! This process: who it is, and what it can turn itself into.

use std::ffi::CStr;
use std::io;
use std::os::unix::fs::MetadataExt;

use tenure_proto::record::Machine;
use tenure_proto::{Identity, Pid};

use super::{check, procfs};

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

/// Fails unless `/proc` speaks of this PID namespace. Pids read from another one's would name strangers.
///
/// Gives the size of this process's descriptor table, which is in the same file.
pub fn check_proc() -> io::Result<u32> {
    let status = procfs::read("/proc/self/status")?;
    let field = |name| procfs::field(&status, name);
    if field("NSpid:").or_else(|| field("Pid:")) == Some(&pid().to_string()) {
        Ok(field("FDSize:").and_then(|size| size.parse().ok()).unwrap_or(1024))
    } else {
        Err(io::Error::other("it belongs to another PID namespace"))
    }
}

pub fn machine() -> io::Result<Machine> {
    let boot = procfs::read("/proc/sys/kernel/random/boot_id")?;
    Ok(Machine {
        boot: String::from_utf8_lossy(&boot).trim().to_owned(),
        pid_namespace: std::fs::metadata("/proc/self/ns/pid")?.ino(),
        init_ticks: procfs::stat(1).ok().map(|init| init.start_ticks),
    })
}

pub fn identity() -> io::Result<Identity> {
    Ok(procfs::stat(pid())?.identity())
}

pub fn become_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::Pid::INIT))?)
}

pub fn leave_session() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

pub fn leave_directory() {
    let _ = rustix::process::chdir(c"/");
}

/// Sets the process name, and replaces the arguments with it so that a pattern aimed at the command misses.
pub fn rename(name: &CStr) -> io::Result<Identity> {
    rustix::thread::set_name(name)?;
    let stat = procfs::stat(pid())?;
    if let Some(room) = stat.arguments.len().checked_sub(1) {
        let start = std::ptr::with_exposed_provenance_mut::<u8>(stat.arguments.start);
        // SAFETY: the kernel says that these bytes are our arguments, which were copied before anyone forked.
        unsafe {
            start.write_bytes(0, room);
            start.copy_from_nonoverlapping(name.as_ptr().cast(), name.count_bytes().min(room));
        }
    }
    Ok(stat.identity())
}

/// Runs `work` with as many descriptors as the hard limit allows. Recovery holds one for each process.
pub fn with_many_descriptors<T>(work: impl FnOnce() -> T) -> T {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let usual = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: usual.maximum, ..usual });
    let result = work();
    let _ = setrlimit(Resource::Nofile, usual);
    result
}

/// Gives the child's pid in the parent, and `None` in the child. The process must have only one thread.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: tenure forks only in its own processes, which start no thread first, and never in a library's host.
    let child = check(unsafe { libc::fork() })?;
    Ok((child != 0).then_some(child as Pid))
}

/// Runs `work` in a child that has only the standard descriptors, so `work` must own no other.
pub fn fork_apart(stdout: Option<std::fs::File>, work: impl FnOnce() -> u8) -> io::Result<Pid> {
    let open = procfs::numbered("/proc/self/fd")?;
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

/// Returns freed memory to the system, before a long sleep.
pub fn trim_memory() {
    // SAFETY: always allowed.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Unmaps the code that was run so far, before a long sleep. What is needed again comes back from the page cache.
pub fn trim_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let length = (end.addr() - start.addr()) & !(rustix::param::page_size() - 1);
    // SAFETY: the linker puts only read-only pages of the file between these two.
    unsafe { libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED) };
}

/// Whether this process could make the directory its own.
pub fn may_enter(directory: &std::path::Path) -> io::Result<()> {
    Ok(rustix::fs::access(directory.join("."), rustix::fs::Access::EXEC_OK)?)
}
