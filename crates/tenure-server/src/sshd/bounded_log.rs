//! Lines that anyone who can connect can cause. Their rate is bounded, and a thread of its own writes them, so a
//! stderr that has stalled holds up no connection.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 10;

enum Message {
    Line(String),
    /// The sender is dropped once all has been written.
    Flush(Sender<()>),
}

pub struct BoundedLog(Sender<Message>);

impl BoundedLog {
    /// `verb` and `noun` word the count of the lines that are left out: "refused 3 more logins".
    pub fn start(complain: fn(&str), verb: &'static str, noun: &'static str) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            while let Ok(first) = messages.recv() {
                write_period(first, &messages, complain, verb, noun);
            }
        })?;
        Ok(Self(sender))
    }

    pub fn log(&self, line: String) {
        let _ = self.0.send(Message::Line(line));
    }

    /// Ends the period early, so that its count is not lost when the server exits.
    pub fn flush(&self) {
        let (done, is_done) = mpsc::channel();
        let _ = self.0.send(Message::Flush(done));
        let _ = is_done.recv_timeout(Duration::from_secs(2));
    }
}

fn write_period(first: Message, messages: &Receiver<Message>, complain: fn(&str), verb: &str, noun: &str) {
    let (end, mut count, mut next) = (Instant::now() + PERIOD, 0, Ok(first));
    while let Ok(Message::Line(line)) = &next {
        count += 1;
        if count <= LINES_PER_PERIOD {
            complain(line);
        }
        let left = end.checked_duration_since(Instant::now());
        next = left.map_or(Err(RecvTimeoutError::Timeout), |left| messages.recv_timeout(left));
    }
    match count.saturating_sub(LINES_PER_PERIOD) {
        0 => {}
        1 => complain(&format!("{verb} 1 more {noun} in the last minute")),
        more => complain(&format!("{verb} {more} more {noun}s in the last minute")),
    }
    if let Ok(Message::Flush(done)) = next {
        drop(done);
    }
}
