use tenure_ops::shell::holder::{self, Answer, ShellName};
use tenure_proto::shell::{ShellCommand, ShellStatus};
use tenure_proto::{Result, Span, Text};

use super::OneJob;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

/// `EX_TEMPFAIL`
const GOES_ON: u8 = 75;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command in a shell that keeps its directory, variables and functions
    Run {
        #[command(flatten)]
        shell: ShellName,
        #[command(flatten)]
        command: ShellCommand,
        #[command(flatten)]
        wait: Wait,
    },
    /// Wait for a command that is still running, and print its new output
    Wait {
        #[command(flatten)]
        job: OneJob,
        #[command(flatten)]
        wait: Wait,
    },
    /// End what a shell left running, and forget its state
    Close {
        #[command(flatten)]
        shell: ShellName,
        #[command(flatten)]
        out: Out,
    },
    // The leader of a shell's own job.
    #[command(hide = true)]
    Hold { workspace: Text, directory: Text },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Wait {
    /// Return after this long, with exit code 75; the command goes on
    #[arg(long, value_name = "DURATION")]
    yield_after: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Run { shell, command, wait } => {
                let waiting = Waiting::about("the command to finish");
                Ok(wait.show(&waiting.during(|| holder::run(&shell, command, wait.yield_after))?))
            }
            Self::Wait { job, wait } => {
                let record = job.find()?;
                let waiting = Waiting::for_job(&record, "to finish");
                Ok(wait.show(&waiting.during(|| holder::wait(&record, wait.yield_after))?))
            }
            Self::Close { shell, out } => {
                let stopped = Waiting::about("the shell's jobs to end").during(|| holder::close(&shell))?;
                output::warn(&stopped.warnings);
                out.show(&stopped, |_| stopped.jobs.iter().filter(|job| !job.is_clean()).map(show::report).collect());
                super::achieved(stopped.success())
            }
            Self::Hold { workspace, directory } => holder::serve(&workspace, directory.as_path()).map(|()| 0),
        }
    }
}

impl Wait {
    fn show(&self, Answer { result, exit_code }: &Answer) -> u8 {
        self.out.show(result, |result| result.output.clone());
        if self.out.json {
            return 0;
        }
        output::warn(&result.warnings);
        let job = &result.job;
        match result.status {
            ShellStatus::Running => {
                output::complain(&format!("job {job} is running; `tenure shell wait {job}` has more"))
            }
            ShellStatus::NeedsInput => {
                output::complain(&format!("job {job} needs input; `tenure send {job}` gives it"))
            }
            ShellStatus::TimedOut => output::complain(&format!("job {job} timed out")),
            _ => {}
        }
        if !result.left_running.is_empty() {
            let left: Vec<_> = result.left_running.iter().map(|one| format!("{} ({})", one.name, one.pid)).collect();
            output::complain(&format!("job {job} has left running: {}", left.join(", ")));
        }
        exit_code.unwrap_or(GOES_ON)
    }
}
