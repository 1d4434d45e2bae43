//! The **holder**: the process that keeps a [`Shell`](super::Shell) between calls of `tenure shell`. It is the leader
//! of a job, and takes requests on a socket. The shell's commands are jobs nested in that one.
//!
//! The shell's state is not kept in a file, which any sandboxed command that can reach the state directory could read
//! or replace. It never leaves the holder, and is gone when the holder's job is stopped.
//!
//! The holder runs whatever it is sent, so it must not be a way out of a sandbox. Holder and caller each check that the
//! other is confined in the same way, and the caller also proves that it may read the holder's environment. The job's
//! name depends on the confinement, so that each sandbox finds a shell of its own.

mod client;
mod server;

use std::io::{self, BufRead, BufReader, Read};

pub use client::{ShellName, close, run, wait};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::serve;
use tenure_os::portable::AsFd;
use tenure_os::{confinement, fd, me};
use tenure_proto::shell::{ShellCommand, ShellResult};
use tenure_proto::{JobId, Pid, Span};

/// Holds what a caller must repeat.
pub(super) const KEY_VARIABLE: &str = "TENURE_SHELL_KEY";
/// A command of the greatest size, each byte of which JSON has escaped.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;

/// One line of JSON. Old holders meet new callers, so this and [`Answer`] may only be added to.
#[derive(Serialize, Deserialize)]
struct Request {
    key: Option<String>,
    task: Task,
    yield_after: Option<Span>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Task {
    /// The command is cancelled if the caller stops writing, or goes, before it has its answer.
    Run(ShellCommand),
    Wait(JobId),
    /// Asks whether the caller is accepted, before it gives a command away. The answer is `Result<()>`, and the real
    /// request follows.
    Greet,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub result: ShellResult,
    /// What `tenure run` would exit with. `None` while the command goes on.
    pub exit_code: Option<u8>,
}

fn read_message<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(from.take(MAX_MESSAGE_BYTES)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

/// Fails unless the other end is this user's, and confined as we are. Gives its pid, where the kernel says.
fn check_peer(socket: impl AsFd) -> io::Result<Option<Pid>> {
    let peer = confinement::peer(&socket)?;
    let is_alike = |peer| Ok::<_, io::Error>(confinement::describe(peer)? == confinement::describe(me::pid())?);
    if fd::is_own_peer(&socket) && peer.map_or(Ok(true), is_alike)? {
        Ok(peer)
    } else {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}
