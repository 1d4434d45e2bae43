mod attach;
mod session;

use session::Session;
use tenure_ops::front::finish;
use tenure_ops::stack::{Caller, Stack};
use tenure_os::Signals;
use tenure_proto::stack::{EntryKind, StackUp};
use tenure_proto::{Exit, Result, Spec, Text};

use super::StackFile;
use crate::output::Out;
use crate::show;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Only these services or tasks, and what they need
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    file: StackFile,
    /// Show the logs, and stop what was started when this ends
    #[arg(long)]
    attach: bool,
    #[command(flatten)]
    out: Out,
    /// Run this with the stack's variables, and then stop what was started
    #[arg(last = true, value_name = "COMMAND", conflicts_with_all = ["attach", "json"])]
    command: Vec<Text>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let stack = Stack::open(&self.file.search(), Caller::default(), &self.names)?;
        if !self.command.is_empty() {
            return around(&stack, self.command);
        }
        if self.attach {
            return attach::attach(&stack, self.out);
        }
        let (up, _) = Session::lasting(self.out).up(&stack)?;
        self.out.show(&up, table);
        Ok(0)
    }
}

/// Stdout is the command's alone.
fn around(stack: &Stack, argv: Vec<Text>) -> Result<u8> {
    let mut session = Session::owning(Out { json: false })?;
    let env = match session.up(stack) {
        Ok((up, env)) if session.signal().is_none() => {
            session.say(&table(&up));
            env
        }
        outcome => return session.close(outcome.map(|_| 0)),
    };
    let workspace = Some(stack.location().workspace.as_text().clone());
    Signals::restore_sigpipe();
    let spec = Spec { argv, env, workspace, ..Spec::default() };
    let mut ending = tenure_keeper::front::run(spec, Default::default());
    Signals::ignore_sigpipe();
    if !session.stop() && ending.status.success() {
        ending.status = Exit::code(125);
    }
    finish(&ending)
}

fn table(up: &StackUp) -> String {
    let services = || up.entries.iter().filter(|entry| entry.kind == EntryKind::Service);
    let address = |address: &str| Text::from(address).to_string();
    let rows = services().map(|entry| {
        vec![entry.name.clone(), entry.action.to_string(), entry.address.as_deref().map(address).unwrap_or_default()]
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return if up.entries.is_empty() { "the stack has no services\n".to_owned() } else { String::new() };
    }
    let text = show::table([show::heading("SERVICE STATUS ADDRESS")].into_iter().chain(rows));
    text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
}
