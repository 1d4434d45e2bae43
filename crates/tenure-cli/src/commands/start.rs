use tenure::ops::front::NewJob;
use tenure_proto::{Result, Service};

use crate::output::{Out, print_or_say};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    job: NewJob,
    #[command(flatten)]
    service: Service,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let started = tenure::ops::start_here(&self.job.into_spec(self.service)?)?;
        let answer = self.out.render(&started, |started| format!("{}\n", started.job));
        print_or_say(&answer, &format!("; job {} is running", started.job));
        Ok(0)
    }
}
