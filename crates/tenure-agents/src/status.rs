//! Which agents are set up, and whether each setup still works.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::Serialize;
use tenure_os::now;
use tenure_proto::answer::Finding;
use tenure_proto::{Result, Text};

use crate::agents::{self, Agent};
use crate::plan::{Plan, project_root};
use crate::program;

const TRIAL_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, Serialize)]
pub struct Overview {
    pub agents: Vec<AgentStatus>,
}

#[derive(Debug, Serialize)]
pub struct AgentStatus {
    pub agent: &'static str,
    /// Where it is on the `PATH`.
    pub installed: Option<Text>,
    /// For the user, and for the project around the working directory.
    pub setups: Vec<Installation>,
    /// Why some settings could not be read.
    pub errors: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Installation {
    pub project: Option<Text>,
    /// Why `setup` should be run again.
    pub problem: Option<String>,
}

pub fn overview() -> Result<Overview> {
    Ok(Overview { agents: agents::ALL.iter().map(status).collect::<Result<_>>()? })
}

fn status(agent: &'static Agent) -> Result<AgentStatus> {
    let installed = program::find(agent.name).map(Text::from);
    let mut status = AgentStatus { agent: agent.name, installed, setups: Vec::new(), errors: Vec::new() };
    let for_project = project_root().and_then(|root| Plan::new(agent, Some(root), false));
    for mut removal in [Plan::new(agent, None, false)?].into_iter().chain(for_project) {
        match (agent.remove)(&mut removal) {
            Err(error) if status.errors.contains(&error.message) => {}
            Err(error) => status.errors.push(error.message),
            Ok(()) if removal.changed().next().is_none() => {}
            Ok(()) => {
                let problem = problem(agent, removal.project.clone()).unwrap_or_else(|error| Some(error.message));
                status.setups.push(Installation { project: removal.project.map(Text::from), problem });
            }
        }
    }
    Ok(status)
}

fn problem(agent: &'static Agent, project: Option<PathBuf>) -> Result<Option<String>> {
    let mut plan = Plan::new(agent, project, false)?;
    (agent.install)(&mut plan)?;
    let copy = Path::new(plan.program());
    let mut programs = [copy].into_iter().chain(plan.shells.iter().map(PathBuf::as_path));
    Ok(if let Some(missing) = programs.find(|path| !path.exists()) {
        Some(format!("{} is missing", Text::from(missing)))
    } else if let Some(document) = plan.changed().next() {
        Some(format!("{} has changed, and not all of it is covered", Text::from(document.path())))
    } else {
        (!program::is_current(copy)).then(|| format!("{} is not this version of tenure", Text::from(copy)))
    })
}

/// Runs a command as the agent would, and sees whether it was held.
fn trial(agent: &'static Agent) -> Result<(), String> {
    let plan = Plan::new(agent, None, false).map_err(|error| error.message)?;
    let mut command = Command::new(plan.program());
    command
        .args(["wrap", agent.name, "command", "--", "/bin/sh", "-c", r#"test -n "$TENURE_JOB""#])
        .env_remove("TENURE_JOB");
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut child = child.map_err(|error| format!("the wrapper cannot be run: {error}"))?;
    let deadline = now() + TRIAL_PATIENCE;
    while now() < deadline {
        match child.try_wait() {
            Ok(None) => std::thread::sleep(Duration::from_millis(5)),
            Ok(Some(status)) if status.success() => return Ok(()),
            _ => return Err("the wrapper could not run a test command as a job".to_owned()),
        }
    }
    let _ = child.kill().and_then(|()| child.wait());
    Err("the wrapper did not answer".to_owned())
}

/// For `doctor`: one for each setup, and none for an agent that has none.
pub fn findings() -> Vec<Finding> {
    let mut findings = Vec::new();
    for (agent, status) in agents::ALL.iter().filter_map(|agent| Some((agent, status(agent).ok()?))) {
        let finding = |detail: String, advice: Option<String>| Finding {
            name: agent.name.to_owned(),
            ok: advice.is_none(),
            detail,
            advice,
        };
        for Installation { project, problem } in status.setups {
            let (whom, flag) = if project.is_some() { ("this project", " --project") } else { ("you", "") };
            findings.push(
                match problem.map_or_else(|| trial(agent).map_err(|why| (why, false)), |why| Err((why, true))) {
                    Ok(()) => {
                        finding(format!("{} is set up for {whom}, and its wrapper made a job", agent.title), None)
                    }
                    Err((why, true)) => finding(why, Some(format!("run `tenure setup {}{flag}` again", agent.name))),
                    Err((why, false)) => finding(why, Some("see what else is missing above".to_owned())),
                },
            );
        }
        findings.extend(status.errors.into_iter().map(|why| finding(why, Some("correct that file".to_owned()))));
    }
    findings
}
