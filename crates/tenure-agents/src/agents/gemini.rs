//! Gemini CLI. Only its MCP servers can be made jobs. It has no setting for the shell. A hook could wrap a command, but
//! the permission rules are checked after the hook, so none of them would match any more.

use serde_json::{Value, json};
use tenure_proto::Result;

use super::Agent;
use crate::edit::Document;
use crate::plan::{Plan, variable};
use crate::servers::{self, Shape};

pub const AGENT: Agent =
    Agent { name: "gemini", title: "Gemini CLI", conversation: "", install, remove, as_shell: None };

const SERVERS: &[&str] = &["mcpServers"];

fn settings(plan: &mut Plan) -> Result<Document> {
    let parent = plan.project.clone().or_else(|| variable("GEMINI_CLI_HOME").map(Into::into));
    plan.json(parent.unwrap_or_else(|| plan.home.clone()).join(".gemini/settings.json"))
}

fn install(plan: &mut Plan) -> Result<()> {
    // `gemini --sandbox` starts the servers in a container, from the same settings.
    plan.is_portable = true;
    let settings = settings(plan)?;
    servers::hold_all(plan, &settings, SERVERS, Shape::CommandAndArgs)?;
    let is_left_out = |names: &Value| names.as_array().is_some_and(|names| !names.contains(&json!("tenure")));
    if servers::add_tenure(plan, &settings, SERVERS, Shape::CommandAndArgs)?
        && settings.get(&["mcp", "allowed"]).as_ref().is_some_and(is_left_out)
    {
        plan.note("mcp.allowed does not list tenure, so Gemini CLI does not offer its tools until you add it");
    }
    plan.misses("commands, which Gemini CLI's permission rules would not match once wrapped: start it with `tenure run --spare named -- gemini`");
    plan.misses(
        "MCP servers of extensions and of other files, and those that you add later: run setup again for those",
    );
    plan.misses("in the container of `gemini --sandbox`, servers run without tenure, and its tools are missing");
    if plan.project.is_some() {
        plan.note("Gemini CLI reads a project's settings only once you trust the folder");
    }
    Ok(())
}

fn remove(plan: &mut Plan) -> Result<()> {
    let settings = settings(plan)?;
    servers::remove_all(plan, &settings, SERVERS, Shape::CommandAndArgs)
}
