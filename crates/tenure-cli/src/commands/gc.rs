use serde::Serialize;
use tenure_ops as ops;
use tenure_os::me::with_many_descriptors;
use tenure_proto::answer::Stopped;
use tenure_proto::{Result, Span, Text};

use super::achieved;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Time from the first signal to KILL [default: each job's own]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// Only stop listing this crashed job; its processes, if any, go on running
    #[arg(long, value_name = "JOB", conflicts_with = "grace")]
    forget: Option<Text>,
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
        if let Some(job) = &self.forget {
            let stopped = ops::forget(job)?;
            output::warn(&stopped.warnings);
            self.out.show(&Collected { stopped: &stopped, pruned: 0 }, |_| {
                format!("gave up {}, and signalled nothing\n", show::count(stopped.jobs.len(), "crashed job"))
            });
            return Ok(0);
        }
        let (stopped, pruned) = Waiting::about("the processes of crashed jobs to end")
            .during(|| with_many_descriptors(|| ops::gc(self.grace.map(|span| span.0))))?;
        output::warn(&stopped.warnings);
        self.out.show(&Collected { stopped: &stopped, pruned }, |_| {
            let (crashed, finished) =
                (show::count(stopped.jobs.len(), "crashed job"), show::count(pruned, "finished job"));
            format!("{}found {crashed}, forgot {finished}\n", show::stopped(&stopped))
        });
        achieved(stopped.success())
    }
}
