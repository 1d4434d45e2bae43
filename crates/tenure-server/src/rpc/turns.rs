//! Sharing out the pool of threads. Each kind of work has its own quota, so that work which may never end cannot crowd
//! out work that does, and no client can crowd out another.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

/// More than all the turns that there can be.
pub const MAX_THREADS: usize = 1024;

/// The kinds of blocking work.
#[derive(Clone, Copy)]
pub enum Work {
    /// Over in a moment. The result may be large.
    Query,
    /// Waits for a keeper's answer, and not for long.
    Request,
    /// Waits for a command to be executed.
    Start,
    /// Has deadlines of its own, and is better not left half done.
    Stop,
    /// Waits on a job, perhaps for ever.
    Wait,
    /// Waits for a job to read, perhaps for ever.
    Write,
}

pub async fn permit(permits: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    permits.clone().acquire_owned().await.expect("no semaphore is ever closed")
}

/// By [`Work`].
#[derive(Clone)]
struct ByKind([Arc<Semaphore>; 6]);

impl ByKind {
    fn new(counts: [usize; 6]) -> Self {
        Self(counts.map(|count| Arc::new(Semaphore::new(count))))
    }
}

/// What all connections draw on. Together it stays within the usual limit of 1,024 descriptors, which
/// cannot always be raised.
#[derive(Clone)]
pub struct Pool {
    shared: ByKind,
    /// For threads that nobody waits for any more.
    abandoned: Arc<Semaphore>,
}

impl Pool {
    pub fn new() -> Self {
        Self { shared: ByKind::new([4, 16, 8, 32, 64, 128]), abandoned: Arc::new(Semaphore::new(64)) }
    }

    /// A connection has one turn of its own for each kind that can take long.
    pub fn turns(&self) -> Turns {
        Turns { pool: self.clone(), own: ByKind::new([0, 0, 0, 1, 1, 1]) }
    }
}

/// One connection's.
pub struct Turns {
    pool: Pool,
    own: ByKind,
}

impl Turns {
    pub async fn take(&self, kind: Work) -> Turn {
        let permit = tokio::select! {
            biased;
            own = permit(&self.own.0[kind as usize]) => own,
            shared = permit(&self.pool.shared.0[kind as usize]) => shared,
        };
        let (permit, is_abandoned) = (Mutex::new(Some(permit)), Arc::default());
        Turn(Arc::new(Held { permit, is_abandoned, spare: self.pool.abandoned.clone() }))
    }
}

struct Held {
    /// `None` once the work is over.
    permit: Mutex<Option<OwnedSemaphorePermit>>,
    is_abandoned: Arc<AtomicBool>,
    spare: Arc<Semaphore>,
}

pub struct Turn(Arc<Held>);

/// Held by whoever waits for the work. Dropping it tells the work, and gives its turn to the next in line.
pub struct Interest(Arc<Held>);

impl Turn {
    pub fn interest(&self) -> Interest {
        Interest(self.0.clone())
    }

    /// Runs `work` in the pool. Its argument becomes true once the [`Interest`] is dropped.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce(&Arc<AtomicBool>) -> T + Send + 'static) -> T {
        spawn_blocking(move || (work(&self.0.is_abandoned), self).0).await.expect("a panic aborts")
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.permit.lock().expect("a panic aborts").take();
    }
}

impl Drop for Interest {
    fn drop(&mut self) {
        self.0.is_abandoned.store(true, Ordering::Relaxed);
        // The thread goes on, so it has to be counted somewhere.
        if let Some(permit) = &mut *self.0.permit.lock().expect("a panic aborts")
            && let Ok(spare) = self.0.spare.clone().try_acquire_owned()
        {
            *permit = spare;
        }
    }
}
