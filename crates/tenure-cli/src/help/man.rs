//! The man pages: what clap_mangen makes of each command, and its examples.

use std::io::{self, Write};
use std::path::Path;

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::{catalogue, listed, path, terms};
use crate::Cli;

pub fn write_all(directory: &Path) -> io::Result<()> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    write(&root, directory)
}

/// So that what is copied from the page can be typed.
fn literal(text: &str) -> String {
    text.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('`', r"\(ga").replace('~', r"\(ti")
}

fn write(command: &Command, directory: &Path) -> io::Result<()> {
    listed(command).try_for_each(|inner| write(inner, directory))?;
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    man.render(&mut page)?;
    let examples = match path(command) {
        "" => {
            writeln!(page, ".SH TERMS")?;
            for (term, meaning) in terms() {
                writeln!(page, ".TP\n{term}\n{}", literal(meaning))?;
            }
            let entries = catalogue::entries();
            let daily = entries.first().map(|entry| entry.group);
            let daily = entries.into_iter().filter(|entry| Some(entry.group) == daily);
            daily.filter_map(|entry| entry.examples.into_iter().next()).collect()
        }
        path => catalogue::examples(path),
    };
    writeln!(page, ".SH EXAMPLES\n.nf")?;
    for example in examples {
        if let Some(comment) = example.comment {
            writeln!(page, "# {}", literal(comment))?;
        }
        writeln!(page, "{}\n.sp", literal(example.line))?;
    }
    writeln!(page, ".fi")?;
    std::fs::write(directory.join(man.get_filename()), page)
}
