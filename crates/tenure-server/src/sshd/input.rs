//! From the client to a command's stdin.
//!
//! An SSH **window** is how much the client may send before it must wait. The russh library renews a channel's window
//! as data arrives, whether or not the command has read it, and only lets us set the size of later windows for the
//! whole connection. Not reading the socket would hold up the other channels, and also the messages that let this
//! command's output flow. So input is queued, and while a queue is long the client gets smaller windows, less often.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::time::Duration;

use tenure_os::pty::Pty;
use tokio::net::unix::pipe::Sender;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

pub const WINDOW: u32 = 2 << 20;
/// Each of these in the queue, past the first, halves the window.
const STEP: usize = 512 << 10;
/// The least time between the windows of a channel that is behind.
const PACE: Duration = Duration::from_millis(10);
/// It takes a client that ignores windows to get here, or days of input that nothing reads.
pub const MAX_BACKLOG: usize = 32 << 20;
/// A window that is meant for a channel which keeps up, while another is behind.
const RELIEF: u32 = 256 << 10;

/// Chooses the size of a connection's next window. It goes to whichever channel is the next to need one.
#[derive(Default)]
pub struct Windows {
    /// A channel that keeps up has just been given a small one.
    is_relief_due: bool,
}

impl Windows {
    /// `receiver` is being given a window of the size `granted`. `backlogs` are those of all channels.
    pub fn next(&mut self, receiver: &mut Input, granted: u32, backlogs: &[usize]) -> u32 {
        let worst = backlogs.iter().copied().max().unwrap_or(0);
        // russh would never renew a window of one byte.
        let size = WINDOW.unbounded_shr((worst / STEP).saturating_sub(1) as u32).max(2);
        receiver.is_granting = true;
        if receiver.backlog() <= STEP {
            self.is_relief_due = granted < RELIEF;
            return size;
        }
        // The one that is behind can send nothing during its pause, so the other is almost sure to be next. A miss only
        // lengthens the queue, and is not risked near its limit.
        let is_alone = backlogs.iter().filter(|&&backlog| backlog > STEP).count() == 1;
        if std::mem::take(&mut self.is_relief_due) && is_alone && worst < MAX_BACKLOG / 4 * 3 {
            receiver.granted_at = Instant::now();
            return size.max(RELIEF);
        }
        size
    }
}

#[derive(Default)]
struct Queue {
    bytes: VecDeque<u8>,
    is_ended: bool,
    has_overflowed: bool,
    /// Nothing will ever read it.
    is_abandoned: bool,
}

/// The connection's end.
pub struct Input {
    queue: watch::Sender<Queue>,
    /// A new window will go out when the next `take_in` returns.
    is_granting: bool,
    granted_at: Instant,
}

/// The job's end.
pub struct Feeder(watch::Sender<Queue>);

pub fn queue() -> (Input, Feeder) {
    let queue = watch::Sender::default();
    (Input { queue: queue.clone(), is_granting: false, granted_at: Instant::now() }, Feeder(queue))
}

impl Input {
    pub fn backlog(&self) -> usize {
        self.queue.borrow().bytes.len()
    }

    pub fn end(&self) {
        self.queue.send_modify(|queue| queue.is_ended = true);
    }

    pub async fn take_in(&mut self, data: &[u8]) {
        self.queue.send_modify(|queue| {
            if queue.bytes.len() + data.len() > MAX_BACKLOG {
                *queue = Queue { has_overflowed: true, is_abandoned: true, ..Queue::default() };
            } else if !queue.is_ended && !queue.is_abandoned {
                queue.bytes.extend(data);
            }
        });
        if std::mem::take(&mut self.is_granting) {
            if self.backlog() > STEP || self.queue.borrow().is_abandoned {
                sleep_until(self.granted_at + PACE).await;
            }
            self.granted_at = Instant::now();
        }
    }
}

impl Feeder {
    /// Returns if input has been lost.
    pub async fn overflowed(&self) {
        let _ = self.0.subscribe().wait_for(|queue| queue.has_overflowed).await;
    }

    /// No more will come. What is queued is still fed.
    pub fn end(&self) {
        self.0.send_modify(|queue| queue.is_ended = true);
    }

    /// Returns when the input has ended, or the command has closed its stdin.
    pub async fn feed(&self, stdin: Sender, mut terminal: Option<&Pty>) {
        let (mut changes, mut last) = (self.0.subscribe(), None);
        while changes.wait_for(|queue| queue.is_ended || !queue.bytes.is_empty()).await.is_ok() {
            if self.0.borrow().bytes.is_empty() {
                // A terminal cannot be closed in one direction, so the end is typed.
                let Some(terminal) = terminal.take() else { break };
                self.0.send_modify(|queue| queue.bytes.extend(terminal.end_of_file(last)));
            }
            match stdin.writable().await.and_then(|()| stdin.try_write(self.0.borrow().bytes.as_slices().0)) {
                Ok(length) => self.0.send_modify(|queue| last = queue.bytes.drain(..length).next_back()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(_) => break,
            }
        }
        self.abandon();
    }

    fn abandon(&self) {
        self.0.send_modify(|queue| (queue.bytes, queue.is_abandoned) = (VecDeque::new(), true));
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.abandon();
    }
}
