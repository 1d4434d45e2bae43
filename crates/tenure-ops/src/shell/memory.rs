//! What a shell remembers between commands, and when it forgets.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tenure_proto::shell::ShellStatus;
use tenure_proto::{Code, Error, Result, Text, Workspace};
use tenure_store::{ShellMarker, Store};

use super::state::{Changes, Snapshot};

pub struct Memory {
    first_directory: PathBuf,
    directory: PathBuf,
    changes: Arc<Changes>,
    /// The changes that a command last began from, to go back to if later ones cannot be restored.
    proven: Arc<Changes>,
    last_code: u8,
    /// How many commands have begun, and which of them `last_code` is from.
    begun: u64,
    last_ended: u64,
    /// A stop of the workspace ends this very process, with or without a marker.
    pub is_in_holder: bool,
    /// Goes up each time that the state is forgotten, so that a command from before cannot bring it back.
    life: u64,
    /// `None` before the first command.
    marker: Option<ShellMarker>,
}

/// What one command starts from.
pub struct Origin {
    pub directory: PathBuf,
    number: u64,
    pub changes: Arc<Changes>,
    pub last_code: u8,
    pub store: Store,
    life: u64,
}

/// A move out of a directory that is gone.
pub struct Retreat {
    from: PathBuf,
    to: PathBuf,
}

impl Retreat {
    pub fn warning(&self) -> String {
        format!("the directory {} is gone, so the shell is now in {}", Text::from(&*self.from), Text::from(&*self.to))
    }
}

pub fn is_usable(directory: &Path) -> bool {
    directory.is_absolute() && directory.is_dir() && tenure_os::me::may_enter(directory).is_ok()
}

pub fn nearest_usable(directory: &Path) -> &Path {
    directory.ancestors().find(|ancestor| is_usable(ancestor)).unwrap_or(Path::new("/"))
}

impl Memory {
    pub fn new(directory: PathBuf) -> Self {
        let (changes, proven, last_code, begun, last_ended, is_in_holder, life, marker) = Default::default();
        Self {
            first_directory: directory.clone(),
            directory,
            changes,
            proven,
            last_code,
            begun,
            last_ended,
            is_in_holder,
            life,
            marker,
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn close(&mut self) {
        *self =
            Self { life: self.life + 1, is_in_holder: self.is_in_holder, ..Self::new(self.first_directory.clone()) };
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
        if is_lost && self.marker.is_some() && !self.is_in_holder {
            self.close();
            let why = "the command did not run: the shell's file in the state directory was deleted, so it may have \
                       missed a stop; the next command starts from a fresh state";
            return Err(Error::new(Code::StateUnusable, why));
        }
        let chosen = cwd.map(|cwd| super::directory(&self.directory.join(cwd.as_path()))).transpose()?;
        let marker = match &mut self.marker {
            Some(marker) if !is_lost => marker,
            marker => marker.insert(Store::for_writing()?.mark_shell(workspace)?),
        };
        if let Some(chosen) = chosen {
            self.directory = chosen;
        }
        self.begun += 1;
        Ok(Origin {
            number: self.begun,
            directory: self.directory.clone(),
            changes: self.changes.clone(),
            last_code: self.last_code,
            store: marker.store().clone(),
            life: self.life,
        })
    }

    /// Takes on what a command that is over has changed. Gives what its caller should be told.
    pub fn take_on(
        &mut self,
        workspace: &Workspace,
        origin: &Origin,
        status: ShellStatus,
        code: u8,
        saved: [Option<Snapshot>; 2],
    ) -> Vec<String> {
        let is_lost = self.marker.as_ref().is_some_and(ShellMarker::is_removed);
        self.forget_if_stopped();
        if self.life != origin.life {
            return Vec::new();
        }
        // The marker was there when this command began, and a stop since then would have ended the command.
        if is_lost
            && !self.is_in_holder
            && status != ShellStatus::Stopped
            && let Ok(marker) = Store::for_writing().and_then(|store| store.mark_shell(workspace))
        {
            self.marker = Some(marker);
        }
        let mut warnings = Vec::new();
        if origin.number > self.last_ended {
            (self.last_code, self.last_ended) = (code, origin.number);
        }
        match saved {
            [Some(before), Some(after)] => {
                self.proven = origin.changes.clone();
                Arc::make_mut(&mut self.changes).add(&before, &after);
                // If the directory was renamed, only its real name still leads there.
                let [logical, real] = after.directories;
                let is_same = logical == before.directories[0];
                let is_still_there = self.directory == origin.directory;
                match [&logical, &real].into_iter().find(|directory| is_usable(directory)) {
                    Some(usable) if !is_same || (*usable != logical && is_still_there) => {
                        self.directory = usable.clone()
                    }
                    None if !is_same && logical.is_absolute() => self.directory = logical.clone(),
                    _ => {}
                }
            }
            [None, _] if status == ShellStatus::Exited => {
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
        warnings
    }

    /// Leaves a directory that is gone. Only for a caller who is then told of it.
    pub fn retreat(&mut self) -> Option<Retreat> {
        let to = Some(nearest_usable(&self.directory).to_owned()).filter(|to| *to != self.directory)?;
        Some(Retreat { from: std::mem::replace(&mut self.directory, to.clone()), to })
    }

    pub fn undo(&mut self, retreat: Retreat) {
        if self.directory == retreat.to {
            self.directory = retreat.from;
        }
    }
}
