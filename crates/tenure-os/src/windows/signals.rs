//! Signals as input: the console's events, a request from another tenure, and what this process's threads tell each
//! other.

use std::io;
use std::os::windows::io::BorrowedHandle;
use std::ptr::null;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tenure_proto::{Identity, Pid, Signal};
use windows_sys::Win32::Foundation::{ERROR_ALREADY_EXISTS, GetLastError};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_LOGOFF_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::System::Threading::{CreateEventW, EVENT_MODIFY_STATE, INFINITE, OpenEventW};

use super::handle::{AsFd, Event, check, is_signalled, lock, own, wide};
use super::{Poll, elsewhere, job, me, task};

static OF_PROCESS: OnceLock<Arc<Queue>> = OnceLock::new();

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// Never: what the console sends us does not reach the leader's group.
    Terminal,
    /// Somebody, who is always 0.
    Process(Pid),
    /// Never: a request carries no value.
    Deadline(Duration),
    /// A child's exit.
    Internal,
}

#[derive(Debug, Clone, Copy)]
pub struct Received {
    pub signal: Signal,
    pub origin: Origin,
}

#[derive(Debug)]
pub struct Queue {
    pub event: Event,
    pending: Mutex<Vec<Received>>,
}

impl Queue {
    pub fn new() -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { event: Event::new()?, pending: Mutex::default() }))
    }

    /// From the first call on, Ctrl-C no longer ends this process.
    pub fn of_process() -> io::Result<Arc<Self>> {
        if OF_PROCESS.get().is_none() && OF_PROCESS.set(Self::new()?).is_ok() {
            // SAFETY: the handler lives for ever.
            check(unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) })?;
            // Without it, a request to stop is a TERM that cannot be delivered.
            let _ = take_requests();
        }
        Ok(OF_PROCESS.wait().clone())
    }

    pub fn push(&self, signal: Signal, origin: Origin) {
        let mut pending = lock(&self.pending);
        pending.push(Received { signal, origin });
        self.event.set();
    }

    pub fn take(&self) -> Vec<Received> {
        let mut pending = lock(&self.pending);
        self.event.clear();
        std::mem::take(&mut pending)
    }
}

fn deliver(signal: Signal) {
    // There, the main thread only waits for the others.
    if elsewhere::is_here() {
        task::stop_all();
    }
    OF_PROCESS.wait().push(signal, Origin::Process(0));
}

unsafe extern "system" fn on_console_event(event: u32) -> i32 {
    match event {
        // A job cannot be given Ctrl-C, and some programs (a JVM, for one) run on after the CTRL_BREAK that stands in for it.
        // So to the holder of a job it asks for a stop, which has a deadline.
        CTRL_C_EVENT if job::was_made() => deliver(Signal::TERM),
        CTRL_C_EVENT => deliver(Signal::INT),
        CTRL_BREAK_EVENT => deliver(Signal::TERM),
        // Only services get it, and for anybody's logoff.
        CTRL_LOGOFF_EVENT => {}
        _ => {
            deliver(Signal::TERM);
            // The process is ended when this returns, and after a few seconds if it does not.
            std::thread::sleep(Duration::MAX);
        }
    }
    1
}

fn request_name(who: Identity) -> Vec<u16> {
    wide(format!(r"Global\tenure-stop-{}-{}", who.pid, who.start_ticks))
}

fn take_requests() -> io::Result<()> {
    let name = request_name(me::identity()?);
    // SAFETY: the name ends in a NUL, and the handle is new.
    let (event, is_taken) = unsafe {
        let event = CreateEventW(null(), 0, 0, name.as_ptr());
        let is_taken = GetLastError() == ERROR_ALREADY_EXISTS;
        (own(event)?, is_taken)
    };
    let listen = move || {
        while !is_taken && is_signalled(&event, INFINITE) {
            deliver(Signal::TERM);
        }
    };
    std::thread::Builder::new().spawn(listen).map(drop)
}

/// Sends TERM to a tenure process of this user. Fails for any other.
pub fn request_stop(who: Identity) -> io::Result<()> {
    // SAFETY: the name ends in a NUL, and the handle is new.
    unsafe { own(OpenEventW(EVENT_MODIFY_STATE, 0, request_name(who).as_ptr())) }.map(|event| Event(event).set())
}

/// A command inherits nothing of how this process takes signals.
#[derive(Debug, Clone, Copy)]
pub struct SignalState;

impl SignalState {
    pub fn defaults() -> Self {
        Self
    }

    pub fn restore(self) {}
}

/// Every signal sent to the thread that captured them.
pub struct Signals(Arc<Queue>);

impl Signals {
    pub fn capture() -> io::Result<Self> {
        task::queue().map(Self)
    }

    pub fn entry_state(&self) -> SignalState {
        SignalState
    }

    pub fn ignored(_: Signal) -> bool {
        false
    }

    pub fn take(&self) -> Vec<Received> {
        self.0.take()
    }

    /// Sends a signal to this thread.
    pub fn raise(signal: Signal) {
        task::queue().iter().for_each(|queue| queue.push(signal, Origin::Internal));
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        self.0.event.as_fd()
    }
}

/// Signals as input for a server. There can be one in a process.
pub struct Caught(Arc<Queue>);

impl Caught {
    /// Every signal that there is here asks for an end.
    pub fn new(_: &[Signal]) -> io::Result<Self> {
        Queue::of_process().map(Self)
    }

    pub fn wait(&self) {
        while !Poll::default().readable(&self.0.event).wait().has(&self.0.event) {}
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.readable(&self.0.event);
    }

    pub fn take(&self) -> Option<Signal> {
        self.0.take().first().map(|received| received.signal)
    }
}

/// Wakes the thread that has its receiver.
pub struct Waker(Arc<Event>);

pub struct WakeReceiver(Arc<Event>);

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Event::new()?)))
    }

    pub(crate) fn receiver(&self) -> WakeReceiver {
        WakeReceiver(self.0.clone())
    }

    pub fn into_receiver(self) -> WakeReceiver {
        WakeReceiver(self.0)
    }

    pub fn wake(&self) {
        self.0.set();
    }

    pub fn wake_even_if_stopped(&self) {
        self.wake();
    }
}

impl WakeReceiver {
    pub fn clear(&self) {
        self.0.clear();
    }
}

impl AsFd for WakeReceiver {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        self.0.as_fd()
    }
}
