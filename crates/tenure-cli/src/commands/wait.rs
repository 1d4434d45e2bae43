use tenure::ops;
use tenure_proto::{Outcome, Result, Span, json_line};

use super::OneJob;
use crate::output::{self, Out};
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Give up after this long, with exit code 124; the job goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let report = ops::wait(&self.job.find()?, self.timeout.map(|span| span.0))?;
        if self.out.json {
            output::print(&json_line(&report));
        } else if report.outcome > Outcome::Spared {
            output::complain(console::strip_ansi_codes(&show::report(&report)).trim_end());
        }
        Ok(report.status().as_code())
    }
}
