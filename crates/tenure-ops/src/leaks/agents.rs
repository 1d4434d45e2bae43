//! Recognising a coding agent's process, and the variables that it passes to what it starts.

use std::path::Path;

use tenure_os::surroundings::Environment;
use tenure_proto::{Pid, Text};

use super::wanted::programs;

/// What an agent left in a process.
#[derive(Clone, PartialEq, Eq)]
pub struct Trace {
    pub agent: &'static str,
    /// The agent's, which may be another process's by now.
    pub pid: Option<Pid>,
    /// Only ever compared.
    conversation: Option<String>,
}

/// The agent that this process is, if it is one.
pub fn agent_named(name: &Text, argv: &[Text]) -> Option<&'static str> {
    programs(name, argv).find_map(|path| {
        let (directory, file) = path.rsplit_once('/').unwrap_or(("", path));
        match file {
            "claude" | "claude.exe" => Some("claude"),
            _ if directory.ends_with("/claude/versions") => Some("claude"),
            "cli.js" if directory.contains("/@anthropic-ai/claude-") => Some("claude"),
            "codex" | "codex.js" | "codex-acp" | "codex-app-server" | "codex-exec" => Some("codex"),
            _ if file.starts_with("codex-x86_64") || file.starts_with("codex-aarch64") => Some("codex"),
            "gemini" | "gemini.js" => Some("gemini"),
            "index.js" if directory.contains("/@google/gemini-cli/") => Some("gemini"),
            "opencode" | ".opencode" | "opencode.exe" => Some("opencode"),
            _ => None,
        }
    })
}

/// Several, if one agent ran another.
pub fn traces(environment: &Environment) -> Vec<Trace> {
    let text = |name| str::from_utf8(environment.get(name)?).ok();
    let trace = |agent, signs: &[&str], pid: Option<&str>, conversation: Option<&str>| {
        signs.iter().any(|name| environment.get(name).is_some()).then(|| Trace {
            agent,
            pid: pid.and_then(|pid| pid.parse().ok()),
            conversation: conversation.map(str::to_owned),
        })
    };
    // Claude Code gives its pid to commands. An MCP server has only the socket that is named after it, so a pid there
    // is that of an outer agent.
    let socket = text("CLAUDE_CODE_MESSAGING_SOCKET").and_then(|path| path.rsplit('/').next()?.strip_suffix(".sock"));
    let (socket, pid) = (socket.filter(|name| name.parse::<Pid>().is_ok()), text("CLAUDE_PID"));
    // Its editor extensions give `CLAUDECODE` to the user's own terminals too.
    let is_editors = text("CLAUDE_CODE_SSE_PORT").is_some() && text("CLAUDE_CODE_ENTRYPOINT").is_none();
    let claude = |pid| trace("claude", &["CLAUDECODE", "CLAUDE_PID"], pid, text("CLAUDE_CODE_SESSION_ID"));
    let all = [
        claude(socket.or(pid)).filter(|_| !is_editors),
        claude(pid).filter(|_| pid.is_some()),
        trace("codex", &["CODEX_THREAD_ID", "CODEX_SANDBOX"], None, text("CODEX_THREAD_ID")),
        trace("gemini", &["GEMINI_CLI"], None, None),
        trace("opencode", &["OPENCODE", "OPENCODE_PID"], text("OPENCODE_PID"), None),
    ];
    all.into_iter().flatten().collect()
}

/// Claude Code sends a command's output to `claude-UID/PROJECT/CONVERSATION/tasks/ID.output`.
pub fn trace_in_output(output: &Path) -> Option<Trace> {
    let parts: Vec<&str> = output.to_str()?.trim_end_matches(" (deleted)").rsplit('/').collect();
    let [file, "tasks", _, _, top, ..] = parts[..] else { return None };
    let is_claudes = file.ends_with(".output") && top.starts_with("claude-");
    is_claudes.then_some(Trace { agent: "claude", pid: None, conversation: None })
}

/// Whether some agent left its sign, perhaps one whose process we would not know.
pub fn has_any_sign(environment: &Environment) -> bool {
    ["AI_AGENT", "AGENT", "CURSOR_AGENT"].iter().any(|name| environment.get(name).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_known_by_its_program_and_not_by_its_arguments() {
        for (name, line, expected) in [
            ("claude", "claude -p go", Some("claude")),
            ("2.1.3", "/home/a/.local/share/claude/versions/2.1.3", Some("claude")),
            ("node", "node /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js", Some("claude")),
            ("MainThread", "node /usr/bin/codex exec", Some("codex")),
            ("node", "/usr/bin/node --max-old-space-size=8192 /usr/bin/gemini", Some("gemini")),
            (".opencode", "/x/opencode-ai/bin/.opencode run", Some("opencode")),
            ("codex-acp", "/x/zed/external_agents/codex/codex-acp", Some("codex")),
            ("less", "less claude", None),
            ("node", "node server.js codex", None),
            ("node", "node /home/claude/codex/server.js", None),
        ] {
            let argv: Vec<Text> = line.split(' ').map(Text::from).collect();
            assert_eq!(agent_named(&name.into(), &argv), expected, "{line}");
        }
    }
}
