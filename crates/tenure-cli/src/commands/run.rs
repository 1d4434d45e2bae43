use tenure_keeper::{Ending, Options};
use tenure_os::Signals;
use tenure_proto::Result;

use super::NewJob;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    // For tenure's own use: the job is the work of a stop, and passes barriers.
    #[arg(long, hide = true)]
    cleanup: bool,
    // For libraries: a start that fails is told only to --events, since stderr is the command's.
    #[arg(long, hide = true)]
    quiet: bool,
    #[command(flatten)]
    job: NewJob,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let options = Options { cleanup: self.cleanup, ..Options::default() };
        let mut ending = tenure_keeper::front::run(self.job.spec()?, options);
        ending.error.take_if(|_| self.quiet);
        Ok(finish(&ending))
    }

    pub fn init(self) -> Result<u8> {
        Ok(finish(&tenure_keeper::init(self.job.spec()?)))
    }
}

fn finish(ending: &Ending) -> u8 {
    if let Some(error) = &ending.error {
        output::complain(&error.message);
    }
    output::warn(&ending.complaints);
    // A shell stops a script on Ctrl-C only if the command died of it. Exit code 130 is not the same.
    if let Some(signal) = ending.status.signal {
        Signals::die_of(signal);
    }
    ending.status.as_code()
}
