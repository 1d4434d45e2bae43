//! A shell whose state lasts, and each of whose commands is a job of its own. `docs/reference/shell.md` is the manual.
//!
//! No bash stays running. Each command gets a fresh one, with a `script` that restores the `state` that earlier
//! commands left, and saves it again at exit. The state is passed in files that have no name, and is otherwise only in
//! the memory of the process that has the [`Shell`]. For the command line, that process is the `holder`.
//!
//! Each command has a thread (`attendant`), which reads its output and its saved state whether or not a caller is
//! waiting. Waits are futures that need no runtime: see [`block_on`].

mod attendant;
mod command;
pub mod holder;
mod memory;
mod output;
mod script;
mod state;

use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use command::{CancelOnDrop, Command, Step, Waiter, block_on};
use memory::Memory;
use script::Interpreter;
use tenure_os::capabilities::SHELLS;
use tenure_os::{fd, me};
use tenure_proto::answer::Stopped;
use tenure_proto::shell::ShellCommand;
use tenure_proto::{Code, Context, Error, JobId, Result, Size, Text, Workspace};
use tenure_store::workspace;

const MAX_COMMAND_BYTES: usize = 8 << 20;
const USUAL_OUTPUT: Size = Size(30 << 10);
/// A result has to fit in a line of RPC.
const MAX_OUTPUT: Size = Size(4 << 20);
/// Commands that run, or whose leftovers do. Each has a thread and a few descriptors.
const MAX_LIVE_COMMANDS: usize = 128;
/// How many commands can still be waited for once nothing of them is left.
const MAX_PAST_COMMANDS: usize = 64;

/// Dropping it ends all that it left running, and does not wait.
pub struct Shell {
    shared: Arc<Shared>,
    /// `None` once the shell is closed.
    open: Mutex<Option<Open>>,
}

struct Open {
    /// The write end of the jobs' lease.
    _lease: File,
    /// Oldest first.
    commands: VecDeque<Command>,
}

/// What the attendants need.
struct Shared {
    workspace: Workspace,
    /// What each bash starts with, as `K=V`.
    environment: Vec<Text>,
    interpreter: Interpreter,
    lease: File,
    memory: Mutex<Memory>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The directory that a caller named, from this process's own if it is relative.
pub fn directory(named: &Path) -> Result<PathBuf> {
    let entered = named.canonicalize().and_then(|path| {
        let is_directory = if path.is_dir() { Ok(()) } else { Err(std::io::ErrorKind::NotADirectory.into()) };
        is_directory.and_then(|()| me::may_enter(&path)).map(|()| path)
    });
    entered.context(Code::BadPath, || format!("cannot start in the directory {}", Text::from(named)))
}

/// Refuses what can be seen to be wrong without running anything.
fn validate(command: &ShellCommand) -> Result<()> {
    let text = command.command.as_bytes();
    if text.len() > MAX_COMMAND_BYTES {
        return Err(Error::new(Code::TooLarge, "a command can be at most 8 MiB"));
    }
    if text.contains(&0) {
        return Err(Error::usage("a command cannot hold a NUL byte"));
    }
    if command.max_output.is_some_and(|size| size > MAX_OUTPUT) {
        return Err(Error::usage("--max-output can be at most 4M; send more than that to a file"));
    }
    Ok(())
}

impl Shell {
    /// Starts no process. `environment` is the whole of it, as `K=V`, and is this process's by default.
    pub fn open(workspace: Workspace, cwd: Option<&Path>, environment: Option<Vec<Text>>) -> Result<Self> {
        SHELLS.require("a shell")?;
        let directory = cwd.map_or_else(workspace::current_directory, directory)?;
        let mut environment = environment.unwrap_or_else(own_environment);
        let is_assignment = |entry: &[u8]| entry.iter().skip(1).any(|&byte| byte == b'=') && !entry.contains(&0);
        if !environment.iter().all(|entry| is_assignment(entry.as_bytes())) {
            return Err(Error::usage("each variable must be KEY=VALUE, with no NUL byte"));
        }
        // The first would move a command's own jobs to another workspace.
        let withheld = ["TENURE_WORKSPACE", holder::KEY_VARIABLE];
        environment.retain(|entry| withheld.iter().all(|name| value_of(entry, name).is_none()));
        let path = environment.iter().rev().find_map(|entry| value_of(entry, "PATH"));
        let interpreter = Interpreter::find(path.as_ref().map(Text::as_os_str));
        let (lease, write_end) = fd::pipe().system("cannot make a pipe")?;
        let memory = Mutex::new(Memory::new(directory));
        Ok(Self {
            shared: Arc::new(Shared { workspace, environment, interpreter, lease, memory }),
            open: Mutex::new(Some(Open { _lease: write_end, commands: VecDeque::new() })),
        })
    }

    /// Begins a command, from the state that the shell has now. A relative `cwd` starts from the shell's directory.
    ///
    /// With `streams`, its output is also kept for [`Waiter::next`], and the command waits for that to be taken.
    pub fn start(&self, command: ShellCommand, streams: bool) -> Result<Command> {
        validate(&command)?;
        let mut open = lock(&self.open);
        let commands = &mut open.as_mut().ok_or_else(|| Error::usage("the shell is closed"))?.commands;
        let past = commands.iter().filter(|command| command.is_past()).count();
        if commands.len() - past >= MAX_LIVE_COMMANDS {
            let why =
                format!("{MAX_LIVE_COMMANDS} commands of this shell are running or have left something; stop one");
            return Err(Error::new(Code::Busy, why));
        }
        if let Some(oldest) = commands.iter().position(Command::is_past).filter(|_| past >= MAX_PAST_COMMANDS) {
            commands.remove(oldest);
        }
        let origin = lock(&self.shared.memory).origin(&self.shared.workspace, command.cwd.as_ref())?;
        let handle = Command::new(self.shared.clone(), command.max_output.unwrap_or(USUAL_OUTPUT).0 as usize, streams);
        let attended = handle.clone();
        let attend = move || attendant::run(&attended, &command, origin);
        std::thread::Builder::new().name("shell".to_owned()).spawn(attend).system("cannot start a thread")?;
        commands.push_back(handle.clone());
        Ok(handle)
    }

    /// One of this shell's commands that is live, or among the last to have ended.
    pub fn command(&self, job: &JobId) -> Result<Command> {
        let open = lock(&self.open);
        let mut commands = open.iter().flat_map(|open| &open.commands);
        let missing = || Error::new(Code::NoSuchJob, format!("job {job} is not one of this shell's recent commands"));
        commands.find(|command| command.job().as_ref() == Some(job)).cloned().ok_or_else(missing)
    }

    /// Forgets the state and begins to end everything. Calling what it gives waits for that, within the jobs' deadlines.
    pub fn close(&self) -> impl FnOnce() -> Stopped + Send + use<> {
        let commands = lock(&self.open).take().map(|open| open.commands).unwrap_or_default();
        lock(&self.shared.memory).close();
        move || {
            let live =
                commands.iter().filter(|command| block_on(command.started(), None).is_some() && !command.is_clean());
            let records = live.filter_map(Command::record).map(|record| record.reread().unwrap_or(record));
            super::stop_records(records.collect(), None)
        }
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        lock(&self.shared.memory).close();
    }
}

pub fn own_environment() -> Vec<Text> {
    let entry =
        |(name, value)| Text::from_bytes([Text::from(name).as_bytes(), b"=", Text::from(value).as_bytes()].concat());
    std::env::vars_os().map(entry).collect()
}

fn value_of(entry: &Text, name: &str) -> Option<Text> {
    entry.as_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=").map(Text::from_bytes)
}
