//! OpenCode. It runs each command with its `shell` setting, after the permission check.

mod shell;

use std::path::PathBuf;

use serde_json::{Value, json};
use tenure_proto::{Result, Text};

use self::shell::Choice;
use super::Agent;
use crate::edit::Document;
use crate::plan::{Plan, variable};
use crate::servers::{self, Shape};

pub const AGENT: Agent =
    Agent { name: "opencode", title: "OpenCode", conversation: "", install, remove, as_shell: Some(shell::call) };

const SHELL: &[&str] = &["shell"];
const SERVERS: &[&str] = &["mcp"];
/// The newer place for them.
const NESTED_SERVERS: &[&str] = &["mcp", "servers"];
const OWN_SERVER: &[&str] = &["mcp", "tenure"];
const OWN_RULE: &[&str] = &["permission", "tenure_*"];

/// The files of a user or of a project, which OpenCode merges.
struct Files {
    /// A later one overrides an earlier one.
    all: Vec<Document>,
    /// Where a new setting goes.
    main: Document,
}

impl Files {
    fn open(plan: &mut Plan, project: Option<PathBuf>) -> Result<Self> {
        let root = project.clone().unwrap_or_else(|| plan.home.clone());
        let directory = project.clone().unwrap_or_else(|| {
            variable("XDG_CONFIG_HOME").map_or_else(|| root.join(".config"), PathBuf::from).join("opencode")
        });
        let names = ["opencode.json", "opencode.jsonc"];
        let oldest = project.is_none().then(|| directory.join("config.json"));
        let usual: Vec<PathBuf> = oldest.into_iter().chain(names.map(|name| directory.join(name))).collect();
        let main = usual.iter().rfind(|path| path.exists()).cloned().unwrap_or_else(|| directory.join(names[0]));
        let paths = usual.into_iter().chain(names.map(|name| root.join(".opencode").join(name)));
        Ok(Self { all: paths.map(|path| plan.json(path)).collect::<Result<_>>()?, main: plan.json(main)? })
    }

    /// The file whose value counts, and that value.
    fn find(&self, path: &[&str]) -> Option<(&Document, Value)> {
        self.all.iter().rev().find_map(|file| Some((file, file.get(path)?)))
    }

    fn place_for(&self, path: &[&str]) -> &Document {
        self.find(path).map_or(&self.main, |(file, _)| file)
    }
}

fn install_shell(plan: &mut Plan, files: &Files, inherited: Option<&Files>) -> Result<()> {
    let setting = |files: &Files| files.find(SHELL).map(|(_, value)| value.as_str().map(str::to_owned));
    let choice = match (setting(files), inherited.and_then(setting).flatten()) {
        (Some(None), _) => return Err(files.place_for(SHELL).refusal("its shell is not a string")),
        (Some(Some(present)), _) => Choice::of_link(&present).unwrap_or(Choice::Replaced(present)),
        (None, None) => Choice::Default,
        (None, Some(users)) => match Choice::of_link(&users).unwrap_or(Choice::Replaced(users)) {
            Choice::Replaced(value) | Choice::Inherited(value) => Choice::Inherited(value),
            Choice::Default => Choice::Default,
        },
    };
    // A link keeps its name, or the settings would seem out of date from under another login shell.
    let present = setting(files).flatten().filter(|present| Choice::of_link(present).is_some());
    let name = present.as_deref().and_then(|link| link.rsplit('/').next());
    let Some(link) = choice.link(name) else {
        plan.misses(
            "commands, as the shell setting is too long or has a {variable} in it: write the shell's path there",
        );
        return Ok(());
    };
    let mut link = plan.shell(&link);
    if plan.project.is_some() {
        link = link.replacen(plan.home.to_string_lossy().trim_end_matches('/'), "{env:HOME}", 1);
        plan.note("for a teammate who has not run this, OpenCode finds no such shell, and runs commands with bash");
    } else {
        plan.misses("commands in a project that sets its own shell: run `tenure setup opencode --project` there");
    }
    files.place_for(SHELL).set(SHELL, json!(link))?;
    plan.covers("each command is a job, and ends with OpenCode");
    if let Some(refused) = choice.refused_shell() {
        plan.note(format!(
            "OpenCode's commands run in bash, not {}, and now so do those typed after `!`",
            Text::from(refused)
        ));
    }
    Ok(())
}

/// Whether the user's own rules speak for tenure's tools. The last rule that matches counts, so one more would undo them.
fn has_rule(file: &Document, is_inherited: bool) -> bool {
    let speaks = |(pattern, action): (&String, &Value)| {
        let is_own = pattern == OWN_RULE[1] && action == "ask";
        let is_lenient = action == "allow" || action == true;
        let start = pattern.split(['*', '?']).next().unwrap_or_default();
        let is_wider = start.len() < pattern.len() && "tenure_".starts_with(start);
        // A teammate does not have the user's file.
        !(is_own && is_inherited) && (pattern.starts_with("tenure_") || (is_wider && !is_lenient))
    };
    // One action in place of a table is for every tool.
    let mut lists = ["permission", "tools"].iter().filter_map(|key| file.get(&[key]));
    lists.any(|rules| rules.as_object().is_none_or(|rules| rules.iter().any(speaks)))
}

fn install_tools(plan: &mut Plan, files: &Files, inherited: Option<&Files>) -> Result<()> {
    if files.find(&["mcp", "servers", "tenure"]).is_some() {
        plan.note("you already have an MCP server named tenure, so none is added");
        return Ok(());
    }
    // The first file that has it is the whole entry: a later one may only switch it off.
    let file = files.all.iter().find(|file| file.get(OWN_SERVER).is_some()).unwrap_or(&files.main);
    if !servers::add_tenure(plan, file, SERVERS, Shape::List)? {
        return Ok(());
    }
    file.set(&["mcp", "tenure", "type"], json!("local"))?;
    // With no rule, OpenCode calls an MCP tool unasked, and `start` would get round the rules for commands.
    let mut users = inherited.iter().flat_map(|files| &files.all);
    if !files.all.iter().any(|file| has_rule(file, false)) && !users.any(|file| has_rule(file, true)) {
        file.set(OWN_RULE, json!("ask"))?;
    }
    plan.note(match files.find(OWN_RULE) {
        Some((_, action)) if action == "ask" => {
            "OpenCode asks before it uses tenure's tools: see permission.\"tenure_*\""
        }
        _ => "your own permission rules decide whether OpenCode asks before it uses tenure's tools",
    });
    Ok(())
}

fn install(plan: &mut Plan) -> Result<()> {
    let files = Files::open(plan, plan.project.clone())?;
    let inherited = if plan.project.is_some() { Some(Files::open(plan, None)?) } else { None };
    install_shell(plan, &files, inherited.as_ref())?;
    for file in &files.all {
        servers::hold_all(plan, file, SERVERS, Shape::List)?;
        servers::hold_all(plan, file, NESTED_SERVERS, Shape::List)?;
    }
    install_tools(plan, &files, inherited.as_ref())?;
    plan.misses("MCP servers of plugins and of other files, and those that you add later: run setup again for those");
    plan.misses("language servers, formatters and what plugins start: for those, start it with `tenure run --spare named -- opencode`");
    for name in ["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT"] {
        if variable(name).is_some() {
            plan.misses(format!("the settings that {name} gives, which are not edited and can override these"));
        }
    }
    Ok(())
}

fn remove(plan: &mut Plan) -> Result<()> {
    for file in Files::open(plan, plan.project.clone())?.all {
        // A shell that the user has set since stays.
        match file.get(SHELL).as_ref().and_then(Value::as_str).and_then(Choice::of_link) {
            Some(Choice::Replaced(before)) => file.set(SHELL, json!(before))?,
            Some(Choice::Default | Choice::Inherited(_)) => file.remove(SHELL)?,
            None => {}
        }
        let had_server = file.get(OWN_SERVER).is_some();
        servers::remove_all(plan, &file, SERVERS, Shape::List)?;
        servers::remove_all(plan, &file, NESTED_SERVERS, Shape::List)?;
        if had_server && file.get(OWN_SERVER).is_none() && file.get(OWN_RULE) == Some(json!("ask")) {
            file.remove(OWN_RULE)?;
        }
    }
    Ok(())
}
