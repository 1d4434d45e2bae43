//! Leading a terminal's session on behalf of a child. All signals must be blocked, TTOU among them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use tenure_proto::Pid;

use super::foreground;
use crate::unix::{check, children, fd, me};

/// A terminal that is, or is to be, this process's controlling one.
pub struct Control(File);

impl Control {
    pub fn new(terminal: File) -> io::Result<Self> {
        rustix::termios::tcgetattr(&terminal)?;
        Ok(Self(terminal))
    }

    /// The controlling terminal that this process has already.
    pub fn inherited() -> Option<Self> {
        let standard = (0..3).filter_map(|number| fd::copy_inherited(number).ok());
        let by_name = std::iter::once_with(|| File::open("/dev/tty").ok()).flatten();
        standard.chain(by_name).find(|file| foreground(file).is_some()).map(Self)
    }

    /// Whether this process's group has the terminal, and could be given it back. One outside the PID namespace could not.
    pub fn can_be_lent(&self) -> bool {
        me::group() != 0 && foreground(&self.0) == Some(me::group())
    }

    /// This process must lead a session. It may have the terminal already.
    pub fn take(&self) -> io::Result<()> {
        if foreground(&self.0).is_some() { Ok(()) } else { Ok(rustix::process::ioctl_tiocsctty(&self.0)?) }
    }

    /// Makes this the group that can read the terminal, and that Ctrl-C and a hang-up reach.
    pub fn lend_to(&self, group: Pid) -> io::Result<()> {
        // SAFETY: it signals nobody.
        check(unsafe { libc::tcsetpgrp(self.0.as_raw_fd(), group as i32) }).map(drop)
    }

    /// Does what the exit of a session's leader does: the kernel sends HUP to the group that has the terminal.
    pub fn hang_up(&self) {
        // SAFETY: it takes no argument.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCNOTTY as _) };
    }

    /// Whether the other side has been closed.
    pub fn is_closed(&self) -> bool {
        rustix::termios::tcgetattr(&self.0).is_err()
    }
}

/// Gives a child that has not executed anything yet a process group of its own.
pub fn give_group(child: Pid) -> io::Result<()> {
    // SAFETY: the kernel refuses it for any process but this one and its children.
    check(unsafe { libc::setpgid(child as i32, child as i32) }).map(drop)
}

/// Continues the group that [`give_group`] made. Nothing else can have its number while that child is unreaped.
pub fn continue_group(child: Pid) {
    if child > 1 && children::peek(libc::P_PID, child).is_ok() {
        // SAFETY: as above.
        unsafe { libc::killpg(child as i32, libc::SIGCONT) };
    }
}

/// A child that can be reaped, and whether HUP killed it.
pub fn next_exited() -> Option<(Pid, bool)> {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | crate::os::own::WAIT_FOR_ALL;
    // SAFETY: zero is a valid `siginfo_t`, and `waitid` fills it in or leaves it so.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        check(libc::waitid(libc::P_ALL, 0, &mut info, options)).ok()?;
        let was_hung_up = info.si_code == libc::CLD_KILLED && info.si_status() == libc::SIGHUP;
        (info.si_pid() != 0).then(|| (info.si_pid() as Pid, was_hung_up))
    }
}
