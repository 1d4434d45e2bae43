//! The jobs that `doctor` runs as a test. Each leaves an orphan that ignores TERM. The orphan waits on a pipe from this
//! process, so it cannot outlive `doctor`.

use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use tenure_keeper::{Options, front};
use tenure_os::capabilities::{CONSOLE_HOST_IS_MEMBER, KEEPER_IS_PROCESS};
use tenure_os::{fd, me};
use tenure_proto::{Contain, Report, Span, Spec};

use super::bounded;
use crate::helper;

const WORKSPACE: &str = "tenure-doctor";

pub fn job(contain: Option<Contain>) -> Result<Report, String> {
    let (report, complaint) = if KEEPER_IS_PROCESS { forked(contain)? } else { bounded::on_thread(executed)? };
    let Ok(report) = serde_json::from_slice::<Report>(&report) else {
        return Err(if complaint.is_empty() { "a trial job crashed".to_owned() } else { complaint });
    };
    if report.is_clean() && (report.ended_total == 1 || (CONSOLE_HOST_IS_MEMBER && report.ended_total > 1)) {
        Ok(report)
    } else {
        Err(format!("a trial job went wrong. {complaint}"))
    }
}

/// Gives the report and tenure's complaint. This program is not executed anew: an emulator may not follow an `exec`.
fn forked(contain: Option<Contain>) -> Result<(Vec<u8>, String), String> {
    me::check_proc().map_err(|error| format!("cannot hold a job without /proc: {error}"))?;
    let written = bounded::in_process(move || {
        // A front lets go of its stdout.
        let Ok(mut stdout) = fd::copy_inherited(1) else { return };
        let complaint = launch(contain).unwrap_or_else(|error| format!("cannot make a pipe: {error}"));
        let _ = write!(stdout, "\n{complaint}");
    })?;
    let (report, complaint) = written.split_at(written.iter().position(|&byte| byte == b'\n').unwrap_or(0));
    Ok((report.to_owned(), String::from_utf8_lossy(complaint).trim().to_owned()))
}

/// What `tenure run` does.
fn launch(contain: Option<Contain>) -> io::Result<String> {
    let spec = Spec {
        shell: Some("exec 3<&0; trap '' TERM; (read line <&3 &)".into()),
        workspace: Some(WORKSPACE.into()),
        linger: Some(Span(Duration::ZERO)),
        grace: Some(Span(Duration::from_millis(20))),
        report: Some("fd:1".into()),
        contain,
        ..Spec::default()
    };
    let (stdin, _held) = fd::pipe()?;
    fd::set_blocking(&stdin, true)?;
    let mut options = Options { cleanup: true, ..Options::default() };
    options.stdio.files = [Some(stdin), Some(fd::null()?), Some(fd::null()?)];
    let ending = front::run(spec, options);
    let complaints: Vec<String> =
        ending.error.map(|error| error.message).into_iter().chain(ending.complaints).collect();
    Ok(complaints.join("; "))
}

/// The same on Windows, which has no fork.
fn executed() -> Result<(Vec<u8>, String), String> {
    let mut command = helper::command().map_err(|error| error.message)?;
    command.arg("run");
    if let Some(windows) = std::env::var_os("SystemRoot") {
        // `cmd.exe` looks for a program in its working directory first.
        command.arg("-C").arg(windows);
    }
    command.args(["--cleanup", "-w", WORKSPACE, "--linger", "0", "--grace", "20ms", "--report", "fd:1"]);
    command.args(["-c", "start /b cmd /d /c pause >nul"]);
    let mut run = || -> io::Result<_> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let _held = child.stdin.take();
        child.wait_with_output()
    };
    let output = run().map_err(|error| error.to_string())?;
    Ok((output.stdout, String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("tenure: ").to_owned()))
}

/// Executes this program again, as the servers do for each job.
pub fn helper() -> Result<(), String> {
    let written = bounded::in_process(|| {
        if let Ok(mut command) = helper::command() {
            let _ = command.arg("--version").stdin(Stdio::null()).stderr(Stdio::null()).status();
        }
    })?;
    if written.starts_with(b"tenure ") { Ok(()) } else { Err("tenure cannot execute itself".to_owned()) }
}
