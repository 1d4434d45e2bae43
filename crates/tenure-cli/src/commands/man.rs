use clap::CommandFactory;
use tenure_proto::{Code, Context, Result, Text};

use crate::Cli;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to write them, such as ~/.local/share/man/man1
    #[arg(value_name = "DIR")]
    directory: Text,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let path = self.directory.as_path();
        let written = std::fs::create_dir_all(path).and_then(|()| clap_mangen::generate_to(Cli::command(), path));
        written.context(Code::BadPath, || format!("cannot write the man pages to {}", self.directory))?;
        Ok(0)
    }
}
