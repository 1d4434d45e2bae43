//! Arranging for the kernel to send this process CONT, in case it is suspended and no other process would continue it.

use std::mem::{size_of, zeroed};

use syscalls::{Sysno, syscall};
use tenure_proto::{Moment, Signal};

use super::Signals;

/// Has the kernel continue this process when its parent dies. From now on `signals` gives no CONT.
pub fn when_parent_dies(signals: &Signals) {
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::CONT));
    // It stays pending, and later ones merge into it. Only a stop discards it, which is how `was_stopped` can tell.
    if signals.leave_pending(Signal::CONT).is_ok() {
        Signals::raise(Signal::CONT);
    }
}

/// Whether this process has been stopped since [`when_parent_dies`]. It can be asked once.
pub fn was_stopped() -> bool {
    let (set, at_once) = (1_u64 << (libc::SIGCONT - 1), libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: zero is a valid `siginfo_t`, and each pointer is to a live value of the size that the kernel expects.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let taken =
            syscall!(Sysno::rt_sigtimedwait, &raw const set, &raw mut info, &raw const at_once, size_of::<u64>());
        taken.is_ok() && info.si_pid() as u32 != super::me::pid()
    }
}

/// Continues this process at a given time. A forked child has none.
#[derive(Default)]
pub struct Timer(Option<i32>);

impl Timer {
    /// Where the kernel refuses, there is no timer.
    pub fn set(&mut self, at: Option<Moment>) {
        if self.0.is_none() && at.is_some() {
            self.0 = create();
        }
        let Some(id) = self.0 else { return };
        // Zero turns it off.
        let at = at.unwrap_or_default().0;
        let it_value = libc::timespec { tv_sec: at.as_secs() as _, tv_nsec: at.subsec_nanos() as _ };
        let setting = libc::itimerspec { it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 }, it_value };
        // SAFETY: the pointer is to a live `itimerspec`.
        let _ = unsafe { syscall!(Sysno::timer_settime, id, libc::TIMER_ABSTIME, &raw const setting, 0) };
    }
}

fn create() -> Option<i32> {
    let mut id = 0;
    // SAFETY: zero is a valid `sigevent`, and both pointers are to live values.
    unsafe {
        let mut event: libc::sigevent = zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGCONT;
        syscall!(Sysno::timer_create, libc::CLOCK_MONOTONIC, &raw const event, &raw mut id).ok()?;
    }
    Some(id)
}
