//! Tests that need a host of their own, and those hosts.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::{self, Child, Stdio};
use std::{env, fs, thread};

use tenure::{Cause, Code, Outcome, Signal, Workspace};
use tenure_os::{children, me};

use crate::support::*;

crate::tests!(
    a_killed_host_leaves_only_the_jobs_that_it_did_not_own,
    a_forked_child_that_holds_the_lease_keeps_nothing_alive,
    a_forked_childs_drop_ends_nothing,
    a_forked_childs_drop_leaves_a_barrier_standing,
    the_hosts_children_and_signals_are_left_alone,
    a_host_may_ignore_sigchld_or_reap_everything,
    jobs_run_and_stop_without_a_state_directory,
    a_host_whose_file_was_deleted_is_still_its_own_helper,
    a_missing_old_or_late_helper_says_so,
);

fn host(role: &str, prefix: &[&str]) -> process::Command {
    let mut command = process::Command::new("env");
    command.args(prefix).arg(env::current_exe().unwrap()).arg(format!("--host={role}"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

fn said(command: &mut process::Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

fn hear<const N: usize>(host: &mut Child) -> [u32; N] {
    [(); N].map(|()| line(host.stdout.as_mut().unwrap()).parse().unwrap())
}

fn kill(mut host: Child) {
    host.kill().and_then(|()| host.wait()).unwrap();
}

pub fn is_own_helper(role: &str) -> bool {
    !matches!(role, "plain" | "late")
}

/// Gives the child's pid. The child holds whatever the host does, after it has run `work`.
fn fork(work: impl FnOnce()) -> u32 {
    me::fork().unwrap().unwrap_or_else(|| {
        work();
        thread::sleep(AGES / 5);
        me::exit(0)
    })
}

pub fn play(role: &str) {
    let linger = || thread::sleep(AGES / 5);
    match role {
        "owner" => {
            let workspace = Workspace::named(env::var("WORKSPACE").unwrap()).unwrap();
            let ((_held, held), (job, detached)) = (with_daemon(|command| command), with_daemon(|command| command));
            let started = sh("exec sleep 120").start().unwrap();
            let free = workspace.command("sleep").arg("120").outlive_host(true).start().unwrap();
            job.detach();
            println!("{held}\n{detached}\n{}\n{}", started.pid().unwrap(), free.pid().unwrap());
            linger();
        }
        "forker" => {
            let ((job, dropped), (_held, held)) = (with_daemon(|command| command), with_daemon(|command| command));
            let started = sh("exec sleep 120").start().unwrap();
            println!("{dropped}\n{held}\n{}\n{}", started.pid().unwrap(), fork(|| {}));
            drop(job);
            linger();
        }
        "copier" => {
            let (job, daemon) = with_daemon(|command| command);
            let mut job = Some(job);
            fork(|| {
                job = None;
                println!("{daemon}\n{}", me::pid());
            });
            linger();
        }
        "barrer" => {
            let mut barrier = Some(Workspace::named(env::var("WORKSPACE").unwrap()).unwrap().stop().unwrap());
            fork(|| {
                barrier = None;
                println!("{}", me::pid());
            });
            linger();
        }
        "parent" => {
            let signals = || {
                let status = fs::read_to_string("/proc/self/status").unwrap();
                // Less the two that the C library takes for itself with the first thread.
                let field = |name| u64::from_str_radix(status.split(name).nth(1).unwrap()[..17].trim(), 16);
                ["SigIgn:", "SigCgt:"].map(|name| field(name).unwrap() & !(3 << 31))
            };
            let before = signals();
            let mut zombie = process::Command::new("sh").args(["-c", "exit 42"]).spawn().unwrap();
            let mut live = process::Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            until("the child to exit", || !is_alive(zombie.id()));
            exercise();
            assert_eq!((zombie.wait().unwrap().code(), live.wait().unwrap().code()), (Some(42), Some(0)));
            until("the helpers to be reaped", || !children::any());
            assert_eq!(signals(), before);
        }
        "reaper" => {
            thread::spawn(|| {
                loop {
                    children::reap();
                    thread::sleep(std::time::Duration::from_micros(200));
                }
            });
            exercise();
        }
        "exercise" => exercise(),
        "server" => {
            let _listener = std::net::TcpListener::bind(format!("127.0.0.1:{}", env::var("PORT").unwrap())).unwrap();
            linger();
        }
        "stateless" => {
            let (mut job, daemon) = with_daemon(|command| command);
            assert_eq!((job.stop().unwrap().outcome, is_alive(daemon)), (Outcome::Empty, false));
            assert_eq!(Workspace::new().command("true").spawn().unwrap_err().code(), Code::StateUnusable);
            let mut unrecorded = Workspace::new().command("sleep").arg("120").best_effort(true).spawn().unwrap();
            assert_eq!(unrecorded.stop().unwrap().outcome, Outcome::Empty);
        }
        "deleted" => {
            std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
            exercise();
        }
        "plain" | "late" => {
            if role == "late" {
                thread::spawn(linger);
                tenure::helper_main();
            }
            env::var_os("CHOSEN").into_iter().for_each(tenure::set_helper);
            for error in [sh("true").spawn().unwrap_err(), sh("true").start().unwrap_err()] {
                println!("{} {:?} {error}", error.code(), error.kind());
            }
        }
        _ => panic!("no role {role}"),
    }
}

fn exercise() {
    assert_eq!(sh("exit 3").spawn().unwrap().wait().unwrap().code(), Some(3));
    assert_eq!(sh("exit 4").start().unwrap().finish().unwrap().code(), Some(4));
    assert_eq!(sh("echo hello").output().unwrap().stdout, b"hello\n");
    assert_eq!(with_daemon(|command| command).0.stop().unwrap().cause, Cause::Stop);
    let (job, daemon) = with_daemon(|command| command);
    drop(job);
    await_gone(daemon);
    assert_eq!(tenure::Command::new("no-such-program").spawn().unwrap_err().code(), Code::NotFound);
}

fn a_killed_host_leaves_only_the_jobs_that_it_did_not_own() {
    let workspace = Workspace::new();
    let mut host = host("owner", &[]).env("WORKSPACE", workspace.name()).spawn().unwrap();
    let [owned @ .., free] = hear::<4>(&mut host);
    assert!(owned.into_iter().all(is_alive));
    kill(host);
    owned.into_iter().for_each(await_gone);
    settle();
    assert!(is_alive(free));
    assert_eq!((workspace.stop().unwrap().reports().len(), is_alive(free)), (1, false));
}

fn a_forked_child_that_holds_the_lease_keeps_nothing_alive() {
    let mut host = host("forker", &[]).spawn().unwrap();
    let [dropped, held, started, child] = hear(&mut host);
    await_gone(dropped);
    assert!(is_alive(held) && is_alive(started));
    kill(host);
    [held, started].into_iter().for_each(await_gone);
    assert!(is_alive(child));
    send(child, Signal::KILL);
}

fn a_forked_childs_drop_ends_nothing() {
    let mut host = host("copier", &[]).spawn().unwrap();
    let [daemon, child] = hear(&mut host);
    (0..2).for_each(|_| settle());
    assert!(is_alive(daemon));
    send(child, Signal::KILL);
    kill(host);
}

fn a_forked_childs_drop_leaves_a_barrier_standing() {
    let workspace = Workspace::new();
    let mut host = host("barrer", &[]).env("WORKSPACE", workspace.name()).spawn().unwrap();
    let [child] = hear(&mut host);
    assert_eq!(workspace.command("true").status().unwrap_err().code(), Code::Stopping);
    send(child, Signal::KILL);
    kill(host);
}

fn the_hosts_children_and_signals_are_left_alone() {
    assert_eq!(said(&mut host("parent", &[])), "");
}

fn a_host_may_ignore_sigchld_or_reap_everything() {
    assert_eq!(said(&mut host("exercise", &["--ignore-signal=CHLD"])), "");
    assert_eq!(said(&mut host("reaper", &[])), "");
}

fn jobs_run_and_stop_without_a_state_directory() {
    assert_eq!(said(host("stateless", &[]).env("TENURE_HOME", "/proc/nowhere")), "");
}

fn a_host_whose_file_was_deleted_is_still_its_own_helper() {
    let top = tempfile::tempdir().unwrap();
    let copy = top.path().join("host");
    // Not copied here: a child that another test forks would hold it open for writing.
    assert!(process::Command::new("cp").arg(env::current_exe().unwrap()).arg(&copy).status().unwrap().success());
    let mut command = process::Command::new(&copy);
    let mut host = command.arg("--host=deleted").env_remove("TENURE_BIN").stdin(Stdio::piped()).spawn().unwrap();
    fs::remove_file(&copy).unwrap();
    assert!(host.wait().unwrap().success());
}

fn a_missing_old_or_late_helper_says_so() {
    let top = tempfile::tempdir().unwrap();
    let old = top.path().join("old");
    let script = r#"#!/bin/sh
        [ "$1" = start ] && echo '{"version": 1, "error": {"code": "bad_spec", "message": "unknown field `new`"}}'
        exit 125"#;
    assert!(sh(r#"printf %s "$0" > "$1""#).arg(script).arg(&old).status().unwrap().success());
    fs::set_permissions(&old, fs::Permissions::from_mode(0o755)).unwrap();
    let check = |command: &mut process::Command, expected: [&str; 2]| {
        let said = said(command);
        let [spawn, start] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
        assert!(spawn.contains(expected[0]) && start.contains(expected[1]), "{said}");
    };
    let missing = |name| format!("bad_helper Other cannot run the helper {name}: No such file or directory; install");
    check(host("plain", &["PATH=/nowhere"]).env_remove("TENURE_BIN"), [&missing("tenure"); 2]);
    check(host("plain", &[]).env("TENURE_BIN", "/no/such"), [&missing("/no/such"); 2]);
    check(host("plain", &[]).env("TENURE_BIN", "/no/such").env("CHOSEN", &old), ["or newer", "is older than tenure"]);
    check(host("late", &[]).env_remove("TENURE_BIN"), ["must be called before any thread"; 2]);
}
