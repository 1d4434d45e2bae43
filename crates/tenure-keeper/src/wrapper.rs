//! Wrappers: the shells and script runners that stand between a job's leader and its server.
//!
//! A wrapper that dies of a signal needs no special handling. This module is for those that survive the signal and do
//! not pass it on.

use tenure_os::habits::{self, Disposition};
use tenure_os::procfs::{self, Family, Stat};
use tenure_proto::Signal;

/// Deeper than this, a wrapper is taken for the server.
pub const MOST_WRAPPERS: usize = 32;
const SHELLS: [&str; 7] = ["sh", "dash", "bash", "ash", "ksh", "ksh93", "mksh"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wrapper {
    Shell,
    /// Unlike the others, it leaves a background command its stdin.
    Zsh,
    /// npm, pnpm or yarn. It may pass INT and TERM to its child, which is the script's shell.
    Npm,
    /// It passes on TERM alone.
    Make,
}

impl Wrapper {
    pub fn of(process: &Stat) -> Option<Self> {
        let name = str::from_utf8(process.name.as_bytes()).unwrap_or_default();
        // A script has its own name, and not its shell's.
        let program = habits::program(process);
        match program.as_deref().and_then(|path| path.file_name()?.to_str()).unwrap_or(name) {
            _ if name.starts_with("npm ") => Some(Self::Npm),
            "node" => children_of(process).any(|child| habits::runs_package_script(&child)).then_some(Self::Npm),
            "make" | "gmake" => Some(Self::Make),
            "zsh" => Some(Self::Zsh),
            "busybox" => (SHELLS.contains(&name) || name.ends_with(".sh")).then_some(Self::Shell),
            program => SHELLS.contains(&program).then_some(Self::Shell),
        }
    }

    pub fn is_shell(self) -> bool {
        matches!(self, Self::Shell | Self::Zsh)
    }

    /// The children that it is known to wait for. A shell runs no trap until they have exited.
    pub fn foreground<'a>(self, process: &Stat, children: &'a [Stat]) -> Vec<&'a Stat> {
        let is_awaited = |child: &&Stat| match self {
            // A shell has a background command ignore QUIT, also one that was given its stdin with `<&0`.
            Self::Shell => {
                habits::shares_input(process.pid, child.pid)
                    && (disposition(child, Signal::QUIT) != Some(Disposition::Ignored) || Self::of(child).is_some())
            }
            Self::Zsh => false,
            Self::Npm | Self::Make => true,
        };
        children.iter().filter(is_awaited).collect()
    }

    /// The children that a stop must ask itself, because this wrapper will outlive `signal` and not tell them.
    pub fn left_unasked<'a>(self, process: &Stat, signal: Signal, children: &'a [Stat]) -> Vec<&'a Stat> {
        let is_plain_shell = |process: &Stat| Self::of(process).is_some_and(Self::is_shell) && !traps(process);
        match (self, signal) {
            _ if signal.is_fatal() && disposition(process, signal) == Some(Disposition::Default) => Vec::new(),
            (Self::Npm | Self::Make, Signal::TERM) => Vec::new(),
            // Anything but a shell that sits it out would get it twice.
            (Self::Npm, Signal::INT) => children.iter().filter(|child| is_plain_shell(child)).collect(),
            // Its trap may stop the background commands in an order of its own, or be there to let a step finish.
            (Self::Shell | Self::Zsh, _) if traps(process) => self
                .foreground(process, children)
                .into_iter()
                .filter(|child| is_heeded_below(child, &[signal, Signal::TERM], 0))
                .collect(),
            _ => children.iter().collect(),
        }
    }
}

/// Never `Blocked`. A shell blocks every signal for a moment around a fork, and anything else does so to read it.
pub fn disposition(process: &Stat, signal: Signal) -> Option<Disposition> {
    habits::disposition(process, signal).map(|found| match found {
        Disposition::Blocked if Wrapper::of(process).is_some_and(Wrapper::is_shell) => Disposition::Default,
        Disposition::Blocked => Disposition::Caught,
        found => found,
    })
}

fn children_of(parent: &Stat) -> impl Iterator<Item = Stat> + use<> {
    Family::Live.children(parent).into_iter().filter_map(|child| procfs::stat(child).ok())
}

/// Whether a process, or a command that it wraps, catches or ignores one of the signals.
pub fn is_heeded_below(process: &Stat, signals: &[Signal], depth: usize) -> bool {
    if Wrapper::of(process).is_none() || depth == MOST_WRAPPERS {
        return signals.iter().any(|&signal| disposition(process, signal) != Some(Disposition::Default));
    }
    children_of(process).any(|child| is_heeded_below(&child, signals, depth + 1))
}

/// Whether a shell may have a trap for the end. It goes by TERM, because a shell catches INT in any case.
pub fn traps(shell: &Stat) -> bool {
    disposition(shell, Signal::TERM) != Some(Disposition::Default)
}
