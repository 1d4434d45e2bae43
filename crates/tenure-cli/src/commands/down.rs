use tenure_ops::stack;
use tenure_os::me::with_many_descriptors;
use tenure_proto::{Result, Span};

use super::{StackFile, achieved};
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only these services or tasks, and those that need them
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    file: StackFile,
    /// Time from the first signal to KILL [default: each job's own]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (grace, mut waiting) = (self.grace.map(|span| span.0), Waiting::about("the stack's jobs to end"));
        let stopped = with_many_descriptors(|| {
            stack::down(&self.file.search(), &self.names, grace, &mut |jobs| waiting.show(jobs))
        })?;
        drop(waiting);
        output::warn(&stopped.warnings);
        self.out.show(&stopped, |stopped| match show::stopped(stopped) {
            text if text.is_empty() && stopped.success() => "no jobs to stop\n".to_owned(),
            text => text,
        });
        achieved(stopped.success())
    }
}
