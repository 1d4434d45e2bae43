//! Noticing changes to files, by polling. A kqueue would need a descriptor for each file.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Poll, Ready};

/// Wakes a [`Poll`] when it is time to look at some files again.
pub struct Changes(Duration);

impl Changes {
    pub fn to_contents(_: &[PathBuf]) -> Self {
        Self(Duration::from_millis(20))
    }

    pub(crate) fn to_places(_: &[&Path]) -> Self {
        Self(Duration::from_millis(500))
    }

    /// There are no overlays here.
    pub(crate) fn hold_if_reborn_by_writes(_: &Path) -> Option<OwnedFd> {
        None
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.until(crate::now() + self.0);
    }

    pub fn take(&self, _: &Ready) -> bool {
        true
    }

    pub fn is_exact(&self) -> bool {
        false
    }
}
