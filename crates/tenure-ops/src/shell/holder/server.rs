//! The holder itself: it accepts requests, and runs them in its shell.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use tenure_os::portable::{OwnedFd, UnixListener, UnixStream};
use tenure_os::{Caught, Endpoint, Poll, fd, now};
use tenure_proto::{Code, Context, Error, JobId, Result, Signal, Span, Text, json_line};
use tenure_store::{Store, workspace};

use super::{Answer, KEY_VARIABLE, Request, Task, check_peer, read_message};
use crate::shell::{Command, Shell, block_on, lock};

/// How soon it is noticed that a caller has gone.
const CALLER_PAUSE: Duration = Duration::from_millis(50);
/// How soon it is noticed that the socket was deleted, as by a command that clears `/tmp`.
const SOCKET_PAUSE: Duration = Duration::from_secs(1);
/// What answers get to be written once the shell has closed.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Holds a shell until TERM comes. This process must be the leader of the job that [`run`](super::run) starts.
pub fn serve(workspace: &Text, directory: &Path) -> Result<()> {
    let job = std::env::var("TENURE_JOB").ok().and_then(|job| job.parse::<JobId>().ok());
    let (Some(job), Ok(key)) = (job, std::env::var(KEY_VARIABLE)) else {
        return Err(Error::usage("only `tenure shell run` can start a shell's holder"));
    };
    let shell = Shell::open(workspace::parse(workspace)?, Some(directory), None)?;
    lock(&shell.shared.memory).is_in_holder = true;
    let caught = Caught::new(&[Signal::TERM, Signal::INT, Signal::HUP]).system("cannot receive signals")?;
    let mut listening = listen(&job)?;
    let (signalled, write_end) = fd::pipe().system("cannot make a pipe")?;
    std::thread::Builder::new().spawn(move || (caught.wait(), drop(write_end))).system("cannot start a thread")?;

    // The write end closes when the last caller's thread is done.
    let (answered, answering) = fd::pipe().system("cannot make a pipe")?;
    let shared = std::sync::Arc::new((shell, key, answering));
    loop {
        let (store, _, listener) = &listening;
        if Poll::default()
            .readable(listener)
            .closed(&signalled)
            .until(now() + SOCKET_PAUSE)
            .wait()
            .is_closed(&signalled)
        {
            break;
        }
        if let Ok((stream, _)) = listener.accept() {
            let shared = shared.clone();
            let _ = std::thread::Builder::new().spawn(move || answer(&shared.0, &shared.1, stream));
        } else if !store.socket_path(&job).exists()
            && let Ok(again) = listen(&job)
        {
            listening = again;
        }
    }
    drop(listening.1);
    shared.0.close()();
    drop(shared);
    Poll::default().closed(&answered).until(now() + LAST_WORDS).wait();
    Ok(())
}

/// The socket's path is good only while the store lives.
fn listen(job: &JobId) -> Result<(Store, Endpoint, UnixListener)> {
    let store = Store::for_writing()?;
    let _ = std::fs::create_dir(store.socket_path(job).parent().unwrap_or(store.path()));
    let (endpoint, listener) = Endpoint::listen(&store.socket_path(job)).system("cannot listen for commands")?;
    Ok((store, endpoint, listener))
}

fn answer(shell: &Shell, key: &str, stream: UnixStream) {
    // On macOS it is born with the listener's flag.
    let _ = stream.set_nonblocking(false);
    let mut caller = File::from(OwnedFd::from(stream));
    let refusal = || Error::new(Code::Unsupported, "this shell belongs to the other side of a sandbox");
    let mut command = None;
    let answer = check_peer(&caller).map_err(|_| refusal()).and_then(|peer| {
        loop {
            let request: Request =
                read_message(&caller).context(Code::BadRequest, || "cannot read the call".to_owned())?;
            if peer.is_some() && request.key.as_deref() != Some(key) {
                return Err(refusal());
            }
            let (found, is_run) = match request.task {
                Task::Greet => {
                    (&caller).write_all(&json_line(&Result::<()>::Ok(()))).system("cannot answer")?;
                    continue;
                }
                Task::Run(_) if has_gone(&caller) => {
                    return Err(Error::new(Code::ShuttingDown, "the command was cancelled before it began"));
                }
                Task::Run(command) => (shell.start(command, false)?, true),
                Task::Wait(job) => (shell.command(&job)?, false),
            };
            return follow(command.insert(found), is_run, request.yield_after, &caller);
        }
    });
    if let (Err(_), Ok(_), Some(command)) = (caller.write_all(&json_line(&answer)), &answer, command) {
        command.result_was_not_heard();
    }
}

fn has_gone(caller: &File) -> bool {
    Poll::default().closed(caller).peek().is_closed(caller)
}

fn follow(command: &Command, is_run: bool, yield_after: Option<Span>, caller: &File) -> Result<Answer> {
    let mut deadline = yield_after.map(|span| now() + span.0);
    let waiter = block_on(command.waiter(false), None).expect("there is no deadline")?;
    let mut is_cancelled = false;
    let step = loop {
        let look_at = now() + CALLER_PAUSE;
        if let Some(step) = block_on(waiter.next(), Some(deadline.map_or(look_at, |deadline| deadline.min(look_at)))) {
            break step;
        }
        if !is_cancelled && has_gone(caller) {
            if !is_run {
                return Err(Error::new(Code::ShuttingDown, "the wait was interrupted, and the command goes on"));
            }
            command.cancel();
            (is_cancelled, deadline) = (true, None);
        }
        if deadline.is_some_and(|deadline| now() >= deadline) {
            break waiter.give_up();
        }
    };
    let result = step.into_result();
    Ok(Answer { exit_code: command.exit_code().filter(|_| !result.status.goes_on()), result })
}
