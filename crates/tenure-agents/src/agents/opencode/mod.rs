//! OpenCode. It runs each command with its `shell` setting, after the permission check.

mod shell;

use std::path::PathBuf;

use serde_json::{Value, json};
use tenure_proto::{Result, Text};

use self::shell::Choice;
use super::Agent;
use crate::edit::{Document, Ledger};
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

/// How the user's own rules bear on tenure's tools. The last rule that matches counts, so one more would undo them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rules {
    Silent,
    /// The pattern of one that may be for some of the tools, and leaves the others to run unasked.
    ForSome(String),
    ForAll,
}

fn rules(file: &Document, is_inherited: bool) -> Rules {
    let judge = |(pattern, action): (&String, &Value)| {
        // A teammate does not have the user's file.
        let is_unshared = is_inherited && pattern == OWN_RULE[1] && action == "ask";
        let is_lenient = action == "allow" || action == true;
        let (start, rest) = pattern.split_at(pattern.find(['*', '?']).unwrap_or(pattern.len()));
        let is_wider = !rest.is_empty() && "tenure_".starts_with(start);
        if is_unshared || !(pattern.starts_with("tenure_") || (is_wider && !is_lenient)) {
            Rules::Silent
        } else if is_wider && matches!(rest, "*" | "*_*") {
            Rules::ForAll
        } else {
            Rules::ForSome(pattern.clone())
        }
    };
    // One action in place of a table is for every tool.
    let of_list = |list: Value| list.as_object().map_or(Some(Rules::ForAll), |list| list.iter().map(judge).max());
    ["permission", "tools"].iter().filter_map(|key| of_list(file.get(&[key])?)).max().unwrap_or(Rules::Silent)
}

fn install_tools(plan: &mut Plan, files: &Files, inherited: Option<&Files>) -> Result<()> {
    if files.find(&["mcp", "servers", "tenure"]).is_some() {
        plan.note("you already have an MCP server named tenure, so none is added");
        return Ok(());
    }
    // The first file that has it is the whole entry: a later one may only switch it off.
    let file = files.all.iter().find(|file| file.get(OWN_SERVER).is_some()).unwrap_or(&files.main);
    let users = inherited.iter().flat_map(|files| &files.all).map(|file| rules(file, true));
    let rules = files.all.iter().map(|file| rules(file, false)).chain(users).max().unwrap_or(Rules::Silent);
    if let Rules::ForSome(pattern) = &rules
        && (file.get(OWN_SERVER).is_none() || plan.allow_start)
    {
        let advice = "put \"tenure_*\": \"ask\" before it in permission, and run this again";
        let pattern = Text::from(pattern.as_str());
        plan.misses(format!("tenure's tools, as a rule to ask for them could override your rule {pattern}: {advice}"));
        return Ok(());
    }
    if !servers::add_tenure(plan, file, SERVERS, Shape::List)? {
        return Ok(());
    }
    file.set(&["mcp", "tenure", "type"], json!("local"))?;
    // With no rule, OpenCode calls an MCP tool unasked, and `start` would get round the rules for commands.
    if rules == Rules::Silent {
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
    let ledger = Ledger::read(&plan.ledger_path()).ok().flatten().unwrap_or_default();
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
        let is_users = ledger.was_there(&file, OWN_RULE) || file.get(OWN_RULE) != Some(json!("ask"));
        if had_server && file.get(OWN_SERVER).is_none() && !is_users {
            file.remove(OWN_RULE)?;
        }
    }
    Ok(())
}
