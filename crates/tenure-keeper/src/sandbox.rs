//! Recognising a PID namespace that was made for one command, as an agent's sandbox is for one tool call.
//!
//! Nothing marks such a namespace, and a container looks much the same. So this only recognises a few known sandboxes.
//! The answer is used to give advice, or to say that a result is uncertain. It never leads to a signal.

use tenure_os::procfs::{self, Stat};
use tenure_os::{me, namespaces};
use tenure_proto::{Pid, Text};

use crate::role;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sandbox {
    ClaudeCode,
    Codex,
    Other,
}

impl Sandbox {
    /// The one that this process is in.
    pub fn around() -> Option<Self> {
        if namespaces::is_outermost() {
            return None;
        }
        if me::pid() == 1 {
            return Some(Self::Other);
        }
        // PID 1 is left out, since a sandbox may hide it.
        let mut between = procfs::ancestors();
        between.retain(|ancestor| ancestor.pid != 1);
        // A command that was exec'd into a container does not descend from its PID 1.
        if between.last().map(|top| top.parent).or_else(me::parent) != Some(1) {
            return None;
        }
        let arguments = procfs::stat(1).map(|init| procfs::argv(&init)).unwrap_or_default();
        if is_program(&arguments, "codex-linux-sandbox") {
            return Some(Self::Codex);
        }
        // Claude Code itself may run in that runtime, and the namespace then lasts as long as it does.
        if std::env::var_os("SANDBOX_RUNTIME").is_some()
            && let Some(claude) = std::env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse::<Pid>().ok())
            && between.iter().filter(|ancestor| ancestor.pid == claude).all(runs_one_command)
        {
            return Some(Self::ClaudeCode);
        }
        let dies_with_command =
            is_program(&arguments, "bwrap") && arguments.iter().any(|word| word.as_bytes() == b"--die-with-parent");
        (dies_with_command && between.iter().all(runs_one_command)).then_some(Self::Other)
    }

    /// What becomes of a background job here, and how to have one that lasts.
    pub fn advice(self) -> &'static str {
        match self {
            Self::ClaudeCode => {
                "Claude Code's sandbox kills a job when this tool call ends; for one that lasts, call `tenure run` with \
                 run_in_background, or use the `start` tool of `tenure mcp --allow-start`; a sandboxed command can reach \
                 only a server of its own call"
            }
            Self::Codex => {
                "Codex's sandbox kills a job when this tool call ends; for one that lasts, use the `start` tool of \
                 `tenure mcp --allow-start`, and turn on network_access so that commands can reach it"
            }
            Self::Other => {
                "this PID namespace ends with the command that it was made for, and the job ends with it; for one that \
                 lasts, start it outside, or keep the namespace open with `tenure wait`"
            }
        }
    }
}

fn is_program(arguments: &[Text], name: &str) -> bool {
    arguments.first().and_then(|program| program.as_path().file_name()).is_some_and(|found| found == name)
}

/// A shell that was given its command, or a process of tenure's.
fn runs_one_command(process: &Stat) -> bool {
    let arguments = procfs::argv(process);
    let is_shell = ["sh", "bash", "dash", "zsh"].iter().any(|shell| is_program(&arguments, shell));
    let has_command = arguments.get(1).is_some_and(|flags| matches!(flags.as_bytes(), b"-c" | b"-lc"));
    (is_shell && has_command) || role::is_tenure(&process.name)
}
