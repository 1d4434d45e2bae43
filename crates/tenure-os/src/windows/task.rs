//! Threads that stand in for forks. Each has its own signals and children, and a number that no process can have.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tenure_proto::{Exit, Pid, Signal};

use super::handle::lock;
use super::job::Job;
use super::signals::{Origin, Queue};

/// Pids are multiples of four.
static NEXT: AtomicU32 = AtomicU32::new(1);
/// Those that the main thread started.
static TOP: Mutex<Vec<Arc<Task>>> = Mutex::new(Vec::new());

#[derive(Debug)]
pub struct Task {
    pub number: Pid,
    pub signals: Arc<Queue>,
    /// Set once everything that it held has been dropped.
    pub exit: OnceLock<Exit>,
}

/// What a fork would have to itself.
#[derive(Default)]
pub struct Own {
    /// `None` on a thread that is no task.
    pub task: Option<Arc<Task>>,
    pub stdout: Option<File>,
    pub may_break_away: bool,
    /// Until they are reaped.
    pub tasks: Vec<Arc<Task>>,
    pub job: Option<Arc<Job>>,
}

thread_local! {
    pub static OWN: RefCell<Own> = RefCell::default();
}

pub fn is_task() -> bool {
    OWN.with_borrow(|own| own.task.is_some())
}

/// This thread's signals.
pub fn queue() -> io::Result<Arc<Queue>> {
    OWN.with_borrow(|own| own.task.as_ref().map(|task| task.signals.clone())).map_or_else(Queue::of_process, Ok)
}

pub fn start(
    stdout: Option<File>,
    may_break_away: bool,
    work: impl FnOnce() -> u8 + Send + 'static,
) -> io::Result<Pid> {
    let (parent, number) = (queue()?, NEXT.fetch_add(2, Ordering::Relaxed));
    let task = Arc::new(Task { number, signals: Queue::new()?, exit: OnceLock::new() });
    let itself = task.clone();
    std::thread::Builder::new().spawn(move || {
        OWN.set(Own { task: Some(itself.clone()), stdout, may_break_away, ..Own::default() });
        let code = work();
        OWN.take();
        let _ = itself.exit.set(Exit::code(code));
        parent.push(Signal::CHLD, Origin::Internal);
        super::poll::nudge();
    })?;
    if !is_task() {
        lock(&TOP).push(task.clone());
    }
    OWN.with_borrow_mut(|own| own.tasks.push(task));
    Ok(number)
}

/// Sends TERM to those that the main thread started.
pub fn stop_all() {
    lock(&TOP).iter().for_each(|task| task.signals.push(Signal::TERM, Origin::Process(0)));
}

pub fn await_all() {
    let Ok(queue) = queue() else { return };
    while lock(&TOP).iter().any(|task| task.exit.get().is_none()) {
        super::Poll::default().readable(&queue.event).wait();
        queue.take();
    }
}
