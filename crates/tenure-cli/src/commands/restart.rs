use tenure_ops as ops;
use tenure_proto::Result;

use super::OneJob;
use crate::output::Out;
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
        let job = ops::restart(&self.job.find()?)?;
        self.out.show(&job, |job| {
            format!("{}: restarted, generation {}\n", show::label(job.name.as_ref(), &job.job), job.generation)
        });
        Ok(0)
    }
}
