//! The enums that the library shares with `--json`. More values may be added. A value from a newer tenure is read as
//! `Unknown`.

/// | Cause | The job ended because |
/// |---|---|
/// | `Exit` | its leader exited |
/// | `Timeout`, `Idle` | its timeout, or its idle timeout, passed |
/// | `Signal` | its helper got TERM, or an outer job ended |
/// | `Stop` | it or its workspace was stopped |
/// | `Owner` | its handle was dropped, or its host exited |
/// | `Path` | its `while_exists` path was deleted or renamed |
/// | `NotReady`, `Unhealthy` | its readiness check, or its health check, failed |
/// | `Limit` | it reached its `max_memory` or `max_pids` |
/// | `Crash` | one of tenure's own processes was killed |
///
#[doc(inline)]
pub use tenure_proto::Cause;
/// `Subreaper` is Linux's: every process of the job descends from one of tenure's, which can prove that none is left.
/// `Cgroup` is that, and a cgroup as well.
/// `JobObject` is that of Windows, whose kernel keeps the list. `Tracked` is that of macOS, which has no proof: a job that
/// has ended is `Unverified` there, with the reason `Tracked`, and that counts as success.
///
#[doc(inline)]
pub use tenure_proto::Containment;
/// The constants have the signals' names, less `SIG`. Text parses too: `TERM`, `SIGTERM`, `term` or `15`.
///
#[doc(inline)]
pub use tenure_proto::Signal;
/// Whether a check passed (`Healthy`), failed (`Unhealthy`), found another process listening (`WrongOwner`), or had no
/// target any more (`Gone`). `Unknown` proves nothing.
#[doc(inline)]
pub use tenure_proto::process::Health;
/// Whether exactly one process matches (`Found`), none (`Absent`), or several (`Ambiguous`). `Unknown` proves nothing,
/// so do not treat it as `Absent`.
#[doc(inline)]
pub use tenure_proto::process::Presence;
/// Whether a successor passed its check (`Replaced`), the old process did (`AlreadyHealthy`), or neither (`Failed`).
#[doc(inline)]
pub use tenure_proto::process::Replacement;
#[doc(inline)]
pub use tenure_proto::process::Stage;
#[doc(inline)]
pub use tenure_proto::process::Why;
/// A job's state. It is `Starting` until it has been executed and is ready.
#[doc(inline)]
pub use tenure_proto::record::State;
#[doc(inline)]
pub use tenure_proto::record::Stream;
/// A shell command's standard input: nothing (`None`), so that a read gets end of file, or a `Pipe` or a `Terminal`
/// that a [`Job`](crate::Job) can send to.
#[doc(inline)]
pub use tenure_proto::shell::ShellInput;
/// Whether a shell command is over (`Exited`, `TimedOut`, `Stopped`), or goes on (`Running`, `NeedsInput`).
#[doc(inline)]
pub use tenure_proto::shell::ShellStatus;
#[doc(inline)]
pub use tenure_proto::stack::EntryAction;
#[doc(inline)]
pub use tenure_proto::{Code, Enforce, Limit, Outcome, Reason};
