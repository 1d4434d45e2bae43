//! Telling the inside of a sandbox from its outside.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use tenure_proto::Pid;

use super::facts::{field, is_imitated, read};

/// Equal for two processes that the kernel shows to be confined alike. It fails for one that we may not inspect.
///
/// Landlock's rules cannot be read. A process under them cannot inspect one outside, which [`environment`] can prove.
pub fn describe(pid: Pid) -> io::Result<String> {
    let status = read(&format!("/proc/{pid}/status"))?;
    let restrictions = ["Uid:", "NoNewPrivs:", "Seccomp:", "Seccomp_filters:"].map(|name| field(&status, name));
    // gVisor shows neither another process's root nor a lasting name for a namespace.
    if is_imitated() {
        return Ok(format!("{restrictions:?}"));
    }
    let root = std::fs::metadata(format!("/proc/{pid}/root")).map(|root| (root.dev(), root.ino()))?;
    // A kernel may have been built without some of these.
    let namespaces =
        ["mnt", "net", "pid", "user"].map(|kind| std::fs::read_link(format!("/proc/{pid}/ns/{kind}")).ok());
    let label = read(&format!("/proc/{pid}/attr/current")).ok();
    Ok(format!("{restrictions:?} {root:?} {namespaces:?} {label:?}"))
}

/// The process at the other end of a Unix socket. `None` where the kernel does not say.
pub fn peer(socket: impl AsFd) -> io::Result<Option<Pid>> {
    if is_imitated() {
        return Ok(None);
    }
    // That fails for a process outside this PID namespace, whose pid is given as 0.
    Ok(Some(rustix::net::sockopt::socket_peercred(socket)?.pid.as_raw_pid().unsigned_abs()))
}

/// The variables that a process was executed with, each ended by NUL. The kernel refuses them to a sandbox below it.
pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    read(&format!("/proc/{pid}/environ"))
}
