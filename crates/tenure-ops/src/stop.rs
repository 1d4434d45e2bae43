//! `stop`: choosing the jobs to end, and keeping new ones out meanwhile.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_proto::answer::{JobInfo, Stopped};
use tenure_proto::record::{Request, Scope, State};
use tenure_proto::{Code, Error, JobId, Outcome, Report, Result, Text};
use tenure_store::{Among, Barrier, Damage, Record, Store, workspace};

use super::Progress;
use super::ending::{end_all, end_dependents_first};
use super::narrowing::{Choice, Narrowing};
use super::registry::Registry;

#[derive(Debug, Clone)]
pub enum Target {
    /// Ids, or names in the workspace.
    Jobs {
        jobs: Vec<Text>,
        workspace: Option<Text>,
    },
    Workspace(Text),
    Under(Text),
    All,
}

/// While this lives, jobs that the stop covered cannot be started.
#[derive(Default)]
pub struct Barriers {
    /// Held for their locks. Some may have lost their file.
    raised: Vec<Barrier>,
    /// Where in `raised` the latest ones begin, one for each state directory.
    latest: usize,
    /// Why one of those could not be raised.
    trouble: Option<Error>,
}

impl Barriers {
    /// Gives the state directories, and why one that may hold jobs is not among them.
    fn raise(&mut self, scope: Option<&Scope>) -> (Vec<Store>, Option<Error>) {
        // The directory must exist before the barrier can, even if no job has made it yet.
        (self.latest, self.trouble) = (self.raised.len(), scope.and_then(|_| Store::prepare().err()));
        let (stores, doubt) = Store::survey().unwrap_or_else(|error| (Vec::new(), Some(error)));
        for raised in stores.iter().filter_map(|store| Some(store.raise(scope?))) {
            match raised {
                Ok(barrier) => self.raised.push(barrier),
                Err(error) => self.trouble = Some(error),
            }
        }
        (stores, doubt)
    }

    fn stand(&self) -> bool {
        self.trouble.is_none() && self.raised[self.latest..].iter().all(Barrier::is_in_place)
    }

    /// For a caller that goes on to rely on the barriers: without them, the stop has not succeeded.
    pub fn insist(&self, stopped: &mut Stopped) {
        if !self.stand() {
            stopped.doubt(
                "new jobs cannot be kept out, because the state directory cannot hold a barrier (see `tenure doctor`)"
                    .to_owned(),
            );
        }
    }
}

/// What a stop would end.
#[derive(Debug, serde::Serialize)]
pub struct Preview {
    pub jobs: Vec<JobInfo>,
    pub skipped: Vec<JobId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed_over: Vec<JobId>,
    pub warnings: Vec<String>,
}

impl Target {
    /// `None` for named jobs.
    pub fn scope(&self) -> Result<Option<Scope>> {
        Ok(match self {
            Self::Jobs { jobs, .. } if jobs.is_empty() => return Err(Error::usage("no job was named")),
            Self::Jobs { .. } => None,
            Self::Workspace(value) => Some(Scope::Workspace(workspace::parse(value)?)),
            Self::Under(top) if top.is_empty() => return Err(Error::usage("the directory's path is empty")),
            Self::Under(top) => Some(Scope::Under(workspace::canonical(top.as_path())?.into())),
            Self::All => Some(Scope::All),
        })
    }

    /// Reads no record that the target cannot cover.
    fn read(&self, stores: Vec<Store>) -> Result<Registry> {
        match self.scope()? {
            None => Registry::unread(stores),
            Some(Scope::Workspace(workspace)) => Registry::of(stores, Among::workspace(&workspace)),
            Some(Scope::Under(_) | Scope::All) => Registry::of(stores, Among::All),
        }
    }

    /// The jobs to end, and those to skip. Fails before anything has been signalled.
    pub(super) fn select(&self, registry: &Registry) -> Result<(Vec<Record>, Vec<JobId>)> {
        let Some(scope) = self.scope()? else {
            let Self::Jobs { jobs, workspace } = self else { unreachable!("every other target has a scope") };
            let mut named = Vec::new();
            for job in jobs {
                named.extend(registry.resolve(job, workspace.as_ref())?);
            }
            named.sort_by(|one, other| one.job().cmp(other.job()));
            named.dedup_by(|one, other| one.job() == other.job());
            return Ok((named, Vec::new()));
        };
        if let Scope::Workspace(workspace) = &scope {
            registry.check_for_slip(workspace)?;
        }
        let is_covered = |record: &&Record| scope.covers(&record.header) && record.state() != State::Ended;
        let covered = || registry.records.iter().filter(is_covered);
        // A hook is part of its job's end, which is waited for.
        let is_hook = |record: &Record| {
            let is_its_job = |outer: &Record| Some(outer.job()) == record.header.parent_job.as_ref();
            record.header.cleanup
                && covered().any(|outer| is_its_job(outer) && outer.held && outer.status.report.is_some())
        };
        let enclosing = registry.enclosing();
        let (inside, chosen): (Vec<&Record>, Vec<&Record>) = covered()
            .filter(|record| !is_hook(record))
            .partition(|record| enclosing.iter().any(|outer| outer.job() == record.job()));
        // A job whose hook calls us has ended already.
        let mut skipped: Vec<JobId> =
            inside.iter().filter(|record| record.final_report().is_none()).map(|record| record.job().clone()).collect();
        skipped.extend(unreadable(registry, &scope).filter_map(|damage| damage.job.clone()));
        Ok((chosen.into_iter().cloned().collect(), skipped))
    }
}

/// The damaged records of jobs that may be alive, and that `scope` may cover.
pub(super) fn unreadable<'a>(registry: &'a Registry, scope: &'a Scope) -> impl Iterator<Item = &'a Damage> {
    registry.doubtful().filter(move |damage| match (&damage.job, &damage.header, scope) {
        // The id is the better witness: the damage may be in the header.
        (Some(job), _, Scope::Workspace(workspace)) if job.workspace_hash().is_some() => job.may_be_in(workspace),
        (_, Some(header), _) => scope.covers(header),
        (_, None, _) => true,
    })
}

pub fn preview(target: &Target, narrowing: &Narrowing) -> Result<Preview> {
    target.scope()?;
    let registry = target.read(Store::for_reading()?)?;
    let Choice { to_end, skipped, passed_over } = narrowing.apply(&registry, target.select(&registry)?);
    Ok(Preview { jobs: super::describe(&to_end)?, skipped, passed_over, warnings: registry.warnings() })
}

/// Ends jobs side by side, each under its own grace unless one is given.
pub fn stop(target: &Target, grace: Option<Duration>, progress: Progress<'_>) -> Result<(Stopped, Barriers)> {
    stop_narrowed(target, &Narrowing::default(), grace, progress)
}

/// As [`stop`], for some of the target's jobs.
pub fn stop_narrowed(
    target: &Target,
    narrowing: &Narrowing,
    grace: Option<Duration>,
    progress: Progress<'_>,
) -> Result<(Stopped, Barriers)> {
    stop_in(Order::SideBySide, target, narrowing, grace, progress)
}

#[derive(Clone, Copy)]
pub(super) enum Order {
    SideBySide,
    /// A stack's job is ended only after those that need it.
    DependentsFirst,
}

pub(super) fn stop_in(
    order: Order,
    target: &Target,
    narrowing: &Narrowing,
    grace: Option<Duration>,
    progress: Progress<'_>,
) -> Result<(Stopped, Barriers)> {
    let scope = target.scope()?;
    // A stop by label leaves the rest of its scope alone: starts go on, and shells keep their state.
    let whole = scope.clone().filter(|_| narrowing.labels.is_empty());
    let mut barriers = Barriers::default();
    let (mut stores, mut doubt) = barriers.raise(whole.as_ref());
    if let Some(error) = doubt.take_if(|_| stores.is_empty()) {
        let mut stopped = Stopped::default();
        stopped.doubt(error.message);
        return Ok((stopped, barriers));
    }

    let registry = target.read(stores.clone())?;
    let selected = match target.select(&registry) {
        Err(error) if narrowing.labels.is_empty() => return Err(ask_unread(target, &stores, grace, error)),
        selected => selected?,
    };
    let Choice { to_end: records, skipped, passed_over } = narrowing.apply(&registry, selected);
    let spares_only_named =
        |record: &&Record| record.header.policy.spares_named && record.header.policy.spare.is_empty();
    let sparing: Vec<JobId> = records.iter().filter(spares_only_named).map(|record| record.job().clone()).collect();
    let mut met: BTreeSet<JobId> = records.iter().map(|record| record.job().clone()).collect();
    registry.stores.iter().for_each(|store| store.clear_shells(whole.as_ref()));
    let mut stopped = match order {
        Order::SideBySide => end_all(records, grace, scope.is_none(), progress),
        Order::DependentsFirst => end_dependents_first(records, grace, progress),
    };
    stopped.skipped = skipped;
    stopped.passed_over = passed_over;
    let Some(scope) = scope else {
        settle_spared(&mut stopped, &sparing);
        return Ok((stopped, barriers));
    };

    for _ in 0..8 {
        // The barrier lets through what a stopping job starts. If a spared process started it, it has outlived that job.
        let was_open = !barriers.stand();
        if was_open {
            (stores, doubt) = barriers.raise(whole.as_ref());
        } else if stopped.outcome == Outcome::Empty {
            break;
        }
        let fresh = target.read(stores.clone())?;
        let mut late = match target.select(&fresh) {
            // Its records may have been deleted since.
            Err(Error { code: Code::NoSuchWorkspace, .. }) => Vec::new(),
            selected => narrowing.apply(&fresh, selected?).to_end,
        };
        late.retain(|record| {
            (was_open || record.status.leader.is_some()) && record.is_live() && met.insert(record.job().clone())
        });
        if late.is_empty() {
            break;
        }
        stopped.add(end_all(late, grace, false, progress));
    }

    settle_spared(&mut stopped, &sparing);
    crate::failed::dismiss(&stores, &scope, |header| narrowing.admits(header));
    stopped.warnings.extend(registry.warnings());
    if let (Scope::Workspace(workspace), true) =
        (&scope, met.is_empty() && whole.is_some() && stopped.passed_over.is_empty())
    {
        stopped.warnings.extend(registry.hint_at_slip(workspace));
    }
    for damage in unreadable(&registry, &scope).filter(|damage| narrowing.may_admit(damage)) {
        stopped.doubt(match &damage.job {
            Some(job) if !damage.held => {
                format!("job {job} may be alive; to forget it anyway, run `tenure gc --forget {job}`")
            }
            Some(job) if damage.path.as_path().exists() => {
                format!("job {job} may be alive; `tenure stop {job}` asks its keeper to end it")
            }
            Some(job) => format!("job {job} may be alive"),
            None => "a job may be alive that could not be reached; see `tenure ls`".to_owned(),
        });
    }
    match (doubt, barriers.trouble.clone()) {
        (Some(error), _) => stopped.doubt(error.message),
        // Jobs may be running without records, so finding none proves nothing.
        (None, Some(error)) if stopped.jobs.is_empty() => stopped.doubt(error.message),
        (None, trouble) => stopped.warnings.extend(trouble.map(|error| error.message)),
    }
    Ok((stopped, barriers))
}

/// One of the `sparing` jobs has left nothing after all, if this stop has proved each job that it spared empty.
fn settle_spared(stopped: &mut Stopped, sparing: &[JobId]) {
    let empty = stopped.jobs.iter().filter(|report| report.outcome == Outcome::Empty);
    let empty: BTreeSet<JobId> = empty.map(|report| report.job.clone()).collect();
    let is_moot = |report: &&mut Report| {
        report.outcome == Outcome::Spared
            && sparing.contains(&report.job)
            && !report.spared_jobs.is_empty()
            && report.spared_jobs.iter().all(|job| empty.contains(job))
    };
    for report in stopped.jobs.iter_mut().filter(is_moot) {
        report.outcome = Outcome::Empty;
        report.spared.clear();
        report.spared_jobs.clear();
    }
    stopped.outcome = stopped.jobs.iter().map(|report| report.outcome).max().unwrap_or_default();
}

/// A keeper needs no record to end its job, and an id names its FIFO. It is still an error, since no report can be read.
fn ask_unread(target: &Target, stores: &[Store], grace: Option<Duration>, mut error: Error) -> Error {
    let (Target::Jobs { jobs, workspace: None }, Code::BadRecord) = (target, error.code) else { return error };
    let [job] = &jobs[..] else { return error };
    let Some(job) = job.as_os_str().to_str().and_then(|job| job.parse::<JobId>().ok()) else { return error };
    let is_held = |store: &&Store| matches!(store.get(&job), Some(Err(Damage { held: true, .. })));
    let request = Request::Stop { grace_ms: grace.map(|grace| grace.as_millis() as u64) };
    if stores.iter().find(is_held).and_then(|store| store.call(&job)).is_some_and(|line| line.send(&request).is_ok()) {
        error.message.push_str("; its keeper was asked to end the job, but that cannot be verified");
    }
    error
}

/// As [`stop`] for named jobs, for a caller that has their records and so need not read all the others.
pub fn stop_records(records: Vec<Record>, grace: Option<Duration>) -> Stopped {
    end_all(records, grace, true, &mut |_| {})
}
