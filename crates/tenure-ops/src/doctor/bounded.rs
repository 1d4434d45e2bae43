//! Running a probe with a deadline.

use std::io::{self, Read};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tenure_os::children::{self, Change, Reaped};
use tenure_os::procfs::{Family, Stat};
use tenure_os::{Process, Signals, fd, me, now, portable};
use tenure_proto::{Pid, Signal};

const PATIENCE: Duration = Duration::from_secs(5);
/// For ending what a probe left behind.
const CLEANUP: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(2);
/// The watcher's last line after a timeout. Its exit status would be lost if the caller left SIGCHLD ignored.
const GAVE_UP: &[u8] = b"\0\n";

fn overdue() -> String {
    format!("the probe gave no answer in {}s", PATIENCE.as_secs())
}

fn unstarted(error: io::Error) -> String {
    format!("cannot start the probe: {error}")
}

/// For a probe that starts nothing. One that hangs is left to end with this process.
pub fn on_thread<T: Send + 'static>(probe: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(probe()))).map_err(unstarted)?;
    receiver.recv_timeout(PATIENCE).map_err(|error| match error {
        RecvTimeoutError::Timeout => overdue(),
        RecvTimeoutError::Disconnected => "the probe crashed".to_owned(),
    })?
}

/// For a probe that starts processes, of which none is left afterwards. Gives what it wrote to stdout.
///
/// It forks, so it must come before any use of [`on_thread`].
pub fn in_process(probe: impl FnOnce() + Send + 'static) -> Result<Vec<u8>, String> {
    let (output, stdout) = fd::output_pipe().map_err(unstarted)?;
    let watcher = me::fork_apart(Some(stdout), || watch(probe)).map_err(unstarted)?;
    let has_ended = ends_within(watcher, PATIENCE + 2 * CLEANUP);
    if !has_ended {
        kill_child(watcher);
    }
    let mut written = Vec::new();
    let _ = portable::without_blocking(&output).read_to_end(&mut written);
    if has_ended && !written.ends_with(GAVE_UP) { Ok(written) } else { Err(overdue()) }
}

/// A process between us and the probe. It has no other children, so whatever it inherits is the probe's.
fn watch(probe: impl FnOnce() + Send + 'static) -> u8 {
    // Where these fail, so will a launch, which says why.
    let _ = me::become_subreaper();
    let entry_state = Signals::capture().ok().map(|signals| signals.entry_state());
    let Ok(prober) = me::fork_apart(None, move || {
        if let Some(state) = entry_state {
            state.restore();
        }
        probe();
        0
    }) else {
        return 1;
    };
    let has_ended = ends_within(prober, PATIENCE);
    let deadline = now() + CLEANUP;
    while children::any() && now() < deadline {
        let listed = Family::new().map(|family| family.children(&Stat::hidden(me::pid(), 0, 0)));
        listed.unwrap_or_else(|_| vec![prober]).into_iter().for_each(kill_child);
        std::thread::sleep(PAUSE);
        while matches!(children::reap(), Reaped::Child(..)) {}
    }
    u8::from(!has_ended && portable::answer(GAVE_UP).is_err())
}

fn ends_within(child: Pid, patience: Duration) -> bool {
    let deadline = now() + patience;
    while now() < deadline {
        if matches!(children::reap_one(child), Reaped::Child(_, Change::Exited(_)) | Reaped::Childless) {
            return true;
        }
        std::thread::sleep(PAUSE);
    }
    false
}

fn kill_child(pid: Pid) {
    if let Some(child) = Process::child(pid) {
        let _ = child.send(Signal::KILL);
    }
}
