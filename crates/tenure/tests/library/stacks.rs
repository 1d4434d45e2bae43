use tempfile::TempDir;
use tenure::{Code, EntryAction, Stack, Workspace};

use crate::support::*;

crate::tests!(
    up_converges_and_down_stops_dependents_first,
    dropping_an_up_ends_only_what_it_started,
    a_failure_has_the_last_lines_and_leaves_nothing,
    a_cancelled_up_leaves_nothing,
);

const FILE: &str = r#"
env.URL = "${SCHEME}://localhost:${DB_PORT}"
services.db = { run = "exec sleep 120", port = "auto" }
services.api = { run = "exec sleep 120", needs = "db" }
tasks.bad = { run = "echo oops; exit 3", needs = "db" }
tasks.endless = { run = "exec sleep 120", needs = "db" }
"#;

fn project() -> (TempDir, Stack) {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("tenure.toml"), FILE).unwrap();
    let stack = Stack::at(&directory).with_env("SCHEME", "pg");
    (directory, stack)
}

fn running(directory: &TempDir) -> usize {
    Workspace::at(directory).unwrap().jobs().unwrap().len()
}

fn up_converges_and_down_stops_dependents_first() {
    let (directory, stack) = project();
    let (first, second) = (stack.up().unwrap(), stack.up().unwrap());
    assert_eq!((first.entries[1].action, second.entries[1].action), (EntryAction::Started, EntryAction::Unchanged));
    assert_eq!(stack.env().unwrap()["URL"], *format!("pg://localhost:{}", first.ports["db"]));
    assert!(second.stop().unwrap().is_empty());
    let stopped: Vec<String> = stack.down().unwrap().into_iter().map(|report| report.job).collect();
    assert_eq!(stopped, [first.entries[1].job.clone(), first.entries[0].job.clone()]);
    assert_eq!(Stack::at(&directory).up().unwrap_err().code(), Code::BadSpec);
}

fn dropping_an_up_ends_only_what_it_started() {
    let (directory, stack) = project();
    drop(stack.clone().only(["db"]).outlive_host(true).up().unwrap());
    let up = stack.up().unwrap();
    assert_eq!(running(&directory), 2);
    drop(up);
    until("api to end", || running(&directory) == 1);
    settle();
    assert_eq!(stack.down().unwrap().len(), 1);
}

fn a_failure_has_the_last_lines_and_leaves_nothing() {
    let (directory, stack) = project();
    let error = stack.only(["bad"]).up().unwrap_err();
    assert_eq!((error.code(), error.output()), (Code::NotReady, Some("oops\n")));
    assert!(error.to_string().starts_with("bad failed"), "{error}");
    assert_eq!(running(&directory), 0);
}

fn a_cancelled_up_leaves_nothing() {
    let (directory, stack) = project();
    let stack = tenure::tokio::Stack::from(stack.only(["endless"]));
    crate::asynchronous::run(async {
        let mut up = Box::pin(stack.up());
        assert!(crate::asynchronous::abandon(&mut up).await);
        until("the task to run", || running(&directory) == 2);
        drop(up);
        until("both to end", || running(&directory) == 0);
    });
}
