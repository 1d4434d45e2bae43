use std::path::Path;

use tenure::{Cause, Code, Occupants, Outcome, Removal, State, Sweep, Workspace};

use crate::support::*;

crate::tests!(
    a_stop_ends_one_workspace_and_bars_starts,
    jobs_are_found_again_by_name,
    a_workspace_that_never_had_a_job_is_empty,
    a_name_is_never_taken_for_a_directory,
    strays_are_listed_and_ended_only_on_request,
    a_worktree_is_removed_after_its_jobs,
);

fn a_stop_ends_one_workspace_and_bars_starts() {
    let (one, other) = (Workspace::new(), Workspace::new());
    let sleep = sh("exec sleep 120");
    let (mut ended, sibling) = (one.spawn(&sleep).unwrap(), other.spawn(&sleep).unwrap());
    let barrier = one.stop().unwrap();
    assert_eq!(barrier.reports(), [ended.finish().unwrap()]);
    assert_eq!(one.spawn(&sleep).unwrap_err().code(), Code::Stopping);
    assert_eq!(one.command("true").start().unwrap_err().code(), Code::Stopping);
    assert!(other.command("true").status().unwrap().success() && is_alive(sibling.pid().unwrap()));
    drop(barrier);
    assert!(one.command("true").status().unwrap().success());
}

fn jobs_are_found_again_by_name() {
    let workspace = Workspace::new();
    let mut server = workspace.command("sleep");
    let id = server.arg("120").name("server").outlive_host(true).start().unwrap().id().to_owned();
    assert_eq!(server.spawn().unwrap_err().code(), Code::NameTaken);
    settle();

    let again = Workspace::named(workspace.name()).unwrap();
    let [listed] = &again.jobs().unwrap()[..] else { panic!("not one job") };
    assert_eq!((&listed.id, listed.state, &listed.processes[0].argv), (&id, State::Running, &listed.argv));
    assert_eq!(again.job("client").unwrap_err().code(), Code::NoSuchJob);
    assert_eq!(Workspace::new().job(&id).unwrap_err().code(), Code::NoSuchJob);
    assert_eq!(again.job("server").unwrap().stop().unwrap().cause, Cause::Stop);
    assert_eq!(again.jobs().unwrap(), []);
}

fn a_workspace_that_never_had_a_job_is_empty() {
    // On the command line this is a slip: a directory inside a workspace.
    let top = tempfile::tempdir().unwrap();
    std::fs::create_dir(top.path().join("inner")).unwrap();
    let outer = Workspace::at(&top).unwrap().command("sleep").arg("120").spawn().unwrap();
    let inner = Workspace::at(top.path().join("inner")).unwrap();
    assert_eq!(inner.jobs().unwrap(), []);
    let barrier = inner.stop().unwrap();
    assert_eq!(inner.command("true").spawn().unwrap_err().code(), Code::Stopping);
    assert!(barrier.reports().is_empty() && is_alive(outer.pid().unwrap()));
}

fn a_name_is_never_taken_for_a_directory() {
    for name in ["", ".", "..", "a/b"] {
        assert_eq!(Workspace::named(name).unwrap_err().code(), Code::Usage);
    }
    assert_eq!(Workspace::at("").unwrap_err().code(), Code::Usage);
    assert_eq!(Workspace::at("a").unwrap().name(), std::env::current_dir().unwrap().join("a"));
}

fn squat(directory: &Path) -> std::process::Child {
    std::process::Command::new("sleep").arg("120").current_dir(directory).spawn().unwrap()
}

fn strays_are_listed_and_ended_only_on_request() {
    let top = tempfile::tempdir().unwrap();
    let (mut squatter, job) = (squat(top.path()), sh("exec sleep 120").current_dir(&top).spawn().unwrap());
    assert_eq!(tenure::strays(&top).unwrap().strays.iter().map(|stray| stray.pid).collect::<Vec<_>>(), [squatter.id()]);
    assert_eq!(tenure::end_strays(Sweep::new(&top).only_deleted(true)).unwrap().strays, []);
    assert!(is_alive(squatter.id()));
    assert_eq!(tenure::end_strays(&top).unwrap().strays[0].outcome, Some(Outcome::Empty));
    assert!(squatter.wait().unwrap().code().is_none() && is_alive(job.pid().unwrap()));
}

fn a_worktree_is_removed_after_its_jobs() {
    let top = tempfile::tempdir().unwrap();
    let script = "git init -q main && cd main && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a \
        && git worktree add -q ../tree && touch ../tree/new";
    assert!(sh(script).current_dir(&top).status().unwrap().success(), "this test needs git");
    let tree = top.path().join("tree");
    let (mut squatter, mut job) = (squat(&tree), sh("exec sleep 120").current_dir(&tree).spawn().unwrap());

    assert_eq!(tenure::remove_worktree(&tree).unwrap_err().code(), Code::Git);
    assert_eq!(tenure::remove_worktree(Removal::new(&tree).force(1)).unwrap_err().code(), Code::Occupied);
    assert_eq!(job.try_wait().unwrap(), None);
    let removed = tenure::remove_worktree(Removal::new(&tree).force(1).occupants(Occupants::Leave)).unwrap();
    assert_eq!((removed.jobs, removed.occupants.strays[0].pid), (vec![job.finish().unwrap()], squatter.id()));
    assert!(!tree.exists() && is_alive(squatter.id()));
    squatter.kill().and_then(|()| squatter.wait()).unwrap();
}
