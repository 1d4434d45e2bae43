use clap::CommandFactory;
use tenure_proto::Result;

use crate::{Cli, output};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The shell to print it for
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tenure", &mut script);
        output::print(&script);
        Ok(0)
    }
}
