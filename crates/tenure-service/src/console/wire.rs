//! The messages on a job's socket, as lines of JSON. A newer command may talk to an older service process, so messages
//! and fields may be added, but not changed.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};
use tenure_keeper::channel::{Inbox, Outbox};
use tenure_os::Sink;
use tenure_os::portable::{OwnedFd, UnixStream};
use tenure_proto::answer::Screen;
use tenure_proto::{Error, Exit, Key, Text, WindowSize};

/// Each gets one [`Reply`] that is not `Output` or `Ended`, and a client waits for it before the next.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    /// These four are answered when the job's stdin has taken them.
    Write(Text),
    /// Only for a job whose record has the capability `paste`.
    Paste(Text),
    Press(Key),
    EndOfFile,
    Resize(WindowSize),
    Screen,
    /// Whether a member is waiting to read. All output so far is logged first.
    IsInputAwaited,
    /// Send the screen as `Output`, and all output after it.
    Attach {
        writes: bool,
        /// Taken on before the screen is drawn.
        #[serde(default)]
        size: Option<WindowSize>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    Failed(Error),
    InputAwaited(bool),
    /// `revision` goes up with every output.
    Screen {
        screen: Screen,
        revision: u64,
    },
    Output(Text),
    /// The job has ended, with the status of `tenure wait`.
    Ended(Exit),
}

pub fn split<Out, In>(socket: UnixStream) -> io::Result<(Outbox<Out>, Inbox<In>)> {
    socket.set_nonblocking(true)?;
    let file = File::from(OwnedFd::from(socket));
    Ok((Outbox::new(Sink::new(file.try_clone()?)), Inbox::new(file)))
}
