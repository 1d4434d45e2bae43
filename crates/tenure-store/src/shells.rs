//! Tells an open shell that its workspace has been stopped. The shell's state is in its owner's memory, and not here.

use std::fs::File;

use tenure_os::{Open, portable};
use tenure_proto::record::Scope;
use tenure_proto::{JobId, Result, Workspace, json_line};

use crate::Store;
use crate::home::is_held;

/// A locked file that names a workspace. A stop of that workspace empties and removes it.
pub struct ShellMarker {
    store: Store,
    path: String,
    file: File,
}

impl ShellMarker {
    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn was_stopped(&self) -> bool {
        self.file.metadata().is_ok_and(|found| found.len() == 0)
    }

    /// By a stop, or by whatever cleared the state directory. No later stop finds it then.
    pub fn is_removed(&self) -> bool {
        self.store.dir.measure(&self.path).is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
    }
}

impl Drop for ShellMarker {
    fn drop(&mut self) {
        let _ = self.store.dir.remove(&self.path);
    }
}

impl Store {
    pub fn mark_shell(&self, workspace: &Workspace) -> Result<ShellMarker> {
        let name = JobId::from_random(tenure_os::random());
        let file = self.checked(self.publish("shells", name.as_str(), &json_line(workspace)))?;
        Ok(ShellMarker { store: self.clone(), path: format!("shells/{name}"), file })
    }

    /// Removes the markers that a stop of `scope` covers, and those whose owners have died.
    pub fn clear_shells(&self, scope: Option<&Scope>) {
        let is_covered = |workspace: Workspace| match scope {
            None => false,
            Some(Scope::All) => true,
            Some(Scope::Workspace(stopped)) => workspace == *stopped,
            Some(Scope::Under(top)) => workspace.directory().is_some_and(|path| path.starts_with(top.as_path())),
        };
        for path in self.published("shells").unwrap_or_default().iter().map(|name| format!("shells/{name}")) {
            let Ok(file) = self.dir.open(&path, Open::Read) else { continue };
            if !is_held(&file) || serde_json::from_reader(std::io::BufReader::new(file)).is_ok_and(is_covered) {
                let _ = self.dir.open(&path, Open::Append).and_then(|file| portable::cut(&file, 0));
                let _ = self.dir.remove(&path);
            }
        }
    }
}
