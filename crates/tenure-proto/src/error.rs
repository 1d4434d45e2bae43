use std::io;

use serde::{Deserialize, Serialize};

use crate::Text;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed, for programs. The words are stable; new ones may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// A flag, value or combination that makes no sense.
    Usage,
    /// A spec that cannot be read, or is not one.
    BadSpec,
    /// A directory or file that was named and cannot be used.
    BadPath,
    /// An owner that is dead, closed or of the wrong kind.
    BadOwner,
    /// A user that is unknown, or that the caller has no right to become.
    BadUser,
    /// The program was not found.
    NotFound,
    /// The program was found and could not be executed.
    NotExecutable,
    /// This machine or this job lacks what was asked for.
    Unsupported,
    /// The state directory cannot be used.
    StateUnusable,
    /// A live job of the workspace has the name.
    NameTaken,
    /// A stop covers the job that was to start.
    Stopping,
    /// No job has the id or name.
    NoSuchJob,
    /// The workspace has no jobs, and another one was probably meant.
    NoSuchWorkspace,
    /// The job, or its leader, has ended.
    NotRunning,
    /// A job's record is damaged, newer than this tenure, or from another boot.
    BadRecord,
    /// What was waited for did not happen in time.
    Timeout,
    /// The job ended, or ran out of time, before its readiness check passed.
    NotReady,
    /// The port that the job was to listen on is another process's.
    WrongOwner,
    /// Somebody else is attached to the terminal.
    Attached,
    /// A worktree holds processes that tenure would not end.
    Occupied,
    /// Jobs were skipped or not proved to have ended.
    NotStopped,
    /// git refused or failed.
    Git,
    /// tenure's own processes were killed.
    Crashed,
    /// The tenure binary that a library runs is missing, too old, or not tenure.
    BadHelper,
    /// A system call failed.
    System,
    /// A line that is not a JSON-RPC request.
    BadRequest,
    /// The server has no such method.
    UnknownMethod,
    /// A message or a value is past its stated limit.
    TooLarge,
    /// Too much is under way. Nothing was done, and a later try may work.
    Busy,
    /// The idempotency key was first used with another spec.
    KeyReused,
    /// The connection was closing before the request had its answer.
    ShuttingDown,
    /// The caller cancelled the request. Nothing that it started is left.
    Cancelled,
    /// A code from a newer tenure.
    #[serde(other)]
    Unknown,
}

crate::worded!(Code);

/// A message may quote a value of any size.
const MAX_MESSAGE_BYTES: usize = 2000;

/// A failure: a stable code, and one line for people that is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The last lines of a job that did not become ready, without terminal sequences.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl AsRef<str>) -> Self {
        Self {
            code,
            message: Text::from(&*Self::abridge(message.as_ref(), MAX_MESSAGE_BYTES)).to_string(),
            output: None,
        }
    }

    /// About `bytes` of a message. Its end stays, since the cause often follows the value that is quoted.
    pub fn abridge(message: &str, bytes: usize) -> std::borrow::Cow<'_, str> {
        if message.len() <= bytes {
            return message.into();
        }
        let (head, tail) =
            (message.floor_char_boundary(bytes / 2), message.ceil_char_boundary(message.len() - bytes / 3));
        format!("{}[…]{}", &message[..head], &message[tail..]).into()
    }

    pub fn usage(message: impl AsRef<str>) -> Self {
        Self::new(Code::Usage, message)
    }

    /// `what` failed because of `cause`.
    pub fn io(code: Code, what: &str, cause: &io::Error) -> Self {
        let cause = cause.to_string();
        Self::new(code, format!("{what}: {}", cause.split(" (os error").next().unwrap_or_default()))
    }
}

/// Says what an I/O error was an error of.
pub trait Context<T>: Sized {
    fn context(self, code: Code, what: impl FnOnce() -> String) -> Result<T>;

    fn system(self, what: &str) -> Result<T> {
        self.context(Code::System, || what.to_owned())
    }
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, code: Code, what: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error::io(code, &what(), &cause))
    }
}
