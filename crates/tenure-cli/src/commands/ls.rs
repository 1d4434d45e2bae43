use tenure_ops as ops;
use tenure_proto::{Label, Result, Text};

use crate::output::{self, Out};
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only this workspace
    #[arg(short, long)]
    workspace: Option<Text>,
    /// Only jobs with this label (repeats)
    #[arg(long, value_name = "K=V")]
    label: Vec<Label>,
    /// Finished jobs too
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
        self.out.show(&listing, |listing| show::jobs(&listing.jobs));
        Ok(0)
    }
}
