//! Finding a stack's file.

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use tenure_proto::{Code, Context, Error, Result, Text, Workspace};
use tenure_store::workspace;

use super::Search;

/// A `tenure.toml` anywhere comes before a `Procfile` that is nearer.
const NAMES: [&str; 2] = ["tenure.toml", "Procfile"];
const MAX_BYTES: u64 = 1 << 20;

/// What tells one stack from another. The file need not exist.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub file: Text,
    pub workspace: Workspace,
}

impl Search {
    fn start(&self) -> Result<PathBuf> {
        if self.directory.iter().chain(&self.file).any(Text::is_empty) {
            return Err(Error::usage("the path of the stack's file or directory is empty"));
        }
        self.directory.as_ref().map_or_else(workspace::current_directory, |given| workspace::canonical(given.as_path()))
    }

    /// Where the file may be, best first. There is at least one place.
    pub(super) fn candidates(&self) -> Result<Vec<Location>> {
        let start = self.start()?;
        if let Some(file) = &self.file {
            let path = start.join(file.as_path());
            let (Some(directory), Some(name), false) = (path.parent(), path.file_name(), path.is_dir()) else {
                return Err(Error::new(Code::BadPath, format!("{file} is a directory; name the stack's file")));
            };
            // A link in the last part is not followed: worktrees that link to one file each have their own stack.
            return Ok(vec![Location::new(&workspace::canonical(directory)?, name.as_ref())]);
        }
        let root = workspace::root(&start);
        let directories = || start.ancestors().take_while(|directory| directory.starts_with(root));
        Ok(NAMES.iter().flat_map(|name| directories().map(|place| Location::new(place, name.as_ref()))).collect())
    }

    /// That of the stack, whether or not its file is there.
    pub fn workspace(&self) -> Result<Workspace> {
        Ok(self.candidates()?.swap_remove(0).workspace)
    }

    pub(super) fn locate(&self) -> Result<Location> {
        let found = self.candidates()?.into_iter().find(|place| self.file.is_some() || place.exists());
        let advice = if self.file.is_none() { "; write one that lists the project's services" } else { "" };
        found.ok_or_else(|| Error::new(Code::BadPath, self.nothing_found() + advice))
    }

    pub(super) fn nothing_found(&self) -> String {
        let start = self.start().unwrap_or_default();
        let (root, shown) = (workspace::root(&start), Text::from(start.as_path()));
        match &self.file {
            Some(file) => format!("there is no file {file}"),
            None if root == start => format!("there is no tenure.toml or Procfile in {shown}"),
            None => format!("there is no tenure.toml or Procfile from {shown} up to {}", Text::from(root)),
        }
    }
}

impl Location {
    fn new(directory: &Path, name: &Path) -> Self {
        Self { file: directory.join(name).into(), workspace: Workspace::at(workspace::root(directory).to_owned()) }
    }

    pub(super) fn exists(&self) -> bool {
        self.file.as_path().symlink_metadata().is_ok()
    }

    pub(super) fn directory(&self) -> &Path {
        self.file.as_path().parent().expect("it was made from a directory and a name")
    }

    pub(super) fn is_procfile(&self) -> bool {
        let name = self.file.as_path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        name.contains("procfile") && !name.ends_with(".toml")
    }

    pub(super) fn mistake(&self, line: usize, why: impl Display) -> Error {
        Error::new(Code::BadSpec, format!("{}:{line}: {why}", self.file))
    }

    /// The file's text, with no byte-order mark and with every line ended by a newline alone.
    pub(super) fn read(&self) -> Result<String> {
        let read = || {
            // Opening a FIFO would wait for a writer.
            if !self.file.as_path().metadata()?.is_file() {
                return Err(std::io::Error::other("it is not a regular file"));
            }
            let mut bytes = Vec::new();
            std::fs::File::open(self.file.as_path())?.take(MAX_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
        };
        let bytes = read().context(Code::BadPath, || format!("cannot read {}", self.file))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::new(Code::BadSpec, format!("{} is larger than 1 MiB", self.file)));
        }
        // UTF-16 without a mark is valid UTF-8, but for its NULs.
        let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()).split('\0').next().unwrap_or_default();
        if text.len() < bytes.len() {
            return Err(self.mistake(text.matches('\n').count() + 1, "this is not UTF-8 text; save the file as UTF-8"));
        }
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    }
}
