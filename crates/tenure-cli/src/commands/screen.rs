use tenure_ops as ops;
use tenure_proto::{Pattern, Result, Span};

use super::OneJob;
use crate::output::Out;
use crate::progress::Waiting;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Wait until the screen matches
    #[arg(long, value_name = "REGEX")]
    until: Option<Pattern>,
    /// Wait until there has been no output for this long
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "200ms")]
    settle: Option<Span>,
    /// Give up waiting after this long; 0 never does
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Span,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let timeout = Some(self.timeout.0).filter(|timeout| !timeout.is_zero());
        let (record, settle) = (self.job.find()?, self.settle.map(|span| span.0));
        let what = match (&self.until, settle) {
            (Some(pattern), _) => format!("to show {pattern}"),
            (None, Some(_)) => "to stop writing".to_owned(),
            (None, None) => "to answer".to_owned(),
        };
        let waiting = Waiting::for_job(&record, &what);
        let screen = waiting.during(|| ops::screen(&record, self.until.as_ref(), settle, timeout))?;
        self.out.show(&screen, |screen| format!("{}\n", screen.text));
        Ok(0)
    }
}
