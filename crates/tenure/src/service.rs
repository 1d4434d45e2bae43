//! Services and terminals: the builder methods, and what a `Job` can do with them.

use std::time::Duration;

use tenure_ops::{self as ops, Target};
use tenure_os::now;
use tenure_proto::{Awaited, Check, Key, Moment, Pattern, answer};
use tenure_service::console::Client;

use crate::plan::{parse, span};
use crate::{Job, Result};

/// How long a job may leave input untaken.
const INPUT_PATIENCE: Duration = Duration::from_secs(30);
const INPUT_PIECE_BYTES: usize = 64 << 10;

/// When a job that has ended is run again. The old processes are proved to be gone first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Restart {
    /// Never.
    #[default]
    No,
    /// After a failure: at most so many times, or without limit.
    OnFailure(Option<u32>),
    /// However it ended, unless it was stopped.
    Always,
}

/// What a start does when a live job of the workspace has its name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfRunning {
    /// It fails with [`Code::NameTaken`](crate::Code::NameTaken).
    #[default]
    Fail,
    /// It returns a handle to that job. Dropping the handle does not end the job.
    Reuse,
    /// It stops that job first.
    Replace,
}

/// What a job's terminal shows.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Screen {
    /// A line for each row, without trailing blanks.
    pub text: String,
    /// Its width.
    pub columns: u16,
    /// Its height.
    pub rows: u16,
    /// The cursor's column, from 0.
    pub cursor_column: u16,
    /// The cursor's row, from 0.
    pub cursor_row: u16,
}

impl Screen {
    fn new(screen: answer::Screen) -> Self {
        Self {
            columns: screen.size.columns().get(),
            rows: screen.size.rows().get(),
            cursor_column: screen.cursor.column,
            cursor_row: screen.cursor.row,
            text: screen.text,
        }
    }
}

fn input_deadline() -> Option<Moment> {
    Some(now() + INPUT_PATIENCE)
}

/// Pausing. The job needs [its own session](crate::Command::new_session).
impl Job {
    /// Freezes every process of the job, and confirms it.
    pub fn pause(&self) -> Result<()> {
        Ok(ops::pause(&self.target()?, None).map(drop)?)
    }

    /// As [`pause`](Self::pause), and the job is stopped unless it is resumed in this time.
    pub fn pause_and_stop_after(&self, time: Duration) -> Result<()> {
        Ok(ops::pause(&self.target()?, Some(span(time).0)).map(drop)?)
    }

    /// Lets a paused job go on.
    pub fn resume(&self) -> Result<()> {
        Ok(ops::resume(&self.target()?).map(drop)?)
    }

    fn target(&self) -> Result<Target> {
        Ok(Target::Jobs { jobs: vec![self.record()?.job().as_str().into()], workspace: None })
    }
}

/// Services. A wait here fails with [`Code::Timeout`](crate::Code::Timeout) when its time is up, and the job goes on.
impl Job {
    /// The job's `$PORT`, if it was [given one](crate::Command::port_auto).
    pub fn port(&self) -> Option<u16> {
        self.record().ok()?.header.port
    }

    /// Ends the processes of a [started](crate::Command::start) job, and runs its command again. It returns when that is
    /// ready. The id and the log stay.
    pub fn restart(&self) -> Result<()> {
        Ok(ops::restart(&self.record()?).map(drop)?)
    }

    /// Waits until the job's own [`ready`](crate::Command::ready) check has passed, as after a restart.
    pub fn wait_ready(&self, timeout: Duration) -> Result<()> {
        Ok(ops::wait_for(&self.record()?, &Awaited::Ready, Some(span(timeout).0)).map(drop)?)
    }

    /// Waits until a [check](crate::Command::ready) passes. If the job ends first, that is
    /// [`Code::NotReady`](crate::Code::NotReady).
    pub fn wait_for(&self, check: &str, timeout: Duration) -> Result<()> {
        let check = Awaited::Check(parse::<Check>("check", check)?);
        Ok(ops::wait_for(&self.record()?, &check, Some(span(timeout).0)).map(drop)?)
    }
}

/// Input and the screen, for a job that was [started](crate::Command::start) with a [terminal](crate::Command::pty) or a
/// piped `stdin`. Input fails with [`Code::Timeout`](crate::Code::Timeout) if the job takes none for 30 s.
impl Job {
    /// Gives the job these bytes.
    ///
    /// ```
    /// # tenure::helper_main();
    /// let job = tenure::Command::new("sh").pty(80, 24).start()?;
    /// job.send("echo $((6 * 7))\n")?;
    /// job.wait_for_screen("42$", std::time::Duration::from_secs(30))?;
    /// # Ok::<(), tenure::Error>(())
    /// ```
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let mut client = Client::connect(&self.record()?)?;
        Ok(bytes.as_ref().chunks(INPUT_PIECE_BYTES).try_for_each(|piece| client.write(piece, input_deadline()))?)
    }

    /// Gives the job up to 1 MiB as a paste. If the program has turned on bracketed paste, the text is marked as
    /// pasted, and control characters are removed.
    pub fn paste(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        Ok(Client::connect(&self.record()?)?.paste(bytes.as_ref(), input_deadline())?)
    }

    /// Presses a key, such as `enter`, `up`, `f5` or `ctrl-c`. An `enter` that follows text waits a moment, so that the
    /// program does not take it for part of a paste.
    pub fn press(&self, key: &str) -> Result<()> {
        let key = parse::<Key>("key", key)?;
        Ok(Client::connect(&self.record()?)?.press(&key, input_deadline())?)
    }

    /// Closes the job's standard input, or types its terminal's end of file.
    pub fn close_input(&self) -> Result<()> {
        Ok(Client::connect(&self.record()?)?.end_of_file(input_deadline())?)
    }

    /// Changes the terminal's size. Each side is from 2 to 1,000.
    pub fn resize(&self, columns: u16, rows: u16) -> Result<()> {
        Ok(ops::resize(&self.record()?, parse("size", &format!("{columns}x{rows}"))?)?)
    }

    /// The screen as it is now, or as it was when the job ended.
    pub fn screen(&self) -> Result<Screen> {
        Ok(Screen::new(ops::screen(&self.record()?, None, None, None)?))
    }

    /// Waits until the screen matches a regular expression, and returns it. On failure, the screen is the error's
    /// [`output`](crate::Error::output).
    pub fn wait_for_screen(&self, pattern: &str, timeout: Duration) -> Result<Screen> {
        let pattern = parse::<Pattern>("pattern", pattern)?;
        Ok(Screen::new(ops::screen(&self.record()?, Some(&pattern), None, Some(span(timeout).0))?))
    }
}

/// More methods of a type that has a field `plan`.
macro_rules! service_builder {
    () => {
        /// Makes [`start`](Self::start) wait until a check passes: `port`, `port:N`, `unix:PATH`, `http[s]://...`,
        /// `log:REGEX` or `cmd:STRING`. A network check passes only if the listener is the job's own.
        ///
        /// If the check does not pass in time, the job is stopped, and the error has the end of its log as its
        /// [`output`](crate::Error::output).
        pub fn ready(&mut self, check: &str) -> &mut Self {
            self.plan.spec.service.ready = self.plan.parse("check", check);
            self
        }

        /// The time limit for [`ready`](Self::ready). The default is 60 s.
        pub fn ready_timeout(&mut self, timeout: Duration) -> &mut Self {
            self.plan.spec.service.ready_timeout = $crate::plan::limit(timeout);
            self
        }

        /// Stops the job when this check keeps failing.
        pub fn health(&mut self, check: &str) -> &mut Self {
            self.plan.spec.service.health = self.plan.parse("check", check);
            self
        }

        /// The time between health checks. The default is 10 s.
        pub fn health_interval(&mut self, interval: Duration) -> &mut Self {
            self.plan.spec.service.health_interval = Some($crate::plan::span(interval));
            self
        }

        /// How many failures in a row stop the job. The default is 3.
        pub fn health_retries(&mut self, retries: u32) -> &mut Self {
            self.plan.spec.service.health_retries = Some(retries);
            self
        }

        /// The statuses that pass an HTTP check, such as `200-299,401`. The default is `200-399`.
        pub fn http_status(&mut self, statuses: &str) -> &mut Self {
            self.plan.spec.service.http_status = self.plan.parse("statuses", statuses);
            self
        }

        /// When to run the command again.
        pub fn restart(&mut self, restart: $crate::Restart) -> &mut Self {
            self.plan.spec.service.restart = match restart {
                $crate::Restart::No => None,
                $crate::Restart::OnFailure(most) => Some(tenure_proto::Restart::OnFailure(most)),
                $crate::Restart::Always => Some(tenure_proto::Restart::Always),
            };
            self
        }

        /// The time before a restart, which doubles while the job keeps ending. The default is 1 s.
        pub fn restart_delay(&mut self, delay: Duration) -> &mut Self {
            self.plan.spec.service.restart_delay = Some($crate::plan::span(delay));
            self
        }

        /// What to do if the job's [`name`](Self::name) is taken.
        pub fn if_running(&mut self, policy: $crate::IfRunning) -> &mut Self {
            self.plan.spec.service.if_running = match policy {
                $crate::IfRunning::Fail => None,
                $crate::IfRunning::Reuse => Some(tenure_proto::IfRunning::Reuse),
                $crate::IfRunning::Replace => Some(tenure_proto::IfRunning::Replace),
            };
            self
        }

        /// The job's port, which it gets as `$PORT` and which a check without one uses.
        pub fn port(&mut self, port: u16) -> &mut Self {
            self.plan.spec.service.port = self.plan.parse("port", &port.to_string());
            self
        }

        /// As [`port`](Self::port), with a free port. A job with the same workspace and name gets the same port again,
        /// if it is still free.
        pub fn port_auto(&mut self) -> &mut Self {
            self.plan.spec.service.port = Some(tenure_proto::Port::Auto);
            self
        }

        /// Gives the command a terminal of its own, with each side from 2 to 1,000. This also works without
        /// [`start`](Self::start): the terminal is then fed from `stdin`, and shown on `stdout`.
        pub fn pty(&mut self, columns: u16, rows: u16) -> &mut Self {
            self.plan.spec.service.pty = true;
            self.plan.spec.service.size = self.plan.parse("size", &format!("{columns}x{rows}"));
            self
        }
    };
}
pub(crate) use service_builder;
