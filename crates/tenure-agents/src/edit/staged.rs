//! Replacing a file in one step.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tenure_os::portable;

/// A whole new file beside the one that it is to replace. Dropping it removes it.
pub struct Staged {
    path: PathBuf,
    target: PathBuf,
}

impl Staged {
    /// With the permissions and the owner of the file that is there. A new file is private, as settings may get secrets.
    pub fn like_original(target: &Path, text: &str) -> io::Result<Self> {
        // A rename would get past a file that was made read-only on purpose.
        let original = match File::options().append(true).open(target) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            opened => Some(opened?.metadata()?),
        };
        Self::new(target, &mut text.as_bytes(), |file| {
            let Some(original) = original else { return Ok(()) };
            portable::give_owner_of(&original, file)?;
            file.set_permissions(original.permissions())
        })
    }

    pub fn with_mode(target: &Path, content: &mut impl Read, mode: u32) -> io::Result<Self> {
        Self::new(target, content, |file| portable::set_mode(file, mode))
    }

    fn new(target: &Path, content: &mut impl Read, adjust: impl FnOnce(&File) -> io::Result<()>) -> io::Result<Self> {
        let path = target.with_file_name(format!(".tenure-{:016x}", tenure_os::random()));
        let staged = Self { path, target: target.to_owned() };
        let mut file = portable::open_private(&staged.path)?;
        io::copy(content, &mut file)?;
        adjust(&file)?;
        file.sync_all()?;
        Ok(staged)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self) -> io::Result<()> {
        fs::rename(&self.path, &self.target)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
