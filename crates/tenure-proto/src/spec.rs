//! A job, as flags or as JSON. One definition serves both, so they cannot drift apart.

use std::time::Duration;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::{
    AgentJob, Code, Contain, Cpus, Enforce, Error, Label, Leftovers, Owner, Policy, Result, Service, Signal, Size,
    Span, Spare, Text,
};

pub const MAX_SPEC_BYTES: usize = 16 << 20;
const MAX_NAME_BYTES: usize = 255;
const MIN_LOG_BYTES: u64 = 1024;

const WHERE: &str = "Where and how it runs";
const WHEN: &str = "When it ends";
const HOW: &str = "How it ends";
const LIMITS: &str = "Limits";
const OUTPUT: &str = "Output";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "an object")]
#[group(skip)]
pub struct Spec {
    /// The program and its arguments
    #[arg(value_name = "COMMAND", trailing_var_arg = true)]
    pub argv: Vec<Text>,
    /// Run this string with /bin/sh, in place of COMMAND
    #[arg(short = 'c', long, value_name = "STRING")]
    #[cfg_attr(windows, arg(help = "Run a string with cmd.exe instead; a variable is written %NAME%"))]
    pub shell: Option<Text>,
    /// The shell that runs the string, in place of /bin/sh
    #[arg(skip)]
    pub shell_program: Option<Text>,
    /// What the program sees as its own name
    #[arg(skip)]
    pub argv0: Option<Text>,

    /// The workspace: a name or a directory [default: this git worktree, else this directory]
    #[arg(short, long, help_heading = WHERE)]
    pub workspace: Option<Text>,
    /// A name to call the job by; no two live jobs of a workspace share one
    #[arg(long, help_heading = WHERE)]
    pub name: Option<Text>,
    /// A label to find the job by (repeats)
    #[arg(long, value_name = "K=V", help_heading = WHERE)]
    #[serde(deserialize_with = "assignments")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Assignments"))]
    pub label: Vec<Text>,
    /// Start in this directory
    #[arg(short = 'C', long, value_name = "DIR", help_heading = WHERE)]
    pub cwd: Option<Text>,
    /// Set an environment variable (repeats)
    #[arg(short, long, value_name = "K=V", help_heading = WHERE)]
    #[serde(deserialize_with = "assignments")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::Assignments"))]
    pub env: Vec<Text>,
    /// Start from an empty environment
    #[arg(skip)]
    pub env_clear: bool,
    /// Run as this user; only root may
    #[arg(long, value_name = "NAME|UID[:GID]", help_heading = WHERE)]
    #[serde(deserialize_with = "name_or_id")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<crate::schema::NameOrId>"))]
    pub user: Option<Text>,
    /// Detach the command from your terminal, as setsid does
    #[arg(long, help_heading = WHERE)]
    pub new_session: bool,
    /// Run even if --owner cannot be watched, or the job cannot be recorded
    #[arg(long, help_heading = WHERE)]
    pub best_effort: bool,

    /// End the job after this long
    #[arg(long, value_name = "DURATION", help_heading = WHEN)]
    pub timeout: Option<Span>,
    /// End the job after this long without output
    #[arg(long, value_name = "DURATION", help_heading = WHEN)]
    pub idle_timeout: Option<Span>,
    /// End the job when this exits or closes: parent, pid:N, fd:N or none (repeats)
    #[arg(long, help_heading = WHEN)]
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::OneOrMany<Owner>"))]
    pub owner: Vec<Owner>,
    /// End the job when this path is deleted or renamed
    #[arg(long, value_name = "PATH", help_heading = WHEN)]
    pub while_exists: Option<Text>,
    /// What to do with processes that outlive the command: end, keep or wait [default: end]
    #[arg(long, value_name = "POLICY", hide_possible_values = true, help_heading = WHEN)]
    pub leftovers: Option<Leftovers>,
    /// Time for those processes to exit before they are signalled [default: 250ms]
    #[arg(long, value_name = "DURATION", help_heading = WHEN)]
    pub linger: Option<Span>,

    /// Time from the first signal to KILL [default: 5s]
    #[arg(long, value_name = "DURATION", help_heading = HOW)]
    pub grace: Option<Span>,
    /// Time for the command to exit before the rest are signalled [default: half of --grace]
    #[arg(long, value_name = "DURATION", help_heading = HOW)]
    pub leader_grace: Option<Span>,
    /// Time to wait after KILL before reporting what still runs [default: 2s]
    #[arg(long, value_name = "DURATION", help_heading = HOW)]
    pub kill_wait: Option<Span>,
    /// The signal that asks the command to stop [default: TERM; HUP with --pty]
    #[arg(long, value_name = "SIGNAL", help_heading = HOW)]
    pub stop_signal: Option<Signal>,
    /// Leave running: sessions (daemons), name:GLOB (programs) or named (jobs with a --name) (repeats)
    #[arg(long, value_name = "RULE", help_heading = HOW)]
    #[serde(deserialize_with = "one_or_many")]
    #[cfg_attr(feature = "schema", schemars(with = "crate::schema::OneOrMany<Spare>"))]
    pub spare: Vec<Spare>,
    /// Run this shell string once the job has ended
    #[arg(long, value_name = "STRING", help_heading = HOW)]
    pub on_end: Option<Hook>,
    /// Time limit for --on-end [default: 10s]
    #[arg(long, value_name = "DURATION", help_heading = HOW)]
    pub on_end_timeout: Option<Span>,

    /// Hold the job by adopting its orphans (subreaper), or also in a cgroup [default: subreaper]
    #[arg(long, value_name = "KIND", hide_possible_values = true, help_heading = LIMITS)]
    pub contain: Option<Contain>,
    /// Make the job's cgroup in this one [default: tenure's own]
    #[arg(long, value_name = "DIR", help_heading = LIMITS)]
    pub cgroup_parent: Option<Text>,
    /// End the job if it needs more memory than this
    #[arg(long, value_name = "SIZE", help_heading = LIMITS)]
    pub max_memory: Option<Size>,
    /// End the job if it needs more processes and threads than this
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_pids: Option<u32>,
    /// Slow the job down to this many CPUs, such as 0.5
    #[arg(long, value_name = "N", help_heading = LIMITS)]
    pub max_cpus: Option<Cpus>,
    /// Have the kernel keep the limits (cgroup), or check them at intervals (poll) [default: cgroup]
    #[arg(long, value_name = "HOW", hide_possible_values = true, help_heading = LIMITS)]
    pub enforce: Option<Enforce>,
    /// Let the job's processes signal only each other
    #[arg(long, help_heading = LIMITS)]
    pub fence_signals: bool,

    /// Write how the job ended here, as JSON
    #[arg(long, value_name = "PATH|fd:N", help_heading = OUTPUT)]
    pub report: Option<Text>,
    /// Write a line of JSON here when the command starts, when it exits and when the job ends
    #[arg(long, value_name = "PATH|fd:N", help_heading = OUTPUT)]
    pub events: Option<Text>,
    /// For `run` with `pty`: fd:N, a socket that takes sizes for the terminal
    #[arg(skip)]
    pub resizes: Option<Text>,
    /// Send stderr to stdout, so that the two stay in order
    #[arg(long, help_heading = OUTPUT)]
    pub merge_output: bool,
    /// Keep at most this much of the job's output [default: 4M]
    #[arg(long, value_name = "SIZE", help_heading = OUTPUT)]
    pub log_size: Option<Size>,

    // For a shell's command. A background job inherits no other descriptor. JSON cannot set it: a server's client could.
    #[arg(long = "pass-fd", hide = true)]
    #[serde(skip)]
    pub passed_fds: Vec<i32>,

    // From `up` to its helper, in a hidden flag of `start`. JSON cannot set it either.
    #[arg(skip)]
    #[serde(skip)]
    pub stack: Option<Box<crate::stack::Launch>>,

    // From `setup`'s wrapper alone. If JSON or a flag could set it, any job could have a stop pass it over.
    #[arg(skip)]
    #[serde(skip)]
    pub agent: Option<Box<AgentJob>>,

    // Only `start` has these as flags, so `run` does not pay for building them.
    #[arg(skip)]
    #[serde(flatten)]
    pub service: Service,
}

/// A shell string, or a program and its arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged, expecting = "expected a shell string or an array of arguments")]
pub enum Hook {
    Shell(Text),
    Argv(Vec<Text>),
}

impl From<std::ffi::OsString> for Hook {
    fn from(string: std::ffi::OsString) -> Self {
        Self::Shell(string.into())
    }
}

impl Hook {
    pub fn argv(&self) -> Vec<Text> {
        match self {
            Self::Shell(string) => crate::SHELL.into_iter().map(Text::from).chain([string.clone()]).collect(),
            Self::Argv(argv) => argv.clone(),
        }
    }
}

impl Spec {
    pub fn from_json(bytes: &[u8]) -> Result<Self> {
        let bad = |why: String| Error::new(Code::BadSpec, format!("bad spec: {why}"));
        if bytes.len() > MAX_SPEC_BYTES {
            return Err(bad("it is larger than 16 MiB".to_owned()));
        }
        let text = str::from_utf8(bytes).map_err(|error| bad(format!("it is not UTF-8 ({error})")))?;
        let text = text.trim_start_matches('\u{feff}');
        // serde would also take an array, field by field.
        if !text.trim_start().starts_with('{') {
            return Err(bad("expected a JSON object".to_owned()));
        }
        let mut json = serde_json::Deserializer::from_str(text);
        let spec = serde_path_to_error::deserialize(&mut json).map_err(|error| {
            // Both parts can be as long as the spec, and the list of all fields is no help in one line.
            let brief = |text: &str| text.chars().take(120).collect::<String>();
            let why = brief(error.inner().to_string().split(", expected one of").next().unwrap_or_default());
            bad(if error.path().iter().len() == 0 {
                why
            } else {
                format!("{}: {why}", brief(&error.path().to_string()))
            })
        })?;
        json.end().map_err(|error| bad(error.to_string()))?;
        Ok(spec)
    }

    /// This spec with everything that `flags` sets in place of its own. Variables and labels add up.
    pub fn overlaid(mut self, mut flags: Self) -> Self {
        if flags == Self::default() {
            return self;
        }
        if !flags.argv.is_empty() || flags.shell.is_some() {
            (self.argv, self.argv0, self.shell) = Default::default();
            self.shell_program.take_if(|_| flags.shell.is_none());
        }
        flags.env.splice(..0, std::mem::take(&mut self.env));
        flags.label.splice(..0, std::mem::take(&mut self.label));
        let mut fields = self.fields();
        fields.extend(flags.fields());
        serde_json::from_value(fields.into()).expect("a spec's own fields read back")
    }

    /// The fields that are set, as JSON.
    pub fn fields(&self) -> serde_json::Map<String, Value> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(self) else { unreachable!("a spec is an object") };
        fields.retain(|_, value| !(value.is_null() || *value == false || value.as_array().is_some_and(Vec::is_empty)));
        fields
    }

    /// Refuses what can be seen to be wrong without touching the machine.
    pub fn validate(&self) -> Result<()> {
        let refuse = |message: &str| Err(Error::usage(message));
        match (&self.argv[..], &self.shell) {
            ([], None) => return refuse("no command: give one after --, or a shell string with -c"),
            ([_, ..], Some(_)) => return refuse("give either a command or -c, not both"),
            (_, None) if self.shell_program.is_some() => return refuse("shell_program needs a shell string"),
            _ => {}
        }
        let named = [
            ("shell_program", &self.shell_program),
            ("--workspace", &self.workspace),
            ("--name", &self.name),
            ("--cwd", &self.cwd),
            ("--user", &self.user),
            ("--while-exists", &self.while_exists),
            ("--cgroup-parent", &self.cgroup_parent),
            ("--report", &self.report),
            ("--events", &self.events),
        ];
        if let Some((flag, _)) = named.iter().find(|(_, value)| value.as_ref().is_some_and(Text::is_empty)) {
            return refuse(&format!("{flag} is empty"));
        }
        let hook = self.on_end.as_ref().map(Hook::argv);
        if hook.as_ref().is_some_and(Vec::is_empty) {
            return refuse("on_end is an empty array");
        }
        let texts =
            self.argv.iter().chain(&self.shell).chain(&self.argv0).chain(&self.env).chain(hook.iter().flatten());
        let mut texts = texts.chain(named.iter().filter_map(|(_, value)| value.as_ref()));
        if texts.any(|text| text.as_bytes().contains(&0)) {
            return refuse("arguments, variables, names and paths cannot hold a NUL byte");
        }
        let assigns = |entry: &&Text| entry.as_bytes().iter().position(|&byte| byte == b'=').is_some_and(|at| at > 0);
        if let Some(entry) = self.env.iter().find(|entry| !assigns(entry)) {
            return refuse(&format!("--env '{entry}': expected KEY=VALUE"));
        }
        if self.name.as_ref().is_some_and(|name| name.as_bytes().len() > MAX_NAME_BYTES) {
            return refuse("--name can be at most 255 bytes");
        }
        Label::collect(&self.label)?;
        if self.owner.contains(&Owner::None) && self.owner.iter().any(|&owner| owner != Owner::None) {
            return refuse("--owner none contradicts the other --owner");
        }
        if self.log_size() < MIN_LOG_BYTES {
            return refuse("--log-size must be at least 1K");
        }
        self.validate_limits()?;
        self.service.validate(self.name.is_some())
    }

    pub fn command(&self) -> Vec<Text> {
        match (&self.shell, &self.shell_program) {
            (None, _) => self.argv.clone(),
            (Some(string), None) => Hook::Shell(string.clone()).argv(),
            (Some(string), Some(program)) => {
                let name = program.as_path().file_stem().unwrap_or_default();
                // Only the system's own cmd.exe is handed its string unchanged.
                let is_cmd = crate::SHELL[0] == "cmd.exe" && name.eq_ignore_ascii_case("cmd");
                let [program, flag] =
                    if is_cmd { crate::SHELL.map(Text::from) } else { [program.clone(), "-c".into()] };
                vec![program, flag, string.clone()]
            }
        }
    }

    pub fn policy(&self) -> Policy {
        let default = Policy::default();
        Policy {
            grace: self.grace.unwrap_or(default.grace),
            leader_grace: self.leader_grace,
            kill_wait: self.kill_wait.unwrap_or(default.kill_wait),
            stop_signal: self.stop_signal.unwrap_or(if self.service.pty { Signal::HUP } else { default.stop_signal }),
            passes_stop_signal: self.stop_signal.is_some(),
            spare: self.spare.iter().filter(|&rule| *rule != Spare::Named).cloned().collect(),
            spares_named: self.spare.contains(&Spare::Named),
        }
    }

    /// Zero is no timeout, as it is for GNU `timeout`.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|span| span.0).filter(|span| !span.is_zero())
    }

    pub fn idle_timeout(&self) -> Option<Duration> {
        self.idle_timeout.map(|span| span.0).filter(|span| !span.is_zero())
    }

    pub fn linger(&self) -> Duration {
        self.linger.map_or(Duration::from_millis(250), |span| span.0)
    }

    /// Present when there is a hook.
    pub fn on_end_timeout(&self) -> Option<Span> {
        self.on_end.as_ref().map(|_| self.on_end_timeout.unwrap_or(Span::seconds(10)))
    }

    pub fn log_size(&self) -> u64 {
        self.log_size.map_or(4 << 20, |size| size.0)
    }

    /// Whether a server that the leader sends to the background takes its place.
    pub fn allows_successor(&self) -> bool {
        self.service.ready.is_some() && matches!(self.leftovers, None | Some(Leftovers::Wait))
    }

    pub fn keeps(&self) -> bool {
        self.leftovers == Some(Leftovers::Keep)
    }

    /// Whether a process of the job may still be there when `tenure run` has returned.
    pub fn may_outlive_front(&self) -> bool {
        self.keeps() || !self.spare.is_empty()
    }
}

/// A flag that repeats is a list in a spec, or its one value.
fn one_or_many<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let values = match Value::deserialize(deserializer)? {
        Value::Array(values) => values,
        Value::Null => Vec::new(),
        value => vec![value],
    };
    values.into_iter().map(|value| T::deserialize(value).map_err(D::Error::custom)).collect()
}

fn name_or_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Text>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Number(id) => Ok(Some(id.to_string().into())),
        name => Option::deserialize(name).map_err(D::Error::custom),
    }
}

/// `{"K": "V"}` or `["K=V"]`.
fn assignments<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Text>, D::Error> {
    let assign = |(key, value): (String, Value)| {
        if key.contains('=') {
            return Err(D::Error::custom(format!("the name {key} holds '='")));
        }
        let value = Text::deserialize(value).map_err(|error| D::Error::custom(format!("{key}: {error}")))?;
        Ok(Text::from_bytes([key.as_bytes(), b"=", value.as_bytes()].concat()))
    };
    match Value::deserialize(deserializer)? {
        Value::Object(variables) => variables.into_iter().map(assign).collect(),
        list => one_or_many(list).map_err(D::Error::custom),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Spec {
        Spec::from_json(json.as_bytes()).unwrap()
    }

    #[test]
    fn a_windows_editors_spec_is_the_same_spec() {
        assert_eq!(read("\u{feff}{\r\n  \"argv\": [\"true\"]\r\n}\r\n"), read(r#"{"argv": ["true"]}"#));
    }

    #[test]
    fn errors_name_the_field() {
        let deep = format!(r#"{{"env": {}"#, "[".repeat(100_000));
        for (json, cause) in [
            (r#"{"grace": "soon"}"#, "grace: expected a duration"),
            (r#"{"graze": 1}"#, "unknown field `graze`"),
            (r#"{"env": {"A": 1}}"#, "env: A: expected a string"),
            (r#"{"argv": ["a"]} x"#, "trailing characters"),
            (r#"[["true"]]"#, "expected a JSON object"),
            (&deep, "recursion limit exceeded"),
        ] {
            let error = Spec::from_json(json.as_bytes()).unwrap_err();
            assert!(error.code == Code::BadSpec && error.message.contains(cause), "{error}");
        }
    }

    #[test]
    fn flags_win_and_variables_add_up() {
        let spec = read(r#"{"argv": ["a"], "grace": 1, "timeout": 2, "new_session": true, "env": {"A": "1"}}"#);
        let flags = read(r#"{"shell": "b", "grace": "3s", "env": ["B=2"]}"#);
        let both = read(r#"{"shell": "b", "grace": 3, "timeout": 2, "new_session": true, "env": ["A=1", "B=2"]}"#);
        assert_eq!(spec.overlaid(flags), both);
    }
}
