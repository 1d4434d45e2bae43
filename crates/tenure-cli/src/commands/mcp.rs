use tenure_proto::{Result, Text};
use tenure_server::mcp;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The only workspace that the client can reach [default: the current workspace]
    #[arg(short, long)]
    workspace: Option<Text>,
    /// Also offer the tools that start jobs, with which the client can run any command
    #[arg(long)]
    allow_start: bool,
    /// What the jobs that the client starts end with: client or none [default: client]
    #[arg(long, requires = "allow_start", hide_possible_values = true)]
    owner: Option<Owner>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Owner {
    Client,
    None,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let keeps_jobs = self.owner == Some(Owner::None);
        let options = mcp::Options { workspace: self.workspace, allows_start: self.allow_start, keeps_jobs };
        super::serve::served(mcp::serve(options)?)
    }
}
