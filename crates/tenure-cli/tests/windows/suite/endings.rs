//! Everything that a command starts ends with it, and nothing else is touched.

use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::Stdio;

use serde_json::json;
use tenure_os::host::Handover;
use tenure_os::{Program, SignalState};

use super::scene::{CREATE_NO_WINDOW, Running, Scene, await_exit, is_wine, text, until};

super::tests![
    a_detached_grandchild_ends_and_a_bystander_does_not,
    a_killed_front_takes_its_job_along_and_the_record_says_so,
    a_killed_parent_ends_the_job,
    a_killed_owner_ends_the_job,
    a_closed_handle_ends_the_job,
    a_dead_owner_is_refused,
    a_dead_parent_is_refused_as_an_owner,
    a_timeout_ends_the_job,
    silence_ends_the_job,
    a_held_pipe_closes,
    the_polite_step_reaches_the_leader_and_nobody_beside_it,
    a_stranger_whose_group_has_the_leaders_number_gets_no_event,
    a_tenure_in_a_group_of_its_own_is_asked_to_stop,
    ctrl_c_ends_a_job_that_cannot_be_asked,
    ctrl_c_stops_a_job_that_runs_on_after_a_break,
    a_batch_file_ends_without_a_question,
    a_program_that_cannot_be_made_in_a_job_is_added_to_it,
    only_spare_permits_breaking_away,
    a_nested_job_ends_with_the_outer_one,
    the_hook_runs_after_the_end,
];

fn a_detached_grandchild_ends_and_a_bystander_does_not(scene: &Scene) {
    let mut front = scene.spawn("run --grace 200ms --report report -- PART leave orphan");
    let (orphan, _bystander) = (scene.meet("orphan"), scene.part("sleep bystander"));
    let bystander = scene.meet("bystander");
    scene.touch("go");
    assert_eq!(front.code(), 7);
    let report = scene.report();
    assert_eq!([&report["cause"], &report["outcome"], &report["containment"]], ["exit", "empty", "job_object"]);
    let ended = report["ended"].as_array().unwrap().iter().find(|ended| ended["pid"] == orphan.pid());
    assert_eq!(ended.unwrap_or_else(|| panic!("{report}"))["signal"], "KILL");
    await_exit(&orphan);
    assert!(!bystander.has_exited());
}

fn a_killed_front_takes_its_job_along_and_the_record_says_so(scene: &Scene) {
    let front = scene.spawn("run --name victim -- PART tree orphan");
    let orphan = scene.meet("orphan");
    drop(front);
    await_exit(&orphan);
    let report = scene.ask("wait victim --json");
    assert_eq!([&report["cause"], &report["outcome"], &report["reason"]], ["crash", "unverified", "recovered"]);
    assert_eq!(scene.ask("ls --json")["jobs"], json!([]));
    scene.succeed("stop --all");
}

fn ends_with_its_owner(scene: &Scene, owner: impl Sized) {
    let orphan = scene.meet("orphan");
    drop(owner);
    let report = scene.report();
    assert_eq!([&report["cause"], &report["outcome"]], ["owner", "empty"]);
    await_exit(&orphan);
}

fn a_killed_parent_ends_the_job(scene: &Scene) {
    ends_with_its_owner(scene, scene.part("tenure run --grace 0 --report report -- PART tree orphan"));
}

fn a_killed_owner_ends_the_job(scene: &Scene) {
    let owner = scene.part("sleep owner");
    scene.succeed(&format!("start --owner pid:{} --grace 0 --report report -- PART tree orphan", owner.0.id()));
    ends_with_its_owner(scene, owner);
}

fn a_closed_handle_ends_the_job(scene: &Scene) {
    let ((read, write), mut handover) = (std::io::pipe().unwrap(), Handover::default());
    let handle = -handover.add(&read).unwrap();
    let mut start =
        scene.tenure(&format!("start --owner handle:{handle} --grace 0 --report report -- PART tree orphan"));
    assert_eq!(Running(handover.spawn(start.stdout(Stdio::null())).unwrap()).code(), 0);
    ends_with_its_owner(scene, write);

    let refused = scene.run(&format!("run --owner handle:{} -- PART mark ran", read.as_raw_handle().addr() + 40_000));
    assert!(text(&refused.stderr).contains("it was not inherited"), "{refused:?}");
}

fn a_dead_owner_is_refused(scene: &Scene) {
    let mut owner = scene.part("exit 0");
    owner.code();
    let refused = scene.run(&format!("run --owner pid:{} -- PART mark ran", owner.0.id()));
    assert!(text(&refused.stderr).contains("the owner is dead"), "{refused:?}");
    assert!(!scene.path("ran").exists());
}

fn a_dead_parent_is_refused_as_an_owner(scene: &Scene) {
    for command in ["run", "start"] {
        let words = format!("--part desert {command} {command} --owner parent -- PART mark ran");
        let mut parent = scene.command(&super::scene::me(), &words);
        assert!(parent.stderr(std::fs::File::create(scene.path("said")).unwrap()).status().unwrap().success());
        let tenure = scene.meet(command);
        super::win32::resume(tenure.pid());
        await_exit(&tenure);
        let said = std::fs::read_to_string(scene.path("said")).unwrap();
        assert!(said.contains("cannot use --owner parent") && !scene.path("ran").exists(), "{command}: {said}");
    }
}

fn a_timeout_ends_the_job(scene: &Scene) {
    assert_eq!(scene.spawn("run --timeout 1s --grace 0 --report report -- PART tree orphan").code(), 124);
    let report = scene.report();
    assert_eq!([&report["cause"], &report["outcome"], &report["leader"]["signal"]], ["timeout", "empty", "KILL"]);
}

fn silence_ends_the_job(scene: &Scene) {
    let output = scene.run("run --idle-timeout 1s --grace 0 --report report -- PART sleep quiet");
    assert_eq!((output.status.code(), &scene.report()["cause"]), (Some(124), &json!("idle")), "{output:?}");
}

fn a_held_pipe_closes(scene: &Scene) {
    scene.touch("go");
    // `output` returns only when the orphan, which has written to the pipe, has let go of it.
    let output = scene.run("run --grace 0 -- PART leave orphan");
    assert_eq!((output.status.code(), text(&output.stdout).trim()), (Some(7), "orphan is up"));
}

fn the_polite_step_reaches_the_leader_and_nobody_beside_it(scene: &Scene) {
    // The caller shares its console with the job, and would die of the event.
    let mut caller =
        scene.part_on_a_console("tenure run --name asked --grace 80s --report report -- PART polite leader");
    scene.meet("leader");
    scene.succeed("signal asked TERM");
    let code = caller.code();
    let report = scene.report();
    assert_eq!((&report["cause"], &report["leader"]["code"]), (&json!("exit"), &json!(code)), "{report}");
    assert!(code == 3 || is_wine("that a handler gets CTRL_BREAK"), "{report}");
}

fn a_stranger_whose_group_has_the_leaders_number_gets_no_event(scene: &Scene) {
    let mut caller = scene.part_on_a_console("namesake leader run --name asked --grace 0 -- PART sleep leader");
    let (leader, _) = (scene.meet("leader"), scene.meet("namesake"));
    let refused = scene.run("signal asked TERM");
    assert!(text(&refused.stderr).contains("outside the job might get it too"), "{refused:?}");
    assert!(!leader.has_exited());
    scene.succeed("stop asked");
    assert_eq!(caller.code(), 0);
}

fn a_tenure_in_a_group_of_its_own_is_asked_to_stop(scene: &Scene) {
    // This part takes requests as tenure does.
    scene.succeed("start --name outer --grace 30s --leader-grace 0 -- PART apart polite inner");
    let inner = scene.meet("inner");
    let stopped = scene.ask("stop outer --json");
    let ended = stopped["jobs"][0]["ended"].as_array().unwrap().iter().find(|ended| ended["pid"] == inner.pid());
    assert_eq!(ended.unwrap_or_else(|| panic!("{stopped}"))["signal"], "TERM");
}

fn ctrl_c_ends_a_job_that_cannot_be_asked(scene: &Scene) {
    let _caller =
        scene.part_on_a_console("interrupt leader run --grace 0 --timeout 30s --report report -- PART deaf leader");
    let report = scene.report();
    assert_eq!([&report["cause"], &report["outcome"]], ["signal", "empty"]);
}

fn ctrl_c_stops_a_job_that_runs_on_after_a_break(scene: &Scene) {
    let words = "interrupt leader run --grace 1s --timeout 60s --report report -- PART stubborn leader";
    let _caller = scene.part_on_a_console(words);
    let report = scene.report();
    assert_eq!([&report["cause"], &report["outcome"], &report["leader"]["signal"]], ["signal", "empty", "KILL"]);
}

fn a_batch_file_ends_without_a_question(scene: &Scene) {
    std::fs::write(scene.path("npm.cmd"), "@%*\r\n@echo the next line\r\n").unwrap();
    // With a stdin that stays open, a question would wait for the whole grace.
    let mut command = scene.tenure(r"run --name batch --grace 10m --report report -- .\npm PART polite node");
    command.creation_flags(CREATE_NO_WINDOW).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut front = Running(command.spawn().unwrap());
    let node = scene.meet("node");
    scene.succeed("stop batch");
    assert!(node.has_exited());
    let report = scene.report();
    assert_eq!([&report["outcome"], &report["leader"]["signal"]], ["empty", "TERM"], "{report}");
    assert_eq!(std::io::read_to_string(front.0.stdout.take().unwrap()).unwrap(), "");
    is_wine("that cmd.exe would have asked");
}

/// A part. It holds the job itself, since the refusal can be arranged only in this process.
pub fn hold_a_packaged_program() {
    super::win32::refuse_job_lists();
    let argv = [&*super::scene::me(), "--part", "sleep", "packaged"].map(Into::into);
    let program = Program::new(&argv, None, (false, &[]), None, false, None, SignalState).unwrap();
    let verdict = program.spawn(&Default::default()).unwrap().open().verdict();
    assert!(matches!(verdict, Some(Ok(()))), "{verdict:?}");
    assert!(super::win32::has_refused_a_job_list());
}

fn a_program_that_cannot_be_made_in_a_job_is_added_to_it(scene: &Scene) {
    let mut holder = scene.part("packaged");
    until("the program", || (scene.path("packaged").exists() || holder.0.try_wait().unwrap().is_some()).then_some(()));
    assert_eq!(holder.0.try_wait().unwrap(), None, "its holder failed");
    let program = scene.meet("packaged");
    drop(holder);
    await_exit(&program);
}

fn only_spare_permits_breaking_away(scene: &Scene) {
    const ERROR_ACCESS_DENIED: i32 = 5;
    assert_eq!(scene.spawn("run -- PART escape held").code(), ERROR_ACCESS_DENIED);
    // The outer job is there to clear up.
    let outer = scene.spawn(
        "run --leftovers wait --grace 0 -- PART tenure run --spare sessions --report report -- PART escape free",
    );
    let free = scene.meet("free");
    scene.touch("go");
    assert_eq!(scene.report()["outcome"], "empty");
    assert!(!free.has_exited());
    drop(outer);
    await_exit(&free);
}

fn a_nested_job_ends_with_the_outer_one(scene: &Scene) {
    let outer = scene.succeed("start --leftovers wait --grace 0 -- PART tenure start -- PART sleep inner");
    let inner = scene.meet("inner");
    let jobs = scene.ask("ls --json");
    assert_eq!(jobs["jobs"][1]["parent_job"], outer.as_str(), "{jobs}");
    scene.succeed(&format!("stop {outer}"));
    await_exit(&inner);
}

fn the_hook_runs_after_the_end(scene: &Scene) {
    let output = scene.tenure("run --on-end").arg("echo done>hooked").args(["-c", "exit 4"]).output().unwrap();
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(4), String::new()));
    assert_eq!(std::fs::read_to_string(scene.path("hooked")).unwrap().trim(), "done");
}
