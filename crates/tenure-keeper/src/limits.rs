//! A job's cgroup, signal fence and `--user`: setting them up at the start, and finding the cgroup again in a recovery.

use std::io;

use tenure_os::user::User;
use tenure_os::{Cgroup, Gate, Process, Program, Stdio, fence};
use tenure_proto::record::{CgroupSite, Header, Machine, Place};
use tenure_proto::{Bounds, Code, Containment, Context, Enforce, Error, JobId, Result, Spec, Text};
use tenure_store::Record;

pub const CGROUP_ADVICE: &str =
    "start tenure under `systemd-run --user --scope -p Delegate=yes`, or name a delegated cgroup with --cgroup-parent";
/// The kernel moves a process only for one who may write to a cgroup above both ends.
const DELEGATION_ADVICE: &str = "tenure must itself be started inside the delegated subtree that holds the parent";
pub const FENCE_ADVICE: &str = "use Linux 6.12 or later, with Landlock enabled";

/// What holds a job beyond its subreaper. For most jobs that is nothing, and costs nothing.
#[derive(Default)]
pub(crate) struct Limits {
    parent: Option<Cgroup>,
    pub cgroup: Option<Cgroup>,
    bounds: Bounds,
    is_fenced: bool,
    pub user: Option<&'static User>,
}

fn refusal(bounds: Bounds, parent: Option<Text>, cause: &io::Error, advice: &str) -> Error {
    let place = parent.map(|parent| format!(" in {parent}")).unwrap_or_default();
    let failure = Error::io(Code::Unsupported, &format!("cannot give the job a cgroup{place}"), cause);
    let can_poll = bounds != Bounds::default() && bounds.cpus.is_none();
    let other_way = if can_poll { "; --enforce poll needs no cgroup" } else { "" };
    Error::new(failure.code, format!("{failure}; {advice}{other_way}"))
}

impl Limits {
    /// Makes nothing yet: the record must name a cgroup before there is one, or a crash would lose it.
    pub fn plan(spec: &Spec, header: &mut Header) -> Result<Self> {
        if spec.fence_signals {
            let failure = fence::probe().context(Code::Unsupported, || "cannot use --fence-signals".to_owned());
            failure.map_err(|error| Error::new(error.code, format!("{error}; {FENCE_ADVICE}")))?;
        }
        let bounds = if spec.enforcement() == Some(Enforce::Cgroup) { spec.bounds() } else { Bounds::default() };
        let find = || spec.cgroup_parent.as_ref().map_or_else(Cgroup::own, |path| Cgroup::open(path.as_path()));
        let parent = spec.needs_cgroup().then(find).transpose();
        let parent = parent.map_err(|error| refusal(bounds, spec.cgroup_parent.clone(), &error, CGROUP_ADVICE))?;
        header.cgroup =
            parent.as_ref().map(|parent| CgroupSite { parent: parent.path().into(), namespace: Cgroup::namespace() });
        let user = spec.user.as_ref().map(User::find).transpose()?.map(|user| &*Box::leak(Box::new(user)));
        Ok(Self { parent, cgroup: None, bounds, is_fenced: spec.fence_signals, user })
    }

    fn refusal(&self, cause: &io::Error, advice: &str) -> Error {
        refusal(self.bounds, self.parent.as_ref().map(|parent| parent.path().into()), cause, advice)
    }

    pub fn make(mut self, job: &JobId) -> Result<Self> {
        let made = self.parent.as_ref().map(|parent| parent.make(job, self.bounds)).transpose();
        self.cgroup = made.map_err(|error| self.refusal(&error, CGROUP_ADVICE))?;
        Ok(self)
    }

    /// A leader that is at its gate, and in the cgroup.
    pub fn spawn(&self, program: &'static Program, stdio: &Stdio) -> Result<Gate> {
        let is_confined = self.is_fenced || self.cgroup.is_some() || self.user.is_some();
        let gate =
            if is_confined { program.spawn_confined(stdio, self.is_fenced, self.user) } else { program.spawn(stdio) };
        let gate = gate.system("cannot start the command")?;
        if let Some(cgroup) = &self.cgroup {
            let leader = Process::child(gate.pid).ok_or_else(|| io::ErrorKind::NotFound.into());
            leader.and_then(|leader| cgroup.admit(&leader)).map_err(|error| {
                let is_outside = error.kind() == io::ErrorKind::PermissionDenied;
                self.refusal(&error, if is_outside { DELEGATION_ADVICE } else { CGROUP_ADVICE })
            })?;
        }
        Ok(gate)
    }

    /// Between two generations.
    pub fn renew(&mut self) -> Result<()> {
        self.cgroup.as_mut().map_or(Ok(()), Cgroup::renew).map_err(|error| self.refusal(&error, CGROUP_ADVICE))
    }

    pub fn is_empty(&self) -> bool {
        self.cgroup.as_ref().is_none_or(Cgroup::is_empty)
    }

    pub fn remove(&mut self, job: &JobId) {
        self.parent.take().into_iter().for_each(|parent| parent.unmake(job, true));
    }
}

pub(crate) fn containment(header: &Header) -> Containment {
    if header.cgroup.is_some() { Containment::Cgroup } else { tenure_os::CONTAINMENT }
}

fn recorded_parent(record: &Record, here: &Machine) -> Option<Cgroup> {
    let site = record.header.cgroup.as_ref().filter(|_| record.header.machine.place(here) != Place::OtherBoot)?;
    (site.namespace == Cgroup::namespace()).then(|| Cgroup::open(site.parent.as_path()).ok())?
}

/// The cgroup of a record's job, if that very one can be reached from here.
pub(crate) fn recorded(record: &Record, here: &Machine) -> Option<Cgroup> {
    recorded_parent(record, here)?.child(record.job()).ok().filter(|found| Some(found.id()) == record.status.cgroup_id)
}

/// Removes the cgroups of a job that nobody holds any more, if they are empty.
pub fn clear_away(record: &Record, here: &Machine) {
    let Some(parent) = recorded_parent(record, here).filter(|_| !record.held) else { return };
    // A record has no id if the crash came before the command could run.
    let is_another = |found: Cgroup| record.status.cgroup_id.is_some_and(|id| id != found.id());
    if !parent.child(record.job()).is_ok_and(is_another) {
        parent.unmake(record.job(), false);
    }
}
