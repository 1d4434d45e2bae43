use tenure_os::Signals;
use tenure_proto::{Label, Result, Text};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only this workspace
    #[arg(short, long)]
    workspace: Option<Text>,
    /// Only jobs with this label (repeats)
    #[arg(long, value_name = "K=V")]
    label: Vec<Label>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if let Some(signal) = crate::top::run(self.workspace.as_ref(), &self.label)? {
            Signals::die_of(signal);
        }
        Ok(0)
    }
}
