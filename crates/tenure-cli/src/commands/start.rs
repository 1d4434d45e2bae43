use serde::Serialize;
use tenure_ops::front::NewJob;
use tenure_ops::{reuse_warning, short_life, start_here_telling};
use tenure_proto::answer::Started;
use tenure_proto::stack::Launch;
use tenure_proto::{Code, Result, Service, Spec};

use crate::output::{self, Out, print_or_say};
use crate::progress::Waiting;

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
        let advice_on_name = advice_on_name(&self.job.flags);
        let spec = Spec { stack: self.stack.map(Box::new), ..self.job.into_spec(self.service)? };
        let mut waiting = None;
        let started = start_here_telling(&spec, &mut |what| {
            drop(waiting.take());
            waiting = what.map(Waiting::about);
        });
        drop(waiting);
        let started = started.map_err(|mut error| {
            // Another state directory would only lead to the warning.
            if let Some(advice) = (error.code == Code::StateUnusable).then(|| short_life(&spec)).flatten() {
                error.message = format!("{}; even then, {advice}", error.message);
            }
            if let Some(advice) = advice_on_name.filter(|_| error.code == Code::NotFound) {
                error.message = format!("{}; {advice}", error.message);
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

/// In `start web -- COMMAND`, `web` is taken for the program.
fn advice_on_name(flags: &Spec) -> Option<String> {
    let [word, dashes, _, ..] = &flags.argv[..] else { return None };
    (flags.name.is_none() && dashes.as_bytes() == b"--" && !word.as_bytes().contains(&b'/'))
        .then(|| format!("to name the job, use `tenure start --name {word} -- COMMAND`"))
}
