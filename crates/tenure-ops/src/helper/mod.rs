//! The **helper**: the program that the library executes to hold a job. The library never forks a keeper inside the
//! program that uses it.

mod front;
mod run;
mod wait_set;
mod withdraw;

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{OnceLock, PoisonError, RwLock};

use tenure_keeper::role;
use tenure_os::host::{self, Handover};
use tenure_os::me;
use tenure_os::portable::{AsFd, BorrowedFd, call_by};
use tenure_proto::answer::Started;
use tenure_proto::{Code, Context, Error, MAX_SPEC_BYTES, Owner, Result, Span, Spec, Text, json_line};

pub use self::front::{Front, Helper};
pub use self::run::{Pipes, begin_run};
pub use self::wait_set::{WaitSet, Watched};
pub use self::withdraw::start_unless;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The `argv[0]` by which a host knows that it was executed as its own helper. A variable would be inherited.
pub const SUMMONS: &str = "tenure-helper";

/// A path that the host gave.
pub static CHOSEN: RwLock<Option<PathBuf>> = RwLock::new(None);
/// Set if this program can be a helper.
pub static OWN: OnceLock<Own> = OnceLock::new();

pub enum Own {
    /// This is the `tenure` binary, or a host that is acting as it.
    Tenure,
    /// A host that called `helper_main`, and why that is of no use if it is not.
    Host(Result<()>),
}

/// For the `tenure` binary, which is its own helper whatever the environment says.
pub fn be_tenure() {
    // The kernel names a process after its file, which is `exe` for a helper.
    host::set_name(role::FRONT);
    let _ = OWN.set(Own::Tenure);
}

/// The program that can be a front.
pub fn command() -> Result<Command> {
    let own = |name| {
        let mut command = Command::new(host::own_program());
        call_by(&mut command, name);
        command
    };
    let chosen = CHOSEN.read().unwrap_or_else(PoisonError::into_inner).clone().map(OsString::from);
    let mut command =
        match (OWN.get(), chosen.or_else(|| std::env::var_os("TENURE_BIN").filter(|path| !path.is_empty()))) {
            (Some(Own::Tenure), _) => Ok(own("tenure")),
            (_, Some(path)) => Ok(Command::new(path)),
            (Some(Own::Host(usable)), None) => usable.clone().map(|()| own(SUMMONS)),
            (None, None) => Ok(Command::new("tenure")),
        }?;
    host::keep_first_limit(&mut command);
    Ok(command)
}

/// `tenure run` for the work of a stop, which barriers let through. Add `--` and a command, or `-c` and a string.
pub fn cleanup(workspace: Option<&Text>, timeout: Span) -> Result<Command> {
    let mut command = command()?;
    command.args(["run", "--cleanup", "--timeout", &timeout.to_string()]).stdin(Stdio::null());
    if let Some(workspace) = workspace {
        command.arg(Text::from_bytes([b"--workspace=", workspace.as_bytes()].concat()));
    }
    Ok(command)
}

/// Starts a background job, and returns when `tenure start` would.
///
/// `lease` is the read end of a pipe. With one, the job ends when the write end is closed or this process dies.
pub fn start(spec: &Spec, lease: Option<BorrowedFd<'_>>) -> Result<Started> {
    start_with(Handover::default(), spec.clone(), lease)
}

/// As [`start`], and the helper inherits what is in `handover`.
pub fn start_with(handover: Handover, spec: Spec, lease: Option<BorrowedFd<'_>>) -> Result<Started> {
    let (mut child, reply) = spawn_start(handover, spec, lease)?;
    // It fails, once the child has exited, in a host that reaps every child or ignores SIGCHLD.
    reply.read(child.wait().ok())
}

/// [`start`] without the wait. The reply can be read when the child has exited.
pub fn begin_start(spec: Spec, lease: Option<BorrowedFd<'_>>) -> Result<(Child, Reply)> {
    spawn_start(Handover::default(), spec, lease)
}

pub(crate) fn spawn_start(mut handover: Handover, spec: Spec, lease: Option<BorrowedFd<'_>>) -> Result<(Child, Reply)> {
    let mut command = command()?;
    command.args(["start", "--json"]).args(spec.passed_fds.iter().map(|number| format!("--pass-fd={number}")));
    command.args(spec.stack.iter().map(|launch| launch.flag()));
    give_spec(&mut command, &mut handover, spec, lease)?;
    let capture = || host::memory_file(b"").and_then(|file| Ok((file.try_clone()?, file))).system("cannot make a file");
    let ((stdout, answer), (stderr, complaint)) = (capture()?, capture()?);
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    // Ctrl-C at the host's terminal is the host's to handle.
    handover.in_new_session();
    let name = Name::of(&command);
    Ok((handover.spawn(&mut command).map_err(|cause| name.unavailable(&cause))?, Reply { name, answer, complaint }))
}

/// What `tenure start` printed.
pub struct Reply {
    name: Name,
    answer: File,
    complaint: File,
}

impl Reply {
    pub fn read(self, status: Option<ExitStatus>) -> Result<Started> {
        #[derive(serde::Deserialize)]
        #[serde(untagged)]
        enum Answer {
            Failed { error: Error },
            Started(Started),
        }
        match serde_json::from_slice(&contents(self.answer)) {
            Ok(Answer::Started(started)) => Ok(started),
            Ok(Answer::Failed { error }) => Err(self.name.explain(error)),
            Err(_) => Err(self.name.mute(status, &contents(self.complaint))),
        }
    }
}

fn contents(mut file: File) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = file.rewind().and_then(|()| file.take(MAX_SPEC_BYTES as u64).read_to_end(&mut bytes));
    bytes
}

/// Lets the helper inherit `fd`. Gives its number there.
pub fn hand_down(handover: &mut Handover, fd: impl AsFd) -> Result<i32> {
    handover.add(fd).system("cannot pass a descriptor to the helper")
}

/// Adds `--spec`, with the lease and this process among the owners if there is a lease.
pub fn give_spec(
    command: &mut Command,
    handover: &mut Handover,
    mut spec: Spec,
    lease: Option<BorrowedFd<'_>>,
) -> Result<()> {
    if let Some(lease) = lease {
        // The pid too, since a child that the host forked may hold the lease's other end.
        spec.owner.extend([Owner::Fd(hand_down(handover, lease)?), Owner::Pid(me::pid())]);
    }
    spec.validate()?;
    // Only the fields that are set, so that an older helper serves every job that it understands.
    let json = json_line(&spec.fields());
    if json.len() > MAX_SPEC_BYTES {
        return Err(Error::usage("the command, its arguments and its environment are larger than 16 MiB"));
    }
    let number = hand_down(handover, host::memory_file(&json).system("cannot make a file")?)?;
    command.args(["--spec", &format!("fd:{number}")]);
    Ok(())
}

/// Which helper an error is about.
pub struct Name(Text);

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl Name {
    pub fn of(command: &Command) -> Self {
        Self(command.get_program().into())
    }

    /// It could not be executed.
    pub fn unavailable(&self, cause: &io::Error) -> Error {
        let error = Error::io(Code::System, &format!("cannot run the helper {self}"), cause);
        if !matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) {
            return error;
        }
        let advice = "install tenure, set TENURE_BIN to it, or call tenure::helper_main() first in main";
        Error::new(Code::BadHelper, format!("{error}; {advice}"))
    }

    /// We write only specs that we could read, so a helper that cannot is older.
    pub fn explain(&self, error: Error) -> Error {
        if error.code != Code::BadSpec {
            return error;
        }
        Error::new(Code::BadHelper, format!("the helper {self} is older than tenure {VERSION}: {error}"))
    }

    /// It ended without an answer.
    pub fn mute(&self, status: Option<ExitStatus>, stderr: &[u8]) -> Error {
        if let Some(killed) = status.filter(|status| status.code().is_none()) {
            return Error::new(Code::Crashed, format!("the helper {self} ended before it answered ({killed})"));
        }
        let said = String::from_utf8_lossy(stderr).lines().next().map(|line| line.chars().take(300).collect());
        let why = said.or(status.map(|status| status.to_string())).map(|why| format!(" ({why})")).unwrap_or_default();
        let message = format!("the helper {self} gave no answer{why}; it must be tenure {VERSION} or newer");
        Error::new(Code::BadHelper, message)
    }
}
