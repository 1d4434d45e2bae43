#[cfg(windows)]
mod absent;
pub mod attach;
pub mod completions;
pub mod doctor;
pub mod down;
pub mod env;
pub mod find;
pub mod gc;
pub mod leaks;
pub mod logs;
pub mod ls;
pub mod man;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod pause;
pub mod probe;
pub mod replace;
pub mod restart;
pub mod run;
pub mod screen;
pub mod send;
pub mod serve;
pub mod setup;
pub mod shell;
pub mod signal;
#[cfg(all(feature = "sshd", unix))]
pub mod sshd;
pub mod start;
pub mod stop;
pub mod sweep;
#[cfg(all(feature = "top", unix))]
pub mod top;
pub mod up;
pub mod wait;
pub mod worktree;

#[cfg(all(windows, any(feature = "sshd", feature = "top")))]
pub use absent::*;
use tenure_ops::{self as ops, Record};
use tenure_proto::{Result, Text};

// A job that exists.
#[derive(clap::Args)]
#[group(skip)]
pub struct OneJob {
    /// The job's id, or its name in the workspace
    job: Text,
    /// The workspace in which to look for the name [default: the current workspace]
    #[arg(short, long)]
    workspace: Option<Text>,
}

impl OneJob {
    fn find(&self) -> Result<Record> {
        ops::find_job(&self.job, self.workspace.as_ref())
    }
}

// Which stack.
#[derive(clap::Args)]
#[group(skip)]
pub struct StackFile {
    /// The stack's file [default: the nearest tenure.toml, else Procfile]
    #[arg(short, long)]
    file: Option<Text>,
}

impl StackFile {
    fn search(&self) -> ops::stack::Search {
        ops::stack::Search { directory: None, file: self.file.clone() }
    }
}

/// 0 if it was done, and 1 if not.
fn achieved(done: bool) -> Result<u8> {
    Ok(u8::from(!done))
}

/// "the label a=1", or "the labels a=1 and b=2".
fn with_labels(labels: &[tenure_proto::Label]) -> String {
    let each: Vec<String> = labels.iter().map(ToString::to_string).collect();
    format!("the label{} {}", if each.len() == 1 { "" } else { "s" }, each.join(" and "))
}
