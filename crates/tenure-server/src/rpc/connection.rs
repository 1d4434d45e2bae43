//! One client's connection: accepting requests up to the limits, and answering every one of them before it closes.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tenure_ops::Barriers;
use tenure_proto::{Code, Context, Error, JobId, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::calls::Calls;
use super::console::Writers;
use super::link::{self, Line, Outbox};
use super::owned::Owned;
use super::shells::Shells;
pub use super::turns::Work;
use super::turns::{Turns, permit};
use super::wire::{self, Failure, Id, Request};
use super::{Server, methods, workspaces};

pub const MAX_OPEN_REQUESTS: usize = 4096;
const MAX_OPEN_BYTES: usize = 8 << 20;
/// Smaller requests do not count towards that, so a stop gets through when writes are stuck.
const SMALL_BYTES: usize = 4 << 10;
const MAX_UNWRITTEN_REFUSALS: usize = 256;
/// How long a request waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(1);
/// What work that may never end gets from its arrival, so that `echo REQUEST | tenure serve --stdio` is of use.
const LAST_CHANCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Open,
    /// No more requests are taken, and the owned jobs are ending.
    Closing,
    /// They have ended.
    Emptied,
}

pub struct Connection {
    pub server: Rc<Server>,
    pub outbox: Outbox,
    pub owned: Owned,
    pub calls: Calls,
    pub shells: Shells,
    pub turns: Turns,
    phase: watch::Sender<Phase>,
    pub barriers: RefCell<HashMap<u64, (Barriers, OwnedSemaphorePermit)>>,
    pub barrier_places: Arc<Semaphore>,
    /// The jobs that are kept from pruning, and how many times each was asked for.
    pub pins: RefCell<HashMap<JobId, (tenure_store::Pin, u64)>>,
    pub last_barrier: Cell<u64>,
    pub writers: Writers,
    /// Whether the client is told when the jobs that it started exit and end.
    notifies: bool,
    /// The jobs whose notifications are still to come.
    pub followed: RefCell<HashSet<JobId>>,
    tasks: RefCell<JoinSet<()>>,
}

pub fn shutting_down() -> Error {
    Error::new(Code::ShuttingDown, "the connection is closing")
}

impl Connection {
    pub fn open(server: Rc<Server>, output: Arc<File>, notifies: bool) -> Result<Rc<Self>> {
        Ok(Rc::new(Self {
            turns: server.pool.turns(),
            server,
            outbox: Outbox::new(output).system("cannot start a thread")?,
            owned: Owned::new()?,
            calls: Calls::default(),
            shells: Shells::default(),
            phase: watch::Sender::new(Phase::Open),
            barriers: RefCell::default(),
            barrier_places: Arc::new(Semaphore::new(workspaces::MAX_BARRIERS)),
            last_barrier: Cell::default(),
            writers: Writers::default(),
            notifies,
            pins: RefCell::default(),
            followed: RefCell::default(),
            tasks: RefCell::default(),
        }))
    }

    /// Closes once the requests have all been taken, the client has gone or a signal has come. Gives whether every owned
    /// job was proved to have ended.
    pub async fn close_after(&self, take_all: impl Future<Output = ()>) -> bool {
        tokio::select! {
            () = take_all => {}
            () = self.outbox.broken() => {}
            () = self.is_signalled() => {}
        }
        // Requests that have been taken get to begin, so that what they do does not depend on when the input ended.
        tokio::task::yield_now().await;

        self.phase.send_replace(Phase::Closing);
        let is_clean = tokio::join!(self.owned.end_all(), self.shells.close_all()) == (true, true);
        self.phase.send_replace(Phase::Emptied);
        // A task may spawn another.
        while let Some(tasks) = Some(self.tasks.take()).filter(|tasks| !tasks.is_empty()) {
            tasks.join_all().await;
        }
        self.barriers.take();
        self.outbox.flush().await;
        is_clean
    }

    /// The connection does not close before `task` is done.
    pub fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        tasks.spawn_local(task);
    }

    pub fn notify(&self, method: &str, params: &impl serde::Serialize) {
        if self.notifies {
            self.outbox.post(wire::notification(method, params), None);
        }
    }

    pub fn phase(&self) -> Phase {
        *self.phase.borrow()
    }

    pub async fn reaches(&self, phase: Phase) {
        let _ = self.phase.subscribe().wait_for(|&now| now >= phase).await;
    }

    pub async fn is_signalled(&self) {
        let _ = self.server.is_signalled.subscribe().wait_for(|&is_signalled| is_signalled).await;
    }

    /// Gives up on `work` at the point of the close where work of its kind may hold it up no longer.
    pub async fn unless_closed<T>(&self, kind: Work, work: impl Future<Output = Result<T>>) -> Result<T> {
        let last_chance = Instant::now() + LAST_CHANCE;
        let closed = async {
            self.reaches(Phase::Emptied).await;
            tokio::select! {
                () = self.is_signalled() => {}
                () = sleep_until(last_chance), if matches!(kind, Work::Wait | Work::Write) => {}
            }
        };
        tokio::select! {
            biased;
            result = work => result,
            () = closed => Err(shutting_down()),
        }
    }

    /// Waits until the client has read enough for a large result to be made.
    pub async fn room(&self) -> Result<()> {
        self.unless_closed(Work::Wait, async {
            self.outbox.room().await;
            Ok(())
        })
        .await
    }

    pub async fn blocking<T: Send + 'static>(
        &self,
        kind: Work,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.blocking_while_wanted(kind, |_| work()).await
    }

    /// For work that can give up. Its argument becomes true when nobody waits for it any more.
    pub async fn blocking_while_wanted<T: Send + 'static>(
        &self,
        kind: Work,
        work: impl FnOnce(&Arc<AtomicBool>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.unless_closed(kind, async {
            let mut turn = self.turns.take(kind).await;
            // Never while holding a turn, or a client that does not read would stall the others.
            while matches!(kind, Work::Query) && !self.outbox.has_room() {
                drop(turn);
                self.room().await?;
                turn = self.turns.take(kind).await;
            }
            let _interest = turn.interest();
            turn.run(work).await
        })
        .await
    }
}

/// The bounds on what a client has open.
struct Intake {
    input: Arc<File>,
    requests: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    refusals: Arc<Semaphore>,
    /// The last wait for room was in vain, so the next request does not wait.
    is_jammed: bool,
}

impl Intake {
    /// `None` if the client has hung up without reading.
    async fn refuse(&self, connection: &Connection, id: &Id, failure: Failure) -> Option<()> {
        let place = loop {
            match timeout(PATIENCE, permit(&self.refusals)).await {
                Ok(place) => break place,
                Err(_) if link::has_hung_up(&self.input) => return None,
                Err(_) => {}
            }
        };
        connection.outbox.post(wire::failure(id, &failure), Some(place));
        Some(())
    }

    async fn take(&mut self, connection: &Rc<Connection>, line: Line) -> Option<()> {
        let Line::Whole(line) = line else { return self.refuse(connection, &Id::Null, wire::line_too_long()).await };
        let weight = if line.len() < SMALL_BYTES { 0 } else { line.len().min(MAX_OPEN_BYTES) };
        let parsed = Request::parse(&line);
        drop(line);
        let Request { id, method, params } = match parsed {
            Ok(request) => request,
            Err((id, failure)) => return self.refuse(connection, &id, failure).await,
        };
        // A cancellation is how a client that has used up its open requests gets one back.
        let places = if method == "request/cancel" { &self.refusals } else { &self.requests };
        let room = async { (permit(places).await, self.bytes.clone().acquire_many_owned(weight as u32).await) };
        let room = tokio::select! {
            biased;
            room = tokio::task::coop::unconstrained(room) => Some(room),
            () = sleep(if self.is_jammed { Duration::ZERO } else { PATIENCE }) => None,
        };
        self.is_jammed = room.is_none();
        let Some((place, bytes)) = room else {
            let Some(id) = id else { return Some(()) };
            let why = format!("a connection can have {MAX_OPEN_REQUESTS} open requests, and 8 MiB in them");
            return self.refuse(connection, &id, Error::new(Code::Busy, why).into()).await;
        };
        let shared = connection.clone();
        connection.spawn(async move {
            let line = methods::answer(&shared, id.as_ref().unwrap_or(&Id::Null), &method, params, bytes.ok()).await;
            if id.is_some() {
                shared.outbox.post(line, Some(place));
            }
        });
        Some(())
    }
}

/// Gives whether every owned job was proved to have ended.
pub async fn serve(server: Rc<Server>, input: Arc<File>, output: Arc<File>) -> Result<bool> {
    let room = |count| Arc::new(Semaphore::new(count));
    let connection = Connection::open(server, output, true)?;
    let mut lines = link::read_lines(input.clone()).system("cannot start a thread")?;
    let mut intake = Intake {
        input,
        requests: room(MAX_OPEN_REQUESTS),
        bytes: room(MAX_OPEN_BYTES),
        refusals: room(MAX_UNWRITTEN_REFUSALS),
        is_jammed: false,
    };
    let take_all = async {
        while let Some(line) = lines.recv().await
            && intake.take(&connection, line).await.is_some()
        {}
    };
    Ok(connection.close_after(take_all).await)
}
