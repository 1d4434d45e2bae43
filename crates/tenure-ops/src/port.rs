//! `stop --port`: which job listens on a port, and whether it is safe to end that one.
//!
//! Nothing here sends a signal. The answer is a job's id, which is never used again, so the stop that follows cannot
//! hit another process that takes the port in the meantime.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenure_os::ports::Network;
use tenure_os::procfs::{self, Stat};
use tenure_proto::answer::{JobInfo, Member, Stopped};
use tenure_proto::process::Selectors;
use tenure_proto::{Code, Context, Error, JobId, Pid, Result};

use crate::{Registry, leaks, nesting};

/// Between two looks. A process that exits drops its descriptors a moment before its sockets close.
const PAUSES_MS: [u64; 6] = [0, 10, 20, 50, 100, 200];
/// How many processes a refusal names.
const MOST_NAMED: usize = 4;

/// One look at the port.
struct Sight {
    sockets: BTreeSet<u64>,
    /// Whether some socket has no holder that can be seen.
    has_unseen: bool,
    holders: Vec<Holder>,
    registry: Registry,
    jobs: Vec<JobInfo>,
}

struct Holder {
    stat: Stat,
    place: Place,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Job(JobId),
    /// In a job that has no record here: one of another state directory or PID namespace, or a `--best-effort` one.
    Unlisted,
    NoJob,
}

/// The inodes of the port's listeners, on any address of the caller's network namespace.
fn sockets(port: u16) -> Result<BTreeSet<u64>> {
    let all = Network::Ours.listeners().system("cannot list the listening sockets")?;
    Ok(all.iter().filter(|one| one.address.port() == port).map(|one| one.inode).collect())
}

fn place_in(job: &JobInfo, pid: Pid) -> Place {
    let members: BTreeMap<Pid, &Member> = job.processes.iter().map(|member| (member.pid, member)).collect();
    let above = std::iter::successors(members.get(&pid), |member| members.get(&member.ppid));
    // With another keeper in between, this job is only an outer one.
    let is_nested = above.take(members.len()).any(|member| nesting::holds_a_job(member));
    if is_nested { Place::Unlisted } else { Place::Job(job.job.clone()) }
}

impl Sight {
    fn take(port: u16) -> Result<Self> {
        let (sockets, registry) = (sockets(port)?, Registry::read()?);
        let table = if sockets.is_empty() { Default::default() } else { procfs::scan().system("cannot read /proc")? };
        let jobs = crate::describe(&registry.records)?;
        let (homes, mut held, mut holders) = (nesting::innermost(&jobs), BTreeSet::new(), Vec::new());
        for stat in table.values().filter(|stat| stat.is_alive()) {
            let mut own = procfs::sockets(stat).unwrap_or_default();
            own.retain(|inode| sockets.contains(inode));
            if !own.is_empty() {
                let place = homes.get(&stat.pid).map_or(Place::NoJob, |&index| place_in(&jobs[index], stat.pid));
                holders.push(Holder { stat: stat.clone(), place });
                held.extend(own);
            }
        }
        Ok(Self { has_unseen: held != sockets, sockets, holders, registry, jobs })
    }

    fn places(&self) -> BTreeSet<&Place> {
        self.holders.iter().map(|holder| &holder.place).collect()
    }

    /// Workers may come and go, as long as the sockets and their jobs stay.
    fn agrees_with(&self, other: &Self) -> bool {
        !self.has_unseen && !other.has_unseen && self.sockets == other.sockets && self.places() == other.places()
    }

    /// Why ending this job would end far more than was asked for.
    fn objection(&self, job: &JobId) -> Option<String> {
        if self.registry.enclosing().iter().any(|outer| outer.job() == job) {
            return Some("which this command is inside".to_owned());
        }
        let members = &self.jobs.iter().find(|info| info.job == *job)?.processes;
        let live =
            self.registry.records.iter().filter(|record| record.is_live() && record.is_from(&self.registry.here));
        let known: Vec<_> = live.filter_map(|record| record.header.agent.as_deref()).collect();
        let agent = |member: &Member| {
            let recorded = known.iter().find(|agent| agent.process.is_some_and(|it| it.pid == member.pid));
            leaks::agent_named(&member.name, &member.argv).or(recorded.map(|agent| agent.name.as_str()))
        };
        members.iter().find_map(agent).map(|agent| format!("which is a whole agent ({agent})"))
    }

    fn label(&self, job: &JobId) -> String {
        let name = self.jobs.iter().find(|info| info.job == *job).and_then(|info| info.name.as_ref());
        name.map_or_else(|| format!("job {job}"), |name| format!("job {name} ({job})"))
    }

    /// Who it is, and the command that ends it.
    fn account(&self, Holder { stat, place }: &Holder) -> String {
        let alone = || command_for_process(stat);
        let (whose, command) = match place {
            Place::Job(job) => match self.objection(job) {
                None => (format!("of {}", self.label(job)), Some(format!("`tenure stop {job}` ends that job"))),
                Some(why) => {
                    let whole = format!("`tenure stop {job}` ends the whole job");
                    let both = alone().map(|alone| format!("`{alone}` ends only the process, and {whole}"));
                    (format!("of {}, {why}", self.label(job)), both.or(Some(whole)))
                }
            },
            Place::Unlisted => {
                ("of a job that is not listed here".to_owned(), alone().map(|command| format!("`{command}` ends it")))
            }
            Place::NoJob => {
                let command = advice_for_leak(stat).or_else(|| alone().map(|command| format!("`{command}` ends it")));
                ("which is in no job".to_owned(), command)
            }
        };
        let command = command.unwrap_or_else(|| "tenure has no safe way to end it from here".to_owned());
        format!("{} (pid {}), {whose}: {command}", stat.name, stat.pid)
    }

    /// A worker that has its socket from its parent is not named.
    fn accounts(&self) -> String {
        let places: BTreeMap<Pid, &Place> = self.holders.iter().map(|it| (it.stat.pid, &it.place)).collect();
        let is_top = |holder: &&Holder| places.get(&holder.stat.parent) != Some(&&holder.place);
        let tops: Vec<&Holder> = self.holders.iter().filter(is_top).collect();
        let mut each: Vec<String> = tops.iter().take(MOST_NAMED).map(|holder| self.account(holder)).collect();
        if tops.len() > MOST_NAMED {
            each.push(format!("{} more", tops.len() - MOST_NAMED));
        }
        if self.has_unseen {
            each.push("a process that cannot be seen: it is another user's, in a container, or hides its files".into());
        }
        each.join("; and by ")
    }

    fn verdict(&self, port: u16) -> Result<JobId> {
        let places = Vec::from_iter(self.places());
        let code = match places[..] {
            [] if !self.has_unseen => return Err(self.nobody(port)),
            [Place::Job(job)] if !self.has_unseen && self.objection(job).is_none() => return Ok(job.clone()),
            _ if places.iter().any(|place| matches!(place, Place::Job(_))) => Code::NotStopped,
            _ => Code::NoSuchJob,
        };
        Err(Error::new(code, format!("nothing was signalled: port {port} is held by {}", self.accounts())))
    }

    /// `ls` also shows the ports that jobs have in networks of their own, and those that they have yet to open.
    fn nobody(&self, port: u16) -> Error {
        let homes = nesting::innermost(&self.jobs);
        let mut members = self.jobs.iter().flat_map(|job| &job.processes);
        let elsewhere =
            members.find(|member| member.ports.contains(&port)).map(|member| &self.jobs[homes[&member.pid]]);
        let promised = || self.jobs.iter().find(|job| job.port == Some(port) && job.report.is_none());
        let hint =
            |job: &JobInfo, what| format!("; {} {what}: `tenure stop {}` ends it", self.label(&job.job), job.job);
        let hint = elsewhere
            .map(|job| hint(job, "listens on it in another network namespace"))
            .or_else(|| promised().map(|job| hint(job, "has it as its $PORT")));
        Error::new(Code::NoSuchJob, format!("nothing listens on port {port}{}", hint.unwrap_or_default()))
    }
}

/// To be asked after a token was made: it is this process's if the pid still is. No command ends its caller's ancestor.
fn can_be_named(stat: &Stat) -> bool {
    procfs::stat(stat.pid).is_ok_and(|now| now.identity() == stat.identity())
        && procfs::ancestors().iter().all(|ancestor| ancestor.pid != stat.pid)
}

/// Only for a leak, since the rest of any other tree may be wanted. It says what else would end.
fn advice_for_leak(stat: &Stat) -> Option<String> {
    let tree = leaks::leak_around(stat.pid).filter(|_| can_be_named(stat))?;
    let command = format!("`tenure leaks --kill {}` ends it", tree.token);
    Some(match &tree.processes[..] {
        all @ [top, _, ..] => {
            format!("{command}, as one of the {} processes of the leak {} (pid {})", all.len(), top.name, top.pid)
        }
        _ => command,
    })
}

fn command_for_process(stat: &Stat) -> Option<String> {
    let found = crate::find(&Selectors { pid: Some(stat.pid), ..Selectors::default() }).ok()?;
    found.processes.first().filter(|_| can_be_named(stat)).map(|one| format!("tenure stop --process {}", one.token))
}

/// The innermost job that listens on this TCP port. Fails unless every listener is in that one job, the caller is outside
/// it, and it is not a whole agent. The error then says what would end each listener.
pub fn job_on_port(port: u16) -> Result<JobId> {
    let mut last = Sight::take(port)?;
    for pause in PAUSES_MS {
        std::thread::sleep(Duration::from_millis(pause));
        let next = Sight::take(port)?;
        if next.agrees_with(&last) {
            return next.verdict(port);
        }
        last = next;
    }
    let changing = format!("nothing was signalled: the listeners on port {port} changed at every look; try again");
    if last.has_unseen { last.verdict(port) } else { Err(Error::new(Code::NotStopped, changing)) }
}

/// The stop has not succeeded if the port is still taken: by a process that was spared, or by a newcomer.
pub fn insist_on_free_port(port: u16, stopped: &mut Stopped) {
    for pause in PAUSES_MS {
        std::thread::sleep(Duration::from_millis(pause));
        if sockets(port).is_ok_and(|sockets| sockets.is_empty()) {
            return;
        }
    }
    match Sight::take(port) {
        Ok(sight) if sight.sockets.is_empty() => {}
        Ok(sight) => stopped.doubt(format!("port {port} is still held by {}", sight.accounts())),
        Err(error) => stopped.doubt(format!("port {port} may still be held: {error}")),
    }
}
