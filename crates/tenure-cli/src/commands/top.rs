use tenure_os::Signals;
use tenure_proto::{Result, Text};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only this workspace
    #[arg(short, long)]
    workspace: Option<Text>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if let Some(signal) = crate::top::run(self.workspace.as_ref())? {
            Signals::die_of(signal);
        }
        Ok(0)
    }
}
