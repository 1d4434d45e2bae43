use tenure_ops as ops;
use tenure_os::me::with_many_descriptors;
use tenure_proto::{Outcome, Result, Span, Text};

use super::achieved;
use crate::output::Out;
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The directory, which may have been deleted
    #[arg(value_name = "DIR")]
    directory: Text,
    /// Only processes whose working directory has been deleted
    #[arg(long)]
    deleted: bool,
    /// End the processes, with TERM and then KILL, instead of only listing them
    #[arg(long)]
    kill: bool,
    /// Time from TERM to KILL [default: 5s]
    #[arg(long, value_name = "DURATION", requires = "kill")]
    grace: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let swept = if self.kill {
            let _waiting = Waiting::about(format!("the processes in {} to end", self.directory));
            with_many_descriptors(|| ops::end_strays(&self.directory, self.deleted, self.grace.map(|span| span.0)))?
        } else {
            ops::strays(&self.directory, self.deleted)?
        };
        self.out.show(&swept, show::strays);
        if swept.strays.is_empty() && !self.out.json && !self.directory.as_path().exists() {
            crate::output::complain(&format!("no strays, and no such directory: {}", self.directory));
        }
        achieved(swept.strays.iter().all(|stray| stray.outcome != Some(Outcome::Survivors)))
    }
}
