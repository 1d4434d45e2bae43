use std::ffi::OsString;

use tenure_ops::front::{Foreground, NewJob, finish};
use tenure_proto::{Result, Service, Spec, Text, WindowSize};

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    foreground: Foreground,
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
        Self { job: NewJob { flags, ..NewJob::default() }, ..Self::default() }
    }

    /// With only `--spec`.
    pub fn from_spec(place: &OsString) -> Self {
        Self { job: NewJob { spec: Some(place.clone().into()), ..NewJob::default() }, ..Self::default() }
    }

    pub fn try_parse_from(arguments: &[OsString]) -> Result<Self, clap::Error> {
        let command = <Self as clap::Args>::augment_args(clap::Command::new("run"));
        clap::FromArgMatches::from_arg_matches_mut(&mut command.try_get_matches_from(arguments)?)
    }

    fn spec(self) -> Result<Spec> {
        self.job.into_spec(Service { pty: self.pty, size: self.size, ..Service::default() })
    }

    pub fn run(self) -> Result<u8> {
        self.foreground.run(self.spec()?)
    }

    pub fn init(self) -> Result<u8> {
        finish(&tenure_keeper::init(self.spec()?))
    }
}
