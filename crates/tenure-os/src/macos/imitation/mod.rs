//! The calls of XNU, the macOS kernel, imitated on Linux for tests. The imitation reveals no more than XNU does, and in
//! places less. `docs/internals/evidence.md` has the differences.

mod queue;
pub mod quirks;
#[path = "../../linux/sock_diag.rs"]
#[allow(dead_code, reason = "only its TCP half is needed here")]
mod sock_diag;

use std::ffi::CStr;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

pub use libc::__errno_location as errno_location;
pub use queue::Queue;
pub use quirks::select;
use rustix::process::PidfdFlags;
use tenure_proto::{Pid, Text};

use super::{Basics, Ids, Usage};
use crate::ports::{self, Listener};

pub const MAX_RSS_UNIT: u64 = 1024;
pub const LAP: u64 = super::facts::LAP_BY_TIME;

/// `/proc/PID/stat`
struct Line {
    name: Text,
    /// From the third on.
    fields: Vec<String>,
}

impl Line {
    fn read(pid: Pid) -> io::Result<Self> {
        let line = fs::read(format!("/proc/{pid}/stat"))?;
        let name = line.iter().position(|&byte| byte == b'(').zip(line.iter().rposition(|&byte| byte == b')'));
        let (open, close) = name.ok_or(io::ErrorKind::NotFound)?;
        let fields = String::from_utf8_lossy(&line[close + 1..]).split_whitespace().map(str::to_owned).collect();
        Ok(Self { name: Text::from_bytes(&line[open + 1..close]), fields })
    }

    /// Numbered as in proc_pid_stat(5).
    fn number(&self, index: usize) -> u64 {
        self.fields.get(index - 3).and_then(|field| field.parse().ok()).unwrap_or(0)
    }

    fn has_exited(&self) -> bool {
        matches!(self.fields.first().map(String::as_str), Some("Z" | "X")) && self.number(20) <= 1
    }

    fn time(&self, index: usize) -> Duration {
        Duration::from_millis(self.number(index) * 1000 / rustix::param::clock_ticks_per_second())
    }
}

fn pidfd(pid: Pid) -> io::Result<OwnedFd> {
    let pid = rustix::process::Pid::from_raw(pid as i32).ok_or(io::ErrorKind::NotFound)?;
    rustix::process::pidfd_open(pid, PidfdFlags::empty()).map_err(|errno| match errno {
        rustix::io::Errno::SRCH | rustix::io::Errno::INVAL => io::ErrorKind::NotFound.into(),
        errno => errno.into(),
    })
}

pub fn pids() -> io::Result<Vec<Pid>> {
    let names = fs::read_dir("/proc")?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    Ok(names.collect::<Vec<_>>().into_iter().rev().collect())
}

/// An orphan has the id of its new parent, as if it had called `exec` at once. With `TENURE_IMITATE_NO_IDS` set, the
/// kernel's structure has an unknown size.
pub(super) fn ids(pid: Pid) -> io::Result<Ids> {
    if std::env::var_os("TENURE_IMITATE_NO_IDS").is_some() {
        return Err(io::ErrorKind::Unsupported.into());
    }
    // Not the inodes of pidfds, which newer kernels do not hand out in order.
    super::facts::ids_by_time(pid)
}

pub(super) fn basics(pid: Pid) -> io::Result<Basics> {
    let line = Line::read(pid)?;
    quirks::note_terminal(pid, &line);
    let state = match line.fields.first().map(String::as_str) {
        _ if line.has_exited() && !quirks::waits_for_terminal(pid) => b'Z',
        Some("T" | "t") => b'T',
        _ => b'S',
    };
    let uptime = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).unwrap_or_default();
    let (parent, born) = (line.number(4) as Pid, Some((line.time(22), uptime)));
    let (uid, has_terminal) = (fs::metadata(format!("/proc/{pid}"))?.uid(), line.number(7) != 0);
    Ok(Basics { name: line.name, state, parent, uid, has_terminal, born })
}

pub(super) fn usage(pid: Pid) -> Option<Usage> {
    let line = Line::read(pid).ok()?;
    let rss_bytes = line.number(24) * rustix::param::page_size() as u64;
    Some(Usage { cpu: line.time(14) + line.time(15), rss_bytes, threads: line.number(20) })
}

pub fn directory(pid: Pid) -> io::Result<(PathBuf, u64)> {
    let link = format!("/proc/{pid}/cwd");
    let (path, found) = (Text::from(fs::read_link(&link)?), fs::metadata(link)?);
    let former = path.as_bytes().strip_suffix(b" (deleted)").filter(|_| !path.as_path().exists());
    Ok((Text::from_bytes(former.unwrap_or(path.as_bytes())).as_path().to_owned(), found.ino()))
}

pub fn offset(pid: Pid, number: RawFd) -> Option<u64> {
    let info = fs::read_to_string(format!("/proc/{pid}/fdinfo/{number}")).ok()?;
    info.lines().next()?.strip_prefix("pos:")?.trim().parse().ok()
}

pub fn listeners(pid: Pid) -> io::Result<Vec<Listener>> {
    let held: Vec<_> =
        fs::read_dir(format!("/proc/{pid}/fd"))?.flatten().flat_map(|fd| fs::read_link(fd.path())).collect();
    let is_held = |listener: &Listener| held.contains(&format!("socket:[{}]", listener.inode).into());
    Ok(sock_diag::listeners()?.into_iter().filter(is_held).collect())
}

pub fn arguments(pid: Pid) -> Option<Vec<Text>> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    Some(bytes.strip_suffix(b"\0")?.split(|&byte| byte == 0).map(Text::from_bytes).collect())
}

pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    fs::read(format!("/proc/{pid}/environ"))
}

/// As before macOS 14.
pub fn signal_version(_: Pid, _: u32, _: i32) -> bool {
    false
}

pub fn sender(info: &libc::siginfo_t) -> i32 {
    // SAFETY: any bytes are a valid pid, and the kernel's own signals have 0 there.
    unsafe { info.si_pid() }
}

/// With `TENURE_IMITATE_SANDBOX` set, a sysctl is refused unless the agents' sandboxes list it.
fn unlisted_sysctl() -> io::Result<()> {
    match std::env::var_os("TENURE_IMITATE_SANDBOX") {
        Some(_) => Err(io::Error::from_raw_os_error(libc::EPERM)),
        None => Ok(()),
    }
}

pub fn boot() -> io::Result<String> {
    unlisted_sysctl()?;
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

pub fn set_name(name: &CStr) -> io::Result<()> {
    unlisted_sysctl()?;
    Ok(rustix::thread::set_name(name)?)
}

pub fn own_arguments() -> Range<usize> {
    Line::read(crate::me::pid()).map_or(0..0, |line| line.number(48) as usize..line.number(49) as usize)
}

pub fn is_elevated() -> bool {
    rustix::process::getuid() != rustix::process::geteuid()
}

pub fn path_of(fd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd()))
}

pub fn is_named(fifo: BorrowedFd<'_>) -> bool {
    path_of(fifo).is_ok_and(|path| path.is_absolute())
}

pub fn peer(socket: BorrowedFd<'_>) -> Option<u32> {
    Some(rustix::net::sockopt::socket_peercred(socket).ok()?.uid.as_raw())
}

/// Linux's `/dev/null` keeps no offset.
pub fn seekable_nothing() -> io::Result<File> {
    Ok(rustix::fs::memfd_create(c"tenure", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}
