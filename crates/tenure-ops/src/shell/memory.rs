//! What a shell remembers between commands, and when it forgets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_proto::{Result, Text, Workspace};
use tenure_store::{ShellMarker, Store};

use super::state::{Changes, Snapshot};

pub struct Memory {
    first_directory: PathBuf,
    directory: PathBuf,
    changes: Arc<Changes>,
    /// The changes that a command last began from, to go back to if later ones cannot be restored.
    proven: Arc<Changes>,
    last_code: u8,
    /// Goes up each time that the state is forgotten, so that a command from before cannot bring it back.
    life: u64,
    /// `None` before the first command.
    marker: Option<ShellMarker>,
}

/// What one command starts from.
pub struct Origin {
    pub directory: PathBuf,
    /// The caller chose the directory, which is then a change that the command makes.
    is_moved: bool,
    pub changes: Arc<Changes>,
    pub last_code: u8,
    pub store: Store,
    life: u64,
}

pub fn is_usable(directory: &Path) -> bool {
    directory.is_absolute() && directory.is_dir() && tenure_os::me::may_enter(directory).is_ok()
}

pub fn nearest_usable(directory: &Path) -> &Path {
    directory.ancestors().find(|ancestor| is_usable(ancestor)).unwrap_or(Path::new("/"))
}

impl Memory {
    pub fn new(directory: PathBuf) -> Self {
        let (changes, proven, last_code, life, marker) = Default::default();
        Self { first_directory: directory.clone(), directory, changes, proven, last_code, life, marker }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn close(&mut self) {
        *self = Self { life: self.life + 1, ..Self::new(self.first_directory.clone()) };
    }

    fn forget_if_stopped(&mut self) {
        if self.marker.as_ref().is_some_and(ShellMarker::was_stopped) {
            self.close();
        }
    }

    pub fn origin(&mut self, workspace: &Workspace, cwd: Option<&Text>) -> Result<Origin> {
        // In this order, since a stop empties a marker before it removes it.
        let is_lost = self.marker.as_ref().is_some_and(ShellMarker::is_removed);
        self.forget_if_stopped();
        let chosen = cwd.map(|cwd| super::directory(&self.directory.join(cwd.as_path()))).transpose()?;
        let marker = match &mut self.marker {
            Some(marker) if !is_lost => marker,
            marker => marker.insert(Store::for_writing()?.mark_shell(workspace)?),
        };
        Ok(Origin {
            is_moved: chosen.is_some(),
            directory: chosen.unwrap_or_else(|| self.directory.clone()),
            changes: self.changes.clone(),
            last_code: self.last_code,
            store: marker.store().clone(),
            life: self.life,
        })
    }

    /// Takes on what a command that is over has changed. Gives what its caller should be told.
    pub fn take_on(
        &mut self,
        origin: &Origin,
        code: u8,
        saved: [Option<Snapshot>; 2],
        has_exited: bool,
    ) -> Vec<String> {
        self.forget_if_stopped();
        if self.life != origin.life {
            return Vec::new();
        }
        let mut warnings = Vec::new();
        self.last_code = code;
        if origin.is_moved {
            self.directory = origin.directory.clone();
        }
        match saved {
            [Some(before), Some(after)] => {
                self.proven = origin.changes.clone();
                Arc::make_mut(&mut self.changes).add(&before, &after);
                // If the directory was renamed, only its real name still leads there.
                let [logical, real] = after.directories;
                let is_same = logical == before.directories[0];
                match [&logical, &real].into_iter().find(|directory| is_usable(directory)) {
                    Some(usable) if !is_same || *usable != logical => self.directory = usable.clone(),
                    None if !is_same && logical.is_absolute() => self.directory = logical.clone(),
                    _ => {}
                }
            }
            [None, _] if has_exited => {
                self.changes = self.proven.clone();
                warnings.push(
                    "the command did not run: bash failed to restore the last changes, which are now undone".into(),
                );
            }
            [None, _] => {}
            [Some(_), None] => {
                warnings.push(
                    "this command's changes to the shell are lost: bash could not save them, as after exec or KILL"
                        .into(),
                );
            }
        }
        if !is_usable(&self.directory) {
            let left = nearest_usable(&self.directory).to_owned();
            let gone = Text::from(std::mem::replace(&mut self.directory, left));
            warnings
                .push(format!("the directory {gone} is gone, so the shell is now in {}", Text::from(&*self.directory)));
        }
        warnings
    }
}
