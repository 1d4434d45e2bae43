//! The public error.

use std::{fmt, io};

use tenure_proto::Code;

/// A result whose error is tenure's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a stable [`Code`] for programs, and one line for people that is safe to print.
///
/// It converts to an [`io::Error`] of the kind that the standard library would give, with this as the inner error.
///
/// ```
/// # tenure::helper_main();
/// let error = tenure::Command::new("no-such-program").spawn().unwrap_err();
/// assert_eq!(error.code(), tenure::Code::NotFound);
/// assert_eq!(std::io::Error::from(error).kind(), std::io::ErrorKind::NotFound);
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error(tenure_proto::Error);

impl Error {
    /// Why it failed.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The end of the log of a job that did not become ready, or the screen that did not match.
    pub fn output(&self) -> Option<&str> {
        self.0.output.as_deref()
    }

    /// The nearest kind of I/O error. Only a missing program is [`NotFound`](io::ErrorKind::NotFound); a missing
    /// helper is not.
    pub fn kind(&self) -> io::ErrorKind {
        match self.code() {
            Code::NotFound => io::ErrorKind::NotFound,
            Code::NotExecutable => io::ErrorKind::PermissionDenied,
            Code::Usage | Code::BadSpec => io::ErrorKind::InvalidInput,
            Code::Unsupported => io::ErrorKind::Unsupported,
            Code::NameTaken => io::ErrorKind::AlreadyExists,
            Code::Stopping | Code::Occupied => io::ErrorKind::ResourceBusy,
            Code::Timeout => io::ErrorKind::TimedOut,
            _ => io::ErrorKind::Other,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<tenure_proto::Error> for Error {
    fn from(error: tenure_proto::Error) -> Self {
        Self(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.kind(), error)
    }
}
