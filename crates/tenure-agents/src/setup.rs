//! `setup AGENT`: making a plan, and carrying it out.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tenure_proto::{Code, Context, Error, Result, Text};

use crate::edit::{Document, Ledger};
use crate::plan::{Plan, project_root};
use crate::{agents, program};

pub struct Request {
    pub agent: String,
    pub project: bool,
    pub allow_start: bool,
    pub undo: bool,
    pub dry_run: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Edit,
    Remove,
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub path: Text,
    pub action: Action,
    /// Of a settings file, in a dry run. Its context may have secrets, so it is not printed unasked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub agent: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    pub project: Option<Text>,
    pub undo: bool,
    pub dry_run: bool,
    pub changes: Vec<Change>,
    pub covered: Vec<String>,
    pub not_covered: Vec<String>,
    pub notes: Vec<String>,
}

impl Change {
    fn new(path: &Path, action: Action) -> Self {
        Self { path: path.into(), action, diff: None }
    }

    fn writing(path: &Path) -> Self {
        Self::new(path, if path.symlink_metadata().is_ok() { Action::Edit } else { Action::Create })
    }

    fn of(document: &Document, with_diff: bool) -> Self {
        let change = match document.after() {
            Some(_) => Self::writing(document.path()),
            None => Self::new(document.path(), Action::Remove),
        };
        Self { diff: with_diff.then(|| document.diff()), ..change }
    }
}

pub fn setup(request: &Request) -> Result<Outcome> {
    let agent = agents::named(request.agent.as_bytes()).ok_or_else(|| {
        Error::usage(format!("unknown agent {}; see `tenure setup`", Text::from(request.agent.as_str())))
    })?;
    let mut plan = Plan::new(agent, request.project.then(project_root).transpose()?, request.allow_start)?;
    // One at a time, with no lock file to leave behind. Where that cannot be had, each file is still checked.
    let _turn = File::open(&plan.home).inspect(|home| drop(home.lock()));
    let changes = if request.undo { undo(&mut plan, request.dry_run)? } else { install(&mut plan, request.dry_run)? };
    Ok(Outcome {
        agent: agent.name,
        title: agent.title,
        project: plan.project.map(Text::from),
        undo: request.undo,
        dry_run: request.dry_run,
        changes,
        covered: plan.covered,
        not_covered: plan.not_covered,
        notes: plan.notes,
    })
}

/// No file is replaced until all of them can be. `between` is the last thing that may still fail.
fn write_settings(plan: &Plan, between: impl FnOnce() -> Result<()>) -> Result<()> {
    let staged = plan.changed().map(Document::stage).collect::<Result<Vec<_>>>()?;
    between()?;
    plan.changed().zip(staged).try_for_each(|(document, staged)| document.commit(staged))
}

fn install(plan: &mut Plan, dry_run: bool) -> Result<Vec<Change>> {
    (plan.agent.install)(plan)?;
    warn_of_shared_files(plan);
    let (copy, ledger_path) = (PathBuf::from(plan.program()), plan.ledger_path());
    let mut ledger = Ledger::read(&ledger_path)?.unwrap_or_default();
    let stale_copy = Some(&copy).filter(|copy| !program::is_current(copy));
    let links: Vec<&PathBuf> = plan.shells.iter().filter(|shell| !program::is_linked(shell)).collect();
    let programs = || stale_copy.iter().chain(&links).map(|path| path.as_path());
    let changes = plan.changed().map(|document| Change::of(document, dry_run));
    let changes: Vec<Change> = changes.chain(programs().map(Change::writing)).collect();
    let is_new = ledger.setups.insert((plan.agent.name.to_owned(), plan.project.clone()));
    if dry_run || (changes.is_empty() && !is_new) {
        return Ok(changes);
    }

    let mut files = plan.changed().map(Document::path).chain(programs());
    let written = files.try_for_each(|file| ledger.make_room_for(file)).and_then(|()| {
        // What the settings name is there before they name it.
        write_settings(plan, || {
            if stale_copy.is_some() {
                program::install(&copy)?;
            }
            links.iter().try_for_each(|shell| program::link(shell))?;
            plan.changed().for_each(|document| ledger.record(document));
            ledger.write(&ledger_path)
        })
    });
    written.inspect_err(|_| ledger.remove_directories()).map(|()| changes)
}

/// A settings file that is a link is likely one of the dotfiles that a user has on several machines.
fn warn_of_shared_files(plan: &mut Plan) {
    let directory = plan.home.join(program::DIRECTORY).to_string_lossy().into_owned();
    let is_linked = |document: &&Document| plan.linked.iter().any(|path| path == document.path());
    let names_copy = |document: &&Document| document.after().is_some_and(|text| text.contains(&directory));
    let files: Vec<Text> = plan.changed().filter(is_linked).filter(names_copy).map(|it| it.path().into()).collect();
    for file in files {
        let harm = format!("on any other that shares it, what {} runs through tenure will fail", plan.agent.title);
        plan.note(format!("{file} now names a path on this machine: {harm} until you run setup there too"));
    }
}

fn undo(plan: &mut Plan, dry_run: bool) -> Result<Vec<Change>> {
    (plan.agent.remove)(plan)?;
    let ledger_path = plan.ledger_path();
    let mut ledger = Ledger::read(&ledger_path)?;
    let mut unneeded = Vec::new();
    // With no ledger, nothing says that no other file names the copy, so it stays.
    if let Some(ledger) = &mut ledger {
        plan.changed().try_for_each(|document| ledger.tidy(document))?;
        ledger.setups.remove(&(plan.agent.name.to_owned(), plan.project.clone()));
        for (agent, project) in &ledger.setups {
            if let (Some(project), None) = (project, &plan.project)
                && agent == plan.agent.name
            {
                let project = Text::from(project.as_path());
                plan.note(format!("it stays set up for {project}: to undo that, run this there with --project"));
            }
        }
        unneeded = unneeded_programs(plan, ledger);
    }
    let changes = plan.changed().map(|document| Change::of(document, dry_run));
    let changes = changes.chain(unneeded.iter().map(|path| Change::new(path, Action::Remove))).collect();
    if dry_run {
        return Ok(changes);
    }

    write_settings(plan, || Ok(()))?;
    let Some(mut ledger) = ledger else { return Ok(changes) };
    for document in plan.changed() {
        let has_another_setup = document.after().is_some_and(|text| text.contains(program::DIRECTORY));
        if has_another_setup { ledger.record(document) } else { ledger.forget(document) }
    }
    let is_last =
        ledger.setups.is_empty() && (unneeded.contains(&plan.program().into()) || !Path::new(plan.program()).exists());
    for path in unneeded.iter().chain(is_last.then_some(&ledger_path)) {
        fs::remove_file(path).context(Code::BadPath, || format!("cannot remove {}", Text::from(path.as_path())))?;
    }
    ledger.remove_directories();
    if !is_last {
        ledger.write(&ledger_path)?;
    }
    Ok(changes)
}

/// The links of agents that are set up nowhere any more, and with the last of them the copy.
fn unneeded_programs(plan: &mut Plan, ledger: &Ledger) -> Vec<PathBuf> {
    let is_set_up = |name| ledger.setups.iter().any(|(agent, _)| agent == name);
    let directories =
        agents::ALL.iter().filter(|agent| !is_set_up(agent.name)).map(|agent| program::shells(&plan.home, agent));
    let mut files: Vec<PathBuf> = directories.flat_map(|directory| program::links_in(&directory)).collect();
    let copy = PathBuf::from(plan.program());
    files.extend(Some(copy.clone()).filter(|copy| ledger.setups.is_empty() && copy.exists()));
    // An agent can have more than one directory of settings, as for a second account.
    let texts = ledger.texts(&plan.documents);
    for file in files.clone() {
        let name = file.strip_prefix(&plan.home).unwrap_or(&file).to_string_lossy();
        if let Some((settings, _)) = texts.iter().find(|(_, text)| text.contains(&*name)) {
            plan.note(format!("{} stays, as {} names it", Text::from(file.as_path()), Text::from(settings.as_path())));
            files.retain(|other| *other != file && *other != copy);
        }
    }
    let directory = plan.home.join(program::DIRECTORY);
    if !files.is_empty() && program::is_in_use(&directory) {
        plan.note(format!(
            "{} stays, as an agent that is running needs it: run this again when that has exited",
            Text::from(directory)
        ));
        files.clear();
    }
    files
}
