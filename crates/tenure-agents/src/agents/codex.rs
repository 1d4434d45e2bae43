//! Codex. Only its MCP servers can be made jobs: it has no shell prefix, and a hook cannot rewrite a command without
//! also approving it.

use serde_json::{Value, json};
use tenure_proto::Result;

use super::Agent;
use crate::edit::Document;
use crate::plan::{Plan, variable};
use crate::servers::{self, Shape};

pub const AGENT: Agent =
    Agent { name: "codex", title: "Codex", conversation: "CODEX_SESSION_ID", install, remove, as_shell: None };

const SERVERS: &[&str] = &["mcp_servers"];

fn config(plan: &mut Plan) -> Result<Document> {
    let directory = match &plan.project {
        Some(project) => project.join(".codex"),
        None => variable("CODEX_HOME").map_or_else(|| plan.home.join(".codex"), Into::into),
    };
    plan.toml(directory.join("config.toml"))
}

fn install(plan: &mut Plan) -> Result<()> {
    let config = config(plan)?;
    servers::hold_all(plan, &config, SERVERS, Shape::CommandAndArgs)?;
    // Codex gives a server only a few variables, and those that this list names.
    let passed = ["mcp_servers", "tenure", "env_vars"];
    if servers::add_tenure(plan, &config, SERVERS, Shape::CommandAndArgs)? && config.get(&passed).is_none() {
        config.set(&passed, json!(["TENURE_HOME", "TENURE_WORKSPACE"]))?;
    }
    plan.misses("commands, since a hook that made them jobs would skip your approval. To end what they leave, start Codex with `tenure run --spare named -- codex --no-daemon`");
    plan.misses("MCP servers of plugins and of other files, and those that you add later: run setup again for those");
    if plan.project.is_some() {
        plan.note("Codex reads a project's settings only once you trust the project");
    }
    let passes_home = |name: &String| {
        let listed = config.get(&["mcp_servers", name, "env_vars"]);
        listed.as_ref().and_then(Value::as_array).is_some_and(|names| names.contains(&json!("TENURE_HOME")))
    };
    if variable("TENURE_HOME").is_some() && !config.keys(SERVERS).iter().all(passes_home) {
        plan.note("Codex hides TENURE_HOME from a server, so `tenure ls` lists it only if its env_vars has that name");
    }
    Ok(())
}

fn remove(plan: &mut Plan) -> Result<()> {
    let config = config(plan)?;
    servers::remove_all(plan, &config, SERVERS, Shape::CommandAndArgs)
}
