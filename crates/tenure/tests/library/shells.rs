use std::time::Duration;

use tenure::{Code, ShellCommand, ShellInput, ShellStatus, Workspace};

use crate::support::{await_gone, is_alive, pid_in, until};

crate::tests![
    state_lasts_until_the_workspace_is_stopped,
    a_timeout_ends_only_its_own_command_and_a_drop_ends_the_rest,
    it_streams_yields_and_asks_for_input,
    dropping_a_future_ends_its_command,
];

fn state_lasts_until_the_workspace_is_stopped() {
    let workspace = Workspace::new();
    let shell = workspace.shell("/").unwrap();
    let result = shell.run("set -e; cd usr; x=1; echo out; echo err >&2; exit 3").unwrap();
    assert_eq!((result.code, &*result.output, result.cwd.to_str()), (Some(3), "out\nerr\n", Some("/usr")));
    assert_eq!(shell.run(ShellCommand::new("echo $x $PWD").current_dir("bin")).unwrap().output, "1 /usr/bin\n");
    let barrier = workspace.stop().unwrap();
    assert_eq!(shell.run("true").unwrap_err().code(), Code::Stopping);
    drop(barrier);
    assert_eq!(shell.run("echo ${x-forgotten} $PWD").unwrap().output, "forgotten /\n");
    assert_eq!(workspace.shell("/missing").unwrap_err().code(), Code::BadPath);
}

fn a_timeout_ends_only_its_own_command_and_a_drop_ends_the_rest() {
    let shell = Workspace::new().shell("/").unwrap();
    let earlier = shell.run("sleep 120 &").unwrap().left_running[0].pid;
    let endless = ShellCommand::new("setsid sleep 120 & echo $!; while :; do :; done");
    let result = shell.run(endless.timeout(Duration::from_secs(2))).unwrap();
    assert_eq!((result.status, result.success()), (ShellStatus::TimedOut, false));
    assert!(!is_alive(result.output.trim().parse().unwrap()) && is_alive(earlier));
    drop(shell);
    await_gone(earlier);
}

fn it_streams_yields_and_asks_for_input() {
    let workspace = Workspace::new();
    let (shell, mut streamed) = (workspace.shell("/").unwrap(), String::new());
    let cut = shell.stream(ShellCommand::new("seq 100000").max_output(100), |text| streamed.push_str(text)).unwrap();
    assert!(streamed.lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=100_000));
    assert!(cut.output.starts_with("1\n2\n") && cut.output.ends_with("100000\n") && cut.omitted_bytes > 500_000);

    let asked = shell.run(ShellCommand::new("read name; echo got $name").input(ShellInput::Pipe)).unwrap();
    assert_eq!(asked.status, ShellStatus::NeedsInput);
    workspace.job(&asked.job).unwrap().send("Ada\n").unwrap();
    assert_eq!(shell.wait(&asked.job, None).unwrap().output, "got Ada\n");

    let endless = shell.stream(ShellCommand::new("yes").yield_after(Duration::from_millis(50)), |_| {}).unwrap();
    assert_eq!(endless.status, ShellStatus::Running);
    shell.close().unwrap();
    assert!(workspace.jobs().unwrap().is_empty());
}

fn dropping_a_future_ends_its_command() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("pid");
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let shell = tenure::tokio::Workspace::new().shell(scratch.path()).unwrap();
        let earlier = shell.run("x=1; sleep 120 &").await.unwrap().left_running[0].pid;
        let written = file.clone();
        tokio::select! {
            result = shell.run("setsid sleep 120 & echo $! > pid; wait") => panic!("{result:?}"),
            _ = tokio::task::spawn_blocking(move || until("the pid", || pid_in(&written).is_some())) => {}
        }
        await_gone(pid_in(&file).unwrap());

        let mut streamed = String::new();
        let yielded = shell.stream(ShellCommand::new("echo $x").yield_after(Duration::ZERO), |text| streamed += text);
        let job = yielded.await.unwrap().job;
        let result = shell.wait(&job, None).await.unwrap();
        assert_eq!((result.success(), streamed + &result.output, is_alive(earlier)), (true, "1\n".to_owned(), true));
        shell.close().await.unwrap();
        assert!(!is_alive(earlier));
    });
}
