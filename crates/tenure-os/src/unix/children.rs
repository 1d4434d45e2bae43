//! This process's own children.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::mem::zeroed;
use std::sync::atomic::{AtomicI32, Ordering};

use tenure_proto::{Exit, Pid, Signal, Usage};

use super::{check, procfs};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    Exited(Exit),
    Stopped(Signal),
    Continued,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reaped {
    Child(Pid, Change),
    /// There are children, and nothing new about them.
    Nothing,
    /// `ECHILD`. For a subreaper, this proves that it has no descendants at all.
    Childless,
}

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
    let options = libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | libc::__WALL;
    // SAFETY: the pointer is to a live integer.
    match check(unsafe { libc::waitpid(which, &mut status, options) }) {
        Err(error) if error.raw_os_error() == Some(libc::ECHILD) => Reaped::Childless,
        Ok(0) | Err(_) => Reaped::Nothing,
        Ok(pid) if libc::WIFCONTINUED(status) => Reaped::Child(pid as Pid, Change::Continued),
        Ok(pid) if libc::WIFSTOPPED(status) => {
            let signal = Signal::from_number(libc::WSTOPSIG(status)).unwrap_or(Signal::STOP);
            Reaped::Child(pid as Pid, Change::Stopped(signal))
        }
        Ok(pid) => {
            let code = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status) as u8);
            let signal = Signal::from_number(libc::WTERMSIG(status));
            Reaped::Child(pid as Pid, Change::Exited(Exit { code, signal }))
        }
    }
}

/// Whether a matching child has exited, without reaping it. Fails if there is no such child.
pub(crate) fn peek(kind: libc::idtype_t, pid: Pid) -> io::Result<bool> {
    // SAFETY: zero is a valid `siginfo_t`, and `si_pid` is set or left zero by `waitid`.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        check(libc::waitid(kind, pid, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL))?;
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
    Usage { wall_ms: 0, cpu_ms, max_rss_bytes: usage.ru_maxrss as u64 * 1024 }
}

/// The kernel's list of this thread's children. It stays open, so reading it needs no free descriptor.
pub struct List(File);

static LAST_RESORT: AtomicI32 = AtomicI32::new(-1);

impl List {
    /// Fails on kernels that were built without the file.
    pub fn open() -> io::Result<Self> {
        File::open(format!("/proc/self/task/{}/children", super::me::pid())).map(Self)
    }

    pub fn read(&self) -> io::Result<Vec<Pid>> {
        let mut text = Vec::new();
        (&self.0).rewind()?;
        (&self.0).read_to_end(&mut text)?;
        Ok(procfs::numbers(&text).collect())
    }

    /// Has an abort (no memory, or a bug) KILL every descendant first, for a process that nobody stands behind.
    pub fn kill_all_on_abort(&self) {
        use std::os::fd::IntoRawFd;
        let Ok(copy) = self.0.try_clone() else { return };
        LAST_RESORT.store(copy.into_raw_fd(), Ordering::Relaxed);
        // SAFETY: the handler allocates nothing. ABRT is blocked, so only `abort` itself can deliver it.
        unsafe { libc::signal(libc::SIGABRT, kill_all as extern "C" fn(i32) as libc::sighandler_t) };
    }
}

extern "C" fn kill_all(_: i32) {
    // SAFETY: the descriptor was leaked for this handler.
    let list = unsafe { std::os::fd::BorrowedFd::borrow_raw(LAST_RESORT.load(Ordering::Relaxed)) };
    let deadline = super::now() + std::time::Duration::from_secs(5);
    let mut text = [0; 4096];
    while any() && super::now() < deadline {
        let length = rustix::io::pread(list, &mut text, 0).unwrap_or(0);
        // A pid that the buffer cut short is no child of ours, or is one that must go too.
        for child in procfs::numbers(&text[..length]).filter_map(super::Process::child) {
            let _ = child.send(Signal::KILL);
        }
        std::thread::yield_now();
        while matches!(reap(), Reaped::Child(..)) {}
    }
    super::me::exit(125);
}
