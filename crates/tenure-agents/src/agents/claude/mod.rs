//! Claude Code. Its shell prefix goes before every command, hook and stdio MCP server, after the permission check.

mod prefix;
mod repository;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tenure_proto::{Result, Text};

use super::Agent;
use crate::edit::Document;
use crate::plan::{Plan, variable};
use crate::program;
use crate::servers::{self, Shape};

pub const AGENT: Agent = Agent {
    name: "claude",
    title: "Claude Code",
    conversation: "CLAUDE_CODE_SESSION_ID",
    install,
    remove,
    as_shell: Some(prefix::call),
};

/// It must be one path: with arguments in it, Claude Code starts no MCP server.
const PREFIX: &str = "CLAUDE_CODE_SHELL_PREFIX";
/// The user's own prefix, which the wrapper runs inside the job.
const INNER: &str = "TENURE_INNER_PREFIX";
/// What the prefix was in this very file, for `--undo`.
const REPLACED: &str = "TENURE_REPLACED_PREFIX";

fn directory(plan: &Plan) -> PathBuf {
    variable("CLAUDE_CONFIG_DIR").map_or_else(|| plan.home.join(".claude"), Into::into)
}

fn settings_path(plan: &Plan) -> PathBuf {
    match &plan.project {
        Some(project) => project.join(repository::PERSONAL_SETTINGS),
        None => directory(plan).join("settings.json"),
    }
}

/// The file with the user's MCP servers, and where they are in it.
fn server_list(plan: &mut Plan) -> Result<(Document, Vec<String>)> {
    let parent = variable("CLAUDE_CONFIG_DIR").map_or_else(|| plan.home.clone(), PathBuf::from);
    let project = plan.project.iter().flat_map(|root| ["projects".to_owned(), root.to_string_lossy().into_owned()]);
    let place = project.chain(["mcpServers".to_owned()]).collect();
    Ok((plan.json(parent.join(".claude.json"))?, place))
}

fn setting(settings: &Document, name: &str) -> Option<String> {
    settings.get(&["env", name])?.as_str().map(str::to_owned)
}

fn is_ours(prefix: &str) -> bool {
    program::shell_of(prefix.as_bytes()).is_some()
}

/// The script that the manual once had users write. Run inside the wrapper, it would end named jobs with the agent.
fn is_tenure_recipe(prefix: &str) -> bool {
    let is_short = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() < 4096);
    let script = program::find(prefix).filter(is_short).and_then(|path| std::fs::read_to_string(path).ok());
    let recipe = r#"exec tenure run --best-effort --leftovers keep --owner "pid:${CLAUDE_PID:-$PPID}" -- bash -c "$1""#;
    let is_code = |line: &&str| !line.is_empty() && !line.starts_with('#');
    script.is_some_and(|script| script.lines().map(str::trim).filter(is_code).eq([recipe]))
}

/// The prefix that would be in force if the edited file had none.
fn inherited_prefix(plan: &mut Plan) -> Result<Option<String>> {
    let below = plan.project.iter().flat_map(|root| [root.join(".claude"), directory(plan)]).collect::<Vec<_>>();
    for directory in below {
        let settings = plan.json(directory.join("settings.json"))?;
        if let Some(prefix) = setting(&settings, PREFIX) {
            return Ok(if is_ours(&prefix) { setting(&settings, INNER) } else { Some(prefix) });
        }
    }
    Ok(std::env::var(PREFIX).ok().filter(|prefix| !is_ours(prefix)))
}

/// Whether the sandbox would hide the prefix, and so fail every command.
fn hides(plan: &Plan, settings: &Document, prefix: &Path) -> bool {
    let lists = |key| {
        let paths = settings.get(&["sandbox", "filesystem", key]);
        paths.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_str).any(|path| {
            let path = Path::new(path.trim_end_matches('*'));
            let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| plan.home.join(rest));
            path.is_absolute() && prefix.starts_with(path)
        })
    };
    lists("denyRead") && !lists("allowRead")
}

fn install_prefix(plan: &mut Plan) -> Result<()> {
    let path = settings_path(plan);
    let settings = plan.json(&path)?;
    settings.require_plain_json()?;
    repository::exclude(plan, &settings)?;
    let ours = plan.shell("tenure");
    let users = plan.json(directory(plan).join("settings.json"))?;
    if [&settings, &users].iter().any(|file| hides(plan, file, Path::new(&ours))) {
        let why = "its sandbox may not read ~/.local/share/tenure, so every command would fail";
        return Err(settings.refusal(&format!("{why}; add that to sandbox.filesystem.allowRead")));
    }
    let present = setting(&settings, PREFIX);
    let is_set_up = present.as_deref().is_some_and(is_ours);
    settings.set(&["env", PREFIX], json!(ours))?;
    if !is_set_up {
        if let Some(replaced) = &present {
            settings.set(&["env", REPLACED], json!(replaced))?;
        }
        let theirs = if present.is_some() { present } else { inherited_prefix(plan)? };
        if let Some(inner) = theirs.filter(|prefix| !prefix.is_empty() && !is_tenure_recipe(prefix)) {
            settings.set(&["env", INNER], json!(inner))?;
        }
    }
    if let Some(inner) = setting(&settings, INNER) {
        plan.note(format!("your shell prefix, {}, still runs, inside each job", Text::from(inner)));
    }
    Ok(())
}

fn install(plan: &mut Plan) -> Result<()> {
    repository::move_to_main_worktree(plan);
    install_prefix(plan)?;
    plan.covers("each command, hook and stdio MCP server is a job, and ends with Claude Code");
    let (list, place) = server_list(plan)?;
    list.require_plain_json()?;
    servers::add_tenure(plan, &list, &place.iter().map(String::as_str).collect::<Vec<_>>(), Shape::AlreadyHeld)?;
    plan.misses("in the sandbox, a command's processes end with its call, and it is not listed");
    plan.misses("what Claude Code starts for itself, such as its sandbox's socat: for that, `tenure run --spare named -- claude`");
    if plan.project.is_none() {
        plan.misses("a project whose own settings have a shell prefix: run `tenure setup claude --project` there");
    }
    Ok(())
}

fn remove(plan: &mut Plan) -> Result<()> {
    repository::move_to_main_worktree(plan);
    repository::stop_excluding(plan)?;
    let settings = plan.json(settings_path(plan))?;
    // A prefix that the user has set since stays.
    if setting(&settings, PREFIX).as_deref().is_some_and(is_ours) {
        match setting(&settings, REPLACED) {
            Some(replaced) => settings.set(&["env", PREFIX], json!(replaced))?,
            None => settings.remove(&["env", PREFIX])?,
        }
    }
    settings.remove(&["env", INNER])?;
    settings.remove(&["env", REPLACED])?;
    let (list, place) = server_list(plan)?;
    servers::remove_all(plan, &list, &place.iter().map(String::as_str).collect::<Vec<_>>(), Shape::AlreadyHeld)
}
