use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use tenure::tokio::{Command, Job, Workspace};
use tenure::{Cause, Code, Outcome, Signal, Stdio};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use crate::support::*;

crate::tests!(
    pipes_and_output_work,
    a_cancelled_call_leaves_nothing,
    a_call_that_is_cancelled_as_it_starts_leaves_nothing,
    a_cancelled_wait_loses_nothing,
    many_jobs_wait_side_by_side_on_one_thread,
    an_open_wait_does_not_hold_up_the_runtimes_shutdown,
);

pub fn run<T>(work: impl Future<Output = T> + Send) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// Polls it once, and drops it. Gives whether it was still pending.
pub async fn abandon(work: impl Future) -> bool {
    let mut work = pin!(work);
    poll_fn(|context| Poll::Ready(work.as_mut().poll(context).is_pending())).await
}

fn pipes_and_output_work() {
    run(async {
        let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().await.unwrap();
        cat.stdin.as_mut().unwrap().write_all(b"ab").await.unwrap();
        assert_eq!(cat.stdout.as_mut().unwrap().read_u8().await.unwrap(), b'a');
        assert_eq!(cat.wait_with_output().await.unwrap().stdout, b"b");

        let output = Command::from(sh("head -c 3000000 /dev/zero; setsid sleep 120 &")).output().await.unwrap();
        assert_eq!((output.stdout.len(), output.report.ended_total), (3_000_000, 1));
        assert_eq!(Command::new("no-such-program").status().await.unwrap_err().code(), Code::NotFound);
    });
}

fn a_cancelled_call_leaves_nothing() {
    for outlives in [false, true] {
        let top = tempfile::tempdir().unwrap();
        let mut command = Command::from(sh(&format!("({DAEMON}) > pid; exec sleep 120")));
        command.current_dir(&top).outlive_host(outlives);
        await_gone(run(async {
            let call = tokio::spawn(async move { command.output().await });
            while pid_in(&top.path().join("pid")).is_none() {
                sleep(Duration::from_millis(5)).await;
            }
            call.abort();
            assert!(call.await.unwrap_err().is_cancelled());
            pid_in(&top.path().join("pid")).unwrap()
        }));
    }
}

fn a_call_that_is_cancelled_as_it_starts_leaves_nothing() {
    let workspace = tenure::Workspace::new();
    let mut command = Command::from(workspace.command("sleep"));
    command.arg("120");
    let cancelled = run(async {
        let mut cancelled = 0;
        for round in 0..24 {
            command.outlive_host(round % 2 == 1);
            let mut call = pin!(async { if round % 4 < 2 { command.spawn().await } else { command.start().await } });
            match poll_fn(|context| Poll::Ready(call.as_mut().poll(context))).await {
                Poll::Ready(job) => drop(job.unwrap().stop().await),
                Poll::Pending => cancelled += 1,
            }
            // The helper gets further each time.
            std::thread::sleep(Duration::from_millis([0, 1, 2, 5, 10, 50][round / 4]));
        }
        cancelled
    });
    assert!(cancelled > 0);
    settle();
    until("the cancelled jobs to end", || workspace.jobs().unwrap().is_empty());
}

fn a_cancelled_wait_loses_nothing() {
    run(async {
        let command = Command::from(sh("exec sleep 120"));
        for mut job in [command.spawn().await.unwrap(), command.start().await.unwrap()] {
            assert!(abandon(job.wait()).await && abandon(job.finish()).await);
            assert!(timeout(Duration::from_millis(300), job.finish()).await.is_err());
            assert_eq!(job.try_wait().unwrap(), None);
            job.signal(Signal::HUP).await.unwrap();
            assert_eq!(job.wait().await.unwrap().code(), None);
            let report = job.finish().await.unwrap();
            assert_eq!((report.cause, report.outcome), (Cause::Exit, Outcome::Empty));
        }
    });
}

fn many_jobs_wait_side_by_side_on_one_thread() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let (workspace, mut waits) = (Workspace::new(), Vec::new());
        let mut command = workspace.command("sleep");
        command.arg("120");
        for round in 0..20 {
            let mut job = if round % 2 == 0 { command.spawn().await } else { command.start().await }.unwrap();
            waits.push(tokio::spawn(async move { job.finish().await }));
        }
        assert_eq!(workspace.jobs().await.unwrap().len(), 20);
        assert_eq!(workspace.stop().await.unwrap().reports().len(), 20);
        for wait in waits {
            assert_eq!(wait.await.unwrap().unwrap().cause, Cause::Stop);
        }
    });
}

fn an_open_wait_does_not_hold_up_the_runtimes_shutdown() {
    let mut job = sh("exec sleep 120").start().unwrap();
    run(async {
        let (mut one, other) = (Job::find(job.id()).unwrap(), Job::find(job.id()).unwrap());
        tokio::spawn(async move { one.wait().await });
        tokio::spawn(async move { other.wait_for_logs(0, AGES).await });
        sleep(Duration::from_millis(100)).await;
    });
    assert_eq!(job.try_wait().unwrap(), None);
}
