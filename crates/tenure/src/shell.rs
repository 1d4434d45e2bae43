//! The blocking `Shell`.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_ops::shell::{self as core, block_on};
use tenure_proto::answer::Stopped;
use tenure_proto::{Code, Error, JobId, Size, shell as proto};

use crate::{Result, ShellInput, ShellStatus, Workspace, plan};

/// A bash whose directory, variables, functions and options last, and each of whose commands is a job of its own.
///
/// Its state is only in this program's memory. What its commands leave running ends when it is closed or dropped, when its
/// workspace is stopped, or when this program dies. Threads can share one.
///
/// ```
/// # tenure::helper_main();
/// # if cfg!(windows) { return Ok(()); }
/// use std::time::Duration;
/// use tenure::{ShellCommand, ShellStatus};
///
/// let shell = tenure::Workspace::new().shell(".")?;
/// shell.run("cd /; greeting=hello; exit 3")?;
/// assert_eq!(shell.run("echo $greeting $PWD")?.output, "hello /\n");
///
/// let endless = ShellCommand::new("while :; do :; done").timeout(Duration::from_millis(50));
/// assert_eq!(shell.run(endless)?.status, ShellStatus::TimedOut);
/// shell.close()?;
/// # Ok::<(), tenure::Error>(())
/// ```
pub struct Shell(pub(crate) core::Shell);

/// A command for a [`Shell`], with its options. A string converts to one that has none.
#[derive(Debug, Clone)]
#[must_use]
pub struct ShellCommand {
    pub(crate) request: proto::ShellCommand,
    pub(crate) yield_after: Option<Duration>,
}

/// What a command of a [`Shell`] has done since its last result.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShellResult {
    /// The id of its job, for [`Shell::wait`], or for [`Workspace::job`] to write to it or stop it.
    pub job: String,
    /// Whether it is over, and why.
    pub status: ShellStatus,
    /// Its exit code, present only if it exited. If a signal ended it, this is 128 plus the signal's number.
    pub code: Option<u8>,
    /// stdout and stderr in their order, as plain text.
    pub output: String,
    /// How much was left out of the middle of `output`.
    pub omitted_bytes: u64,
    /// Where the next command starts.
    pub cwd: PathBuf,
    /// What this command left in the background, once it is over.
    pub left_running: Vec<LeftRunning>,
    /// Warnings for people, such as that the command's changes to the shell were lost.
    pub warnings: Vec<String>,
}

/// A process that a command of a [`Shell`] left in the background.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftRunning {
    /// Its process id.
    pub pid: u32,
    /// The kernel's name for it.
    pub name: OsString,
    /// The TCP ports that it listens on.
    pub ports: Vec<u16>,
}

impl Workspace {
    /// A shell that begins in this directory, with this program's environment as it is now. It starts no process.
    pub fn shell(&self, directory: impl AsRef<Path>) -> Result<Shell> {
        let workspace = tenure_ops::workspace::parse(&self.name().into())?;
        Ok(Shell(core::Shell::open(workspace, Some(directory.as_ref()), None)?))
    }
}

impl ShellCommand {
    /// The command, as you would type it into bash.
    pub fn new(command: impl AsRef<OsStr>) -> Self {
        Self {
            request: proto::ShellCommand { command: command.as_ref().into(), ..Default::default() },
            yield_after: None,
        }
    }

    /// Changes to this directory first. A relative one starts from the shell's.
    pub fn current_dir(mut self, directory: impl AsRef<Path>) -> Self {
        self.request.cwd = Some(directory.as_ref().into());
        self
    }

    /// Ends all that the command started after this long. The default is two minutes.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.request.timeout = Some(plan::span(time.max(Duration::from_millis(1))));
        self
    }

    /// Returns [`Running`](ShellStatus::Running) after this long. The command goes on under its timeout.
    pub fn yield_after(mut self, time: Duration) -> Self {
        self.yield_after = Some(time);
        self
    }

    /// Past this many bytes, keeps the head and the tail of the output. The default is 30 KiB, and the most 4 MiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.request.max_output = Some(Size(bytes as u64));
        self
    }

    /// With a pipe or a terminal, a call returns [`NeedsInput`](ShellStatus::NeedsInput) when the command waits to read it.
    pub fn input(mut self, input: ShellInput) -> Self {
        self.request.input = Some(input);
        self
    }
}

impl<T: AsRef<OsStr>> From<T> for ShellCommand {
    fn from(command: T) -> Self {
        Self::new(command)
    }
}

impl ShellResult {
    pub(crate) fn new(result: proto::ShellResult) -> Self {
        let proto::ShellResult { job, status, code, output, omitted_bytes, cwd, left_running, warnings } = result;
        let left =
            |one: proto::LeftRunning| LeftRunning { pid: one.pid, name: one.name.as_os_str().into(), ports: one.ports };
        let (cwd, left_running) = (cwd.as_path().into(), left_running.into_iter().map(left).collect());
        Self { job: job.to_string(), status, code, output, omitted_bytes, cwd, left_running, warnings }
    }

    /// Whether the command exited with 0.
    pub fn success(&self) -> bool {
        self.code == Some(0)
    }
}

impl Shell {
    /// Runs a command until it ends, needs input or yields. A failure or a timeout of the command is in the result.
    pub fn run(&self, command: impl Into<ShellCommand>) -> Result<ShellResult> {
        let ShellCommand { request, yield_after } = command.into();
        follow(&self.0.start(request, false)?, yield_after, None)
    }

    /// As [`run`](Self::run), and passes all of the output to `each` as its lines come. A slow `each` slows the command
    /// down.
    pub fn stream(&self, command: impl Into<ShellCommand>, mut each: impl FnMut(&str)) -> Result<ShellResult> {
        let ShellCommand { request, yield_after } = command.into();
        follow(&self.0.start(request, true)?, yield_after, Some(&mut each))
    }

    /// What the command with this job has done since its last result, once it ends, needs input or yields.
    pub fn wait(&self, job: &str, yield_after: Option<Duration>) -> Result<ShellResult> {
        follow(&self.command(job)?, yield_after, None)
    }

    /// Ends what its commands left running. It fails with [`Code::NotStopped`] unless all is known to have ended.
    pub fn close(self) -> Result<()> {
        proved(&self.0.close()())
    }

    pub(crate) fn command(&self, job: &str) -> Result<core::Command> {
        Ok(self.0.command(&job.parse::<JobId>().map_err(Error::usage)?)?)
    }
}

fn follow(
    command: &core::Command,
    yield_after: Option<Duration>,
    mut each: Option<&mut dyn FnMut(&str)>,
) -> Result<ShellResult> {
    let deadline = yield_after.map(|time| tenure_os::now() + time);
    let waiter = block_on(command.waiter(each.is_some()), None).expect("there is no deadline")?;
    loop {
        let step = waiter.next_by(deadline);
        if let Some(each) = each.as_mut().filter(|_| !step.output.is_empty()) {
            each(&step.output);
        }
        if let Some(result) = step.result {
            return Ok(ShellResult::new(result));
        }
    }
}

pub(crate) fn proved(stopped: &Stopped) -> Result<()> {
    match stopped.jobs.iter().find(|report| !report.is_stopped()) {
        Some(report) => {
            let why = format!("the shell's job {} was not proved to have ended ({})", report.job, report.outcome);
            Err(Error::new(Code::NotStopped, why).into())
        }
        None => Ok(()),
    }
}

impl fmt::Debug for Shell {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Shell").finish_non_exhaustive()
    }
}
