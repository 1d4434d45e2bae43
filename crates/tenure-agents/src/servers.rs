//! An agent's list of MCP servers: putting the wrapper before each, adding tenure's own, and taking both out again.

use std::path::Path;

use serde_json::{Value, json};
use tenure_proto::{Result, Text};

use crate::edit::Document;
use crate::plan::Plan;
use crate::program;

/// The name of tenure's own entry.
const OWN: &str = "tenure";
/// By its path, since an entry may set a `PATH` of its own.
const SH: &str = "/bin/sh";

/// How an entry gives its command line.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// `command` is the program, and `args` the rest.
    CommandAndArgs,
    /// The same, for an agent that puts the wrapper before every server by itself.
    AlreadyHeld,
    /// `command` is the whole list.
    List,
}

struct Entry<'a> {
    document: &'a Document,
    path: Vec<&'a str>,
    shape: Shape,
}

impl<'a> Entry<'a> {
    fn new(document: &'a Document, list: &[&'a str], name: &'a str, shape: Shape) -> Self {
        Self { document, path: [list, &[name]].concat(), shape }
    }

    fn field(&self, name: &'a str) -> Vec<&'a str> {
        [&self.path[..], &[name]].concat()
    }

    /// `None` for a server that is reached over the network, or an entry that its agent would refuse.
    fn argv(&self) -> Option<Vec<String>> {
        let strings = |list: Value| serde_json::from_value::<Vec<String>>(list).ok();
        let command = self.document.get(&self.field("command"))?;
        let argv = match self.shape {
            Shape::List => strings(command)?,
            _ => [strings(json!([command]))?, strings(self.document.get(&self.field("args")).unwrap_or(json!([])))?]
                .concat(),
        };
        argv.first().is_some_and(|program| !program.is_empty()).then_some(argv)
    }

    /// Changes only the front of the line, so that the comments among the user's arguments stay.
    fn write(&self, new: &[String]) -> Result<()> {
        let old = self.argv().unwrap_or_default();
        let (list, old, new) = match self.shape {
            Shape::List => (self.field("command"), &old[..], new),
            _ => {
                self.document.set(&self.field("command"), json!(new[0]))?;
                (self.field("args"), old.get(1..).unwrap_or_default(), &new[1..])
            }
        };
        let kept = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
        let added: Vec<Value> = new[..new.len() - kept].iter().map(|word| json!(word)).collect();
        match self.document.get(&list) {
            Some(_) => self.document.splice(&list, 0..old.len() - kept, added),
            None if added.is_empty() => Ok(()),
            None => self.document.set(&list, Value::Array(added)),
        }
    }
}

/// What goes before a server's command. The portable form names no user's directory, and works without tenure.
fn wrapper(plan: &Plan) -> Vec<String> {
    match plan.is_portable {
        false => [plan.program(), "wrap", plan.agent.name, "server", "--"].map(str::to_owned).into(),
        true => [SH, "-c", &shared_script(plan), "sh"].map(str::to_owned).into(),
    }
}

fn shared_script(plan: &Plan) -> String {
    let (program, agent) = (format!("~/{}", program::IN_HOME), plan.agent.name);
    format!(r#"test -x {program} && exec {program} wrap {agent} server -- "$@"; exec "$@""#)
}

fn without_wrapper<'a>(plan: &Plan, argv: &'a [String]) -> &'a [String] {
    match argv {
        [sh, _, script, _, rest @ ..] if sh == SH && *script == shared_script(plan) && !rest.is_empty() => rest,
        [first, wrap, _, _, _, rest @ ..] if program::is_copy(first) && wrap == "wrap" && !rest.is_empty() => rest,
        _ => argv,
    }
}

/// Finds tenure for its own entry in a shared file.
fn own_script(plan: &Plan) -> String {
    let (program, agent) = (format!("~/{}", program::IN_HOME), plan.agent.name);
    format!(r#"test -x {program} && exec {program} wrap {agent} server -- {program} "$@"; exec tenure "$@""#)
}

/// Whether it is the entry that [`add_tenure`] writes.
fn is_own(plan: &Plan, argv: &[String]) -> bool {
    match argv {
        [first, verb, ..] if program::is_copy(first) => verb == "mcp",
        [_, _, script, ..] => *script == own_script(plan),
        _ => false,
    }
}

fn is_held_by_hand(argv: &[String]) -> bool {
    matches!(argv, [first, verb, ..] if Path::new(first).ends_with("tenure") && verb == "run")
}

/// Puts the wrapper before each stdio server of the list.
pub fn hold_all(plan: &mut Plan, document: &Document, list: &[&str], shape: Shape) -> Result<()> {
    let mut held = Vec::new();
    for name in document.keys(list) {
        let entry = Entry::new(document, list, &name, shape);
        let shown = Text::from(name.as_str()).to_string();
        match entry.argv().as_deref().map(|argv| without_wrapper(plan, argv)) {
            Some(argv) if is_own(plan, argv) => {}
            Some(argv) if is_held_by_hand(argv) => {
                plan.note(format!("the MCP server {shown} has your own `tenure run` before it, and is left so"));
            }
            // OpenCode runs such a server in its own JavaScript runtime, and knows it by that first word.
            Some([first, ..]) if shape == Shape::List && first == plan.agent.name => {
                plan.misses(format!("the MCP server {shown}, which {} runs with its own program", plan.agent.title));
            }
            Some(argv) => {
                entry.write(&[&wrapper(plan), argv].concat())?;
                held.push(shown);
            }
            None if document.get(&entry.field("command")).is_some() => {
                plan.misses(format!("the MCP server {shown}, whose command and arguments are not all strings"));
            }
            None => {}
        }
    }
    if !held.is_empty() {
        plan.covers(format!("these MCP servers are jobs, and end with {}: {}", plan.agent.title, held.join(", ")));
    }
    Ok(())
}

/// Adds `tenure mcp` under the name `tenure`. False if the user has a server of that name, which stays as it is.
pub fn add_tenure(plan: &mut Plan, document: &Document, list: &[&str], shape: Shape) -> Result<bool> {
    let entry = Entry::new(document, list, OWN, shape);
    let present = entry.argv().unwrap_or_default();
    if document.get(&entry.path).is_some() && !is_own(plan, without_wrapper(plan, &present)) {
        let advice =
            if plan.allow_start { ": give it --allow-start yourself, or remove it and run this again" } else { "" };
        plan.note(format!("you already have an MCP server named tenure, so none is added{advice}"));
        return Ok(false);
    }
    let is_shared = plan.project.is_some() && shape != Shape::AlreadyHeld;
    let mut argv = match shape {
        Shape::AlreadyHeld => vec![plan.program().to_owned()],
        _ if plan.is_portable => [SH, "-c", &own_script(plan), "sh"].map(str::to_owned).into(),
        _ => [wrapper(plan), vec![plan.program().to_owned()]].concat(),
    };
    argv.push("mcp".to_owned());
    // Flags stay, whoever added them: running setup again after an upgrade must not take one away.
    argv.extend(present.iter().skip_while(|word| *word != "mcp").skip(1).cloned());
    let had_start = present.iter().any(|word| word == "--allow-start");
    if plan.allow_start && !had_start {
        // The wrapper's job then decides: what has a name stays, and the rest ends with the agent.
        argv.extend(["--allow-start", "--owner", "none"].map(str::to_owned));
    }
    let allows_start = plan.allow_start || had_start;
    entry.write(&argv)?;
    plan.covers(match allows_start {
        true => "the agent has tenure's tools, and with them can start commands outside its sandbox (--allow-start)",
        false => "the agent has tenure's tools, to list, read and stop jobs",
    });
    if allows_start && is_shared {
        plan.note("this file is the project's, so whoever shares it gets --allow-start too");
    }
    Ok(true)
}

/// Undoes [`hold_all`] and [`add_tenure`].
pub fn remove_all(plan: &mut Plan, document: &Document, list: &[&str], shape: Shape) -> Result<()> {
    for name in document.keys(list) {
        let entry = Entry::new(document, list, &name, shape);
        let Some(argv) = entry.argv() else { continue };
        match without_wrapper(plan, &argv) {
            plain if name == OWN && is_own(plan, plain) => document.remove(&entry.path)?,
            plain if plain.len() < argv.len() => entry.write(plain)?,
            _ => {}
        }
    }
    Ok(())
}
