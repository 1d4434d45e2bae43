use tenure_ops as ops;
use tenure_proto::Result;

use super::OneJob;
use crate::output::Out;
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let record = self.job.find()?;
        let job = Waiting::for_job(&record, "to end, and to be ready again").during(|| ops::restart(&record))?;
        self.out.show(&job, |job| {
            format!("{}: restarted, generation {}\n", show::label(job.name.as_ref(), &job.job), job.generation)
        });
        Ok(0)
    }
}
