use clap::builder::PossibleValuesParser;
use tenure_agents::{Action, AgentStatus, Change, Outcome, Overview, Request};
use tenure_proto::{Result, Text};

use crate::output::Out;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The agent [default: say which are installed and which are set up]
    #[arg(value_parser = PossibleValuesParser::new(tenure_agents::names()))]
    agent: Option<String>,
    /// Only for this git worktree or directory
    #[arg(long, requires = "agent")]
    project: bool,
    /// Print a diff, and change nothing
    #[arg(long, requires = "agent")]
    dry_run: bool,
    /// Remove what setup added
    #[arg(long, requires = "agent")]
    undo: bool,
    /// Also give the agent tools that run commands outside its sandbox
    #[arg(long, requires = "agent", conflicts_with = "undo")]
    allow_start: bool,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let Self { agent, project, dry_run, undo, allow_start, out } = self;
        match agent {
            Some(agent) => {
                out.show(&tenure_agents::setup(&Request { agent, project, allow_start, undo, dry_run })?, outcome)
            }
            None => out.show(&tenure_agents::overview()?, overview),
        }
        Ok(0)
    }
}

fn overview(overview: &Overview) -> String {
    let lines = |status: &AgentStatus| {
        let agent = status.agent;
        let mut states: Vec<String> = status.errors.clone();
        for setup in &status.setups {
            let (whom, flag) = if setup.project.is_some() { ("this project", " --project") } else { ("you", "") };
            let problem =
                setup.problem.as_ref().map(|why| format!(", but {why}: run `tenure setup {agent}{flag}` again"));
            states.push(format!("set up for {whom}{}", problem.unwrap_or_default()));
        }
        if states.is_empty() {
            let hint = status.installed.as_ref().map(|_| format!(": run `tenure setup {agent}`"));
            states.push(format!("not set up{}", hint.unwrap_or_default()));
        }
        let installed = if status.installed.is_some() { "installed" } else { "not installed" };
        format!("{agent:10}{installed:15}{}\n", states.join(&format!("\n{:25}", "")))
    };
    overview.agents.iter().map(lines).collect()
}

fn change(change: &Change, is_dry_run: bool) -> String {
    if let Some(diff) = &change.diff {
        // The file's text could drive a terminal. Tabs and line ends stay, so that `patch` can read this.
        let is_plain = |character: char| "\t\n".contains(character) || !Text::can_drive_terminal(character);
        let safe = |line: &str| match line.trim_end_matches("\r\n").chars().all(is_plain) {
            true => line.to_owned(),
            false => format!("{}\n", Text::from(line.trim_end_matches('\n'))),
        };
        return diff.split_inclusive('\n').map(safe).collect();
    }
    let (planned, done) = match change.action {
        Action::Create => ("would create", "created"),
        Action::Edit => ("would update", "updated"),
        Action::Remove => ("would remove", "removed"),
    };
    format!("{} {}\n", if is_dry_run { planned } else { done }, change.path)
}

fn outcome(outcome: &Outcome) -> String {
    let mut text: String = outcome.changes.iter().map(|one| change(one, outcome.dry_run)).collect();
    for (heading, lines) in
        [("Covered", &outcome.covered), ("Not covered", &outcome.not_covered), ("Note", &outcome.notes)]
    {
        if !lines.is_empty() {
            text += &format!("\n{heading}:\n");
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
    }
    let (title, whom) = (outcome.title, if outcome.project.is_some() { "this project" } else { "you" });
    let last = match (outcome.undo, outcome.changes.is_empty()) {
        (true, true) => format!("{title} is not set up for {whom}. Nothing was changed."),
        (false, true) => format!("{title} is already set up for {whom}. Nothing was changed."),
        _ if outcome.dry_run => "This was a dry run. Nothing was changed.".to_owned(),
        (true, false) => format!("{title} is no longer set up for {whom}."),
        (false, false) => format!("{title} is set up for {whom}, from its next start."),
    };
    format!("{}\n\n{last}\n", text.trim_end()).trim_start().to_owned()
}
