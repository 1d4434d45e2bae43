//! Stacks: `up`, `down` and `env`. A **stack** is the services and tasks in a project's `tenure.toml` or `Procfile`.
//! `docs/reference/stacks.md` is the manual.
//!
//! A stack has no process of its own. Each of its jobs' records names the stack's file. So every command begins by
//! comparing what was asked for with what is running, and a command that is killed leaves nothing to repair.

mod down;
mod environment;
mod expand;
mod exported;
mod file;
mod jobs;
mod location;
mod plan;
mod ports;
mod procfile;
mod resolve;
mod rollout;
mod toml_file;
mod up;
mod watch;

pub use down::{down, stop_started};
pub use exported::marker;
pub use location::Location;
use tenure_proto::stack::StackEnv;
use tenure_proto::{Result, Text};
use tenure_store::Store;
pub use up::{Observer, Stack, Step};
pub use watch::Services;

/// Which stack is meant.
#[derive(Debug, Clone, Default)]
pub struct Search {
    /// Where the search begins, and where a relative `file` starts. By default the working directory.
    pub directory: Option<Text>,
    pub file: Option<Text>,
}

/// How the caller's environment differs from this process's.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    pub env: Vec<(Text, Text)>,
    pub env_clear: bool,
}

/// The stack's variables. It reserves the ports, and starts nothing.
pub fn env(search: &Search, caller: Caller) -> Result<StackEnv> {
    let Stack { file, caller, .. } = Stack::open(search, caller, &[])?;
    let running = jobs::Jobs::read(&file.location)?;
    let ports = ports::settle(&Store::for_writing()?, &file, &running, &[])?;
    let resolved = resolve::resolve(&file, &caller, &ports)?;
    let env = resolved.shared.into_iter().map(|(name, value)| (lossy(&name), value)).collect();
    Ok(StackEnv { file: file.location.file, workspace: file.location.workspace, env, ports: ports.numbers })
}

fn lossy(text: &Text) -> String {
    String::from_utf8_lossy(text.as_bytes()).into_owned()
}
