use tenure_ops as ops;
use tenure_proto::{Awaited, Result, Span, json_line};

use super::OneJob;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// end (the whole job), exit (its command only), ready, or a check such as port:3000
    #[arg(long = "for", value_name = "WHAT", default_value = "end")]
    awaited: Awaited,
    /// Give up after this long, with exit code 124; the job goes on
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (record, timeout) = (self.job.find()?, self.timeout.map(|span| span.0));
        let waiting = Waiting::for_job(
            &record,
            &match &self.awaited {
                Awaited::End => "to end".to_owned(),
                Awaited::Exit => "to exit".to_owned(),
                Awaited::Ready => "to be ready".to_owned(),
                Awaited::Check(check) => format!("to pass {check}"),
            },
        );
        if self.awaited != Awaited::End {
            let waited = waiting.during(|| ops::wait_for(&record, &self.awaited, timeout))?;
            self.out.show(&waited, |_| String::new());
            let exit = waited.leader.map(|leader| leader.exit).unwrap_or_default();
            return Ok(if self.awaited == Awaited::Exit { exit.as_code() } else { 0 });
        }
        let report = waiting.during(|| ops::wait(&record, timeout))?;
        if self.out.json {
            output::print(&json_line(&report));
        } else if !report.is_clean() {
            output::complain(console::strip_ansi_codes(&show::report(&report)).trim_end());
        }
        Ok(report.status().as_code())
    }
}
