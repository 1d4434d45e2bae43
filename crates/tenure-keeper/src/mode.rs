//! The ways in which a job can be started.

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// `run`: the front lasts as long as the job, and the command has the caller's stdio.
    #[default]
    Foreground,
    /// `start`: the front returns once the command has been executed.
    Background,
    /// `start` with a service process, which is the front and lasts as long as the job.
    Service,
    /// A `cmd:` check: like a hook, but with no record, so that checks do not push real jobs out of the history.
    Check,
    /// `--on-end`: the front lasts as long as the job, and the output goes to the log.
    Hook,
    /// `init` as PID 1: there is only the keeper.
    Init,
}

impl Mode {
    /// Whether the command has its own session, no stdin, and the log for its output.
    pub(crate) fn is_detached(self) -> bool {
        self.is_background() || matches!(self, Self::Hook | Self::Check)
    }

    /// Whether the job outlives its starter, and can be restarted.
    pub(crate) fn is_background(self) -> bool {
        matches!(self, Self::Background | Self::Service)
    }
}
