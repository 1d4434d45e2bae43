//! The only way to signal another process.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::PidfdFlags;
use tenure_proto::{Pid, Signal};

use super::{Poll, check, children, procfs};

/// A process that cannot be mistaken for a later one with the same pid.
///
/// Pinning does not say *which* process was pinned. Read what you need to know from `/proc` afterwards: if the process
/// still [`exists`](Self::exists), or takes a signal, then what you read was about it.
#[derive(Debug)]
pub struct Process {
    pid: Pid,
    /// `None` for our own child, whose pid stays its own until we reap it.
    pidfd: Option<OwnedFd>,
}

/// `siginfo_t` as `sigqueue` fills it in.
#[repr(C)]
struct Queued {
    header: [i32; 3],
    sender: Sender,
    padding: [u8; 112],
}

#[repr(C)]
struct Sender {
    pid: i32,
    uid: u32,
    value: libc::sigval,
}

/// A sandbox may refuse this call alone. Its answer would then pass for that of a process that exists, or has gone.
fn pidfds_take_signals() -> bool {
    static PROVED: AtomicBool = AtomicBool::new(false);
    PROVED.load(Ordering::Relaxed) || {
        // SAFETY: there is no such descriptor, and no such signal.
        let tried = check(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, -1, 0, 0, 0) });
        let works = tried.is_err_and(|error| error.raw_os_error() == Some(libc::EBADF));
        PROVED.store(works, Ordering::Relaxed);
        works
    }
}

impl Process {
    /// `None` unless the kernel confirms that this is our child. Drop it before you next reap.
    pub fn child(pid: Pid) -> Option<Self> {
        (pid > 1 && children::peek(libc::P_PID, pid).is_ok()).then_some(Self { pid, pidfd: None })
    }

    /// Fails with `NotFound` if there is no such process, and with `Unsupported` where there are no pidfds.
    pub fn pin(pid: Pid) -> io::Result<Self> {
        use rustix::io::Errno;
        let target = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
        match rustix::process::pidfd_open(target, PidfdFlags::empty()) {
            Ok(_) if !pidfds_take_signals() => Err(io::ErrorKind::Unsupported.into()),
            Ok(pidfd) => Ok(Self { pid, pidfd: Some(pidfd) }),
            Err(Errno::NOSYS | Errno::PERM | Errno::ACCESS) => Err(io::ErrorKind::Unsupported.into()),
            Err(Errno::SRCH | Errno::INVAL | Errno::NOENT) => Err(io::ErrorKind::NotFound.into()),
            Err(errno) => Err(errno.into()),
        }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Becomes readable when the process has exited.
    pub fn pidfd(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// A number that no other process of this boot has. `None` before Linux 6.9, where all pidfds share one inode.
    pub fn inode(&self) -> io::Result<Option<u64>> {
        const PID_FS_MAGIC: u32 = 0x5049_4446;
        static PROVED: AtomicBool = AtomicBool::new(false);
        let is_unique = |pidfd: &&OwnedFd| {
            let is_pid_fs = || rustix::fs::fstatfs(pidfd).is_ok_and(|fs| fs.f_type as u32 == PID_FS_MAGIC);
            let is_unique = PROVED.load(Ordering::Relaxed) || is_pid_fs();
            PROVED.fetch_or(is_unique, Ordering::Relaxed) || is_unique
        };
        self.pidfd.as_ref().filter(is_unique).map(|pidfd| Ok(rustix::fs::fstat(pidfd)?.st_ino)).transpose()
    }

    /// Whether the pid is still this process's. A zombie exists.
    pub fn exists(&self) -> bool {
        self.pidfd.is_none()
            || self.raw_send(0, None).err().is_none_or(|error| error.raw_os_error() == Some(libc::EPERM))
    }

    pub fn has_exited(&self) -> bool {
        match &self.pidfd {
            Some(pidfd) => Poll::default().readable(pidfd).peek().has(pidfd),
            None => children::peek(libc::P_PID, self.pid).unwrap_or(true),
        }
    }

    /// What `/proc` says about this very process.
    pub fn stat(&self) -> io::Result<procfs::Stat> {
        let stat = procfs::stat(self.pid)?;
        if self.exists() { Ok(stat) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// The process group, which needs no `/proc`.
    pub fn group(&self) -> Option<Pid> {
        // SAFETY: it only looks.
        check(unsafe { libc::getpgid(self.pid as i32) }).ok().map(|group| group as Pid)
    }

    /// The session, which needs no `/proc`.
    pub fn session(&self) -> Option<Pid> {
        // SAFETY: it only looks.
        check(unsafe { libc::getsid(self.pid as i32) }).ok().map(|session| session as Pid)
    }

    pub fn send(&self, signal: Signal) -> io::Result<()> {
        self.raw_send(signal.number(), None)
    }

    /// Sends TERM with the time that is left, which a keeper reads as [`Origin::Deadline`](super::Origin::Deadline).
    pub fn send_deadline(&self, left: Duration) -> io::Result<()> {
        let millis = left.as_millis().min(i32::MAX as u128) as usize;
        self.raw_send(libc::SIGTERM, Some(libc::sigval { sival_ptr: std::ptr::without_provenance_mut(millis) }))
    }

    fn raw_send(&self, signal: i32, value: Option<libc::sigval>) -> io::Result<()> {
        if self.pid == 1 && signal != 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let info = value.map(|value| Queued {
            header: [signal, 0, libc::SI_QUEUE],
            sender: Sender { pid: super::me::pid() as i32, uid: super::me::uid(), value },
            padding: [0; 112],
        });
        let info = info.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the target is a pidfd or an unreaped child, and `info` is null or at least a whole `siginfo_t`.
        let result = unsafe {
            match (&self.pidfd, value) {
                (Some(pidfd), _) => libc::syscall(libc::SYS_pidfd_send_signal, pidfd.as_raw_fd(), signal, info, 0),
                (None, Some(_)) => libc::syscall(libc::SYS_rt_sigqueueinfo, self.pid, signal, info),
                (None, None) => libc::kill(self.pid as i32, signal).into(),
            }
        };
        check(result).map(drop)
    }
}
