use console::style;
use tenure_ops as ops;
use tenure_proto::Result;
use tenure_proto::process::{ProcessInfo, Replace, Replaced, Replacement, Selectors};

use super::achieved;
use crate::output::Out;
use crate::progress::Waiting;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    how: Replace,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    selectors: Selectors,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let waiting = Waiting::about(format!("the process to end, and for a new one to pass {}", self.how.ready));
        let replaced = waiting.during(|| ops::replace(&self.selectors, &self.how))?;
        self.out.show(&replaced, describe);
        achieved(replaced.result != Replacement::Failed)
    }
}

fn describe(replaced: &Replaced) -> String {
    let name = |one: &Option<ProcessInfo>| one.as_ref().map(|one| format!("{} (pid {})", one.name, one.pid));
    let (old, new) = (name(&replaced.old).unwrap_or_default(), name(&replaced.new).unwrap_or_default());
    let Some((stage, detail)) = replaced.stage.zip(replaced.detail.as_ref()) else {
        let successor = if new.is_empty() { new } else { format!(" by {new}") };
        return format!("{}: {old}{successor}\n", style(replaced.result).green());
    };
    let sent =
        replaced.signal.map_or_else(|| "nothing was signalled".into(), |signal| format!("{old} was sent {signal}"));
    format!("{} at {stage}: {detail}; {sent}\n", style(replaced.result).red())
}
