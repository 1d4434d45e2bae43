//! What each platform can do. Other crates test these names, and never the platform itself.
//!
//! A `bool` chooses between two ways to do the same work. A [`Feature`] has no alternative, so it is refused on a
//! platform that lacks it.

use tenure_proto::{Code, Error, Result};

/// The value for this platform. The build that imitates macOS counts as macOS.
const fn on<T: Copy>(linux: T, macos: T, windows: T) -> T {
    if cfg!(windows) {
        windows
    } else if cfg!(tracked) {
        macos
    } else {
        linux
    }
}

/// Guard, keeper and service are forked processes. If not, they are threads of the front.
pub const KEEPER_IS_PROCESS: bool = on(true, true, false);

/// The kernel ends a job whose keeper dies, so a crash leaves nothing to recover.
pub const KERNEL_ENDS_CRASHED_JOB: bool = on(false, false, true);

/// The kernel can prove that a job has no member left.
pub const PROVES_EMPTY: bool = on(true, false, true);

/// A member that loses its parent passes to PID 1. It is then below no keeper, and is known by its mark or its record.
pub const ORPHANS_LEAVE_KEEPER: bool = on(false, true, false);

/// The mark is a descriptor, which a member can send to a stranger.
pub const MARK_CAN_BE_SENT: bool = on(false, true, false);

/// A sandbox that hides the boot id also hides the processes outside it, with no PID namespace to show for that.
pub const SANDBOX_HIDES_OUTSIDERS: bool = on(false, true, false);

/// A signal reaches any leader, even one that waits at its gate. If not, a job that cannot be asked must be stopped.
pub const SIGNALS_REACH_ANY_LEADER: bool = on(true, true, false);

/// A job's terminal can still be used once its leader has exited.
pub const TERMINAL_OUTLIVES_LEADER: bool = on(true, false, true);

/// A poll of a FIFO's writing end wakes when the reader goes.
pub const FIFO_WAKES_WRITER: bool = on(true, false, true);

/// Shell strings run under `/bin/sh`. If not, they run under `cmd.exe`.
pub const POSIX_SHELL: bool = on(true, true, false);

/// The process that hosts a job's console may be one of its members.
pub const CONSOLE_HOST_IS_MEMBER: bool = on(false, false, true);

/// Something that a user can ask for, and that some platform lacks. It holds that platform's name.
#[derive(Debug, Clone, Copy)]
pub struct Feature(Option<&'static str>);

const PRESENT: Feature = Feature(None);
const NOT_ON_WINDOWS: Feature = Feature(Some("Windows"));

/// Pseudo-terminals.
pub const TERMINALS: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Unix sockets, which carry `serve --socket` and a job's input.
pub const UNIX_SOCKETS: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Telling which process listens on a Unix socket.
pub const UNIX_LISTENERS: Feature = on(PRESENT, Feature(Some("macOS")), NOT_ON_WINDOWS);

/// A shell whose state lasts, which needs bash and descriptors that it can inherit.
pub const SHELLS: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Freezing a job.
pub const PAUSE: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Signals other than TERM, INT and KILL.
pub const POSIX_SIGNALS: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// STKFLT, PWR and the real-time signals.
pub const LINUX_SIGNALS: Feature = on(PRESENT, Feature(Some("macOS")), NOT_ON_WINDOWS);

/// Standing in for PID 1.
pub const INIT: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Reading the working directories of other processes.
pub const WORKING_DIRECTORIES: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Telling that a process has lost its parent, and what it inherited.
pub const ORPHANS: Feature = on(PRESENT, PRESENT, NOT_ON_WINDOWS);

/// Naming a process of no job by a token, and proving later that it is the same one.
pub const PROCESS_TOKENS: Feature =
    on(PRESENT, Feature(Some("macOS, which cannot prove which process is which")), NOT_ON_WINDOWS);

impl Feature {
    pub const fn is_present(self) -> bool {
        self.0.is_none()
    }

    /// Refuses `what`, in the user's words, where this feature is missing.
    pub fn require(self, what: &str) -> Result<()> {
        match self.0 {
            Some(platform) => Err(refusal(what, platform)),
            None => Ok(()),
        }
    }
}

pub(crate) fn refusal(what: &str, platform: &str) -> Error {
    Error::new(Code::Unsupported, format!("{what} is not supported on {platform}"))
}
