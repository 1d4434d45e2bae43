//! The public API, against real processes.
//!
//! This program is the tests, their helper (unless `TENURE_BIN` names another), and the hosts that they kill. It runs in a
//! PID namespace of its own with a scratch state directory, so it can neither leak a process nor signal a stranger.

mod asynchronous;
mod hosts;
mod jobs;
mod processes;
mod services;
mod shells;
mod stacks;
mod support;
mod workspaces;

use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use libtest_mimic::{Arguments, Trial};

const INSIDE: &str = "TENURE_TEST_INSIDE";

/// Lists a module's tests.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[(&str, fn())] = &[$((stringify!($test), $test)),*];
    };
}
use tests;

fn unshare() -> Command {
    let mut command = Command::new("unshare");
    if tenure_os::me::uid() != 0 {
        command.arg("--map-current-user");
    }
    // The shell stays, as a PID 1 that reaps.
    command.args(["--pid", "--mount-proc", "--kill-child", "sh", "-c", r#""$@"; exit $?"#, "sh"]);
    command
}

/// A test that hangs fails the run, and the namespace takes what it started.
fn within_time_limit(name: &'static str, test: fn()) {
    let (_running, done) = mpsc::channel::<()>();
    thread::spawn(move || {
        if done.recv_timeout(Duration::from_secs(90)) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("{name} FAILED: it is over the time limit");
            std::process::exit(1);
        }
    });
    test();
}

fn main() -> ExitCode {
    let role = env::args().nth(1).and_then(|argument| Some(argument.strip_prefix("--host=")?.to_owned()));
    if role.as_deref().is_none_or(hosts::is_own_helper) {
        tenure::helper_main();
    }
    if let Some(role) = role {
        hosts::play(&role);
        return ExitCode::SUCCESS;
    }

    let is_inside = env::var_os(INSIDE).is_some();
    if !is_inside && unshare().arg("true").stderr(Stdio::null()).status().is_ok_and(|status| status.success()) {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = unshare();
        command.arg(env::current_exe().unwrap()).args(env::args_os().skip(1));
        command.env(INSIDE, "1").env("TENURE_HOME", scratch.path().join("state")).env("TMPDIR", scratch.path());
        command.env_remove("TENURE_JOB").env_remove("TENURE_WORKSPACE");
        return if command.status().unwrap().success() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    if !is_inside {
        eprintln!("NOT RUN: these tests need `unshare`, and root or user namespaces");
    }
    let modules = [
        ("jobs", jobs::TESTS),
        ("workspaces", workspaces::TESTS),
        ("services", services::TESTS),
        ("shells", shells::TESTS),
        ("stacks", stacks::TESTS),
        ("processes", processes::TESTS),
        ("hosts", hosts::TESTS),
        ("tokio", asynchronous::TESTS),
    ];
    let trials = modules.into_iter().flat_map(|(module, tests)| {
        tests.iter().map(move |&(name, test)| {
            let run = move || {
                assert!(is_inside, "not in a PID namespace of its own");
                within_time_limit(name, test);
                Ok(())
            };
            Trial::test(format!("{module}::{name}"), run).with_ignored_flag(!is_inside)
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
