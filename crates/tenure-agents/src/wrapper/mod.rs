//! The wrapper: what an agent runs in place of a command or an MCP server. It runs the command as a job. If no job can
//! be made, it executes the command directly.
//!
//! Users' settings hold `tenure wrap AGENT ROLE [FLAG VALUE]... -- ARGV...`, so that form can never change. The wrapper
//! delays every command, so it uses no clap and reads no settings.

mod words;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use tenure_keeper::{Ending, Options, Prepared, admit_without_job, front};
use tenure_ops::front::finish;
use tenure_os::{SignalState, me, now, portable, procfs};
use tenure_proto::{AgentJob, AgentRole, Code, Error, Label, Leftovers, Owner, Pid, Span, Spare, Spec, Text};
pub(crate) use words::words;

use crate::agents::{self, Agent};
use crate::plan::variable;
use crate::program;

/// How long a start waits for a stop that covers it. An ordinary one is over by then.
const BARRIER_PATIENCE: Duration = Duration::from_secs(10);
/// Clients send KILL 2 s after they ask a server to go.
const SERVER_GRACE: Span = Span(Duration::from_millis(1500));

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Command,
    /// A command that no stop may refuse: a hook that fails to run lets through what it was to forbid.
    Hook,
    Server,
}

pub(crate) struct Call {
    pub role: Role,
    pub argv: Vec<Text>,
    /// What to show in place of `argv`.
    pub meant: Option<Text>,
    /// The agent's own process, where that is not the parent.
    pub owner: Option<Pid>,
    /// Where it is not in the agent's variable.
    pub conversation: Option<Text>,
}

impl Call {
    pub fn new(role: Role, argv: Vec<Text>) -> Self {
        Self { role, argv, meant: None, owner: None, conversation: None }
    }
}

/// Returns only if these are not the wrapper's arguments.
#[inline]
pub fn intercept(arguments: &[OsString]) {
    let Some((own_name, rest)) = arguments.split_first() else { return };
    if let Some(agent) = program::shell_of(own_name.as_encoded_bytes()) {
        as_shell(agent, rest);
    } else if rest.first().is_some_and(|verb| verb == "wrap") {
        wrap(&rest[1..]);
    }
}

#[inline(never)]
fn as_shell(agent: &[u8], arguments: &[OsString]) {
    if let Some(agent) = agents::named(agent)
        && let Some(understand) = agent.as_shell
    {
        hold(agent, understand(arguments));
    }
}

#[inline(never)]
fn wrap(arguments: &[OsString]) -> ! {
    let usage = "expected `wrap AGENT command|server -- COMMAND...`, as `tenure setup` writes it";
    match parse(arguments) {
        Some((agent, call)) => hold(agent, call),
        None => finish(&Error::usage(usage).into()),
    }
}

fn parse(arguments: &[OsString]) -> Option<(&'static Agent, Call)> {
    let (agent, role) = (agents::named(arguments.first()?.as_encoded_bytes())?, arguments.get(1)?.to_str()?);
    let role = [("command", Role::Command), ("server", Role::Server)].into_iter().find(|(name, _)| *name == role)?.1;
    let mut call = Call::new(role, Vec::new());
    let mut rest = arguments[2..].iter();
    loop {
        match rest.next()?.to_str()? {
            "--" => break,
            "--conversation" => call.conversation = Some(rest.next()?.clone().into()),
            "--meant" => call.meant = Some(rest.next()?.clone().into()),
            "--owner" => call.owner = Some(rest.next()?.to_str()?.parse().ok()?),
            _ => return None,
        }
    }
    call.argv = rest.cloned().map(Text::from).collect();
    (!call.argv.is_empty()).then_some((agent, call))
}

fn spec(agent: &Agent, call: &Call) -> Spec {
    let conversation = call.conversation.clone().or_else(|| variable(agent.conversation).map(Text::from));
    let conversation =
        conversation.and_then(|id| Some(format!("{}={}", Label::CONVERSATION, id.as_os_str().to_str()?)));
    let labels = [Some(format!("{}={}", Label::AGENT, agent.name)), conversation].into_iter().flatten();
    let owner = call.owner.or_else(me::parent);
    let workspace = variable("TENURE_WORKSPACE");
    let is_server = call.role == Role::Server;
    Spec {
        argv: call.argv.clone(),
        label: labels.filter(|label| label.parse::<Label>().is_ok()).map(Text::from).collect(),
        agent: Some(Box::new(AgentJob {
            name: agent.name.to_owned(),
            role: if is_server { AgentRole::McpServer } else { AgentRole::Command },
            command: call.meant.clone(),
            process: owner.and_then(|pid| procfs::stat(pid).ok()).map(|process| process.identity()),
        })),
        owner: vec![call.owner.map_or(Owner::Parent, Owner::Pid)],
        // A job would otherwise drop it, if it names a directory.
        env: workspace
            .map(|value| Text::from_bytes([b"TENURE_WORKSPACE=", value.as_encoded_bytes()].concat()))
            .into_iter()
            .collect(),
        best_effort: true,
        spare: vec![Spare::Named],
        leftovers: (!is_server).then_some(Leftovers::Keep),
        // Or a client's signal to the process group would reach the server twice.
        new_session: is_server,
        grace: is_server.then_some(SERVER_GRACE),
        ..Spec::default()
    }
}

fn hold(agent: &Agent, call: Call) -> ! {
    let mut deadline = None;
    let prepared = loop {
        let barrier = |error| admit_without_job(&spec(agent, &call), &Options::default()).err().unwrap_or(error);
        match Prepared::new(spec(agent, &call), Options::default()).map_err(barrier) {
            Ok(prepared) => break prepared,
            // This is no failure to hold the command: tenure has been told not to let it start.
            Err(error) if error.code == Code::Stopping && call.role != Role::Hook => {
                if now() >= *deadline.get_or_insert_with(|| now() + BARRIER_PATIENCE) {
                    finish(&error.into());
                }
                std::thread::sleep(Duration::from_millis(50));
            }
            Err(_) => become_command(&call.argv, Command::new(call.argv[0].as_os_str())),
        }
    };
    match front::run_or_hand_back(prepared) {
        Ok(ending) => finish(&ending),
        Err([stdin, stdout]) => {
            let mut command = Command::new(call.argv[0].as_os_str());
            if let Some(stdin) = stdin {
                command.stdin(stdin);
            }
            if let Some(stdout) = stdout {
                command.stdout(stdout);
            }
            become_command(&call.argv, command)
        }
    }
}

pub(crate) fn become_command(argv: &[Text], mut command: Command) -> ! {
    // A start that failed half way may have left every signal blocked.
    SignalState::defaults().restore();
    let cause = portable::become_command(command.args(argv[1..].iter().map(Text::as_os_str)));
    let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::NotExecutable };
    finish(&Ending::from(Error::io(code, &format!("cannot run {}", argv[0]), &cause)))
}
