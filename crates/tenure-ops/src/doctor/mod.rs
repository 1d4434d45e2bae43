//! `doctor`: what this machine guarantees, found by trying it.

mod bounded;
mod trial;

use tenure_keeper::limits::{CGROUP_ADVICE, FENCE_ADVICE};
use tenure_os::{Cgroup, Changes, Endpoint, Process, children, fence, mark, me, procfs};
use tenure_proto::answer::{Diagnosis, Finding};
use tenure_proto::record::Scope;
use tenure_proto::{Bounds, Code, Contain, Containment, Context, Cpus, JobId, Report, Size, Text, Workspace};
use tenure_store::Store;

fn finding(name: &str, tried: Result<String, String>, advice: &str) -> Finding {
    let ok = tried.is_ok();
    Finding {
        name: name.to_owned(),
        ok,
        detail: tried.unwrap_or_else(|why| why),
        advice: (!ok).then(|| advice.to_owned()),
    }
}

fn either(probe: fn() -> bool, yes: &str, no: &str) -> Result<String, String> {
    if bounded::on_thread(move || Ok(probe()))? { Ok(yes.to_owned()) } else { Err(no.to_owned()) }
}

fn state() -> Result<String, String> {
    let store = Store::for_writing().map_err(|error| error.message)?;
    let nobody =
        Workspace::named(&JobId::from_random(tenure_os::random()).as_str().into()).expect("an id has no slash");
    store.raise(&Scope::Workspace(nobody)).map_err(|error| error.message)?;
    Ok(format!("jobs are recorded in {}", Text::from(store.path())))
}

fn state_finding() -> Finding {
    finding(
        "state",
        bounded::on_thread(state),
        "until then only plain `run` and `init` work, and their jobs are not listed",
    )
}

/// What holds where members are tracked.
fn tracking(trial: Result<Report, String>) -> Vec<Finding> {
    let held = "an orphan that ignored TERM was tracked and ended; here no job can be proved empty";
    let lineage = either(
        tenure_os::has_unique_ids,
        "the kernel's unique ids tie an orphan to its parent, and are checked before each signal",
        "the kernel's unique ids cannot be read, so an orphan is found only by its session or marker",
    );
    let marker = either(
        || mark::is_possible() && me::machine().is_ok(),
        "members inherit a marker, by which they are found even if guard and keeper are both killed",
        "members get no marker, so more can slip away, and they are lost if guard and keeper are both killed",
    );
    vec![
        finding("containment", trial.map(|_| held.to_owned()), "let the sandbox allow process-info, signal and sysctl"),
        state_finding(),
        finding("lineage", lineage, "use a tenure that knows this version of macOS, and `run --new-session`"),
        finding("recovery", marker, "leave `ulimit -n` at 256 or more, and nest jobs less than 8 deep"),
    ]
}

/// What only some options need.
fn limits(cgroup: Result<Report, String>) -> [Finding; 3] {
    let cgroup = cgroup.map(|_| "--contain cgroup works".to_owned());
    let cgroup = cgroup.map_err(|why| why.replace(&format!("; {CGROUP_ADVICE}"), ""));
    // Not by a trial, which would find this process in its way.
    let limits = bounded::on_thread(|| {
        let bounds = Bounds { memory: Some(Size(1 << 30)), pids: Some(1), cpus: Some(Cpus { thousandths: 1000 }) };
        let checked = Cgroup::own().and_then(|own| own.check(&bounds));
        let checked = checked.context(Code::Unsupported, || "this cgroup cannot enforce limits".to_owned());
        checked.map(|_| "--max-memory, --max-pids and --max-cpus work".to_owned()).map_err(|error| error.message)
    });
    let fence = bounded::on_thread(|| fence::probe().map_err(|error| error.to_string()));
    [
        finding("cgroup", cgroup, CGROUP_ADVICE),
        finding("limits", limits, &format!("{CGROUP_ADVICE}, or use --enforce poll")),
        finding("fence", fence.map(|()| "--fence-signals works".to_owned()), FENCE_ADVICE),
    ]
}

/// Every probe has a deadline. It forks, so only the `tenure` binary may call it.
pub fn doctor() -> Diagnosis {
    let trial = trial::job(None);
    let containment: Option<Containment> = trial.as_ref().ok().map(|report| report.containment);
    if tenure_os::CONTAINMENT == Containment::JobObject {
        let held = trial.map(|_| "an orphan was held in a Job Object, ended, and proved gone".to_owned());
        let checks = vec![finding("containment", held, "use Windows 10 or later"), state_finding()];
        return Diagnosis { containment, checks };
    }
    if tenure_os::CONTAINMENT == Containment::Tracked {
        return Diagnosis { containment, checks: tracking(trial) };
    }
    // The probes that fork come before those that use a thread.
    let cgroup = trial::job(Some(Contain::Cgroup));
    let helper = trial::helper().map(|()| "`serve`, `mcp`, `sshd` and `stop --then` can start jobs".to_owned());
    let mut checks = vec![
        finding(
            "containment",
            trial.map(|_| "an orphan that ignored TERM was held, ended, and proved gone".to_owned()),
            "mount /proc for this PID namespace, and let the sandbox allow prctl(PR_SET_CHILD_SUBREAPER) and signalfd",
        ),
        state_finding(),
        finding(
            "pidfd",
            either(
                || Process::pin(me::pid()).is_ok_and(|process| process.exists()),
                "every member gets its own TERM, and an owner's death is seen at once",
                "a member gets TERM only once its parent is gone; owners are polled; recovery and `sweep --kill` signal nothing",
            ),
            "use Linux 5.3 or later, and let the sandbox allow pidfd_open and pidfd_send_signal",
        ),
        finding(
            "children",
            either(
                children::are_listed,
                "ending a job costs the same however many other processes there are",
                "each round scans all of /proc, and a process that forks and exits in a loop may outrun it",
            ),
            "use a kernel built with CONFIG_PROC_CHILDREN",
        ),
        finding(
            "recovery",
            either(
                || mark::is_possible() && me::machine().is_ok(),
                "members are marked, so they are found even if guard and keeper are both killed",
                "members cannot be marked, so they are lost if guard and keeper are both killed",
            ),
            "leave the hard limit of `ulimit -m` unlimited, and let the sandbox allow prlimit",
        ),
        finding(
            "visibility",
            either(
                || procfs::stat(1).is_ok(),
                "/proc shows every process",
                "/proc hides some processes: they are ended with their job, but not listed, swept or recovered",
            ),
            "mount /proc without hidepid, or join the group that its gid option names",
        ),
        finding(
            "inotify",
            either(
                || Changes::to_contents(&["/".into()]).is_exact(),
                "--while-exists and `logs -f` sleep until something changes",
                "--while-exists and `logs -f` poll",
            ),
            "raise fs.inotify.max_user_instances, and let the sandbox allow inotify",
        ),
        finding(
            "sockets",
            either(
                Endpoint::is_possible,
                "background jobs can have a terminal or a stdin, and `serve --socket` can listen",
                "`start --pty`, `--stdin pipe` and `serve --socket` fail; jobs are held and stopped as usual",
            ),
            "let the sandbox allow socket, bind and connect for AF_UNIX",
        ),
        finding("helper", helper, "let the sandbox execute /proc/self/exe; register an emulator with binfmt_misc"),
    ];
    checks.extend(limits(cgroup));
    Diagnosis { containment, checks }
}
