//! The `shell/` methods. A shell belongs to its connection, and its state is only in this process's memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tenure_ops::shell::{self, Command, Shell, Step};
use tenure_ops::workspace;
use tenure_os::now;
use tenure_proto::shell::{ShellCommand, ShellInput, ShellResult};
use tenure_proto::{Code, Error, JobId, Result, Size, Span, Text, Workspace};
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::connection::{Connection, Phase, Work, shutting_down};
use super::messages::{Empty, JobStopped, params, results};

/// An idle one has four descriptors.
const MAX_SHELLS: usize = 128;

params! {
    pub struct ShellOpenParams {
        pub workspace: Option<Text>,
        pub cwd: Option<Text>,
        /// The whole environment, as `K=V`. By default the server's.
        pub env: Option<Vec<Text>>,
    }

    pub struct ShellStartParams {
        pub shell: u64,
        pub command: Text,
        /// Change to this directory first. A relative one starts from the shell's.
        pub cwd: Option<Text>,
        pub timeout: Option<Span>,
        pub max_output: Option<Size>,
        pub input: Option<ShellInput>,
        /// The first `shell/wait` will stream, and is to get all of the output.
        pub stream: Option<bool>,
    }

    pub struct ShellWaitParams {
        pub shell: u64,
        pub job: JobId,
        pub yield_after: Option<Span>,
        /// Also answer as soon as there is output.
        pub stream: Option<bool>,
    }

    pub struct ShellWithdrawParams {
        pub shell: u64,
        pub job: JobId,
    }

    pub struct ShellCloseParams {
        pub shell: u64,
    }
}

results! {
    pub struct ShellOpened {
        pub shell: u64,
    }

    pub struct ShellStarted {
        pub job: JobId,
    }

    pub struct ShellWaited {
        /// With `stream`, the output since the last answer.
        pub streamed: String,
        /// Absent only if the answer came early: for `streamed`, or because the wait was withdrawn.
        pub result: Option<ShellResult>,
    }
}

#[derive(Default)]
pub struct Shells {
    open: RefCell<HashMap<u64, Rc<Shell>>>,
    last: Cell<u64>,
    /// The open waits. Dropping a sender withdraws one.
    waits: RefCell<Vec<(JobId, oneshot::Sender<()>)>>,
}

impl Shells {
    pub fn get(&self, number: u64) -> Result<Rc<Shell>> {
        self.open.borrow().get(&number).cloned().ok_or_else(|| Error::usage(format!("shell {number} is not open")))
    }

    /// The command of any of these shells that has this job.
    #[cfg(feature = "mcp")]
    pub fn command(&self, job: &JobId) -> Option<Command> {
        self.open.borrow().values().find_map(|shell| shell.command(job).ok())
    }

    /// Gives whether all that they had left was proved to have ended.
    pub async fn close_all(&self) -> bool {
        let closing: Vec<_> = self.open.take().into_values().map(|shell| shell.close()).collect();
        // Every one is waited for, also after one that failed.
        let failures = || closing.into_iter().map(|wait| wait()).filter(|stopped| !stopped.success()).count();
        self.last.get() == 0 || spawn_blocking(failures).await.expect("a panic aborts") == 0
    }
}

pub fn add(connection: &Connection, workspace: Workspace, cwd: Option<&Text>, env: Option<Vec<Text>>) -> Result<u64> {
    let shells = &connection.shells;
    if connection.phase() > Phase::Open {
        return Err(shutting_down());
    }
    if shells.open.borrow().len() >= MAX_SHELLS {
        return Err(Error::new(Code::Busy, format!("a connection can have {MAX_SHELLS} shells; close one")));
    }
    let shell = Shell::open(workspace, cwd.map(Text::as_path), env)?;
    shells.last.set(shells.last.get() + 1);
    shells.open.borrow_mut().insert(shells.last.get(), Rc::new(shell));
    Ok(shells.last.get())
}

pub async fn open(connection: &Rc<Connection>, params: ShellOpenParams) -> Result<ShellOpened> {
    let directory =
        params.cwd.as_ref().map_or_else(workspace::current_directory, |cwd| shell::directory(cwd.as_path()))?;
    let workspace = workspace::choose(params.workspace.as_ref(), &directory)?;
    add(connection, workspace, params.cwd.as_ref(), params.env).map(|shell| ShellOpened { shell })
}

pub async fn start(connection: &Rc<Connection>, params: ShellStartParams) -> Result<ShellStarted> {
    let ShellStartParams { shell, command, cwd, timeout, max_output, input, stream } = params;
    let command = ShellCommand { command, cwd, timeout, max_output, input };
    let command = connection.shells.get(shell)?.start(command, stream.unwrap_or_default())?;
    command.started().await.map(|job| ShellStarted { job })
}

/// The next step of a command, or how it stands once `yield_after` has passed.
pub async fn next(command: &Command, yield_after: Option<Span>, streams: bool) -> Result<Step> {
    let waiter = command.waiter(streams).await?;
    let left = |Span(time)| if streams { now().until(command.stream_deadline(time)) } else { time };
    Ok(match yield_after.map(left) {
        None => waiter.next().await,
        // A stream that never pauses must not keep the result from a client whose time is up.
        Some(left) if left.is_zero() => waiter.give_up(),
        Some(left) => timeout(left, waiter.next()).await.unwrap_or_else(|_| waiter.give_up()),
    })
}

pub async fn wait(connection: &Rc<Connection>, params: ShellWaitParams) -> Result<ShellWaited> {
    let command = connection.shells.get(params.shell)?.command(&params.job)?;
    let (sender, withdrawn) = oneshot::channel();
    connection.shells.waits.borrow_mut().retain(|(_, sender)| !sender.is_closed());
    connection.shells.waits.borrow_mut().push((params.job, sender));
    let step = async {
        connection.room().await?;
        next(&command, params.yield_after, params.stream.unwrap_or_default()).await
    };
    tokio::select! {
        biased;
        _ = withdrawn => Ok(ShellWaited { streamed: String::new(), result: None }),
        step = connection.unless_closed(Work::Wait, step) => {
            step.map(|step| ShellWaited { streamed: step.output, result: step.result })
        }
    }
}

/// A wait that nobody listens to would take output that the next one should get.
pub async fn withdraw(connection: &Rc<Connection>, params: ShellWithdrawParams) -> Result<Empty> {
    connection.shells.waits.borrow_mut().retain(|(job, _)| *job != params.job);
    connection.shells.get(params.shell)?.command(&params.job)?.end_stream();
    Ok(Empty {})
}

pub async fn close(connection: &Rc<Connection>, params: ShellCloseParams) -> Result<JobStopped> {
    let wait = connection.shells.open.borrow_mut().remove(&params.shell).map(|shell| shell.close());
    connection.blocking(Work::Stop, move || Ok(wait.map(|wait| wait()).unwrap_or_default().into())).await
}
