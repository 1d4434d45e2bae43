use serde::Serialize;
use tenure::ops;
use tenure_os::me::with_many_descriptors;
use tenure_proto::answer::Stopped;
use tenure_proto::{Result, Span};

use super::achieved;
use crate::output::{self, Out};
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Time from the first signal to KILL [default: each job's own]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    #[command(flatten)]
    out: Out,
}

#[derive(Serialize)]
struct Collected<'a> {
    #[serde(flatten)]
    stopped: &'a Stopped,
    pruned: usize,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (stopped, pruned) = with_many_descriptors(|| ops::gc(self.grace.map(|span| span.0)))?;
        output::warn(&stopped.warnings);
        self.out.show(&Collected { stopped: &stopped, pruned }, |_| {
            let (crashed, finished) =
                (show::count(stopped.jobs.len(), "crashed job"), show::count(pruned, "finished job"));
            format!("{}found {crashed}, forgot {finished}\n", show::stopped(&stopped))
        });
        achieved(stopped.success())
    }
}
