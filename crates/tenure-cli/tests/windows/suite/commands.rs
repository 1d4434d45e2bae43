//! A command gets what it was given, and what Windows lacks is refused.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use tenure_os::host::Handover;
use tenure_os::{Program, SignalState};

use super::parts::pattern;
use super::scene::{Running, Scene, await_exit, json, me, text};

super::tests![
    arguments_survive_quoting,
    a_batch_file_is_found_and_its_arguments_stay_text,
    a_shell_string_runs_under_cmd,
    cmd_is_not_run_in_a_directory_that_it_would_leave,
    exit_codes_are_kept,
    a_command_that_cannot_run_is_told_apart,
    variables_have_no_case,
    bytes_pass_through_and_are_relayed,
    relayed_streams_that_share_a_pipe_keep_their_order,
    a_command_inherits_only_its_standard_handles,
    what_windows_lacks_is_refused_before_anything_starts,
    doctor_tries_a_job,
];

fn arguments_survive_quoting(scene: &Scene) {
    let words = [
        "",
        "a b",
        "\"",
        r#"\""#,
        r"a\\",
        r"a b\",
        r#"a\\"b"#,
        "\t",
        "a\nb",
        "%PATH%",
        "^&|<>",
        "*",
        "é 日本 🦀",
        "--",
    ];
    assert_eq!(json(&scene.tenure("run -- PART arguments").args(words).output().unwrap()), json!(words));
}

fn a_batch_file_is_found_and_its_arguments_stay_text(scene: &Scene) {
    let bin = scene.path("my bin");
    std::fs::create_dir(&bin).unwrap();
    // As Node installs them.
    std::fs::write(bin.join("npm"), "#!/bin/sh\n").unwrap();
    std::fs::write(bin.join("npm.cmd"), "@\"%PART%\" --part arguments %*\r\n").unwrap();
    let run = |program: &str, words: &[&str]| {
        scene.tenure("run --").arg(program).args(words).env("PATH", &bin).env("PART", me()).output().unwrap()
    };
    let words = ["run", "a b", "", "&echo.>injected", "a|b", "(x)", "!PATH!", "a=b;c,d", r"C:\a b\"];
    assert_eq!(json(&run("npm", &words)), json!(words));
    for (program, word) in [("npm", "\"&echo.>injected"), ("npm", "%PATH%"), ("npm", "a\nb"), ("NPM.CMD. ", "%PATH%")] {
        let refused = run(program, &[word]);
        assert_eq!(refused.status.code(), Some(126), "{refused:?}");
        assert!(text(&refused.stderr).contains("a batch file would take"), "{refused:?}");
    }
    assert!(!scene.path("injected").exists());
    // A checkout's own file must not stand in for a program.
    std::fs::write(scene.path("npx.cmd"), "@exit 0\r\n").unwrap();
    assert_eq!(run("npx", &[]).status.code(), Some(127));
    assert_eq!(run(r".\npx", &[]).status.code(), Some(0));
}

fn a_shell_string_runs_under_cmd(scene: &Scene) {
    for words in ["run -e WORD=two -c", "run -e WORD=two -- cmd /C"] {
        let output = scene.tenure(words).arg(r#"echo "one %WORD%"&& exit 5"#).output().unwrap();
        assert_eq!((output.status.code(), text(&output.stdout).trim()), (Some(5), r#""one two""#));
    }
}

/// A part, and not through the command line: wine cannot start tenure in such a directory.
pub fn run_cmd_on_a_share() {
    let (argv, share) = (["cmd.exe", "/c", "cd"].map(Into::into), r"\\localhost\share".into());
    let program = Program::new(&argv, None, (false, &[]), Some(&share), false, None, SignalState).unwrap();
    let verdict = program.spawn(&Default::default()).unwrap().open().verdict();
    assert!(format!("{verdict:?}").contains("network path"), "{verdict:?}");
}

fn cmd_is_not_run_in_a_directory_that_it_would_leave(scene: &Scene) {
    assert_eq!(scene.part("share").code(), 0);
}

fn exit_codes_are_kept(scene: &Scene) {
    for (code, reported) in [(137_u32, 137), (256, 255), (0xC000_0409, 255)] {
        assert_eq!(scene.spawn(&format!("run --report report -- PART exit {code}")).code(), code as i32);
        assert_eq!(scene.report()["leader"]["code"], reported);
        assert_eq!(scene.report()["leader"]["native_code"], code);
    }
}

fn a_command_that_cannot_run_is_told_apart(scene: &Scene) {
    // Several times: its end is known so early that the news races with the keeper's start.
    for _ in 0..10 {
        let missing = scene.run("run -- no-such-program");
        assert_eq!(text(&missing.stderr), "tenure: cannot run no-such-program: No such file or directory\n");
        assert_eq!(missing.status.code(), Some(127));
    }
    assert_eq!(scene.ask("start --json -- no-such-program")["error"]["code"], "not_found");
}

fn variables_have_no_case(scene: &Scene) {
    let output = scene.tenure("run -e colour=blue -- PART variable COLOUR").env("Colour", "red").output().unwrap();
    assert_eq!(text(&output.stdout), "blue");
}

fn bytes_pass_through_and_are_relayed(scene: &Scene) {
    let bytes = pattern(3 << 20);
    for flags in ["", "--idle-timeout 80s"] {
        let mut command = scene.tenure(&format!("run {flags} -- PART copy"));
        let mut front = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut stdin, bytes) = (front.stdin.take().unwrap(), &bytes);
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(bytes).unwrap());
            assert!(front.wait_with_output().unwrap().stdout == *bytes, "with the flags {flags:?}");
        });
    }
}

fn relayed_streams_that_share_a_pipe_keep_their_order(scene: &Scene) {
    let (read, write) = std::io::pipe().unwrap();
    let mut command = scene.tenure("run --idle-timeout 80s -- PART alternate");
    let _front = Running(command.stdout(write.try_clone().unwrap()).stderr(write).spawn().unwrap());
    drop(command);
    let lines: String = (0..500).map(|line| format!("{line}\n")).collect();
    assert!(std::io::read_to_string(read).unwrap() == lines);
}

fn a_command_inherits_only_its_standard_handles(scene: &Scene) {
    let ((mut read, write), mut handover) = (std::io::pipe().unwrap(), Handover::default());
    handover.add(&write).unwrap();
    drop(write);
    assert_eq!(
        Running(handover.spawn(scene.tenure("start --grace 0 -- PART sleep job").stdout(Stdio::null())).unwrap())
            .code(),
        0
    );
    let job = scene.meet("job");
    assert_eq!(std::io::Read::read(&mut read, &mut [0]).unwrap(), 0);
    assert!(!job.has_exited());
    scene.succeed("stop --all");
    await_exit(&job);
}

fn what_windows_lacks_is_refused_before_anything_starts(scene: &Scene) {
    scene.succeed("run --name done -- PART exit 0");
    let lacking = [
        "run --pty -- PART mark ran",
        "run --leftovers keep -- PART mark ran",
        "run --spare name:x -- PART mark ran",
        "run --max-memory 1G -- PART mark ran",
        "run --max-pids 9 --enforce poll -- PART mark ran",
        "run --contain cgroup -- PART mark ran",
        "start --cgroup-parent . -- PART mark ran",
        "run --contain subreaper -- PART mark ran",
        "run --fence-signals -- PART mark ran",
        "start --stdin pipe -- PART mark ran",
        "start --stop-signal HUP -- PART mark ran",
        "init -- PART mark ran",
        "sweep .",
        "leaks",
        "leaks --kill",
        "find --pid 4",
        "pause -w some",
        "send done text",
        "screen done",
        "serve --socket some",
    ];
    let optional = [(cfg!(feature = "sshd"), "sshd -w some --stdio -- some"), (cfg!(feature = "top"), "top")];
    for words in
        lacking.into_iter().chain(optional.into_iter().filter_map(|(is_built, words)| is_built.then_some(words)))
    {
        let refused = scene.run(words);
        assert!(
            !refused.status.success() && text(&refused.stderr).contains("is not supported on Windows"),
            "{words}: {refused:?}"
        );
    }
    assert_eq!(scene.ask("start --json --pty -- PART mark ran")["error"]["code"], "unsupported");
    assert!(!scene.path("ran").exists());
}

fn doctor_tries_a_job(scene: &Scene) {
    // A checkout's own file must not stand in for the trial's program.
    std::fs::write(scene.path("cmd.bat"), "@echo.>planted\r\n").unwrap();
    let diagnosis = scene.ask("doctor --json");
    assert!(!scene.path("planted").exists());
    assert_eq!(diagnosis["containment"], "job_object", "{diagnosis}");
    assert!(diagnosis["checks"].as_array().unwrap().iter().all(|check| check["ok"] == true), "{diagnosis}");
}
