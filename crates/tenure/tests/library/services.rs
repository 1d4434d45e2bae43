use std::time::Duration;

use tenure::{Cause, Code, Command, IfRunning, Restart, State, Stdio, Workspace};

use crate::asynchronous::{abandon, run};
use crate::support::*;

crate::tests!(
    a_service_is_ready_when_its_start_returns,
    a_service_that_fails_to_start_shows_its_output,
    a_wait_sees_the_exit_before_a_restart,
    a_reused_job_is_not_owned,
    a_workspace_is_paused_resumed_or_ended,
    a_terminal_takes_keys_and_shows_a_screen,
    a_started_job_can_have_an_open_stdin,
    a_start_that_is_cancelled_before_it_is_ready_leaves_nothing,
    async_waits_time_out_and_can_be_cancelled,
);

/// Listens on `$PORT`, on loopback.
pub fn server() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("--host=server").port_auto().ready("port");
    command
}

fn a_service_is_ready_when_its_start_returns() {
    let mut job = server().start().unwrap();
    let (port, first) = (job.port().unwrap(), job.pid().unwrap());
    std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    job.restart().unwrap();
    let info = job.info().unwrap();
    assert_eq!((info.generation, info.port, &info.processes[0].ports[..]), (2, Some(port), &[port][..]));
    assert!(!is_alive(first) && job.try_wait().unwrap().is_none());
    job.wait_ready(AGES).and_then(|()| job.wait_for("cmd:true", AGES)).unwrap();
    assert_eq!(job.wait_for("log:never", Duration::ZERO).unwrap_err().code(), Code::Timeout);
    assert_eq!(job.stop().unwrap().cause, Cause::Stop);
    assert_eq!(server().spawn().unwrap_err().code(), Code::Usage);
    assert!(server().ready("8080").start().unwrap_err().to_string().starts_with("bad check '8080'"));
}

fn a_service_that_fails_to_start_shows_its_output() {
    let error = sh("echo no database >&2; exit 1").ready("log:listening").start().unwrap_err();
    assert_eq!((error.code(), error.output()), (Code::NotReady, Some("no database\n")));
}

fn a_wait_sees_the_exit_before_a_restart() {
    let top = tempfile::tempdir().unwrap();
    let mut command = sh("test -e ran && exec sleep 120; touch ran; until test -e go; do sleep 0.01; done; exit 9");
    let mut job = command.current_dir(&top).restart(Restart::Always).restart_delay(Duration::ZERO).start().unwrap();
    assert_eq!(job.try_wait().unwrap(), None);
    std::fs::write(top.path().join("go"), "").unwrap();
    until("the restart", || job.info().unwrap().generation == 2);
    assert_eq!(job.try_wait().unwrap().unwrap().code(), Some(9));
    assert_eq!(job.try_wait().unwrap(), None);
}

fn a_reused_job_is_not_owned() {
    let mut command = Workspace::new().command("sleep");
    let mut first = command.arg("120").name("server").start().unwrap();
    assert_eq!(command.if_running(IfRunning::Reuse).start().unwrap().id(), first.id());
    run(abandon(tenure::tokio::Command::from(command.clone()).start()));
    (0..2).for_each(|_| settle());
    assert_eq!(first.try_wait().unwrap(), None);
    let second = command.if_running(IfRunning::Replace).start().unwrap();
    assert!(first.finish().unwrap().cause == Cause::Stop && second.id() != first.id());
}

fn a_workspace_is_paused_resumed_or_ended() {
    let workspace = Workspace::new();
    let mut job = workspace.spawn(sh(&format!("{DAEMON} exec sleep 120")).stdout(Stdio::piped())).unwrap();
    let members = [line(job.stdout.as_mut().unwrap()).parse().unwrap(), job.pid().unwrap()];
    let frozen = || members.map(|pid| stat(pid).unwrap().is_stopped());
    workspace.pause().unwrap();
    assert_eq!((frozen(), workspace.jobs().unwrap()[0].state), ([true; 2], State::Paused));
    workspace.resume().unwrap();
    assert_eq!(frozen(), [false; 2]);
    job.pause_and_stop_after(AGES).unwrap();
    assert_eq!(frozen(), [true; 2]);
    job.resume().unwrap();
    workspace.pause_and_stop_after(Duration::from_millis(50)).unwrap();
    assert!(!job.finish().unwrap().success() && !members.into_iter().any(is_alive));

    assert_eq!(sh("exec sleep 120").spawn().unwrap().pause().unwrap_err().code(), Code::Unsupported);
}

fn a_terminal_takes_keys_and_shows_a_screen() {
    let mut job = sh("stty size; read word; echo got $word; stty size; exec sleep 120").pty(40, 10).start().unwrap();
    job.wait_for_screen("^10 40$", AGES).unwrap();
    job.resize(50, 12).and_then(|()| job.send("this")).and_then(|()| job.press("enter")).unwrap();
    let screen = job.wait_for_screen("got this\n12 50", AGES).unwrap();
    assert_eq!((screen.columns, screen.rows), (50, 12));
    let error = job.wait_for_screen("never", Duration::ZERO).unwrap_err();
    assert!(error.code() == Code::Timeout && error.output().unwrap().contains("got this"));
    assert_eq!([job.press("no-such-key"), job.resize(0, 0)].map(|bad| bad.unwrap_err().code()), [Code::Usage; 2]);
    job.press("ctrl-c").unwrap();
    assert!(!job.finish().unwrap().success() && job.screen().unwrap().text.contains("got this"));

    let reader =
        sh("stty raw -echo; printf '\\033[?2004hup '; head -c 16 | cat -v; sleep 100").pty(40, 10).start().unwrap();
    reader.wait_for_screen("up", AGES).unwrap();
    reader.paste("abc").and_then(|()| reader.press("enter")).unwrap();
    assert_eq!(reader.wait_for_screen("M$", AGES).unwrap().text, "up ^[[200~abc^[[201~^M");

    let output = sh("stty size").pty(40, 10).output().unwrap();
    assert_eq!(output.stdout.escape_ascii().to_string(), r"10 40\r\n");
}

fn a_started_job_can_have_an_open_stdin() {
    let mut job = Command::new("wc").arg("-c").stdin(Stdio::piped()).start().unwrap();
    job.send(vec![0xff; 300_000]).and_then(|()| job.close_input()).unwrap();
    assert!(job.finish().unwrap().success());
    assert_eq!(job.logs(0).unwrap().bytes(), b"300000\n");
}

fn a_start_that_is_cancelled_before_it_is_ready_leaves_nothing() {
    for outlives in [false, true] {
        let top = tempfile::tempdir().unwrap();
        let mut command = tenure::tokio::Command::from(sh("echo $$ > pid; exec sleep 120"));
        command.current_dir(&top).outlive_host(outlives).ready("log:never").ready_timeout(AGES);
        let leader = || pid_in(&top.path().join("pid"));
        run(async {
            let started = async {
                while leader().is_none() {
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
            };
            tokio::select! {
                job = command.start() => panic!("it returned {job:?}"),
                () = started => {}
            }
        });
        await_gone(leader().unwrap());
    }
}

fn async_waits_time_out_and_can_be_cancelled() {
    let mut owner = Command::new("cat").pty(80, 24).start().unwrap();
    run(async {
        let job = tenure::tokio::Job::find(owner.id()).unwrap();
        assert_eq!(job.wait_for("log:hello", Duration::from_millis(20)).await.unwrap_err().code(), Code::Timeout);
        job.send("hello\n").await.unwrap();
        job.wait_for_screen("hello\nhello", AGES).await.unwrap();
        assert!(abandon(job.wait_for("log:never", AGES)).await);
    });
    assert_eq!(owner.try_wait().unwrap(), None);
}
