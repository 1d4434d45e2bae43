use console::style;
use tenure_ops as ops;
use tenure_proto::process::{Health, Probe};
use tenure_proto::{Error, Result, Text, Token};

use super::achieved;
use crate::output::Out;
use crate::progress::Waiting;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The job's id, or its name in the workspace
    job: Option<Text>,
    /// The workspace in which to look for the name [default: the current workspace]
    #[arg(short, long)]
    workspace: Option<Text>,
    /// One process in place of a job, by its token from `tenure find`
    #[arg(long, value_name = "TOKEN", conflicts_with_all = ["job", "workspace"])]
    process: Option<Token>,
    #[command(flatten)]
    probe: Probe,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let waiting = Waiting::about(format!("an answer to {}", self.probe.check));
        let probed = match (&self.job, &self.process) {
            (Some(job), _) => ops::probe_job(&ops::find_job(job, self.workspace.as_ref())?, &self.probe)?,
            (_, Some(token)) => ops::probe_process(token, &self.probe)?,
            _ => return Err(Error::usage("probe needs a target: JOB or --process TOKEN")),
        };
        drop(waiting);
        let is_healthy = probed.result == Health::Healthy;
        let result = if is_healthy { style(probed.result).green() } else { style(probed.result).red() };
        self.out.show(&probed, |probed| format!("{result}: {}\n", probed.detail));
        achieved(is_healthy)
    }
}
