//! The parameters and results that are the server's own. Their comments are the schema's descriptions.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tenure_ops::Occupants;
use tenure_proto::answer::{Output, Stopped};
use tenure_proto::record::Stream;
use tenure_proto::{
    Awaited, Check, HttpStatus, JobId, Leader, Parent, Pattern, Pid, Report, Signal, Size, Span, Text, Token,
    WindowSize,
};

macro_rules! params {
    ($($item:item)*) => {$(
        #[derive(Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

macro_rules! results {
    ($($item:item)*) => {$(
        #[derive(Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $item
    )*};
}

pub(super) use {params, results};

/// Anything, so that a newer client can say more.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct InitializeParams {}

/// The `id` of an open request.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected the id of a request: a number or a string")]
pub enum RequestId {
    Number(serde_json::Number),
    String(String),
}

/// Where a read of a log ends: `"exit"`, or the `until` of an earlier read.
#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected \"exit\" or a cursor")]
pub enum Until {
    Cursor(u64),
    Event(UntilEvent),
}

#[derive(Clone, Copy, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "snake_case")]
pub enum UntilEvent {
    Exit,
}

params! {
    pub struct StartParams {
        #[cfg_attr(feature = "schema", schemars(with = "tenure_proto::Spec"))]
        pub spec: Box<RawValue>,
        /// A second start with the same key starts nothing. 1 to 100 bytes.
        pub key: Option<String>,
    }

    pub struct RunParams {
        #[cfg_attr(feature = "schema", schemars(with = "tenure_proto::Spec"))]
        pub spec: Box<RawValue>,
        /// Send only the first so many bytes of each stream. Without it, all are sent.
        pub max_output: Option<Size>,
        /// And the last so many, up to 16 MiB.
        pub max_tail: Option<Size>,
    }

    pub struct RunWriteParams {
        pub request: RequestId,
        pub data: Option<Text>,
        /// Close the input last.
        pub eof: Option<bool>,
    }

    pub struct CancelParams {
        pub request: RequestId,
    }

    pub struct ListParams {
        pub workspace: Option<Text>,
        /// Finished jobs too.
        pub all: Option<bool>,
        /// Only this job, live or finished.
        pub job: Option<Text>,
    }

    pub struct ReadParams {
        pub job: Text,
        pub workspace: Option<Text>,
        /// The cursor of an earlier read.
        pub after: Option<u64>,
        /// Start at the last so many lines.
        pub lines: Option<usize>,
        pub max_bytes: Option<Size>,
        /// How long to wait if there is nothing yet.
        pub wait: Option<Span>,
        /// Strip terminal sequences.
        pub plain: Option<bool>,
        pub until: Option<Until>,
    }

    pub struct WriteParams {
        pub job: Text,
        pub workspace: Option<Text>,
        pub data: Option<Text>,
        /// Send `data` as a paste: in brackets, if the program has asked for them.
        pub paste: Option<bool>,
        /// Press Enter after `data`, with a pause that tells it from pasted text.
        pub enter: Option<bool>,
        /// Close the input last.
        pub eof: Option<bool>,
    }

    pub struct ResizeParams {
        pub job: Text,
        pub workspace: Option<Text>,
        /// Such as `120x40`, columns first.
        pub size: WindowSize,
    }

    pub struct ScreenParams {
        pub job: Text,
        pub workspace: Option<Text>,
        /// Wait until the text matches this regular expression.
        pub until: Option<Pattern>,
        /// Wait until there has been no output for this long.
        pub settle: Option<Span>,
        pub timeout: Option<Span>,
    }

    pub struct RestartParams {
        pub job: Text,
        pub workspace: Option<Text>,
    }

    pub struct PinParams {
        /// An id.
        pub job: Text,
    }

    pub struct SignalParams {
        pub job: Text,
        pub workspace: Option<Text>,
        pub signal: Signal,
        /// Every member, and not only the leader.
        pub members: Option<bool>,
    }

    pub struct WaitParams {
        pub job: Text,
        pub workspace: Option<Text>,
        /// `end`, `exit`, `ready` or a check.
        #[serde(rename = "for")]
        pub awaited: Option<Awaited>,
        /// For a `log:` check: look only after this cursor.
        pub after: Option<u64>,
        pub timeout: Option<Span>,
    }

    pub struct StopParams {
        pub job: Text,
        pub workspace: Option<Text>,
        pub grace: Option<Span>,
    }

    /// Takes exactly one of `workspace`, `under` and `all`.
    pub struct WorkspaceStopParams {
        pub workspace: Option<Text>,
        pub under: Option<Text>,
        pub all: Option<bool>,
        pub grace: Option<Span>,
        /// Refuse the starts that this stop covers until `barrier/release`.
        pub keep_barrier: Option<bool>,
    }

    pub struct ReleaseParams {
        pub barrier: u64,
    }

    pub struct PauseParams {
        pub workspace: Text,
        /// Only these.
        pub jobs: Option<Vec<Text>>,
        /// End the jobs unless they are resumed in this time.
        pub end_after: Option<Span>,
    }

    pub struct ResumeParams {
        pub workspace: Text,
        /// Only these.
        pub jobs: Option<Vec<Text>>,
    }

    pub struct SweepParams {
        pub directory: Text,
        /// Only processes whose directory is gone.
        pub deleted: Option<bool>,
        pub kill: Option<bool>,
        pub grace: Option<Span>,
    }

    pub struct RemoveParams {
        pub path: Text,
        /// As git counts `--force`: 1 to lose changes, 2 to ignore a lock.
        pub force: Option<u8>,
        #[cfg_attr(feature = "schema", schemars(schema_with = "super::schema::occupants"), schemars(default))]
        pub occupants: Option<Occupants>,
        pub grace: Option<Span>,
    }

    /// Takes either `job` or `process`.
    pub struct ProbeParams {
        pub job: Option<Text>,
        pub workspace: Option<Text>,
        /// A token from `process/find`.
        pub process: Option<Token>,
        pub check: Check,
        pub http_status: Option<HttpStatus>,
        pub timeout: Option<Span>,
    }

    pub struct ProcessStopParams {
        /// A token from `process/find`.
        pub process: Token,
        pub grace: Option<Span>,
    }

    /// The selectors of `process/find`, and how to replace what they find.
    pub struct ReplaceParams {
        pub pid: Option<Pid>,
        pub port: Option<u16>,
        pub argv_contains: Option<Text>,
        pub exe: Option<Text>,
        pub uid: Option<u32>,
        pub parent: Option<Parent>,
        /// What the successor must pass.
        pub ready: Check,
        pub http_status: Option<HttpStatus>,
        /// Leave the process alone if it passes within this long.
        pub unless_healthy: Option<Span>,
        pub grace: Option<Span>,
        pub timeout: Option<Span>,
    }
}

results! {
    pub struct Empty {}

    pub struct ServerInfo {
        pub protocol: u32,
        pub version: &'static str,
        pub pid: Pid,
        pub methods: &'static [&'static str],
        pub spec_fields: Vec<String>,
        pub limits: ServerLimits,
    }

    pub struct ServerLimits {
        pub line_bytes: usize,
        pub read_bytes: usize,
        pub write_bytes: usize,
        pub open_requests: usize,
    }

    #[derive(Clone, Deserialize)]
    pub struct JobStarted {
        pub job: JobId,
        /// The leader's. Absent only if the job's record has been lost.
        pub pid: Option<Pid>,
        pub port: Option<u16>,
        /// Whether `if_running` found it running. Its owner is then as it was.
        pub reused: bool,
    }

    pub struct RunStarted {
        pub request: RequestId,
        pub job: JobId,
        pub pid: Pid,
    }

    pub struct RunOutput {
        pub request: RequestId,
        pub stream: Stream,
        pub data: Text,
        /// Whether this comes after the bytes that were left out.
        pub tail: bool,
    }

    pub struct RunEnded {
        pub job: JobId,
        pub report: Report,
        /// How many bytes were left out between the head and the tail.
        pub stdout_omitted: u64,
        pub stderr_omitted: u64,
    }

    #[cfg_attr(feature = "schema", schemars(rename = "Output"))]
    pub struct LogRead {
        #[serde(flatten)]
        pub output: Output,
        /// For a read with `until`, once the leader has exited: the cursor at which to stop. Give it as the next `until`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub until: Option<u64>,
    }

    pub struct JobStopped {
        /// Whether everything that was to end has ended.
        pub success: bool,
        #[serde(flatten)]
        pub stopped: Stopped,
    }

    pub struct WorkspaceStopped {
        #[serde(flatten)]
        pub stopped: JobStopped,
        /// For `barrier/release`.
        pub barrier: Option<u64>,
    }

    pub struct JobExited {
        pub job: JobId,
        pub leader: Leader,
    }

    pub struct JobEnded {
        pub job: JobId,
        pub report: Report,
    }
}

impl From<Stopped> for JobStopped {
    fn from(stopped: Stopped) -> Self {
        Self { success: stopped.success(), stopped }
    }
}

impl JobExited {
    pub const METHOD: &str = "job/exited";
}

impl JobEnded {
    pub const METHOD: &str = "job/ended";
}

impl RunStarted {
    pub const METHOD: &str = "run/started";
}

impl RunOutput {
    pub const METHOD: &str = "run/output";
}
