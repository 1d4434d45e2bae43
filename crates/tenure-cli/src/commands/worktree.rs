use tenure_ops::{self as ops, Occupants};
use tenure_os::me::with_many_descriptors;
use tenure_proto::{Result, Span, Text};

use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// End a worktree's jobs, then have git remove it
    Remove(Remove),
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Remove {
    /// The worktree's directory
    path: Text,
    /// Give once to remove it despite changes, and twice despite a lock, as with git
    #[arg(short, long, action = clap::ArgAction::Count)]
    force: u8,
    /// What to do about processes there that are in none of its jobs
    #[arg(long, value_parser = ["refuse", "leave", "end"], default_value = "refuse")]
    occupants: String,
    /// Time from the first signal to KILL [default: each job's own]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    #[command(flatten)]
    out: Out,
}

impl Command {
    pub fn run(self) -> Result<u8> {
        let Self::Remove(args) = self;
        let occupants = match args.occupants.as_str() {
            "leave" => Occupants::Leave,
            "end" => Occupants::End,
            _ => Occupants::Refuse,
        };
        let (grace, mut waiting) =
            (args.grace.map(|span| span.0), Waiting::about(format!("{} to be emptied and removed", args.path)));
        let removed = with_many_descriptors(|| {
            ops::remove_worktree(&args.path, args.force, occupants, grace, &mut |jobs| waiting.show(jobs))
        })?;
        drop(waiting);
        output::warn(&removed.stopped.warnings);
        args.out.show(&removed, |removed| {
            format!(
                "{}{}removed {}\n",
                show::stopped(&removed.stopped),
                show::strays(&removed.occupants),
                removed.removed
            )
        });
        Ok(0)
    }
}
