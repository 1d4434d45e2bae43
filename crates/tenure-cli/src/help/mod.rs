//! What `--help` adds to the definitions: groups, examples and terms. None of it is built unless help was asked for.

mod catalogue;
pub mod hints;
pub mod man;
pub mod markdown;

use std::fmt::Write;

use clap::builder::styling::Style;
use clap::{Command, CommandFactory};

use crate::Cli;

/// A line for each: the term, two spaces, and its meaning.
const TERMS: &str = "\
job  A command and all that it starts. JOB is its id or its --name
workspace  A group of jobs: by default, those of a git worktree or directory
stack  The services and tasks in a tenure.toml or a Procfile
token  A name for one process that, unlike a pid, is never used again
DURATION  Such as 500ms, 30s, 10m or 1h30m
SIZE  Such as 64K, 512M or 2G";

/// The columns in which most examples fit beside their command. A mixture of the two layouts is hard to read.
const WIDE: usize = 105;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const HEADING: Style = BOLD.underline();

fn terms() -> impl Iterator<Item = (&'static str, &'static str)> {
    TERMS.lines().filter_map(|line| line.split_once("  "))
}

/// The commands directly below this one that users are told of.
fn listed(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|inner| !inner.is_hide_set() && inner.get_name() != "help")
}

/// `shell run` for `tenure shell run`. The command must have been built.
fn path(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default().split_once(' ').map_or("", |(_, path)| path)
}

fn about(command: &Command) -> String {
    command.get_about().map(ToString::to_string).unwrap_or_default()
}

/// The top-level commands by group. One that `help.txt` lacks comes last, so that it is never hidden.
fn groups(root: &Command) -> Vec<(&'static str, Vec<&Command>)> {
    let entries = catalogue::entries();
    let place = |command: &Command| entries.iter().position(|entry| entry.command == command.get_name());
    let group = |command: &Command| place(command).map_or("Other", |place| entries[place].group);
    let mut commands: Vec<&Command> = listed(root).collect();
    commands.sort_by_key(|command| place(command).unwrap_or(usize::MAX));
    commands.chunk_by(|one, other| group(one) == group(other)).map(|same| (group(same[0]), same.to_vec())).collect()
}

/// A template for clap. An example goes beside its command, or below it where the terminal is too narrow for that.
fn overview(root: &Command) -> String {
    let columns = tenure_os::terminal::size(std::io::stdout()).map_or(usize::MAX, |(columns, _)| columns.into());
    let width = listed(root).map(|command| about(command).len()).max().unwrap_or_default();
    let mut text = format!("{}\n\n{HEADING}Usage:{HEADING:#} {BOLD}tenure{BOLD:#} <COMMAND>\n", about(root));
    for (title, commands) in groups(root) {
        let _ = writeln!(text, "\n{HEADING}{title}:{HEADING:#}");
        for command in commands {
            let (name, about) = (command.get_name(), about(command));
            let example = catalogue::examples(name).first().map_or("", |example| example.line);
            let gap = match 15 + width + 2 + example.len() {
                needed if needed.max(WIDE) <= columns => " ".repeat(width + 2 - about.len()),
                _ => format!("\n{:17}", ""),
            };
            let _ = writeln!(text, "  {BOLD}{name:13}{BOLD:#}{about}{gap}{DIM}{example}{DIM:#}");
        }
    }
    let _ = writeln!(text, "\n{HEADING}Terms:{HEADING:#}");
    for (term, meaning) in terms() {
        let _ = writeln!(text, "  {term:13}{meaning}");
    }
    let _ = writeln!(text, "\n{HEADING}Options:{HEADING:#}\n{{options}}");
    text + "\n`tenure COMMAND --help` has a command's flags, and more examples."
}

fn add_examples(parent: &mut Command) {
    for command in parent.get_subcommands_mut() {
        add_examples(command);
        let examples = catalogue::aligned(&catalogue::examples(path(command)));
        if examples.is_empty() {
            continue;
        }
        let mut text = command.get_after_help().map(|own| format!("{own}\n\n")).unwrap_or_default();
        let _ = write!(text, "{HEADING}Examples:{HEADING:#}\n  {}", examples.join("\n  "));
        let shown = command.render_help().to_string();
        let used: Vec<&str> = terms().map(|(term, _)| term).filter(|term| shown.contains(term)).collect();
        if !used.is_empty() {
            let _ = write!(text, "\n\nTerms that `tenure --help` explains: {}.", used.join(", "));
        }
        *command = std::mem::take(command).after_help(text);
    }
}

/// The whole definition, for printing help.
pub fn command() -> Command {
    let mut root = Cli::command();
    root.build();
    add_examples(&mut root);
    let template = overview(&root);
    root.help_template(template)
}
