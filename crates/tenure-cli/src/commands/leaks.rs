use std::io::{self, IsTerminal};

use console::style;
use tenure_ops::leaks::{self, Pick};
use tenure_os::capabilities::ORPHANS;
use tenure_os::me::with_many_descriptors;
use tenure_proto::leaks::{Doubt, Evidence, Fate, Leaks, LeaksEnded, Tree, TreeMember};
use tenure_proto::{Error, Result, Span, Token};

use super::achieved;
use crate::output::{self, Out};
use crate::progress::Waiting;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Also list processes whose parent has gone, but which may still be wanted
    #[arg(short, long)]
    all: bool,
    /// End these processes and all below them; with no token, ask which
    #[arg(long, value_name = "TOKEN", num_args = 0.., value_parser = token)]
    kill: Option<Vec<Token>>,
    /// Time from TERM to KILL [default: 5s]
    #[arg(long, value_name = "DURATION", requires = "kill")]
    grace: Option<Span>,
    #[command(flatten)]
    out: Out,
}

fn token(text: &str) -> Result<Token, &'static str> {
    let advice = "expected a whole token, as `tenure leaks` prints it; to pick from a list, run `tenure leaks --kill`";
    text.parse().map_err(|_| advice)
}

impl Args {
    pub fn run(self) -> Result<u8> {
        ORPHANS.require("leaks")?;
        let picks = match &self.kill {
            None => {
                self.out.show(&leaks::list(self.all)?, |found| listing(found, false) + &advice(found, self.all));
                return Ok(0);
            }
            Some(tokens) if tokens.is_empty() => self.ask()?,
            Some(tokens) => tokens.iter().map(|token| Pick { token: token.clone(), despite_doubt: self.all }).collect(),
        };
        if picks.is_empty() {
            return Ok(0);
        }
        let waiting = Waiting::about("the processes to end");
        let ended = waiting.during(|| with_many_descriptors(|| leaks::end(&picks, self.grace.map(|span| span.0))))?;
        self.out.show(&ended, fates);
        achieved(ended.trees.iter().all(|tree| matches!(tree.result, Fate::Ended | Fate::Gone)))
    }

    /// The tokens date from the listing, however long the answer takes.
    fn ask(&self) -> Result<Vec<Pick>> {
        if self.out.json || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
            return Err(Error::usage(
                "--kill can ask only on a terminal, and without --json; give it the tokens that `tenure leaks` prints",
            ));
        }
        let found = leaks::list(self.all)?;
        output::print(listing(&found, true).as_bytes());
        if found.trees.is_empty() {
            return Ok(Vec::new());
        }
        loop {
            output::print(b"End which? Numbers, `all` for every leak, or Enter for none: ");
            let mut answer = String::new();
            // Half a line and then the end of input is no answer.
            if io::stdin().read_line(&mut answer).is_err() || !answer.ends_with('\n') {
                answer.clear();
            }
            match picked(&answer, &found.trees) {
                Ok(picks) => {
                    output::print(if picks.is_empty() { b"Nothing was signalled.\n" } else { b"" });
                    return Ok(picks);
                }
                Err(complaint) => output::complain(&complaint),
            }
        }
    }
}

fn picked(answer: &str, trees: &[Tree]) -> Result<Vec<Pick>, String> {
    let mut chosen = Vec::new();
    for word in answer.split([' ', ',', '\t', '\n']).filter(|word| !word.is_empty()) {
        match word.parse::<usize>().ok().and_then(|number| trees.get(number.checked_sub(1)?)) {
            Some(tree) => chosen.push(tree),
            None if word == "all" => chosen.extend(trees.iter().filter(|tree| tree.leak)),
            None => return Err(format!("{word:?} is not `all` or a number from 1 to {}", trees.len())),
        }
    }
    Ok(chosen.iter().map(|tree| Pick { token: tree.token.clone(), despite_doubt: tree.doubt.is_some() }).collect())
}

/// With `numbered`, for the prompt: numbers take the place of tokens.
fn listing(found: &Leaks, numbered: bool) -> String {
    let (mut text, mut number) = (String::new(), 0);
    for trees in found.trees.chunk_by(|one, other| one.worktree == other.worktree) {
        let title = trees[0].worktree.as_ref().map_or("Elsewhere".to_owned(), ToString::to_string);
        let is_deleted = trees.iter().all(|tree| tree.worktree_deleted);
        text += &format!("{}{}\n", style(title).bold(), if is_deleted { " (deleted)" } else { "" });
        let mut rows = vec![show::heading(" PID AGE MEM PORTS WHOSE COMMAND")];
        for tree in trees {
            number += 1;
            rows.push(row(tree, if numbered { format!("{number})") } else { String::new() }));
        }
        // The lines below a row stay out of the table, which is cut to the terminal's width.
        let table = show::table(rows);
        let mut lines = table.lines();
        text += &format!("{}\n", lines.next().unwrap_or_default());
        for (line, tree) in lines.zip(trees) {
            text += &format!("{line}\n");
            text.extend(below(tree).map(|line| format!("      {line}\n")));
            if !numbered {
                let all = if tree.doubt.is_some() { " --all" } else { "" };
                text += &format!("      {}\n", style(format!("tenure leaks{all} --kill {}", tree.token)).dim());
            }
        }
        text += "\n";
    }
    text + &totals(found)
}

fn row(tree: &Tree, number: String) -> Vec<String> {
    let ports: Vec<String> = tree.ports.iter().map(|port| style(port).cyan().to_string()).collect();
    // Whoever listens says more than the shell around it.
    let main = tree.processes.iter().find(|process| !process.ports.is_empty()).unwrap_or(&tree.processes[0]);
    // An agent's shell has only its preamble to show. Anyone else's may be a loop, whose child of the moment would mislead.
    let is_preamble = tree.agent.is_some() && is_shell_command(main);
    let main = if is_preamble { tree.processes.get(1).unwrap_or(main) } else { main };
    vec![
        number,
        tree.pid.to_string(),
        show::duration(tree.age_ms),
        show::size(tree.rss_bytes),
        ports.join(","),
        tree.agent.unwrap_or_default().to_owned(),
        show::command(&main.argv, &main.name),
    ]
}

fn is_shell_command(process: &TreeMember) -> bool {
    process.name.as_bytes().ends_with(b"sh") && process.argv.get(1).is_some_and(|flag| flag.as_bytes() == b"-c")
}

/// The verdict, and what else would end with it.
fn below(tree: &Tree) -> impl Iterator<Item = String> {
    let agent = tree.agent.unwrap_or("agent");
    let evidence = tree.evidence.iter().map(|evidence| match evidence {
        Evidence::DirectoryDeleted => "its directory was deleted".to_owned(),
        Evidence::AgentGone => format!("the {agent} that started it has gone"),
        Evidence::ServesFromWorktree => "it is an orphan that serves from a worktree".to_owned(),
    });
    let evidence = evidence.collect::<Vec<_>>().join("; ");
    let verdict = match tree.doubt {
        _ if tree.leak => format!("{}: {evidence}", style("leak").yellow()),
        None => "may be wanted: its parent has gone, but nothing else says that it leaked".to_owned(),
        Some(doubt) => format!(
            "may be wanted: {}",
            match doubt {
                Doubt::AgentAlive => format!("the {agent} that started it is still running"),
                Doubt::AgentMayBeAlive if tree.agent.is_none() => "a live agent may have started it".to_owned(),
                Doubt::AgentMayBeAlive => format!("the {agent} that started it may still be running"),
                Doubt::EditorAlive => "the editor that started it is still running".to_owned(),
                Doubt::SessionAlive => "the session that it started in is still running".to_owned(),
                Doubt::ClientAlive => "a program is connected to its stdin".to_owned(),
                Doubt::UsedByAgent => "part of it was started for an agent that may still be running".to_owned(),
                Doubt::FromJob => "a job spared it, or may still hold it".to_owned(),
            }
        ),
    };
    let mut names: Vec<(String, usize)> = Vec::new();
    for name in tree.processes.iter().map(|process| process.name.to_string()) {
        match names.iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count += 1,
            None => names.push((name, 1)),
        }
    }
    let each = names.iter().map(|(name, count)| if *count > 1 { format!("{count} {name}") } else { name.clone() });
    let members = format!("{}: {}", show::count(tree.processes.len(), "process"), show::few(names.len(), each));
    let directory = tree.worktree.is_none().then(|| format!("in {}", tree.cwd));
    [Some(verdict), (tree.processes.len() > 1).then_some(members), directory].into_iter().flatten()
}

fn totals(found: &Leaks) -> String {
    let (leaks, others): (Vec<&Tree>, Vec<&Tree>) = found.trees.iter().partition(|tree| tree.leak);
    let total = |trees: &[&Tree], noun| {
        let processes = show::count(trees.iter().map(|tree| tree.processes.len()).sum(), "process");
        let memory = show::size(trees.iter().map(|tree| tree.rss_bytes).sum());
        format!("{}: {processes}, {memory}.\n", show::count(trees.len(), noun))
    };
    let mut text = if leaks.is_empty() { "No leaks.\n".to_owned() } else { total(&leaks, "leak") };
    if !others.is_empty() {
        text += &total(&others, "other orphan");
    }
    if found.unreadable > 0 {
        text += &format!("{} of yours could not be checked.\n", show::count(found.unreadable, "orphan"));
    }
    text
}

fn advice(found: &Leaks, all: bool) -> String {
    match (found.trees.is_empty(), all) {
        (true, true) => "",
        (true, false) => "`tenure leaks --all` also lists daemons and other orphans that may be wanted.\n",
        (false, true) => "Nothing was signalled. `tenure leaks --all --kill` asks which to end.\n",
        (false, false) => {
            "Nothing was signalled. `tenure leaks --kill` asks which to end; `--all` lists other orphans.\n"
        }
    }
    .to_owned()
}

fn fates(ended: &LeaksEnded) -> String {
    let line = |tree: &tenure_proto::leaks::TreeEnded| {
        let word = style(tree.result);
        let word = if matches!(tree.result, Fate::Ended | Fate::Gone) { word.green() } else { word.red() };
        format!("{word}: {}\n", tree.detail)
    };
    ended.trees.iter().map(line).collect()
}
