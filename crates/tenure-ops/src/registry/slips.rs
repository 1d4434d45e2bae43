//! Catching a likely mistake in `-w`: a workspace that has never had a job, where the user probably meant another.

use std::path::Path;
use std::slice;

use tenure_proto::{Code, Error, Result, Text, Workspace};
use tenure_store::{Among, Record, Store, workspace};

use super::Registry;

fn refuse(workspace: &Workspace, meant: &str) -> Result<()> {
    Err(Error::new(Code::NoSuchWorkspace, format!("no job has had the workspace {workspace}: {meant}")))
}

/// The nearest first.
fn above(path: &Path) -> Vec<Workspace> {
    path.ancestors().skip(1).map(|outer| Workspace::at(outer.to_owned())).collect()
}

impl Registry {
    /// Those of these that a job has had.
    fn known<'a>(&self, workspaces: &'a [Workspace]) -> Result<Vec<&'a Workspace>> {
        let mut records = self.unfinished_among(Among::Workspaces(workspaces))?;
        records.extend(self.finished_among(Among::Workspaces(workspaces))?.into_iter().flatten());
        Ok(workspaces.iter().filter(|&one| records.iter().any(|record| record.header.workspace == *one)).collect())
    }

    fn has_had_a_job(&self, workspace: &Workspace) -> Result<bool> {
        let is_in_sight = self.records.iter().any(|record| record.header.workspace == *workspace);
        Ok(is_in_sight || !self.known(slice::from_ref(workspace))?.is_empty())
    }

    /// Refuses a name that is a directory here.
    pub fn check_for_slip(&self, workspace: &Workspace) -> Result<()> {
        if workspace.directory().is_some()
            || !workspace.as_text().as_path().is_dir()
            || self.has_had_a_job(workspace)?
        {
            return Ok(());
        }
        refuse(workspace, &format!("that is a name; for the directory, write -w ./{workspace}"))
    }

    /// Refuses a `-w` that is a directory inside a workspace. Only for commands that people type: a program that makes
    /// a directory for each episode means just that one.
    pub fn check_typed(flag: &Text) -> Result<()> {
        let workspace = workspace::parse(flag)?;
        let Some(path) = workspace.directory().filter(|path| path.is_dir() && !path.join(".git").exists()) else {
            return Ok(());
        };
        // What cannot be read is for the command itself to tell.
        let Ok(registry) = Store::for_reading().and_then(Self::unread) else { return Ok(()) };
        if registry.has_had_a_job(&workspace).unwrap_or(true) {
            return Ok(());
        }
        registry.known(&above(path)).unwrap_or_default().first().map_or(Ok(()), |outer| {
            refuse(&workspace, &format!("it is inside the workspace {outer}; write -w {outer}, or `stop --under`"))
        })
    }

    /// For a stop that found nothing to end: the live jobs that its caller may have meant.
    pub(crate) fn hint_at_slip(&self, workspace: &Workspace) -> Option<String> {
        if self.has_had_a_job(workspace).ok()? {
            return None;
        }
        let live = |among| self.unfinished_among(among).unwrap_or_default().into_iter().filter(Record::is_live);
        if let Some(path) = workspace.directory() {
            let above = above(path);
            let found = live(Among::Workspaces(&above)).find(|job| job.header.directory.as_path().starts_with(path))?;
            let outer = found.header.workspace;
            return Some(format!(
                "no job has had the workspace {workspace}; jobs of {outer} were started there, and run on"
            ));
        }
        let name = Some(workspace.as_text().as_os_str());
        let is_namesake = |other: &Workspace| other.directory().and_then(Path::file_name) == name;
        let other = live(Among::All).map(|job| job.header.workspace).find(is_namesake)?;
        Some(format!("no job has had the name {workspace}; for the jobs of that directory, write -w {other}"))
    }
}
