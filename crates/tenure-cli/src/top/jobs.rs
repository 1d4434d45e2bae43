//! Which jobs there are. The records are read again only when the state directory has changed.

use std::time::Duration;

use tenure_ops::{Record, Registry, workspace};
use tenure_os::{Changes, Poll, now};
use tenure_proto::record::State;
use tenure_proto::{JobId, Label, Moment, Result, Text, Workspace};

/// No event tells of a crash, or of a state directory that has been replaced.
const READ_ANYWAY: Duration = Duration::from_secs(10);

pub struct Jobs {
    pub workspace: Option<Workspace>,
    /// Only jobs that have all of these.
    labels: Vec<Label>,
    /// By workspace, and oldest first in each.
    pub records: Vec<Record>,
    /// The jobs that this process is inside.
    pub enclosing: Vec<JobId>,
    /// What is wrong with the state directory, if anything.
    pub warning: Option<String>,
    changes: Option<Changes>,
    renew_at: Moment,
    /// A record is renamed or unlocked just after its last write, so each change is followed by one more reading.
    is_in_doubt: bool,
}

impl Jobs {
    pub fn new(flag: Option<&Text>, labels: &[Label]) -> Result<Self> {
        let (workspace, registry) = (flag.map(workspace::parse).transpose()?, Registry::read()?);
        flag.map(Registry::check_typed).transpose()?;
        workspace.iter().try_for_each(|workspace| registry.check_for_slip(workspace))?;
        let enclosing = registry.enclosing().iter().map(|record| record.job().clone()).collect();
        let (records, warning, changes) = Default::default();
        Ok(Self {
            workspace,
            labels: labels.to_vec(),
            records,
            enclosing,
            warning,
            changes,
            renew_at: now(),
            is_in_doubt: false,
        })
    }

    /// Has the next refresh read the records whatever the events say.
    pub fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    fn has_changed(&self) -> bool {
        let Some(changes) = &self.changes else { return true };
        let take = |_: &usize| {
            let mut poll = Poll::default();
            changes.watch(&mut poll);
            changes.take(&poll.peek())
        };
        (0..256).take_while(take).count() > 0
    }

    /// The job `kept` stays listed after it has ended, as a named one that has failed does.
    pub fn refresh(&mut self, kept: Option<&JobId>) {
        let (has_changed, is_due) = (self.has_changed(), now() >= self.renew_at);
        // No event tells that a failed job has been stopped.
        let is_dismissed = |record: &Record| record.state() == State::Ended && !record.is_listed_as_failed();
        let has_changed = has_changed || self.records.iter().any(|it| Some(it.job()) != kept && is_dismissed(it));
        if !(std::mem::replace(&mut self.is_in_doubt, has_changed) || has_changed || is_due) {
            return;
        }
        let registry = match Registry::read() {
            Ok(registry) => registry,
            Err(error) => return self.warning = Some(error.message),
        };
        if is_due || self.changes.is_none() {
            let paths: Vec<_> = registry.stores.iter().flat_map(|store| store.changing_directories(false)).collect();
            let can_watch = !paths.is_empty() && paths.iter().all(|path| path.is_dir());
            self.changes = can_watch.then(|| Changes::to_contents(&paths)).filter(Changes::is_exact);
            // What happened between the reading and the watch is not among the events.
            (self.renew_at, self.is_in_doubt) = (now() + READ_ANYWAY, true);
        }
        self.warning = registry.warnings().into_iter().next();
        let mut records = registry.records;
        records.retain(|record| self.workspace.as_ref().is_none_or(|wanted| record.header.workspace == *wanted));
        records.retain(|record| record.state() != State::Ended);
        let failed = tenure_ops::failed(self.workspace.as_ref()).unwrap_or_default();
        records.retain(|record| failed.iter().all(|failed| failed.job() != record.job()));
        records.extend(failed);
        records.retain(|record| !tenure_ops::is_own_git_call(record));
        records.retain(|record| Label::all_in(&self.labels, &record.header.labels));
        if records.iter().all(|record| Some(record.job()) != kept) {
            let last = self.records.iter().find(|record| Some(record.job()) == kept);
            records.extend(last.and_then(Record::reread));
        }
        records.sort_by(|one, other| order(one).cmp(&order(other)));
        self.records = records;
    }

    pub fn position(&self, job: &JobId) -> Option<usize> {
        self.records.iter().position(|record| record.job() == job)
    }
}

fn order(record: &Record) -> (&Workspace, u64, &JobId) {
    (&record.header.workspace, record.header.created_ms, record.job())
}
