//! What a process inherited, and who may be using it.

use std::io;

use super::kernel;
use crate::procfs::Stat;
pub use crate::shared::{Environment, Ties, Unit};

pub fn environment(process: &Stat) -> io::Result<Environment> {
    kernel::environment(process.pid).map(Environment::new)
}

/// launchd is the parent of its jobs as well as of orphans, and tells each job its label. The lack of one proves nothing: a
/// job's program can pass `0` on to the one that it executes, and that is what a terminal's shell gets too.
pub fn unit(_: &Stat, environment: &Environment) -> Unit {
    match environment.get("XPC_SERVICE_NAME") {
        Some(label) if label != b"0" && !label.starts_with(b"application.") => Unit::Service,
        _ => Unit::Shared,
    }
}

pub fn is_in_other_pid_namespace(_: &Stat) -> bool {
    false
}

pub fn has_other_mounts(_: &Stat) -> bool {
    false
}

#[derive(Default)]
pub struct Peers(());

impl Peers {
    /// Descriptors are not looked at here. A program in an application's bundle counts as having a window.
    pub fn ties(&self, process: &Stat, _: &[u64]) -> Ties {
        let program = super::facts::argv(process).first().map(ToString::to_string).unwrap_or_default();
        // Every Python that is built as a framework runs from a bundle.
        Ties {
            has_window: program.contains(".app/Contents/MacOS/") && !program.contains("/Python.app/"),
            ..Ties::default()
        }
    }
}
