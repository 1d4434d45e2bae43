use tenure_proto::{Code, Context, Result, Text};

use crate::help;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to write them
    #[arg(value_name = "DIR")]
    directory: Text,
    // For scripts/commands: write the manual's commands.md instead.
    #[arg(long, hide = true)]
    markdown: bool,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let path = self.directory.as_path();
        let markdown = self.markdown.then(help::markdown::page).transpose()?;
        let written = std::fs::create_dir_all(path).and_then(|()| match markdown {
            Some(page) => std::fs::write(path.join("commands.md"), page),
            None => help::man::write_all(path),
        });
        written.context(Code::BadPath, || format!("cannot write the man pages to {}", self.directory))?;
        Ok(0)
    }
}
