//! Making this process the front of a job: the process that the caller waits for. Only for a process that runs nothing
//! but tenure, which is the binary, or a program that was executed as its own [helper](crate::helper).

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use tenure_keeper::{Ending, Options, read_spec};
use tenure_os::{Signals, Sink, fd, me, now};
use tenure_proto::{Cause, Result, Service, Span, Spec, Text};

// A job to start: flags, a spec, or flags over a spec.
#[derive(Debug, Default, clap::Args)]
#[group(skip)]
pub struct NewJob {
    /// Read these options from a JSON file or a descriptor; flags override it
    #[arg(long, value_name = "PATH|fd:N")]
    pub spec: Option<Text>,
    #[command(flatten)]
    pub flags: Spec,
    /// Add the variables of a .env file, except those already set (repeats)
    #[arg(long, value_name = "PATH", help_heading = "Where and how it runs")]
    pub env_file: Vec<Text>,
}

impl NewJob {
    pub fn into_spec(mut self, service: Service) -> Result<Spec> {
        self.flags.service = service;
        let mut spec = match &self.spec {
            Some(place) => {
                let passed_fds = std::mem::take(&mut self.flags.passed_fds);
                Spec { passed_fds, ..read_spec(place)?.overlaid(self.flags) }
            }
            None => self.flags,
        };
        if !self.env_file.is_empty() {
            crate::env_file::apply(&self.env_file, &mut spec)?;
        }
        Ok(spec)
    }
}

// The flags of `run` that are for tenure's own use.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
#[group(skip)]
pub struct Foreground {
    // The job is the work of a stop, and passes barriers.
    #[arg(long, hide = true)]
    cleanup: bool,
    // A start that fails is told only to --events, since stderr is the command's.
    #[arg(long, hide = true)]
    quiet: bool,
    // For sshd: stdin is a new terminal, which becomes the command's controlling one.
    #[arg(long, hide = true)]
    take_terminal: bool,
}

impl Foreground {
    pub fn run(self, spec: Spec) -> ! {
        // A program that started the job learns of a timeout from its report, and stderr is then the command's alone.
        let is_for_person = !(self.cleanup || self.quiet || self.take_terminal) && spec.events.is_none();
        let timeouts = (spec.timeout, spec.idle_timeout);
        let run = if spec.service.pty { tenure_service::run_on_pty } else { tenure_keeper::front::run };
        let options = Options { cleanup: self.cleanup, takes_terminal: self.take_terminal, ..Options::default() };
        let mut ending = run(spec, options);
        ending.error.take_if(|_| self.quiet);
        if is_for_person && let Some((cause @ (Cause::Timeout | Cause::Idle), _)) = ending.end {
            tell_of_timeout(cause, timeouts);
        }
        finish(&ending)
    }
}

/// Only on a terminal: anywhere else, stderr must hold exactly what the command wrote.
#[cold]
fn tell_of_timeout(cause: Cause, timeouts: (Option<Span>, Option<Span>)) {
    match (cause, timeouts) {
        _ if !io::stderr().is_terminal() => {}
        (Cause::Timeout, (Some(span), _)) => complain(&format!("timed out after {span} (--timeout)")),
        (Cause::Idle, (_, Some(span))) => complain(&format!("timed out after {span} without output (--idle-timeout)")),
        _ => {}
    }
}

/// Ends this process as the job ended.
pub fn finish(ending: &Ending) -> ! {
    let error = ending.error.iter().map(|error| &error.message);
    error.chain(&ending.complaints).for_each(|message| complain(message));
    // A shell stops a script on Ctrl-C only if the command died of it. Exit code 130 is not the same.
    if let Some(signal) = ending.status.signal {
        Signals::die_of(signal);
    }
    // Nothing is buffered, and what the usual exit runs would all be page faults.
    me::exit(ending.status.as_code())
}

/// One line on stderr. A reader that has stalled does not get to hold up our exit.
pub fn complain(message: &str) {
    let line = format!("tenure: {}\n", Text::from(message));
    let _ = match fd::copy_inherited(2) {
        Ok(stderr) => Sink::new(stderr).write_by(line.as_bytes(), now() + Duration::from_secs(1)),
        // There is no descriptor to spare.
        Err(_) => io::stderr().write_all(line.as_bytes()),
    };
}
