use tenure_proto::Result;
use tenure_proto::answer::Started;

use super::NewJob;
use crate::output::Out;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    job: NewJob,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let job = tenure_keeper::front::start(self.job.spec()?)?;
        self.out.show(&Started { job }, |started| format!("{}\n", started.job));
        Ok(0)
    }
}
