//! What a command's standard streams are connected to.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::process::{self, ChildStderr, ChildStdin, ChildStdout};
use std::sync::Arc;

use tenure_os::portable::OwnedFd;

/// As [`std::process::Stdio`]. Unlike that, it can be cloned, and so a [`Command`](crate::Command) can be.
#[derive(Debug, Clone)]
pub struct Stdio(pub(crate) Kind);

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Inherit,
    Null,
    Piped,
    File(Arc<OwnedFd>),
}

impl Stdio {
    /// This process's own stream.
    pub fn inherit() -> Self {
        Self(Kind::Inherit)
    }

    /// `/dev/null`.
    pub fn null() -> Self {
        Self(Kind::Null)
    }

    /// A new pipe, whose other end is in the [`Job`](crate::Job).
    pub fn piped() -> Self {
        Self(Kind::Piped)
    }

    pub(crate) fn open(&self) -> io::Result<process::Stdio> {
        Ok(match &self.0 {
            Kind::Inherit => process::Stdio::inherit(),
            Kind::Null => process::Stdio::null(),
            Kind::Piped => process::Stdio::piped(),
            Kind::File(file) => file.try_clone()?.into(),
        })
    }
}

macro_rules! from {
    ($($type:ty),*) => {$(
        impl From<$type> for Stdio {
            fn from(file: $type) -> Self {
                Self(Kind::File(Arc::new(file.into())))
            }
        }
    )*};
}
from!(OwnedFd, File, PipeReader, PipeWriter, ChildStdin, ChildStdout, ChildStderr);
