//! Log lines that any client can cause, even without logging in. Their rate is limited, and a separate thread writes
//! them, so a stalled stderr holds up no connection.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 10;

enum Message {
    Line(String),
    /// The sender is dropped once all has been written.
    Flush(Sender<()>),
}

pub struct BoundedLog {
    messages: Sender<Message>,
    /// The lines of this period. Only the writer ends a period, so nothing piles up while it is stalled.
    count: Arc<AtomicU64>,
}

impl BoundedLog {
    /// `verb` and `noun` word the count of the lines that are left out: "refused 3 more logins".
    pub fn start(complain: fn(&str), verb: &'static str, noun: &'static str) -> io::Result<Self> {
        let ((messages, received), count) = (mpsc::channel(), Arc::<AtomicU64>::default());
        let log = Self { messages, count: count.clone() };
        std::thread::Builder::new().spawn(move || {
            while let Ok(first) = received.recv() {
                let (end, mut next) = (Instant::now() + PERIOD, Ok(first));
                while let Ok(Message::Line(line)) = &next {
                    complain(line);
                    next = received.recv_timeout(end.saturating_duration_since(Instant::now()));
                }
                match count.swap(0, Ordering::Relaxed).saturating_sub(LINES_PER_PERIOD) {
                    0 => {}
                    1 => complain(&format!("{verb} 1 more {noun} in the last minute")),
                    more => complain(&format!("{verb} {more} more {noun}s in the last minute")),
                }
                if let Ok(Message::Flush(done)) = next {
                    drop(done);
                }
            }
        })?;
        Ok(log)
    }

    pub fn log(&self, line: String) {
        if self.count.fetch_add(1, Ordering::Relaxed) < LINES_PER_PERIOD {
            let _ = self.messages.send(Message::Line(line));
        }
    }

    /// Ends the period early, so that its count is not lost when the server exits.
    pub fn flush(&self) {
        let (done, is_done) = mpsc::channel();
        let _ = self.messages.send(Message::Flush(done));
        let _ = is_done.recv_timeout(Duration::from_secs(2));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_pile_up_behind_a_writer_that_has_stalled() {
        let (messages, unwritten) = mpsc::channel();
        let log = BoundedLog { messages, count: Arc::default() };
        (0..1000).for_each(|number| log.log(number.to_string()));
        assert_eq!((unwritten.try_iter().count(), log.count.load(Ordering::Relaxed)), (10, 1000));
    }
}
