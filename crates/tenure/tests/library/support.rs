use std::io::Read;
use std::time::{Duration, Instant};

use tenure::{Command, Job, Stdio};

/// Longer than any test, so that a wait for it fails the test.
pub const AGES: Duration = Duration::from_secs(600);

/// Prints the pid of a daemon that it leaves behind. Add what the leader does next.
pub const DAEMON: &str = "setsid sh -c 'sleep 120 & echo $!';";

pub fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// A job whose leader sleeps, and the pid of its daemon.
pub fn with_daemon(configure: impl FnOnce(&mut Command) -> &mut Command) -> (Job, u32) {
    let mut job = configure(sh(&format!("{DAEMON} exec sleep 120")).stdout(Stdio::piped())).spawn().unwrap();
    let daemon = line(job.stdout.as_mut().unwrap()).parse().unwrap();
    (job, daemon)
}

/// Reads no further than the newline.
pub fn line(from: &mut impl Read) -> String {
    let mut bytes = Vec::new();
    while bytes.last() != Some(&b'\n') {
        assert_eq!(from.take(1).read_to_end(&mut bytes).unwrap(), 1, "end of file after {bytes:?}");
    }
    String::from_utf8(bytes).unwrap().trim_end().to_owned()
}

/// The pid that a job writes to this file.
pub fn pid_in(file: &std::path::Path) -> Option<u32> {
    std::fs::read_to_string(file).ok()?.strip_suffix('\n')?.parse().ok()
}

pub fn stat(pid: u32) -> Option<tenure_os::procfs::Stat> {
    tenure_os::procfs::stat(pid).ok()
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.is_alive())
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(30), "waited 30 s for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Gone, and not a zombie either.
#[track_caller]
pub fn await_gone(pid: u32) {
    until(&format!("process {pid} to go"), || stat(pid).is_none());
}

/// Gives a mistake time to happen. Only before asserting that nothing did.
pub fn settle() {
    std::thread::sleep(Duration::from_millis(500));
}

/// The keeper above a spawned job's leader, and the front above that.
pub fn holders(leader: u32) -> [u32; 2] {
    let keeper = stat(leader).unwrap().parent;
    [keeper, stat(keeper).unwrap().parent]
}

pub fn send(pid: u32, signal: tenure::Signal) {
    tenure_os::Process::pin(pid).unwrap().send(signal).unwrap();
}
