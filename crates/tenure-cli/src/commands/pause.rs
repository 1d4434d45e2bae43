use tenure_ops::{self as ops, Registry, Target};
use tenure_proto::answer::Paused;
use tenure_proto::{Error, Result, Span, Text};

use super::achieved;
use crate::output::Out;
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Jobs {
    /// The jobs' ids, or their names in the workspace
    #[arg(value_name = "JOB")]
    jobs: Vec<Text>,
    /// Every job of this workspace; with JOB, where to look for the name
    #[arg(short, long)]
    workspace: Option<Text>,
    #[command(flatten)]
    out: Out,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    jobs: Jobs,
    /// End the jobs unless they are resumed in this time
    #[arg(long, value_name = "DURATION")]
    end_after: Option<Span>,
}

impl Jobs {
    fn target(&self) -> Result<Target> {
        match (&self.jobs[..], self.workspace.clone()) {
            ([], None) => Err(Error::usage("a target is needed: JOB or -w WORKSPACE")),
            ([], Some(workspace)) => Registry::check_typed(&workspace).map(|()| Target::Workspace(workspace)),
            (jobs, workspace) => Ok(Target::Jobs { jobs: jobs.to_vec(), workspace }),
        }
    }

    fn show(&self, result: &Paused, done: &str) -> Result<u8> {
        self.out.show(result, |result| {
            format!("{done} {}\n{}", show::count(result.jobs.len(), "job"), show::skipped(&result.skipped))
        });
        achieved(result.skipped.is_empty())
    }

    pub fn resume(self) -> Result<u8> {
        let resumed = Waiting::about("the jobs to resume").during(|| ops::resume(&self.target()?))?;
        self.show(&resumed, "resumed")
    }
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let (target, end_after) = (self.jobs.target()?, self.end_after.map(|span| span.0));
        self.jobs.show(&Waiting::about("the jobs to pause").during(|| ops::pause(&target, end_after))?, "paused")
    }
}
