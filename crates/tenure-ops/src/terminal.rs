//! `send` and `screen`

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenure_os::now;
use tenure_proto::answer::Screen;
use tenure_proto::{Code, Error, Key, Moment, Pattern, Result, Text, WindowSize};
use tenure_service::console::{Client, Emulator};
use tenure_store::{LogReader, Record};

const LOOK_EVERY: Duration = Duration::from_millis(10);

/// What to give a job, in this order.
pub struct Input {
    pub text: Text,
    pub is_paste: bool,
    pub keys: Vec<Key>,
    pub eof: bool,
}

/// Returns when the job's stdin has taken it all, the job has ended, or nobody waits for that any more.
pub fn send(record: &Record, input: &Input, deadline: Option<Moment>, is_abandoned: &Arc<AtomicBool>) -> Result<()> {
    let mut client = Client::connect(record)?;
    client.give_up_on(is_abandoned.clone());
    let deliver = if input.is_paste { Client::paste } else { Client::write };
    deliver(&mut client, input.text.as_bytes(), deadline)?;
    input.keys.iter().try_for_each(|key| client.press(key, deadline))?;
    if input.eof { client.end_of_file(deadline) } else { Ok(()) }
}

pub fn resize(record: &Record, size: WindowSize) -> Result<()> {
    Client::connect(record)?.resize(size)
}

/// The screen, once it matches `until` and has had no output for `settle`. A job that has ended has its last one.
pub fn screen(
    record: &Record,
    until: Option<&Pattern>,
    settle: Option<Duration>,
    timeout: Option<Duration>,
) -> Result<Screen> {
    screen_unless(&AtomicBool::new(false), record, until, settle, timeout)
}

/// As [`screen`], whose time also runs out when nobody waits for it any more.
pub fn screen_unless(
    is_abandoned: &AtomicBool,
    record: &Record,
    until: Option<&Pattern>,
    settle: Option<Duration>,
    timeout: Option<Duration>,
) -> Result<Screen> {
    tenure_os::capabilities::TERMINALS.require("a job's screen")?;
    let job = record.job();
    let no_terminal =
        || Error::new(Code::Unsupported, format!("job {job} has no terminal; start it with --pty, or read its `logs`"));
    let size = record.header.window.ok_or_else(no_terminal)?;
    let deadline = timeout.map(|timeout| now() + timeout);
    let matches = |screen: &Screen| {
        until.is_none_or(|pattern| {
            pattern.is_match_unless(&screen.text, || deadline.is_some_and(|deadline| now() >= deadline))
        })
    };
    let failure = |code, what: &str, screen: Screen| {
        let unmet =
            until.filter(|_| !matches(&screen)).map_or("settle".to_owned(), |pattern| format!("match {pattern}"));
        let mut error = Error::new(code, format!("job {job} {what}, and its screen did not {unmet}"));
        error.output = Some(screen.text + "\n");
        error
    };
    let watch = || {
        let mut client = Client::connect(record)?;
        let (mut seen, mut changed_at) = (None, now());
        loop {
            let (screen, revision) = client.screen()?;
            if seen.replace(revision) != Some(revision) {
                changed_at = now();
            }
            if matches(&screen) && changed_at.until(now()) >= settle.unwrap_or_default() {
                return Ok(screen);
            }
            if deadline.is_some_and(|deadline| now() >= deadline) || is_abandoned.load(Ordering::Relaxed) {
                return Err(failure(Code::Timeout, "ran out of time", screen));
            }
            std::thread::sleep(LOOK_EVERY);
        }
    };
    watch().or_else(|error| {
        let last = (error.code == Code::NotRunning).then(|| replay(record, size)).ok_or(error)?;
        if matches(&last) { Ok(last) } else { Err(failure(Code::NotRunning, "has ended", last)) }
    })
}

fn replay(record: &Record, size: WindowSize) -> Screen {
    let (mut emulator, mut reader) = (Emulator::new(size), LogReader::new(&record.store, record.job(), 0));
    for chunk in
        std::iter::repeat_with(|| reader.read(1 << 20).chunks).take_while(|chunks| !chunks.is_empty()).flatten()
    {
        emulator.feed(chunk.data.as_bytes());
    }
    emulator.screen()
}
