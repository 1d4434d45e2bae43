//! Finding or starting the process that holds a shell, and sending it requests.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tenure_os::capabilities::SHELLS;
use tenure_os::portable::{OwnedFd, UnixStream};
use tenure_os::{Caught, Endpoint, Poll, confinement, me, now, random};
use tenure_proto::answer::Stopped;
use tenure_proto::record::State;
use tenure_proto::shell::{ShellCommand, ShellResult, ShellStatus};
use tenure_proto::{Code, Context, Error, Pid, Result, Signal, Span, Spec, Text, Workspace, json_line};
use tenure_store::{Record, workspace};

use super::{Answer, KEY_VARIABLE, Request, Task, check_peer, read_message};
use crate::shell::attendant::status_of;
use crate::shell::{Shell, block_on, directory, validate};
use crate::{Registry, helper};

const JOB_PREFIX: &str = "shell:";
const MAX_NAME_BYTES: usize = 200;
/// For a holder to listen, and to answer after the time that it was given.
const PATIENCE: Duration = Duration::from_secs(15);
/// How soon a signal is noticed while the holder is silent.
const SIGNAL_PAUSE: Duration = Duration::from_millis(100);

// Which shell of the command line.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct ShellName {
    /// The workspace: a name or a directory [default: this git worktree, else this directory]
    #[arg(short, long)]
    workspace: Option<Text>,
    /// The shell's name, to have several in one workspace
    #[arg(long, default_value = "default")]
    name: Text,
}

impl ShellName {
    /// The workspace, and the name of the holder's job.
    fn resolve(&self) -> Result<(Workspace, Text)> {
        SHELLS.require("a shell")?;
        if self.name.is_empty() || self.name.as_bytes().len() > MAX_NAME_BYTES {
            return Err(Error::usage(format!("--name must be 1 to {MAX_NAME_BYTES} bytes")));
        }
        let confined =
            confinement::describe(me::pid()).context(Code::Unsupported, || "cannot read /proc".to_owned())?;
        // FNV-1a, since every version must get the same number. It only picks a name, and proves nothing.
        let digest =
            confined.bytes().fold(0x811c_9dc5_u32, |sum, byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let name = [JOB_PREFIX.as_bytes(), self.name.as_bytes(), format!("@{digest:08x}").as_bytes()].concat();
        Ok((workspace::choose(self.workspace.as_ref(), &workspace::current_directory()?)?, Text::from_bytes(name)))
    }
}

fn holders(workspace: &Workspace, name: &Text) -> Result<Vec<Record>> {
    let mut records = Registry::of_workspace(workspace)?.records;
    records.retain(|record| record.header.workspace == *workspace && record.header.name.as_ref() == Some(name));
    Ok(records)
}

/// Runs a command, in a shell that is opened if need be. It handles signals, so it is only for the command line.
pub fn run(shell: &ShellName, mut command: ShellCommand, yield_after: Option<Span>) -> Result<Answer> {
    let (workspace, name) = shell.resolve()?;
    validate(&command)?;
    command.cwd = command.cwd.map(|cwd| directory(cwd.as_path()).map(Text::from)).transpose()?;
    if !Endpoint::is_possible() {
        return run_alone(workspace, command);
    }
    let (deadline, mut advice) = (now() + PATIENCE, None);
    let (holder, socket) = loop {
        let holder = holders(&workspace, &name)?.into_iter().find(Record::is_live);
        match &holder {
            Some(holder) if let Some(socket) = connect(holder)? => break (holder.clone(), socket),
            Some(_) => {}
            None => match start_holder(&workspace, &name) {
                Err(error) if error.code == Code::NameTaken => {}
                started => advice = started?,
            },
        }
        if now() >= deadline {
            return Err(Error::new(
                Code::Timeout,
                format!("the shell {} did not open; see `tenure ls --all`", shell.name),
            ));
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    let mut answer = call(&holder, socket, Task::Run(command), yield_after)?;
    answer.result.warnings.extend(advice.map(|advice| format!("this shell will not last: {advice}")));
    Ok(answer)
}

/// Where nothing could reach a holder. Such sandboxes also end every process with the call, as a rule.
fn run_alone(workspace: Workspace, command: ShellCommand) -> Result<Answer> {
    let shell = Shell::open(workspace, None, None)?;
    let command = shell.start(command, false)?;
    let step = block_on(command.waiter(false), None).expect("there is no deadline")?.next_by(None);
    let mut result = step.into_result();
    shell.close()();
    result.left_running.clear();
    let why = "this shell was closed after one command: a sandbox denies Unix sockets; the `run` tool of \
               `tenure mcp --allow-start` and the libraries need none";
    result.warnings.push(why.to_owned());
    Ok(Answer { result, exit_code: command.exit_code() })
}

/// Gives why the holder will not last, if it will not.
fn start_holder(workspace: &Workspace, name: &Text) -> Result<Option<&'static str>> {
    let program = std::env::current_exe().ok().filter(|path| path.is_file());
    let program = program.map_or_else(|| tenure_os::host::own_program().into(), Text::from);
    let here = workspace::current_directory()?;
    let arguments = ["shell".into(), "hold".into(), "--".into(), workspace.as_text().clone()];
    let spec = Spec {
        argv: [program]
            .into_iter()
            .chain(arguments)
            .chain([crate::shell::memory::nearest_usable(&here).into()])
            .collect(),
        workspace: Some(workspace.as_text().clone()),
        name: Some(name.clone()),
        // It is in nobody's way there.
        cwd: Some("/".into()),
        env: home_variable()
            .into_iter()
            .chain([format!("{KEY_VARIABLE}={:016x}{:016x}", random(), random()).into()])
            .collect(),
        ..Spec::default()
    };
    helper::start(&spec, None).map(|_| crate::short_life(&spec))
}

/// A relative `$TENURE_HOME` would be another directory to the holder.
fn home_variable() -> Option<Text> {
    let home = std::path::absolute(std::env::var_os("TENURE_HOME")?).ok()?;
    Some(Text::from_bytes([b"TENURE_HOME=", Text::from(home).as_bytes()].concat()))
}

/// `None` if it is not listening yet, or any more.
fn connect(holder: &Record) -> Result<Option<UnixStream>> {
    let job = holder.job();
    match holder.state() {
        State::Paused => {
            Err(Error::new(Code::Busy, format!("the shell is paused; `tenure resume {job}` lets it go on")))
        }
        State::Running => Ok(UnixStream::connect(holder.store.socket_path(job)).ok()),
        _ => Ok(None),
    }
}

fn key_of(holder: Pid) -> Option<String> {
    let (variables, prefix) = (confinement::environment(holder).ok()?, format!("{KEY_VARIABLE}="));
    let key = variables.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(prefix.as_bytes()))?;
    String::from_utf8(key.to_vec()).ok()
}

fn call(holder: &Record, socket: UnixStream, task: Task, yield_after: Option<Span>) -> Result<Answer> {
    let job = holder.job();
    let peer = check_peer(&socket).map_err(|_| {
        let why = format!("the shell of job {job} belongs to the other side of a sandbox; give another --name");
        Error::new(Code::Unsupported, why)
    })?;
    let caught = Caught::new(&[Signal::TERM, Signal::INT, Signal::HUP]).system("cannot receive signals")?;
    let other = socket.try_clone().system("cannot copy a descriptor")?;
    let signals = Arc::new(AtomicUsize::new(0));
    let counted = signals.clone();
    let cancel = move || {
        for _ in 0..2 {
            caught.wait();
            counted.fetch_add(1, Ordering::Relaxed);
            let _ = other.shutdown(std::net::Shutdown::Write);
        }
    };
    std::thread::Builder::new().spawn(cancel).system("cannot start a thread")?;

    let line = Line { holder, socket: File::from(OwnedFd::from(socket)), signals };
    let key = peer.and_then(key_of);
    line.ask::<()>(&Request { key: key.clone(), task: Task::Greet, yield_after })?;
    line.ask(&Request { key, task, yield_after })
}

struct Line<'a> {
    holder: &'a Record,
    socket: File,
    /// How many have come. The first asks the holder to cancel.
    signals: Arc<AtomicUsize>,
}

impl Line<'_> {
    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let (job, mut socket) = (self.holder.job(), &self.socket);
        // A holder that refuses us does not read on, and has still answered.
        let _ = socket.write_all(&json_line(request));
        let deadline = request.yield_after.map(|span| now() + span.0 + PATIENCE);
        let mut signalled_at = None;
        let interrupted = || {
            let why = format!("interrupted; the shell of job {job} cancels a command of this call as soon as it can");
            Error::new(Code::ShuttingDown, why)
        };
        while !Poll::default().readable(socket).until(now() + SIGNAL_PAUSE).wait().has(socket) {
            let signals = self.signals.load(Ordering::Relaxed);
            let is_paused = || self.holder.reread().is_some_and(|holder| matches!(holder.state(), State::Paused));
            if signals > 1 || (signals == 1 && (now() >= *signalled_at.get_or_insert(now()) + PATIENCE || is_paused()))
            {
                return Err(interrupted());
            }
            if deadline.is_some_and(|deadline| now() >= deadline) {
                return Err(Error::new(Code::Timeout, format!("the shell of job {job} did not answer")));
            }
        }
        let answer = read_message(socket).unwrap_or_else(|_| {
            let why = format!("the shell of job {job} ended before it answered; the next command opens a new one");
            Err(Error::new(Code::Crashed, why))
        });
        // The signal cut the request short.
        let is_cut = |error: &Error| error.code == Code::BadRequest && self.signals.load(Ordering::Relaxed) > 0;
        answer.map_err(|error| if is_cut(&error) { interrupted() } else { error })
    }
}

/// What has happened to a command since its last result.
pub fn wait(command: &Record, yield_after: Option<Span>) -> Result<Answer> {
    let job = command.job();
    let is_holder = |record: &Record| {
        record.header.name.as_ref().is_some_and(|name| name.as_bytes().starts_with(JOB_PREFIX.as_bytes()))
    };
    let holder =
        command.header.parent_job.as_ref().and_then(|holder| command.store.get(holder)?.ok()).filter(is_holder);
    let holder = holder
        .ok_or_else(|| Error::usage(format!("job {job} is no command of `tenure shell run`; try `tenure wait`")))?;
    if let Some(socket) = connect(&holder)? {
        return call(&holder, socket, Task::Wait(job.clone()), yield_after);
    }
    // The shell has been closed, and only the record is left.
    let report = crate::wait(command, Some(PATIENCE))?;
    let (status, code) = (status_of(report.cause), report.status().as_code());
    let result = ShellResult {
        job: job.clone(),
        status,
        code: (status == ShellStatus::Exited).then_some(code),
        output: String::new(),
        omitted_bytes: 0,
        cwd: command.header.directory.clone(),
        left_running: Vec::new(),
        warnings: vec![format!("the shell has been closed; `tenure logs {job}` has the command's output")],
    };
    Ok(Answer { result, exit_code: Some(code) })
}

/// Ends the shell with all that it left running. Closing one that is not open does nothing.
pub fn close(shell: &ShellName) -> Result<Stopped> {
    let (workspace, name) = shell.resolve()?;
    let mut jobs = holders(&workspace, &name)?;
    let is_command =
        |record: &Record| jobs.iter().any(|holder| record.header.parent_job.as_ref() == Some(holder.job()));
    // The holder would end these, but its report would not list what they had left.
    let commands: Vec<Record> = Registry::of_workspace(&workspace)?.records.into_iter().filter(is_command).collect();
    jobs.extend(commands);
    Ok(crate::stop_records(jobs, None))
}
