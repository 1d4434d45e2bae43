//! The proof that needs the machine's outermost PID namespace, which the tests in `tests/` never run in. Nothing here scans
//! for a process to signal.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

const TENURE: &str = env!("CARGO_BIN_EXE_tenure");
const UNSHARE: [&str; 5] = ["--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc"];

#[test]
fn from_the_outermost_namespace_a_dead_one_is_told_from_a_live_one() {
    let can_unshare = Command::new("unshare").args(UNSHARE).arg("true").status().is_ok_and(|status| status.success());
    if !can_unshare || !tenure_os::namespaces::is_outermost() {
        // Past the capture of a passing test's output.
        writeln!(std::io::stderr(), "NOT RUN: needs `unshare`, user namespaces and the outermost PID namespace")
            .unwrap();
        return;
    }
    let home = format!("{}/dead-namespace-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    // A crash of guard and keeper, which PID 1 outlives. `kill -1` reaches only its own namespace.
    let script = r#"job=$("$0" start sleep 600) && [ $$ = 1 ] && kill -STOP -1 && kill -KILL -1; echo "$job"; read _"#;
    let mut sandbox = Command::new("unshare");
    sandbox.args(UNSHARE).args(["sh", "-c", script, TENURE]).env("TENURE_HOME", &home);
    let mut sandbox = sandbox.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let job = BufReader::new(sandbox.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let outcome = || {
        let output = Command::new(TENURE).args(["wait", "--json", &job]).env("TENURE_HOME", &home).output();
        serde_json::from_slice::<Value>(&output.unwrap().stdout).unwrap()["outcome"].clone()
    };

    assert_eq!(outcome(), "unverified");
    drop(sandbox.stdin.take());
    sandbox.wait().unwrap();
    assert_eq!(outcome(), "empty");
    std::fs::remove_dir_all(&home).unwrap();
}
