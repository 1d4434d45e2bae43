//! `start`, and the commands that act on what it started.

use std::net::TcpListener;

use serde_json::json;

use super::parts::pattern;
use super::scene::{Scene, await_exit, json, me, text, until};

super::tests![
    a_started_job_is_listed_logged_and_stopped,
    a_log_keeps_any_bytes_within_its_bound,
    stop_by_workspace_leaves_the_others,
    every_spelling_of_a_directory_is_one_workspace,
    a_stop_skips_the_job_that_it_is_in,
    a_server_is_ready_when_it_answers,
    a_stranger_on_the_port_is_not_readiness,
    a_log_or_a_command_can_be_the_check,
    a_restart_ends_the_old_tree_first,
    a_killed_start_ends_a_job_that_is_not_ready,
    a_worktree_is_removed_and_occupants_are_not_looked_for,
    the_state_directory_is_private,
    records_and_logs_are_private_in_a_directory_that_is_not,
];

fn a_started_job_is_listed_logged_and_stopped(scene: &Scene) {
    let job = scene.succeed("start --name web --grace 200ms -- PART tree orphan");
    let orphan = scene.meet("orphan");
    let listed = &scene.ask("ls --json")["jobs"][0];
    assert_eq!([&listed["job"], &listed["state"]], [&job, "running"]);
    assert!(listed["processes"].as_array().unwrap().iter().any(|member| member["pid"] == orphan.pid()), "{listed}");
    until("the log", || (scene.succeed("logs web") == "orphan is up").then_some(()));
    assert_eq!(scene.ask("start --json --name web -- PART exit 0")["error"]["code"], "name_taken");
    assert_eq!(scene.run("wait web --timeout 100ms").status.code(), Some(124));

    let stopped = scene.ask("stop web --json");
    assert_eq!([&stopped["outcome"], &stopped["jobs"][0]["cause"]], ["empty", "stop"], "{stopped}");
    await_exit(&orphan);
    assert_eq!(scene.ask("ls --json")["jobs"], json!([]));
    assert_eq!(scene.ask("wait web --json"), stopped["jobs"][0]);
}

fn a_log_keeps_any_bytes_within_its_bound(scene: &Scene) {
    let job = scene.succeed("start --log-size 64K -- PART bytes 1000000");
    scene.succeed(&format!("wait {job}"));
    let kept = scene.run(&format!("logs {job}")).stdout;
    assert!((48_000..65_536).contains(&kept.len()) && pattern(1_000_000).ends_with(&kept), "{} bytes", kept.len());
}

fn stop_by_workspace_leaves_the_others(scene: &Scene) {
    scene.succeed("start -w one --grace 0 -- PART tree first");
    let _front = scene.spawn("run -w one --grace 0 -- PART tree second");
    scene.succeed("start -w two --grace 0 -- PART sleep other");
    let [first, second, other] = ["first", "second", "other"].map(|name| scene.meet(name));
    let stopped = scene.ask("stop -w one --json");
    assert_eq!((&stopped["outcome"], stopped["jobs"].as_array().unwrap().len()), (&json!("empty"), 2));
    [first, second].iter().for_each(await_exit);
    assert!(!other.has_exited());
    scene.succeed("stop -w two");
}

fn every_spelling_of_a_directory_is_one_workspace(scene: &Scene) {
    std::fs::create_dir(scene.path("Long Name")).unwrap();
    scene.tenure("start --grace 0 -- PART sleep job").current_dir(scene.path("Long Name")).output().unwrap();
    for spelling in [r".\long name", "./LONG NAME/", scene.path("Long Name").canonicalize().unwrap().to_str().unwrap()]
    {
        let listed = json(&scene.tenure("ls --json -w").arg(spelling).output().unwrap());
        assert_eq!(listed["jobs"].as_array().map(Vec::len), Some(1), "{spelling}: {listed}");
    }
    scene.succeed("stop --all");
}

fn a_stop_skips_the_job_that_it_is_in(scene: &Scene) {
    let output = scene.run("run -w mine -- PART tenure stop -w mine --json");
    assert_eq!((output.status.code(), json(&output)["skipped"].as_array().unwrap().len()), (Some(1), 1));
}

fn a_server_is_ready_when_it_answers(scene: &Scene) {
    let started = scene.ask("start --json --name web --grace 0 --port auto --ready http://127.0.0.1/ -- PART server");
    let listed = scene.ask("ls --json");
    assert!(started["port"].is_u64(), "{started}");
    assert_eq!(listed["jobs"][0]["processes"][0]["ports"], json!([started["port"]]), "{listed}");
    scene.succeed("wait web --for port");
    scene.succeed("stop web");
}

fn a_stranger_on_the_port_is_not_readiness(scene: &Scene) {
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stranger.local_addr().unwrap().port();
    let refused = scene.ask(&format!("start --json --grace 0 --ready port:{port} -- PART sleep job"));
    assert_eq!(refused["error"]["code"], "wrong_owner", "{refused}");
}

fn a_log_or_a_command_can_be_the_check(scene: &Scene) {
    scene.succeed("start --grace 0 --ready log:one.is.up -- PART sleep one");
    let start = |check: &str, rest: &str| {
        scene
            .tenure("start --json --grace 0 --ready")
            .arg(check)
            .args(rest.split(' '))
            .args([&me(), "--part", "sleep", "two"])
            .output()
            .unwrap()
    };
    assert!(start("cmd:if exist two (exit 0) else (exit 1)", "--").status.success());
    assert!(scene.path("two").exists());
    assert_eq!(json(&start("cmd:exit 1", "--ready-timeout 1s --"))["error"]["code"], "not_ready");
    assert_eq!(scene.ask("stop --all --json")["jobs"].as_array().unwrap().len(), 2);
}

fn a_restart_ends_the_old_tree_first(scene: &Scene) {
    scene.succeed("start --name web --grace 0 --restart on-failure --restart-delay 10ms -- PART tree orphan");
    let old = scene.meet("orphan");
    std::fs::remove_file(scene.path("orphan")).unwrap();
    scene.succeed("signal web KILL");
    let new = scene.meet("orphan");
    assert!(old.has_exited());
    assert_eq!(scene.ask("ls --json")["jobs"][0]["generation"], 2);
    scene.succeed("stop web");
    await_exit(&new);
}

fn a_killed_start_ends_a_job_that_is_not_ready(scene: &Scene) {
    let start = scene.spawn("start --grace 0 --ready log:never --ready-timeout 1h -- PART sleep job");
    let job = scene.meet("job");
    drop(start);
    await_exit(&job);
}

fn a_worktree_is_removed_and_occupants_are_not_looked_for(scene: &Scene) {
    ["main", "tree", "bin"].iter().for_each(|name| std::fs::create_dir(scene.path(name)).unwrap());
    std::fs::copy(me(), scene.path("bin/git.exe")).unwrap();
    scene.succeed("start -C tree --grace 0 -- PART tree orphan");
    let orphan = scene.meet("orphan");
    let output = scene.tenure("worktree remove --force tree").env("PATH", scene.path("bin")).output().unwrap();
    assert!(output.status.success() && text(&output.stderr).contains("did not look for other processes"), "{output:?}");
    assert!(!scene.path("tree").exists());
    await_exit(&orphan);
}

fn the_state_directory_is_private(scene: &Scene) {
    scene.succeed("run -w some -- PART exit 0");
    assert_eq!(tenure_os::rights_of_others(&scene.path("state")).unwrap(), 0);
    if !super::scene::is_wine("that a directory which others can write to is refused") {
        let granted = scene.command("icacls", "state /grant *S-1-1-0:(W)").output().unwrap();
        assert!(granted.status.success(), "{granted:?}");
        let refused = scene.run("run -w some -- PART exit 0");
        assert!(text(&refused.stderr).contains("other users can write to it"), "{refused:?}");
    }
}

fn records_and_logs_are_private_in_a_directory_that_is_not(scene: &Scene) {
    std::fs::create_dir(scene.path("state")).unwrap();
    scene.touch("state/something");
    if !super::scene::is_wine("an entry that is inherited") {
        let granted = scene.command("icacls", "state /grant *S-1-1-0:(OI)(CI)(R)").output().unwrap();
        assert!(granted.status.success(), "{granted:?}");
    }
    let job = scene.succeed("start -- PART arguments secret");
    scene.succeed(&format!("wait {job}"));
    for name in ["state/live", "state/logs"] {
        assert_eq!(tenure_os::rights_of_others(&scene.path(name)).unwrap(), 0, "{name}");
    }
}
