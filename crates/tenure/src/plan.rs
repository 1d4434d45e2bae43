//! The options that were set on a `Command`, and the builder methods that the blocking one and the async one share.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tenure_proto::{Error, Owner, Result, Span, Spec, Text};

use crate::hold::Keeping;
use crate::{Stdio, Workspace};

/// What happens to a job's other processes when its leader exits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Leftovers {
    /// They get a moment to finish by themselves, and are then stopped.
    #[default]
    End,
    /// They live on until the job or its workspace is stopped, or the host exits.
    Keep,
    /// The job lasts until they have all exited.
    Wait,
}

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    /// Less what the other fields decide.
    pub spec: Spec,
    /// `None` removes a variable.
    pub env: BTreeMap<OsString, Option<OsString>>,
    pub stdio: [Option<Stdio>; 3],
    pub workspace: Option<Workspace>,
    pub new_session: Option<bool>,
    pub outlives_host: bool,
    /// Whether the program is a string for a shell.
    pub is_script: bool,
    pub input: Option<Arc<[u8]>>,
    pub keeping: Keeping,
    /// Has the last say on how the helper of a spawned job is executed.
    pub prepare_helper: fn(&mut std::process::Command),
    /// The first value that made no sense. Builder methods cannot fail, so starting does.
    pub mistake: Option<Error>,
}

/// A century is the longest that a spec can hold.
pub(crate) fn span(duration: Duration) -> Span {
    Span(duration.min(Duration::from_secs(36_500 * 86_400)))
}

/// In a spec, zero is no limit. For a program it is a deadline that has passed.
pub(crate) fn limit(duration: Duration) -> Option<Span> {
    Some(span(duration.max(Duration::from_millis(1))))
}

pub(crate) fn parse<T: FromStr<Err: Display>>(what: &str, text: &str) -> Result<T> {
    text.parse().map_err(|why| Error::usage(format!("bad {what} '{text}': {why}")))
}

impl Plan {
    pub fn new(program: &OsStr) -> Self {
        Self {
            spec: Spec { argv: vec![program.into()], ..Spec::default() },
            env: BTreeMap::new(),
            stdio: Default::default(),
            workspace: None,
            new_session: None,
            outlives_host: false,
            is_script: false,
            input: None,
            keeping: Keeping { max_output: crate::Output::DEFAULT_LIMIT, ..Keeping::default() },
            prepare_helper: |_| {},
            mistake: None,
        }
    }

    pub fn within(&self, workspace: &Workspace) -> Self {
        Self { workspace: Some(workspace.clone()), ..self.clone() }
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self, what: &str, text: &str) -> Option<T> {
        parse(what, text).map_err(|error| _ = self.mistake.get_or_insert(error)).ok()
    }

    pub fn refuse(&mut self, why: String) {
        self.mistake.get_or_insert(Error::usage(why));
    }

    pub fn spec(&self) -> Result<Spec> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        let mut spec = self.spec.clone();
        if self.is_script {
            if spec.argv.len() > 1 {
                return Err(Error::usage("a string for a shell takes no arguments; put them in the string"));
            }
            spec.shell = spec.argv.pop();
            // As arguments, which an older helper understands too.
            spec = Spec { argv: spec.command(), shell: None, shell_program: None, ..spec };
        }
        spec.workspace = self.workspace.as_ref().map(|workspace| workspace.name().into());
        spec.new_session = self.new_session.unwrap_or(self.workspace.is_some() || self.outlives_host);
        spec.owner.extend(self.outlives_host.then_some(Owner::None));

        if let Some(key) = self.env.keys().find(|key| key.is_empty() || key.as_encoded_bytes().contains(&b'=')) {
            return Err(Error::usage(format!("'{}' cannot be the name of a variable", Text::from(&**key))));
        }
        let mut variables = BTreeMap::new();
        // A spec cannot remove a variable, and the helper must keep the host's: they say where the state is.
        if !spec.env_clear && self.env.values().any(Option::is_none) {
            spec.env_clear = true;
            let is_passed_on = |key: &OsString| key != "TENURE_WORKSPACE" && !key.as_encoded_bytes().starts_with(b"=");
            variables.extend(std::env::vars_os().filter(|(key, _)| is_passed_on(key)).map(|(k, v)| (k, Some(v))));
        }
        variables.extend(self.env.clone());
        let assign = |(key, value): (OsString, Option<OsString>)| {
            Some(Text::from_bytes([key.as_encoded_bytes(), b"=", value?.as_encoded_bytes()].concat()))
        };
        spec.env = variables.into_iter().filter_map(assign).collect();
        Ok(spec)
    }
}

/// The methods of a type that has a field `plan`.
macro_rules! builder {
    () => {
        /// A command for `program`, which is looked for in the `PATH` that it will get.
        pub fn new(program: impl AsRef<OsStr>) -> Self {
            Self { plan: Plan::new(program.as_ref()) }
        }

        /// Adds an argument. It need not be UTF-8.
        pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
            self.args([argument])
        }

        /// Adds arguments.
        pub fn args(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
            self.plan.spec.argv.extend(arguments.into_iter().map(|argument| argument.as_ref().into()));
            self
        }

        /// Treats the program as a command line for `/bin/sh`, or for `cmd.exe` on Windows.
        pub fn shell(&mut self) -> &mut Self {
            self.plan.is_script = true;
            self
        }

        /// Treats the program as a command line for this shell, such as `/bin/bash`.
        pub fn shell_with(&mut self, shell: impl AsRef<OsStr>) -> &mut Self {
            self.plan.spec.shell_program = Some(shell.as_ref().into());
            self.shell()
        }

        /// Sets an environment variable.
        pub fn env(&mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
            self.envs([(key, value)])
        }

        /// Sets environment variables.
        pub fn envs(
            &mut self,
            variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
        ) -> &mut Self {
            let variables = variables.into_iter();
            self.plan.env.extend(variables.map(|(key, value)| (key.as_ref().into(), Some(value.as_ref().into()))));
            self
        }

        /// Removes a variable from the command's environment.
        pub fn env_remove(&mut self, key: impl AsRef<OsStr>) -> &mut Self {
            self.plan.env.insert(key.as_ref().into(), None);
            self
        }

        /// Starts from an empty environment. The command still gets `TENURE_JOB`, and its workspace's name.
        pub fn env_clear(&mut self) -> &mut Self {
            self.plan.env.clear();
            self.plan.spec.env_clear = true;
            self
        }

        /// The directory to start in.
        pub fn current_dir(&mut self, directory: impl AsRef<Path>) -> &mut Self {
            self.plan.spec.cwd = Some(directory.as_ref().into());
            self
        }

        /// The command's standard input. The default is the host's, and none for [`output`](Self::output) and
        /// [`start`](Self::start). A pipe for `start` is written with [`Job::send`](crate::Job::send).
        pub fn stdin(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
            (self.plan.stdio[0], self.plan.input) = (Some(stdio.into()), None);
            self
        }

        /// The command's whole standard input, which it reads from a file with no name. Not for [`start`](Self::start).
        pub fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
            (self.plan.stdio[0], self.plan.input) = (None, Some(bytes.as_ref().into()));
            self
        }

        /// The command's standard output. The default is the host's, and a pipe for [`output`](Self::output).
        pub fn stdout(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
            self.plan.stdio[1] = Some(stdio.into());
            self
        }

        /// The command's standard error. The default is the host's, and a pipe for [`output`](Self::output).
        pub fn stderr(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
            self.plan.stdio[2] = Some(stdio.into());
            self
        }

        /// How many of each stream's first bytes are captured. The default is
        /// [`Output::DEFAULT_LIMIT`](crate::Output::DEFAULT_LIMIT). The rest is read and dropped, and the `Output` says
        /// so.
        pub fn max_output(&mut self, bytes: usize) -> &mut Self {
            self.plan.keeping.max_output = bytes;
            self
        }

        /// Another name for [`max_output`](Self::max_output).
        pub fn output_limit(&mut self, bytes: usize) -> &mut Self {
            self.max_output(bytes)
        }

        /// How many of each stream's last bytes are captured as well. See [`Output`](crate::Output). The default is none.
        pub fn max_tail(&mut self, bytes: usize) -> &mut Self {
            self.plan.keeping.max_tail = bytes;
            self
        }

        /// Passes every byte of the piped streams to `callback` as [`output`](Self::output) or `wait_with_output` reads
        /// it, whether or not it is captured. A piece can end inside a character. The callback runs inside that call,
        /// so a slow one slows the command down.
        pub fn on_output(&mut self, callback: impl FnMut($crate::Stream, &[u8]) + Send + 'static) -> &mut Self {
            self.plan.keeping.on_output = Some($crate::hold::Callback::new(callback));
            self
        }

        /// A name to find the job by, unique among its workspace's live jobs.
        pub fn name(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
            self.plan.spec.name = Some(name.as_ref().into());
            self
        }

        /// Runs the command as another user, with that user's groups and `HOME`. Give a name or a user id, optionally
        /// followed by `:GROUP`. Only root can do this.
        pub fn user(&mut self, user: impl AsRef<OsStr>) -> &mut Self {
            self.plan.spec.user = Some(user.as_ref().into());
            self
        }

        /// Whether the command gets its own session, away from the host's terminal and its Ctrl-C. Only such a job can be
        /// paused. The default is yes in a [`Workspace`](crate::Workspace) and for a job that outlives its host.
        pub fn new_session(&mut self, new_session: bool) -> &mut Self {
            self.plan.new_session = Some(new_session);
            self
        }

        /// Whether the job runs even if no record can be written. Its workspace then neither lists nor stops it.
        /// [`start`](Self::start) always needs a record.
        pub fn best_effort(&mut self, best_effort: bool) -> &mut Self {
            self.plan.spec.best_effort = best_effort;
            self
        }

        /// Whether the job has no owner. It then goes on when its `Job` is dropped and when the host dies, until it or
        /// its workspace is stopped. Use [`start`](Self::start), so that its output does not depend on the host either.
        pub fn outlive_host(&mut self, outlives: bool) -> &mut Self {
            self.plan.outlives_host = outlives;
            self
        }

        /// Stops the job after this long. That is not an error: see [`Report::timed_out`](crate::Report::timed_out).
        pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
            self.plan.spec.timeout = $crate::plan::limit(timeout);
            self
        }

        /// Another name for [`timeout`](Self::timeout), which tenure's other libraries also use. A limit of zero runs
        /// out at once.
        pub fn time_limit(&mut self, limit: Duration) -> &mut Self {
            self.timeout(limit)
        }

        /// Stops the job after this long without output.
        pub fn idle_timeout(&mut self, timeout: Duration) -> &mut Self {
            self.plan.spec.idle_timeout = $crate::plan::limit(timeout);
            self
        }

        /// Stops the job when this path is deleted or renamed.
        pub fn while_exists(&mut self, path: impl AsRef<Path>) -> &mut Self {
            self.plan.spec.while_exists = Some(path.as_ref().into());
            self
        }

        /// What happens to the other processes when the leader exits. By default they are ended.
        pub fn leftovers(&mut self, leftovers: $crate::Leftovers) -> &mut Self {
            self.plan.spec.leftovers = Some(match leftovers {
                $crate::Leftovers::End => tenure_proto::Leftovers::End,
                $crate::Leftovers::Keep => tenure_proto::Leftovers::Keep,
                $crate::Leftovers::Wait => tenure_proto::Leftovers::Wait,
            });
            self
        }

        /// The time that leftovers get to finish by themselves. The default is 250 ms.
        pub fn linger(&mut self, linger: Duration) -> &mut Self {
            self.plan.spec.linger = Some($crate::plan::span(linger));
            self
        }

        /// The time from a stop's first signal to KILL. The default is 5 s; zero goes straight to KILL.
        pub fn grace(&mut self, grace: Duration) -> &mut Self {
            self.plan.spec.grace = Some($crate::plan::span(grace));
            self
        }

        /// How long the leader gets to exit in a stop before the other processes are signalled. The default is half the
        /// grace.
        pub fn leader_grace(&mut self, grace: Duration) -> &mut Self {
            self.plan.spec.leader_grace = Some($crate::plan::span(grace));
            self
        }

        /// How long to wait after KILL before a process is reported as a survivor. The default is 2 s.
        pub fn kill_wait(&mut self, wait: Duration) -> &mut Self {
            self.plan.spec.kill_wait = Some($crate::plan::span(wait));
            self
        }

        /// The leader's first signal in a stop. The default is TERM.
        pub fn stop_signal(&mut self, signal: $crate::Signal) -> &mut Self {
            self.plan.spec.stop_signal = Some(signal);
            self
        }

        /// Lets processes that have left the leader's session, as daemons do, outlive the job.
        pub fn spare_sessions(&mut self) -> &mut Self {
            self.plan.spec.spare.push(tenure_proto::Spare::Sessions);
            self
        }

        /// Lets processes outlive the job if their name, of which the kernel keeps 15 bytes, matches a pattern with `*`
        /// and `?`.
        pub fn spare_named(&mut self, pattern: &str) -> &mut Self {
            let rule: Option<tenure_proto::Spare> = self.plan.parse("rule", &format!("name:{pattern}"));
            self.plan.spec.spare.extend(rule);
            self
        }

        /// Lets nested jobs that have a name outlive the job, as `--spare named` does.
        pub fn spare_named_jobs(&mut self) -> &mut Self {
            self.plan.spec.spare.push(tenure_proto::Spare::Named);
            self
        }

        /// A label to find the job by. A key is 1 to 63 ASCII letters, digits, `.`, `_`, `/` or `-`, and a value is up to
        /// 255 bytes. A job can have 32.
        pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
            // In `K=V`, a key that holds `=` would pass for a shorter one.
            if key.contains('=') {
                self.plan.refuse(format!("bad label key '{key}': it holds '='"));
            }
            let label = format!("{key}={value}");
            self.plan.spec.label.push(label.into());
            self
        }

        /// A program and its arguments, to run once the job has ended. It runs also if the host was killed.
        pub fn on_end(&mut self, argv: impl IntoIterator<Item = impl AsRef<OsStr>>) -> &mut Self {
            let argv = argv.into_iter().map(|argument| argument.as_ref().into()).collect();
            self.plan.spec.on_end = Some(tenure_proto::Hook::Argv(argv));
            self
        }

        /// The time that [`on_end`](Self::on_end) gets. The default is 10 s.
        pub fn on_end_timeout(&mut self, timeout: Duration) -> &mut Self {
            self.plan.spec.on_end_timeout = $crate::plan::limit(timeout);
            self
        }

        /// Also holds the job in a new cgroup, below the host's own. Starting fails if none can be made.
        pub fn contain_in_cgroup(&mut self) -> &mut Self {
            self.plan.spec.contain = Some(tenure_proto::Contain::Cgroup);
            self
        }

        /// Holds the job in a new cgroup below this one. For limits to work, this one must have no process in it, so it
        /// cannot be the host's own.
        pub fn cgroup_parent(&mut self, directory: impl AsRef<Path>) -> &mut Self {
            self.plan.spec.cgroup_parent = Some(directory.as_ref().into());
            self
        }

        /// Ends the job if it needs more memory than this. See [`Report::limit`](crate::Report::limit).
        pub fn max_memory(&mut self, bytes: u64) -> &mut Self {
            self.plan.spec.max_memory = Some(tenure_proto::Size(bytes.min(1 << 50)));
            self
        }

        /// Ends the job if it needs more processes and threads than this.
        pub fn max_pids(&mut self, count: u32) -> &mut Self {
            self.plan.spec.max_pids = Some(count);
            self
        }

        /// Slows the job down to this many CPUs, such as 0.5.
        pub fn max_cpus(&mut self, cpus: f64) -> &mut Self {
            self.plan.spec.max_cpus = self.plan.parse("max_cpus", &cpus.to_string());
            self
        }

        /// How the limits are enforced. The default needs a [`cgroup_parent`](Self::cgroup_parent), and `Poll` does
        /// not.
        pub fn enforce(&mut self, how: $crate::Enforce) -> &mut Self {
            self.plan.spec.enforce = Some(how);
            self
        }

        /// Whether the job's processes can signal only each other. That needs Linux 6.12, and keeps `sudo` from working.
        pub fn fence_signals(&mut self, fence: bool) -> &mut Self {
            self.plan.spec.fence_signals = fence;
            self
        }

        /// Whether stderr goes where stdout does, as with `2>&1`, so that the two stay in order.
        pub fn merge_output(&mut self, merge: bool) -> &mut Self {
            self.plan.spec.merge_output = merge;
            self
        }

        /// The size limit of the job's log. Past it, the oldest bytes are dropped. The default is 4 MiB.
        pub fn log_size(&mut self, bytes: u64) -> &mut Self {
            self.plan.spec.log_size = Some(tenure_proto::Size(bytes.min(1 << 50)));
            self
        }
    };
}
pub(crate) use builder;
