use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use tenure::{Cause, Code, Command, Enforce, Job, Leftovers, Limit, Outcome, Reason, Signal, Stdio, Stream};

use crate::support::*;

crate::tests!(
    bytes_that_are_not_utf8_arrive_intact,
    the_environment_is_built_as_std_builds_it,
    a_command_has_the_descriptors_and_signals_that_std_gives,
    a_daemon_that_holds_the_pipes_does_not_hold_up_the_output,
    a_timeout_is_data_and_keeps_the_output,
    a_limit_is_data_and_a_cgroup_that_cannot_be_had_is_an_error,
    durations_at_both_extremes_mean_what_they_say,
    output_is_cut_at_its_limit_and_flagged,
    a_callback_that_panics_ends_the_job,
    a_shell_takes_no_arguments_and_a_start_no_input,
    stdio_can_be_piped_and_chained,
    wait_is_for_the_leader_and_finish_for_all,
    a_failed_start_is_an_error_like_stds,
    a_value_that_makes_no_sense_starts_nothing,
    stop_reports_and_can_be_repeated,
    another_thread_can_stop_a_job_that_is_waited_for,
    a_signal_reaches_only_the_leader,
    dropping_ends_the_job_and_leaves_no_zombie,
    a_detached_job_goes_on,
    kept_leftovers_live_until_they_are_stopped,
    a_killed_helper_still_gives_a_report,
    a_job_that_lost_all_its_holders_is_recovered,
    a_started_job_has_a_log,
    a_job_is_not_pruned_while_it_has_a_handle,
    descriptors_do_not_leak_to_children_of_other_threads,
);

fn bytes_that_are_not_utf8_arrive_intact() {
    let odd = OsStr::from_bytes(b"a\xff\n\xc3 \"b");
    let top = tempfile::tempdir().unwrap();
    std::fs::create_dir(top.path().join(odd)).unwrap();
    let mut command = sh(r#"printf '%s|%s|%s' "$0" "$ODD" "${PWD##*/}""#);
    let output = command.arg(odd).env("ODD", odd).current_dir(top.path().join(odd)).name(odd).output().unwrap();
    assert_eq!(output.stdout, [odd.as_bytes(); 3].join(&b'|'));
    assert_eq!(output.report.name.as_deref(), Some(odd));
}

fn the_environment_is_built_as_std_builds_it() {
    let variables = |command: &mut Command| {
        let text = String::from_utf8(command.output().unwrap().stdout).unwrap();
        text.lines().filter(|line| !line.starts_with("TENURE_JOB=")).map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(variables(Command::new("env").env("A", "1").env_clear().env("B", "2=3")), ["B=2=3"]);
    let mut command = Command::new("env");
    let rest = variables(command.env("A", "1").env_remove("A").env_remove("TENURE_HOME").env_remove("B").env("B", ""));
    let has = |start: &str| rest.iter().any(|line| line.starts_with(start));
    assert_eq!([has("A="), has("TENURE_HOME="), has("B="), has("PATH=")], [false, false, true, true]);
    // Its record is still where the host looks.
    Job::find(&command.output().unwrap().report.job).unwrap();
}

fn a_command_has_the_descriptors_and_signals_that_std_gives() {
    let script = "ls /proc/self/fd; grep -E 'SigBlk|SigIgn' /proc/self/status";
    // Through fork and exec, as the helper is: glibc's posix_spawn leaves two signals of its own ignored.
    let mut bare = std::process::Command::new("sh");
    bare.args(["-c", script]).stdin(std::process::Stdio::null()).stdout(std::process::Stdio::piped());
    let bare = tenure_os::host::Handover::default().spawn(&mut bare).unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    assert_eq!(text(sh(script).output().unwrap().stdout), text(bare.wait_with_output().unwrap().stdout));
}

fn a_daemon_that_holds_the_pipes_does_not_hold_up_the_output() {
    let output = sh(&format!("{DAEMON} echo oops >&2; exit 3")).output().unwrap();
    let daemon: u32 = line(&mut &output.stdout[..]).parse().unwrap();
    let report = output.report;
    assert_eq!((report.code(), report.outcome, &output.stderr[..]), (Some(3), Outcome::Empty, &b"oops\n"[..]));
    assert_eq!((report.ended[0].pid, report.ended[0].signal), (daemon, Some(Signal::TERM)));
    assert!(!is_alive(daemon) && !report.success());
}

fn a_timeout_is_data_and_keeps_the_output() {
    let output =
        sh("trap 'exit 0' TERM; echo so far; sleep 120 & wait").timeout(Duration::from_secs(3)).output().unwrap();
    assert_eq!((&output.stdout[..], output.report.code()), (&b"so far\n"[..], Some(0)));
    assert!(output.report.timed_out() && !output.report.success());
}

fn a_limit_is_data_and_a_cgroup_that_cannot_be_had_is_an_error() {
    let report = sh("sleep 100 & sleep 100 & wait").max_pids(2).enforce(Enforce::Poll).output().unwrap().report;
    assert_eq!((report.cause, report.limit, report.enforce), (Cause::Limit, Some(Limit::Pids), Some(Enforce::Poll)));
    let error = sh("true").max_cpus(0.5).cgroup_parent("/proc").output().unwrap_err();
    assert!(error.to_string().contains("/proc: it is not a version 2 cgroup"), "{error}");
}

fn durations_at_both_extremes_mean_what_they_say() {
    assert_eq!(sh("sleep 120").timeout(Duration::ZERO).status().unwrap().cause, Cause::Timeout);
    let mut job = sh("exec sleep 120").timeout(Duration::MAX).grace(Duration::MAX).spawn().unwrap();
    assert_eq!(job.wait_timeout(Duration::ZERO).unwrap(), None);
    assert_eq!(job.stop_within(Duration::MAX).unwrap().cause, Cause::Stop);
    assert_eq!(job.wait_timeout(Duration::MAX).unwrap().unwrap().signal(), Some(15));
}

fn output_is_cut_at_its_limit_and_flagged() {
    let output = sh("head -c 3000000 /dev/zero; head -c 100000 /dev/zero >&2").output_limit(100_000).output().unwrap();
    assert_eq!((output.stdout.len(), output.stdout_truncated), (100_000, true));
    assert_eq!((output.stderr.len(), output.stderr_truncated), (100_000, false));
    assert!(output.report.success());
    let output = sh("head -c 16777217 /dev/zero").output().unwrap();
    assert_eq!((output.stdout.len(), output.stdout_truncated), (16 << 20, true));
    assert!(sh("head -c 3000000 /dev/zero").stdout(Stdio::piped()).status().unwrap().success());
}

fn a_callback_that_panics_ends_the_job() {
    let mut command = sh(&format!("{DAEMON} exec sleep 120"));
    command.on_output(|_, bytes| std::panic::resume_unwind(Box::new(String::from_utf8_lossy(bytes).into_owned())));
    let daemon = std::panic::catch_unwind(|| command.output()).unwrap_err().downcast::<String>().unwrap();
    await_gone(daemon.trim().parse().unwrap());
}

fn a_shell_takes_no_arguments_and_a_start_no_input() {
    let error = Command::new("echo").arg("a; b").shell().output().unwrap_err();
    assert!(error.code() == Code::Usage && error.to_string().contains("takes no arguments"), "{error}");
    let error = Command::new("cat").input("lost").start().unwrap_err();
    assert!(error.code() == Code::Usage && error.to_string().contains("piped stdin"), "{error}");
}

fn stdio_can_be_piped_and_chained() {
    let mut first = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let second = sh("tr a-z A-Z").stdin(first.stdout.take().unwrap()).stdout(Stdio::piped()).spawn().unwrap();
    first.stdin.as_mut().unwrap().write_all(b"shout").unwrap();
    assert!(first.wait().unwrap().success());
    assert_eq!(second.wait_with_output().unwrap().stdout, b"SHOUT");
}

fn wait_is_for_the_leader_and_finish_for_all() {
    let mut job = sh(&format!("{DAEMON} exit 7")).leftovers(Leftovers::Wait).stdout(Stdio::piped()).spawn().unwrap();
    let daemon = line(job.stdout.as_mut().unwrap()).parse().unwrap();
    assert_eq!(job.wait().unwrap().code(), Some(7));
    assert_eq!(job.info().unwrap().processes.iter().map(|member| member.pid).collect::<Vec<_>>(), [daemon]);
    send(daemon, Signal::KILL);
    let report = job.finish().unwrap();
    assert_eq!((report.cause, report.code(), report.ended_total), (Cause::Exit, Some(7), 0));
}

fn a_failed_start_is_an_error_like_stds() {
    for (program, code) in [("no-such-program", Code::NotFound), ("/etc/passwd", Code::NotExecutable)] {
        let stderr = tempfile::tempfile().unwrap();
        let spawned = Command::new(program).stderr(stderr.try_clone().unwrap()).spawn();
        for error in [spawned.unwrap_err(), Command::new(program).start().unwrap_err()] {
            assert!(error.code() == code && error.to_string().contains(program), "{error:?}");
            let bare = std::process::Command::new(program).spawn().unwrap_err();
            assert_eq!(std::io::Error::from(error).kind(), bare.kind());
        }
        assert_eq!(stderr.metadata().unwrap().len(), 0, "the command's stderr is not for tenure's error");
    }
    assert_eq!(sh("true").current_dir("/no/such").spawn().unwrap_err().code(), Code::BadPath);
}

fn a_value_that_makes_no_sense_starts_nothing() {
    let top = tempfile::tempdir().unwrap();
    let touch = || sh("touch ran").current_dir(&top).clone();
    for (error, cause) in [
        (touch().arg("a\0b").spawn(), "NUL"),
        (touch().env("A=B", "C").spawn(), "'A=B' cannot be the name"),
        (touch().spare_named("longer-than-the-kernel-keeps").spawn(), "15 bytes"),
        (touch().label("a=b", "c").spawn(), "holds '='"),
        (touch().label("a b", "c").spawn(), "a key is 1 to 63"),
        (touch().arg("x".repeat(17 << 20)).spawn(), "16 MiB"),
        (touch().on_end([""; 0]).spawn(), "empty"),
        (touch().stdout(Stdio::piped()).start(), "has a log"),
        (touch().pty(80, 24).leftovers(Leftovers::Keep).spawn(), "nothing can be kept"),
    ] {
        let error = error.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(cause), "{error:?}");
    }
    assert!(!top.path().join("ran").exists());
    for id in ["../x", "", "nosuchid"] {
        assert_eq!(Job::find(id).unwrap_err().code(), Code::NoSuchJob);
    }
}

fn stop_reports_and_can_be_repeated() {
    let (mut job, daemon) = with_daemon(|command| command.grace(AGES));
    let [_, front] = holders(job.pid().unwrap());
    assert_eq!(stat(front).unwrap().name.to_string(), "tenure");
    let report = job.stop_within(Duration::ZERO).unwrap();
    assert_eq!((report.cause, report.outcome), (Cause::Stop, Outcome::Empty));
    assert_eq!(report.status.unwrap().signal(), Some(9));
    assert!(stat(daemon).is_none() && stat(front).is_none());
    assert_eq!([job.stop().unwrap(), job.finish().unwrap()], [report.clone(), report]);
}

fn another_thread_can_stop_a_job_that_is_waited_for() {
    let (mut job, _) = with_daemon(|command| command);
    let mut other = Job::find(job.id()).unwrap();
    let waiter = std::thread::spawn(move || job.finish().unwrap());
    assert_eq!(other.stop().unwrap(), waiter.join().unwrap());
}

fn a_signal_reaches_only_the_leader() {
    let (mut job, daemon) = with_daemon(|command| command.leftovers(Leftovers::Wait));
    job.signal(Signal::USR1).unwrap();
    assert_eq!(job.wait().unwrap().signal(), Some(10));
    assert_eq!(job.signal(Signal::USR1).unwrap_err().code(), Code::NotRunning);
    assert!(is_alive(daemon));
    job.signal_members(Signal::USR1).unwrap();
    assert_eq!(job.finish().unwrap().cause, Cause::Exit);
}

fn dropping_ends_the_job_and_leaves_no_zombie() {
    let (job, daemon) = with_daemon(|command| command);
    let holders = holders(job.pid().unwrap());
    drop(Job::find(job.id()).unwrap());
    settle();
    assert!(is_alive(daemon), "a handle that was found does not own the job");
    drop(job);
    holders.into_iter().chain([daemon]).for_each(await_gone);

    let started = sh("exec sleep 120").start().unwrap();
    let leader = started.pid().unwrap();
    drop(started);
    await_gone(leader);
}

fn a_detached_job_goes_on() {
    let (job, daemon) = with_daemon(|command| command);
    let (mut found, [_, front]) = (Job::find(job.id()).unwrap(), holders(job.pid().unwrap()));
    job.detach();
    settle();
    assert!(is_alive(daemon));
    assert_eq!(found.stop().unwrap().cause, Cause::Stop);
    await_gone(front);
}

fn kept_leftovers_live_until_they_are_stopped() {
    let output = sh(DAEMON).leftovers(Leftovers::Keep).output().unwrap();
    let daemon = line(&mut &output.stdout[..]).parse().unwrap();
    assert!(output.report.outcome == Outcome::Kept && output.report.success());
    settle();
    assert!(is_alive(daemon));
    assert_eq!(Job::find(&output.report.job).unwrap().stop().unwrap().ended[0].pid, daemon);

    let mut job = sh(DAEMON).leftovers(Leftovers::Keep).stdout(Stdio::null()).spawn().unwrap();
    assert_eq!(job.finish().unwrap().outcome, Outcome::Kept);
    assert_eq!(job.stop().unwrap().outcome, Outcome::Empty);
}

fn a_killed_helper_still_gives_a_report() {
    for victim in 0..2 {
        let (mut job, daemon) = with_daemon(|command| command);
        send(holders(job.pid().unwrap())[victim], Signal::KILL);
        let report = job.finish().unwrap();
        assert!(report.outcome == Outcome::Empty && report.cause != Cause::Exit && !is_alive(daemon), "{report:?}");
    }
}

fn a_job_that_lost_all_its_holders_is_recovered() {
    let (mut job, daemon) = with_daemon(|command| command);
    let [keeper, front] = holders(job.pid().unwrap());
    // Each continues the other when it sees it stopped.
    until("both to be stopped", || {
        [front, keeper].into_iter().for_each(|pid| send(pid, Signal::STOP));
        std::thread::sleep(Duration::from_millis(20));
        [front, keeper].iter().all(|&pid| stat(pid).unwrap().is_stopped())
    });
    [front, keeper].into_iter().for_each(|pid| send(pid, Signal::KILL));
    assert_eq!(job.wait().unwrap_err().code(), Code::Crashed);
    assert!(job.finish().unwrap().outcome == Outcome::Unverified && is_alive(daemon));
    assert_eq!(job.stop().unwrap().reason, Some(Reason::Recovered));
    assert!(!is_alive(daemon));
}

fn a_started_job_has_a_log() {
    let mut job = sh("trap 'echo two >&2; exit 4' USR1; echo one; sleep 120 & wait").start().unwrap();
    let first = job.wait_for_logs(0, AGES).unwrap();
    assert_eq!((first.bytes(), first.closed, job.try_wait().unwrap()), (b"one\n".to_vec(), false, None));
    job.signal(Signal::USR1).unwrap();
    assert_eq!(job.wait().unwrap().code(), Some(4));
    assert_eq!(job.finish().unwrap().outcome, Outcome::Empty);
    let rest = job.logs(first.cursor).unwrap();
    assert_eq!((rest.chunks, rest.closed), (vec![(Stream::Stderr, b"two\n".to_vec())], true));
}

fn a_job_is_not_pruned_while_it_has_a_handle() {
    let mut started = sh("echo hello").start().unwrap();
    started.finish().unwrap();
    let store = tenure_store::Store::for_writing().unwrap();
    let (id, path) = (started.id().parse().unwrap(), store.path().join("done").join(started.id()));
    until("its record to be let go", || store.get(&id).unwrap().is_ok_and(|record| record.retired && !record.held));
    std::fs::File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH + Duration::from_secs(86400)).unwrap();
    store.prune(usize::MAX);
    let found = Job::find(started.id()).unwrap();
    drop(started);
    store.prune(usize::MAX);
    assert_eq!(found.logs(0).unwrap().bytes(), b"hello\n");
    drop(found);
    until("it to be pruned", || {
        store.prune(usize::MAX);
        !path.exists()
    });
}

fn descriptors_do_not_leak_to_children_of_other_threads() {
    let list = || std::process::Command::new("ls").arg("/proc/self/fd").output().unwrap().stdout;
    let expected = list();
    let spawner = std::thread::spawn(|| (0..30).map(|_| sh("ls /proc/self/fd").output().unwrap().stdout).collect());
    while !spawner.is_finished() {
        assert_eq!(list(), expected);
    }
    let seen: Vec<Vec<u8>> = spawner.join().unwrap();
    assert!(seen.iter().all(|listing| *listing == expected));
}
