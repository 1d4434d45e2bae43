//! Wrappers: the shells and `npm` that stand between a job's leader and its server.
//!
//! A wrapper that dies of a signal needs none of this. These are the ones that outlive it and do not pass it on.

use tenure_os::habits::{self, Disposition};
use tenure_os::procfs::Stat;
use tenure_proto::Signal;

const SHELLS: [&str; 7] = ["sh", "dash", "bash", "ash", "ksh", "ksh93", "mksh"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wrapper {
    Shell,
    /// Unlike the others, it leaves a background command its stdin.
    Zsh,
    /// It passes INT and TERM to its child, which is the script's shell.
    Npm,
}

impl Wrapper {
    pub fn of(process: &Stat) -> Option<Self> {
        let name = str::from_utf8(process.name.as_bytes()).unwrap_or_default();
        // A script has its own name, and not its shell's.
        let program = habits::program(process);
        match program.as_deref().and_then(|path| path.file_name()?.to_str()).unwrap_or(name) {
            _ if name.starts_with("npm ") => Some(Self::Npm),
            "zsh" => Some(Self::Zsh),
            "busybox" => (SHELLS.contains(&name) || name.ends_with(".sh")).then_some(Self::Shell),
            program => SHELLS.contains(&program).then_some(Self::Shell),
        }
    }

    /// The children that it is known to wait for. A shell runs no trap until they have exited.
    pub fn foreground<'a>(self, process: &Stat, children: &'a [Stat]) -> Vec<&'a Stat> {
        let is_awaited = |child: &&Stat| match self {
            Self::Shell => habits::is_in_foreground(process.pid, child.pid),
            Self::Zsh => false,
            Self::Npm => true,
        };
        children.iter().filter(is_awaited).collect()
    }

    /// The children that a stop must ask itself, because this wrapper will outlive `signal` and not tell them.
    pub fn left_unasked<'a>(self, process: &Stat, signal: Signal, children: &'a [Stat]) -> Vec<&'a Stat> {
        let is_plain_shell =
            |process: &Stat| Self::of(process).is_some_and(|kind| kind != Self::Npm) && !traps(process);
        match (self, signal) {
            _ if signal.is_fatal() && habits::disposition(process, signal) == Some(Disposition::Default) => Vec::new(),
            (Self::Npm, Signal::TERM) => Vec::new(),
            // Anything but a shell that sits it out would get it twice.
            (Self::Npm, Signal::INT) => children.iter().filter(|child| is_plain_shell(child)).collect(),
            // Its trap may stop the background commands, in an order of its own.
            (Self::Shell | Self::Zsh, _) if traps(process) => self.foreground(process, children),
            _ => children.iter().collect(),
        }
    }
}

/// Whether a shell may have a trap for the end. It goes by TERM, because a shell catches INT in any case.
pub fn traps(shell: &Stat) -> bool {
    habits::disposition(shell, Signal::TERM) != Some(Disposition::Default)
}
