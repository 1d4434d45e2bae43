//! `up --attach`, which stays in the foreground and shows the stack's logs.

use std::fs::File;

use tenure_ops::merged::{Merged, Selection};
use tenure_ops::stack::{Services, Stack};
use tenure_os::{Poll, fd, wall_ms};
use tenure_proto::{Cause, Context, Result, Text};

use super::session::Session;
use crate::lines::Printer;
use crate::output::{self, Out};
use crate::show;

pub fn attach(stack: &Stack, out: Out) -> Result<u8> {
    let mut session = Session::owning(out)?;
    let (dismiss, printing) = show_logs(stack, out)?;
    session.shows_logs = true;
    let outcome = attend(stack, &mut session);
    let is_stopped = session.stop();
    drop(dismiss);
    // A reader that has stalled keeps us only until the next signal.
    let mut poll = Poll::default();
    session.watch(&mut poll);
    poll.closed(&printing).wait();
    session.exit(is_stopped, outcome)
}

fn attend(stack: &Stack, session: &mut Session) -> Result<u8> {
    let (up, _) = session.up(stack)?;
    session.say(&super::table(&up));
    let mut services = Services::new(&up)?;
    while !services.is_empty() && session.signal().is_none() {
        if let Some((name, report)) = services.take_ended()? {
            output::complain(&format!("{name} has ended with {} (cause: {})", report.exit(), show::cause(&report)));
            let was_asked = report.cause == Cause::Stop && report.is_stopped();
            return Ok(u8::from(!was_asked && !report.status().success()));
        }
        let mut poll = Poll::default();
        session.watch(&mut poll);
        services.watch(&mut poll);
        poll.wait();
    }
    Ok(0)
}

/// On a thread, so that a stalled stdout holds up neither the start nor a signal. Closing the first file has it print the
/// rest, and the second is closed when it has.
fn show_logs(stack: &Stack, out: Out) -> Result<(File, File)> {
    let names: Vec<Text> = stack.names().map(Text::from).collect();
    let mut printer = Printer::new(out.json, false);
    printer.reserve(&names);
    let mut merged = Merged::new(Selection {
        labels: Vec::new(),
        workspace: Some(stack.location().workspace.as_text().clone()),
        jobs: names,
        may_be_absent: true,
        follow: true,
        since_ms: Some(wall_ms()),
        ..Selection::default()
    })?;
    let pipe = || fd::pipe().system("cannot make a pipe");
    let ((dismissed, dismiss), (printing, done)) = (pipe()?, pipe()?);
    let mut print = move || -> Result<()> {
        loop {
            let mut poll = Poll::default();
            merged.watch(&mut poll);
            if poll.closed(&dismissed).wait().is_closed(&dismissed) {
                printer.print(&merged.finish()?);
                return Ok(());
            }
            printer.print(&merged.read()?);
        }
    };
    let work = move || {
        if let Err(error) = print() {
            output::complain(&format!("the logs are no longer shown: {error}"));
        }
        drop(done);
    };
    std::thread::Builder::new().spawn(work).system("cannot start a thread")?;
    Ok((dismiss, printing))
}
