use serde::Serialize;
use tenure_ops::front::NewJob;
use tenure_ops::{reuse_warning, short_life, start_here};
use tenure_proto::answer::Started;
use tenure_proto::stack::Launch;
use tenure_proto::{Code, Result, Service, Spec};

use crate::output::{self, Out, print_or_say};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    job: NewJob,
    #[command(flatten)]
    service: Service,
    // For `up`.
    #[arg(long, hide = true)]
    stack: Option<Launch>,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    started: &'a Started,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let spec = Spec { stack: self.stack.map(Box::new), ..self.job.into_spec(self.service)? };
        let started = start_here(&spec).map_err(|mut error| {
            // Another state directory would only lead to the warning.
            if let Some(advice) = (error.code == Code::StateUnusable).then(|| short_life(&spec)).flatten() {
                error.message = format!("{}; even then, {advice}", error.message);
            }
            error
        })?;
        let warnings = Vec::from_iter(if started.reused {
            reuse_warning(&started.job, &spec)
        } else {
            short_life(&spec).map(|advice| format!("job {} will not last: {advice}", started.job))
        });
        output::warn(&warnings);
        let answer =
            self.out.render(&Answer { started: &started, warnings: &warnings }, |_| format!("{}\n", started.job));
        print_or_say(&answer, &format!("; job {} is running", started.job));
        Ok(0)
    }
}
