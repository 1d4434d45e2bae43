use console::style;
use tenure_ops as ops;
use tenure_proto::process::{Found, Presence, ProcessInfo, Selectors};
use tenure_proto::{JobId, Result};

use super::achieved;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print only the token, and only if exactly one process was found
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    #[command(flatten)]
    out: Out,
    #[command(flatten)]
    selectors: Selectors,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let found = Waiting::about("two scans of the processes to agree").during(|| ops::find(&self.selectors))?;
        let is_found = found.result == Presence::Found;
        self.out.show(&found, |found| match &found.processes[..] {
            [one] if is_found && self.quiet => format!("{}\n", one.token),
            [_, ..] if !self.quiet => processes(found),
            _ => String::new(),
        });
        if let Some(detail) = found.detail.filter(|_| !self.out.json) {
            output::complain(&format!("{}: {detail}", found.result));
        }
        achieved(is_found)
    }
}

/// Each token has a line of its own, since a table is cut to the terminal's width.
fn processes(found: &Found) -> String {
    let row = |one: &ProcessInfo| {
        let job = one.job.as_ref().map(JobId::to_string).unwrap_or_default();
        vec![one.pid.to_string(), one.ppid.to_string(), one.uid.to_string(), job, show::command(&one.argv, &one.name)]
    };
    let table =
        show::table([show::heading("PID PARENT UID JOB COMMAND")].into_iter().chain(found.processes.iter().map(row)));
    let tokens = found.processes.iter().map(|one| format!("  {}\n", style(&one.token).dim()));
    table.lines().zip([String::new()].into_iter().chain(tokens)).map(|(row, token)| format!("{row}\n{token}")).collect()
}
