use std::process::Stdio;

use tenure_ops::{self as ops, Narrowing, Registry, Target};
use tenure_os::me::with_many_descriptors;
use tenure_os::portable::AsFd;
use tenure_proto::record::Scope;
use tenure_proto::{Code, Context, Error, JobId, Label, Outcome, Result, Span, Text, Token};

use super::achieved;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The jobs' ids, or their names in the workspace
    #[arg(value_name = "JOB")]
    jobs: Vec<Text>,
    /// Every job of this workspace; with JOB, where to look for the name
    #[arg(short, long)]
    workspace: Option<Text>,
    /// The innermost job that listens on this TCP port
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    #[arg(conflicts_with_all = ["jobs", "workspace", "under", "all", "label", "process"])]
    port: Option<u16>,
    /// Every job whose workspace or starting directory is at or under this one
    #[arg(long, value_name = "DIR", conflicts_with_all = ["jobs", "workspace"])]
    under: Option<Text>,
    /// Every job
    #[arg(long, conflicts_with_all = ["jobs", "workspace", "under"])]
    all: bool,
    /// Only jobs with this label; with no other target, those of every workspace (repeats)
    #[arg(long, value_name = "K=V", conflicts_with_all = ["process", "then"])]
    label: Vec<Label>,
    /// One process in place of a job, by its token from `tenure find`
    #[arg(long, value_name = "TOKEN", conflicts_with_all = ["jobs", "workspace", "under", "all", "dry_run", "then"])]
    process: Option<Token>,
    /// Time from the first signal to KILL [default: each job's own]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// List what would be ended, and signal nothing
    #[arg(long)]
    dry_run: bool,
    /// If the stop succeeds, run this shell string; no new job can start there meanwhile
    #[arg(long, value_name = "STRING")]
    then: Option<Text>,
    /// Time limit for --then
    #[arg(long, value_name = "DURATION", default_value = "60s")]
    then_timeout: Span,
    #[command(flatten)]
    out: Out,
}

impl Args {
    fn target(&self) -> Result<Target> {
        if let Some(port) = self.port {
            return Ok(Target::Jobs { jobs: vec![ops::job_on_port(port)?.as_str().into()], workspace: None });
        }
        Ok(match (&self.jobs[..], &self.workspace, &self.under) {
            ([_, ..], ..) => Target::Jobs { jobs: self.jobs.clone(), workspace: self.workspace.clone() },
            (_, Some(workspace), _) => {
                Registry::check_typed(workspace).map(|()| Target::Workspace(workspace.clone()))?
            }
            (.., Some(top)) => Target::Under(top.clone()),
            _ if self.all || !self.label.is_empty() => Target::All,
            _ => {
                return Err(Error::usage(
                    "stop needs a target: JOB, -w WORKSPACE, --port N, --under DIR, --label K=V, --all or --process TOKEN",
                ));
            }
        })
    }

    pub fn run(self) -> Result<u8> {
        self.stop().map_err(|mut error| {
            if let (Code::NoSuchJob, [job]) = (error.code, &self.jobs[..])
                && let Some(port) = as_port(job)
            {
                error.message += &format!("; for the job that listens on a port, use `tenure stop --port {port}`");
            }
            error
        })
    }

    fn stop(&self) -> Result<u8> {
        if let Some(token) = &self.process {
            let stopped = Waiting::about(format!("pid {} to end", token.who.pid))
                .during(|| ops::stop_process(token, self.grace.map(|span| span.0)))?;
            self.out.show(&stopped, |stopped| format!("{}\n", stopped.detail));
            return achieved(stopped.outcome == Outcome::Empty);
        }
        let target = self.target()?;
        let narrowing = Narrowing {
            labels: self.label.clone(),
            // `--then` relies on an empty workspace.
            passes_over_own_agent: matches!(target, Target::Workspace(_)) && self.then.is_none(),
        };
        if self.dry_run {
            let preview = ops::preview(&target, &narrowing)?;
            output::warn(&preview.warnings);
            self.out.show(&preview, |preview| {
                let heading = format!("would end {}\n", show::count(preview.jobs.len(), "job"));
                heading
                    + &crate::listing::long(&preview.jobs)
                    + &show::skipped(&preview.skipped)
                    + &passed_over(&preview.passed_over)
            });
            return Ok(0);
        }
        let mut waiting = Waiting::new();
        let (mut stopped, barriers) = with_many_descriptors(|| {
            ops::stop_narrowed(&target, &narrowing, self.grace.map(|span| span.0), &mut |jobs| waiting.show(jobs))
        })?;
        drop(waiting);
        if let Some(port) = self.port.filter(|_| stopped.success()) {
            ops::insist_on_free_port(port, &mut stopped);
        }
        if self.then.is_some() {
            barriers.insist(&mut stopped);
        }
        output::warn(&stopped.warnings);
        self.out.show(&stopped, |stopped| match show::stopped(stopped) + &passed_over(&stopped.passed_over) {
            text if !text.is_empty() => text,
            _ if stopped.success() && !self.label.is_empty() => {
                format!("no jobs to stop: none has {}\n", super::with_labels(&self.label))
            }
            _ if stopped.success() => "no jobs to stop\n".to_owned(),
            _ => "unverified: jobs may be running without a record\n".to_owned(),
        });
        match &self.then {
            Some(string) if stopped.success() => self.then(string, &target),
            Some(_) => {
                output::complain("--then was not run, because the stop did not succeed");
                Ok(1)
            }
            None => achieved(stopped.success()),
        }
    }

    fn then(&self, string: &Text, target: &Target) -> Result<u8> {
        let workspace = match target.scope()? {
            Some(Scope::Workspace(workspace)) => Some(workspace.as_text().clone()),
            _ => None,
        };
        let mut command = ops::helper::cleanup(workspace.as_ref(), self.then_timeout)?;
        command.arg("--").args(tenure_proto::SHELL).arg(string).stdin(Stdio::inherit());
        if self.out.json {
            command.stdout(std::io::stderr().as_fd().try_clone_to_owned().system("cannot run --then")?);
        }
        let status = command.status().system("cannot run --then")?;
        match status.code() {
            Some(0) => {}
            Some(124) => output::complain(&format!("--then timed out after {}", self.then_timeout)),
            _ => output::complain(&format!("--then failed ({status})")),
        }
        achieved(status.success())
    }
}

/// `8101`, `:8101` or `localhost:8101`.
fn as_port(job: &Text) -> Option<u16> {
    job.to_string().rsplit(':').next()?.parse().ok().filter(|port| *port > 0)
}

fn passed_over(jobs: &[JobId]) -> String {
    jobs.iter()
        .map(|job| format!("{job}: passed over: it is this command, or one of this agent's MCP servers\n"))
        .collect()
}
