use std::ffi::OsString;

use tenure_keeper::{Ending, Options};
use tenure_os::Signals;
use tenure_proto::{Result, Service, Spec, Text, WindowSize};

use super::NewJob;
use crate::output;

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Args {
    // For tenure's own use: the job is the work of a stop, and passes barriers.
    #[arg(long, hide = true)]
    cleanup: bool,
    // For libraries: a start that fails is told only to --events, since stderr is the command's.
    #[arg(long, hide = true)]
    quiet: bool,
    // For sshd: stdin is a new terminal, which becomes the command's controlling one.
    #[arg(long, hide = true)]
    take_terminal: bool,
    /// Give the command a terminal of its own
    #[arg(long)]
    pty: bool,
    /// The terminal's size [default: yours, else 80x24]
    #[arg(long, value_name = "COLSxROWS")]
    size: Option<WindowSize>,
    #[command(flatten)]
    job: NewJob,
}

impl Args {
    /// With no flags.
    pub fn plain(argv: &[OsString]) -> Self {
        let flags = Spec { argv: argv.iter().cloned().map(Text::from).collect(), ..Spec::default() };
        Self { job: NewJob { spec: None, flags }, ..Self::default() }
    }

    pub fn try_parse_from(arguments: &[OsString]) -> Result<Self, clap::Error> {
        let command = <Self as clap::Args>::augment_args(clap::Command::new("run"));
        clap::FromArgMatches::from_arg_matches_mut(&mut command.try_get_matches_from(arguments)?)
    }

    fn spec(self) -> Result<Spec> {
        self.job.spec(Service { pty: self.pty, size: self.size, ..Service::default() })
    }

    pub fn run(self) -> Result<u8> {
        let options = Options { cleanup: self.cleanup, takes_terminal: self.take_terminal, ..Options::default() };
        let (quiet, spec) = (self.quiet, self.spec()?);
        let run = if spec.service.pty { tenure_service::run_on_pty } else { tenure_keeper::front::run };
        let mut ending = run(spec, options);
        ending.error.take_if(|_| quiet);
        finish(&ending)
    }

    pub fn init(self) -> Result<u8> {
        finish(&tenure_keeper::init(self.spec()?))
    }
}

fn finish(ending: &Ending) -> ! {
    if let Some(error) = &ending.error {
        output::complain(&error.message);
    }
    output::warn(&ending.complaints);
    // A shell stops a script on Ctrl-C only if the command died of it. Exit code 130 is not the same.
    if let Some(signal) = ending.status.signal {
        Signals::die_of(signal);
    }
    // Nothing is buffered, and what the usual exit runs would all be page faults.
    tenure_os::me::exit(ending.status.as_code())
}
