use tenure_ops as ops;
use tenure_proto::{Label, Result, Text};

use crate::listing::{long, short};
use crate::output::{self, Out};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only this workspace
    #[arg(short, long)]
    workspace: Option<Text>,
    /// Only jobs with this label (repeats)
    #[arg(long, value_name = "K=V")]
    label: Vec<Label>,
    /// One line for each job, with totals
    #[arg(short, long)]
    short: bool,
    /// List finished jobs too
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        self.workspace.iter().try_for_each(ops::Registry::check_typed)?;
        let list = if self.out.json { ops::list } else { ops::list_briefly };
        let listing = list(self.workspace.as_ref(), &self.label, self.all)?;
        output::warn(&listing.warnings);
        self.out.show(&listing, |listing| if self.short { short(&listing.jobs) } else { long(&listing.jobs) });
        if listing.jobs.is_empty() && !self.out.json {
            output::remark("no jobs to list");
        }
        Ok(0)
    }
}
