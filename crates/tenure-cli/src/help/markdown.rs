//! The manual's command reference, `docs/reference/commands.md`.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory, Parser};
use tenure_proto::{Error, Result};

use super::{about, catalogue, groups, listed, path, terms};
use crate::Cli;

const OPENING: &str = "\
<!-- Generated from the definitions of the commands. To change it, edit those and run scripts/commands. -->
# Commands

Every command and flag. `tenure --help` and `tenure COMMAND --help` print the same in a terminal.

```sh
tenure start --name web -- npm run dev
tenure ls --short
tenure stop web
```
";

/// Fails if a command has no group or no example, or if an example is not a valid use of its command.
pub fn page() -> Result<String> {
    let mut root = Cli::command();
    root.build();
    let mut text = format!("{OPENING}\n| Term | Meaning |\n|---|---|\n");
    for (term, meaning) in terms() {
        let _ = writeln!(text, "| {term} | {} |", cell(meaning));
    }
    text += "\n| Group | Commands |\n|---|---|\n";
    for (title, commands) in groups(&root) {
        let links = commands.iter().map(|command| format!("[`{0}`](#tenure-{0})", command.get_name()));
        let _ = writeln!(text, "| {title} | {} |", links.collect::<Vec<_>>().join(", "));
    }
    for (title, commands) in groups(&root) {
        let _ = writeln!(text, "\n## {title}");
        commands.into_iter().try_for_each(|command| section(command, &mut text))?;
    }
    Ok(text)
}

fn checked_examples(path: &str) -> Result<Vec<String>> {
    let examples = catalogue::examples(path);
    if examples.is_empty() {
        return Err(Error::usage(format!("`tenure {path}` needs a group and an example in help.txt")));
    }
    for example in &examples {
        let fault = |why: &str| Error::usage(format!("the example `{}` in help.txt is wrong: {why}", example.line));
        if !format!("{} ", example.line).starts_with(&format!("tenure {path} ")) {
            return Err(fault(&format!("it is not one of `tenure {path}`")));
        }
        Cli::try_parse_from(example.words()).map_err(|error| fault(&crate::one_line(&error).message))?;
    }
    Ok(catalogue::aligned(&examples))
}

fn section(command: &Command, text: &mut String) -> Result<()> {
    let (path, usage) = (path(command), command.clone().render_usage());
    let examples = checked_examples(path)?.join("\n");
    let usage = usage.to_string().replace("Usage: ", "").split_whitespace().collect::<Vec<_>>().join(" ");
    let _ = writeln!(text, "\n### tenure {path}\n\n{}.\n\n```sh\n{examples}\n```\n\nUsage: `{usage}`", about(command));
    let mut flags: Vec<&Arg> =
        command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help").collect();
    let headings: Vec<Option<&str>> = flags.iter().map(|flag| flag.get_help_heading()).collect();
    let first_use = |heading: &str| headings.iter().position(|other| *other == Some(heading));
    flags.sort_by_key(|flag| (flag.get_help_heading().and_then(first_use), !flag.is_positional()));
    for same in flags.chunk_by(|one, other| one.get_help_heading() == other.get_help_heading()) {
        let _ = writeln!(text, "\n| {} | |\n|---|---|", same[0].get_help_heading().unwrap_or("Arguments and flags"));
        for flag in same {
            let _ = writeln!(text, "| `{}` | {} |", spelling(flag).replace('|', r"\|"), cell(&meaning(flag)));
        }
    }
    listed(command).try_for_each(|inner| section(inner, text))
}

fn spelling(flag: &Arg) -> String {
    match (flag.get_short(), flag.get_long()) {
        (Some(short), Some(_)) => format!("-{short}, {flag}"),
        _ => flag.to_string(),
    }
}

fn meaning(flag: &Arg) -> String {
    let mut text = flag.get_help().map(ToString::to_string).unwrap_or_default();
    if !flag.get_action().takes_values() {
        return text;
    }
    if let Some(default) = flag.get_default_values().first().filter(|_| !flag.is_hide_default_value_set()) {
        let _ = write!(text, " [default: {}]", default.to_string_lossy());
    }
    let values = flag.get_possible_values();
    if !values.is_empty() && !flag.is_hide_possible_values_set() {
        let names: Vec<&str> = values.iter().map(|value| value.get_name()).collect();
        let _ = write!(text, " [possible values: {}]", names.join(", "));
    }
    text
}

/// Plain text for a table. What is between backticks is code already.
fn cell(text: &str) -> String {
    let (mut escaped, mut is_code) = (String::new(), false);
    for character in text.trim().chars() {
        is_code ^= character == '`';
        if character == '|' || (!is_code && "<*$[".contains(character)) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}
