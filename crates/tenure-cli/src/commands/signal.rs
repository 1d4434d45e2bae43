use serde::Serialize;
use tenure_ops as ops;
use tenure_proto::{JobId, Result, Signal};

use super::OneJob;
use crate::output::Out;
use crate::progress::Waiting;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// A name or a number: HUP, SIGUSR1, 15
    signal: Signal,
    /// Signal every process of the job, and not only its main one
    #[arg(long)]
    members: bool,
    #[command(flatten)]
    out: Out,
}

#[derive(Serialize)]
struct Sent<'a> {
    job: &'a JobId,
    signal: Signal,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let record = self.job.find()?;
        Waiting::for_job(&record, "to answer").during(|| ops::signal(&record, self.signal, self.members))?;
        self.out.show(&Sent { job: record.job(), signal: self.signal }, |_| String::new());
        Ok(0)
    }
}
