//! What an agent's `install` or `remove` wants done. Making a plan writes nothing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tenure_proto::{Code, Error, Result, Text};
use tenure_store::workspace;

use crate::agents::Agent;
use crate::edit::{Document, Format};
use crate::program;

pub struct Plan {
    pub agent: &'static Agent,
    pub home: PathBuf,
    /// With `--project`, its root.
    pub project: Option<PathBuf>,
    pub allow_start: bool,
    /// Whether the settings may be read where the copy of tenure is missing, as a project's are by a teammate.
    pub is_portable: bool,
    /// The files that were reached through a symbolic link.
    pub linked: Vec<PathBuf>,
    program: String,
    pub documents: Vec<Document>,
    /// The links to the program that the settings name.
    pub shells: Vec<PathBuf>,
    pub covered: Vec<String>,
    pub not_covered: Vec<String>,
    pub notes: Vec<String>,
}

/// One that is set and not empty.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The git worktree around the working directory, else that directory.
pub fn project_root() -> Result<PathBuf> {
    Ok(workspace::root(&workspace::current_directory()?).to_owned())
}

impl Plan {
    pub fn new(agent: &'static Agent, project: Option<PathBuf>, allow_start: bool) -> Result<Self> {
        tenure_os::capabilities::SHELLS.require("setup")?;
        let bad = |why: String| Error::new(Code::BadPath, why);
        let home = variable("HOME").map(PathBuf::from).filter(|home| home.is_absolute() && home.is_dir());
        let home = home.ok_or_else(|| bad("HOME must be the absolute path of a directory".to_owned()))?;
        if let Some(path) = project.iter().chain([&home]).find(|path| path.to_str().is_none()) {
            return Err(bad(format!("settings cannot name {}, which is not UTF-8", Text::from(path.as_path()))));
        }
        if project.is_some() && project == home.canonicalize().ok() {
            return Err(Error::usage("your home directory is not a project: leave out --project"));
        }
        let program = home.join(program::IN_HOME).to_string_lossy().into_owned();
        let (documents, shells, covered, not_covered, notes) = Default::default();
        let is_portable = project.is_some();
        Ok(Self {
            agent,
            home,
            project,
            allow_start,
            is_portable,
            linked: Vec::new(),
            program,
            documents,
            shells,
            covered,
            not_covered,
            notes,
        })
    }

    /// The path of the copy of tenure that settings are to name.
    pub fn program(&self) -> &str {
        &self.program
    }

    pub fn ledger_path(&self) -> PathBuf {
        self.home.join(program::DIRECTORY).join("setup.json")
    }

    /// The path of a link to it, for a setting that takes no arguments. Running it calls the agent's `as_shell`.
    pub fn shell(&mut self, file_name: &str) -> String {
        let path = program::shells(&self.home, self.agent).join(file_name);
        self.shells.push(path.clone());
        path.to_string_lossy().into_owned()
    }

    /// A JSON file, which may have comments and need not exist.
    pub fn json(&mut self, path: impl AsRef<Path>) -> Result<Document> {
        self.open(path.as_ref(), Format::Json)
    }

    pub fn toml(&mut self, path: impl AsRef<Path>) -> Result<Document> {
        self.open(path.as_ref(), Format::Toml)
    }

    pub fn lines(&mut self, path: impl AsRef<Path>) -> Result<Document> {
        self.open(path.as_ref(), Format::Lines)
    }

    fn open(&mut self, path: &Path, format: Format) -> Result<Document> {
        // Links are followed, so that the file behind one is replaced and the link stays.
        let is_linked = path.ancestors().take(2).any(Path::is_symlink);
        let path = workspace::canonical(path)?;
        self.linked.extend(is_linked.then(|| path.clone()));
        if let Some(open) = self.documents.iter().find(|document| document.path() == path) {
            return Ok(open.clone());
        }
        let document = Document::open(path, format)?;
        self.documents.push(document.clone());
        Ok(document)
    }

    pub fn changed(&self) -> impl Iterator<Item = &Document> {
        self.documents.iter().filter(|document| document.is_changed())
    }

    pub fn covers(&mut self, line: impl Into<String>) {
        self.covered.push(line.into());
    }

    pub fn misses(&mut self, line: impl Into<String>) {
        self.not_covered.push(line.into());
    }

    pub fn note(&mut self, line: impl Into<String>) {
        self.notes.push(line.into());
    }
}
