//! Keeping a project's prefix out of git. It is a path on this machine, and would fail every command of a teammate's.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use tenure_proto::Result;

use crate::edit::Document;
use crate::plan::Plan;

pub const PERSONAL_SETTINGS: &str = ".claude/settings.local.json";
const HEADING: &str = "# The next line is from `tenure setup claude --project`.";
const PATTERN: &str = "/.claude/settings.local.json";

/// The `.git` directory that all the worktrees of a repository share.
fn common_directory(root: &Path) -> Option<PathBuf> {
    let git = root.join(".git");
    if git.is_dir() {
        return Some(git);
    }
    let own = root.join(fs::read_to_string(git).ok()?.strip_prefix("gitdir:")?.trim());
    own.join(fs::read_to_string(own.join("commondir")).unwrap_or_default().trim()).canonicalize().ok()
}

/// Claude Code takes the personal settings and the servers of every worktree from the main one.
pub fn move_to_main_worktree(plan: &mut Plan) {
    let common = plan.project.as_deref().and_then(common_directory).filter(|common| common.ends_with(".git"));
    if let Some(main) = common.as_deref().and_then(Path::parent).filter(|main| main.to_str().is_some()) {
        plan.project = Some(main.to_owned());
    }
}

fn exclusions(plan: &mut Plan) -> Result<Option<Document>> {
    let common = plan.project.as_deref().and_then(common_directory);
    common.map(|common| plan.lines(common.join("info/exclude"))).transpose()
}

pub fn exclude(plan: &mut Plan, settings: &Document) -> Result<()> {
    let (Some(exclusions), Some(root)) = (exclusions(plan)?, &plan.project) else { return Ok(()) };
    let listed = Command::new("git").current_dir(root).args(["ls-files", "--", PERSONAL_SETTINGS]).output();
    if listed.is_ok_and(|listed| !listed.stdout.is_empty()) {
        let why = "git tracks it, and a path on this machine would fail your teammates' commands";
        return Err(settings.refusal(&format!("{why}; leave out --project")));
    }
    if exclusions.get(&[PATTERN]).is_none() {
        exclusions.set(&[HEADING], json!(true))?;
        exclusions.set(&[PATTERN], json!(true))?;
    }
    Ok(())
}

pub fn stop_excluding(plan: &mut Plan) -> Result<()> {
    match exclusions(plan)?.filter(|exclusions| exclusions.get(&[HEADING]).is_some()) {
        Some(exclusions) => exclusions.remove(&[HEADING]).and_then(|()| exclusions.remove(&[PATTERN])),
        None => Ok(()),
    }
}
