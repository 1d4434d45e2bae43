//! `probe`

use std::io::{Read, Seek};
use std::process::Stdio;
use std::time::Duration;

use tenure_keeper::lineage;
use tenure_os::procfs::{Family, Stat};
use tenure_os::{host, now};
use tenure_proto::process::{Health, Probe, Probed, Why};
use tenure_proto::record::{Machine, State};
use tenure_proto::{Cause, Check, Context, Error, Pattern, Report, Result, Span, Spec, Token};
use tenure_service::log::Search;
use tenure_service::net::{self, Doubt, Failure, Verdict};
use tenure_store::Record;

use super::super::helper;
use super::super::list::keeper_of;
use super::Setback;
use super::target::{Target, machine, token_machine};

const TIMEOUT: Span = Span::seconds(5);

/// Runs a check once, against a job's members.
pub fn probe_job(job: &Record, probe: &Probe) -> Result<Probed> {
    let here = machine()?;
    run(probe, Some(job), job.header.port, || members(job, &here))
}

/// Runs a check once, against one process. A listener must be its own, and not a child's.
pub fn probe_process(token: &Token, probe: &Probe) -> Result<Probed> {
    tenure_os::capabilities::PROCESS_TOKENS.require("probe --process")?;
    probe_on_port(token, probe, None)
}

/// `port` stands in where the check names none.
pub(super) fn probe_on_port(token: &Token, probe: &Probe, port: Option<u16>) -> Result<Probed> {
    let here = token_machine()?;
    run(probe, None, port, || Target::prove(token, &here).map(|target| vec![target.stat]))
}

/// Refuses what would otherwise be ignored, or could never pass.
pub(super) fn validate(probe: &Probe, is_job: bool) -> Result<()> {
    net::require(&probe.check)?;
    Err(Error::usage(match probe.check {
        Check::Log(_) if !is_job => "a log: check needs a job, since tenure has no log of other processes",
        Check::Port(_) | Check::Unix(_) | Check::Log(_) | Check::Cmd(_) if probe.http_status.is_some() => {
            "--http-status needs an http:// check"
        }
        _ if probe.timeout == Some(Span::seconds(0)) => "--timeout must be longer than 0",
        _ => return Ok(()),
    }))
}

fn members(job: &Record, here: &Machine) -> Result<Vec<Stat>, Setback> {
    let setback = |why, what: &str| Setback::new(why, format!("job {} {what}", job.job()));
    let job = job.reread().ok_or_else(|| Setback::new(Why::Unreadable, "the job's record cannot be read"))?;
    match job.state() {
        _ if job.final_report().is_some() => Err(setback(Why::Exited, "has ended")),
        State::Crashed => Err(setback(Why::Crashed, "has crashed; `tenure stop` recovers it")),
        _ if !job.is_from(here) => Err(setback(Why::OtherPidNamespace, "is in another PID namespace")),
        _ => {
            let family = Family::new().map_err(|error| Setback::unreadable("/proc", &error))?;
            Ok(keeper_of(&job, here).map(|keeper| lineage::members(&keeper, &job, &family)).unwrap_or_default())
        }
    }
}

fn answer(result: Health, reason: Option<Why>, detail: String) -> Probed {
    Probed { result, reason, detail, status: None, holder: None }
}

fn run(
    probe: &Probe,
    job: Option<&Record>,
    port: Option<u16>,
    candidates: impl Fn() -> Result<Vec<Stat>, Setback>,
) -> Result<Probed> {
    validate(probe, job.is_some())?;
    let lost = || {
        let setback = candidates().err()?;
        let result = if setback.is_gone() { Health::Gone } else { Health::Unknown };
        Some(answer(result, Some(setback.why), setback.detail))
    };
    if let Some(lost) = lost() {
        return Ok(lost);
    }
    let timeout = probe.timeout.unwrap_or(TIMEOUT);
    let probed = match (&probe.check, job) {
        (Check::Log(pattern), Some(job)) => search_log(job, pattern, timeout.0),
        (Check::Cmd(string), _) => {
            let members = || candidates().unwrap_or_default();
            let rival = || net::other_job(port.filter(|_| job.is_some())?, members).map(judge);
            // Before, so that it is not asked, and after, since it may have come meanwhile.
            match rival() {
                Some(refused) => refused,
                None => run_command(string, job, port, timeout).map(|probed| rival().unwrap_or(probed))?,
            }
        }
        (check, _) => {
            let check = &job.map_or_else(|| check.clone(), |job| check.from_directory(job.header.directory.as_path()));
            let statuses = probe.http_status.clone().unwrap_or_default();
            judge(net::check(check, port, &statuses, timeout.0, || candidates().unwrap_or_default()))
        }
    };
    // Whatever was seen, it was not of the target if that has gone meanwhile.
    Ok(lost().unwrap_or(probed))
}

fn judge(verdict: Verdict) -> Probed {
    let detail = verdict.to_string();
    let (result, why) = match verdict {
        Verdict::Passed { status, .. } => return Probed { status, ..answer(Health::Healthy, None, detail) },
        Verdict::Failed(Failure::Status(status)) => {
            return Probed { status: Some(status), ..answer(Health::Unhealthy, Some(Why::HttpStatus), detail) };
        }
        Verdict::WrongOwner { holder, .. } => {
            return Probed { holder, ..answer(Health::WrongOwner, Some(Why::WrongOwner), detail) };
        }
        Verdict::NotListening => (Health::Unhealthy, Why::NotListening),
        Verdict::Failed(Failure::Timeout) => (Health::Unhealthy, Why::Timeout),
        Verdict::Failed(Failure::BadAnswer(_)) => (Health::Unhealthy, Why::BadAnswer),
        Verdict::Failed(Failure::ListenerChanged) => (Health::Unhealthy, Why::ListenerChanged),
        Verdict::Unknown(Doubt::Unreadable(_)) => (Health::Unknown, Why::Unreadable),
        Verdict::Unknown(Doubt::Namespace(_)) => (Health::Unknown, Why::NetworkNamespace),
        Verdict::Unknown(Doubt::Churn) => (Health::Unknown, Why::Churn),
    };
    answer(result, Some(why), detail)
}

/// Searches what has been logged so far.
fn search_log(job: &Record, pattern: &Pattern, timeout: Duration) -> Probed {
    match Search::new(&job.store, job.job(), 0).catch_up(pattern, Some(now() + timeout)) {
        Some(true) => answer(Health::Healthy, None, "the log has a match".into()),
        Some(false) => answer(Health::Unhealthy, Some(Why::NotInLog), "the log has no match".into()),
        None => answer(Health::Unknown, Some(Why::Timeout), "the log could not be searched in time".into()),
    }
}

/// As a job of its own, so that nothing that it starts outlives the check.
fn run_command(string: &str, job: Option<&Record>, port: Option<u16>, timeout: Span) -> Result<Probed> {
    let mut report = host::memory_file(b"").system("cannot make a file")?;
    let (mut command, mut handover) = (helper::command()?, host::Handover::default());
    command.arg("run").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let spec = Spec {
        shell: Some(string.into()),
        workspace: job.map(|job| job.header.workspace.as_text().clone()),
        cwd: job.map(|job| job.header.directory.clone()),
        user: job.and_then(|job| job.header.user.clone()),
        env: port.iter().map(|port| format!("PORT={port}").into()).collect(),
        timeout: Some(timeout),
        grace: Some(Span::seconds(0)),
        linger: Some(Span::seconds(0)),
        report: Some(format!("fd:{}", helper::hand_down(&mut handover, &report)?).into()),
        ..Spec::default()
    };
    helper::give_spec(&mut command, &mut handover, spec, None)?;
    // The wait fails, once the child has exited, in a host that reaps every child. The report does not.
    let _ = handover.spawn(&mut command).map_err(|cause| helper::Name::of(&command).unavailable(&cause))?.wait();
    let mut json = Vec::new();
    report.rewind().and_then(|()| report.read_to_end(&mut json)).system("cannot read the check's report")?;
    let unhealthy = |why, detail| answer(Health::Unhealthy, Some(why), detail);
    Ok(match serde_json::from_slice::<Report>(&json).map(|report| (report.cause, report.exit())) {
        Ok((Cause::Timeout, _)) => unhealthy(Why::Timeout, format!("the command took longer than {timeout}")),
        Ok((Cause::Exit, exit)) if exit.success() => answer(Health::Healthy, None, "the command succeeded".into()),
        // The shell's codes for a program that is not executable or not there, which say nothing about the target.
        Ok((Cause::Exit, exit)) if matches!(exit.code, Some(126 | 127)) => {
            answer(Health::Unknown, Some(Why::CommandNotRun), format!("the shell could not run the command ({exit})"))
        }
        Ok((Cause::Exit, exit)) => unhealthy(Why::CommandFailed, format!("the command ended with {exit}")),
        _ => answer(Health::Unknown, Some(Why::CommandNotRun), "the command could not be run to its end".into()),
    })
}
