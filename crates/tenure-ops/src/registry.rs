//! The records of every state directory, and finding jobs and workspaces among them.

use tenure_os::me;
use tenure_proto::record::{Machine, Place, State};
use tenure_proto::{Code, Context, Error, Result, Text, Workspace};
use tenure_store::{Damage, Record, Store, workspace};

pub struct Registry {
    pub stores: Vec<Store>,
    pub here: Machine,
    /// The unfinished ones, oldest first.
    pub records: Vec<Record>,
    pub damaged: Vec<Damage>,
    /// Unfinished, from before the last boot. They are among the damaged too.
    pub stale: Vec<Record>,
}

/// Its pids and its mark mean nothing now.
fn from_other_boot(record: &Record, here: &Machine) -> Option<Damage> {
    // A keeper that listens on the FIFO is on this kernel, whatever its record says.
    let listens = || record.held && matches!(record.call(), Ok(Some(_)));
    let is_over = record.header.machine.place(here) == Place::OtherBoot && tenure_os::namespaces::share_boot_id();
    (is_over && record.state() != State::Ended && !listens()).then(|| Damage {
        job: Some(record.job().clone()),
        path: record.store.path().join("live").join(record.job().as_str()).into(),
        why: "is from another boot; `tenure gc` clears it away".to_owned(),
        header: Some(Box::new(record.header.clone())),
        held: record.held,
    })
}

impl Registry {
    pub fn read() -> Result<Self> {
        Self::of(Store::for_reading()?)
    }

    pub fn of(stores: Vec<Store>) -> Result<Self> {
        let here = me::check_proc().and_then(|_| me::machine());
        let here = here.context(Code::Unsupported, || "cannot read /proc".to_owned())?;
        let (mut records, mut damaged, mut stale) = (Vec::new(), Vec::new(), Vec::new());
        for store in &stores {
            for entry in store.unfinished()? {
                match entry.map(|record| (from_other_boot(&record, &here), record)) {
                    Ok((None, record)) => records.push(record),
                    Ok((Some(damage), record)) => {
                        damaged.push(damage);
                        stale.push(record);
                    }
                    Err(damage) => damaged.push(damage),
                }
            }
        }
        records.sort_by_key(|record| record.header.created_ms);
        Ok(Self { stores, here, records, damaged, stale })
    }

    pub fn warnings(&self) -> Vec<String> {
        self.damaged.iter().map(ToString::to_string).collect()
    }

    /// Oldest first.
    pub fn finished(&self) -> Result<Vec<Result<Record, Damage>>> {
        let mut finished = Vec::new();
        for store in &self.stores {
            finished.extend(store.finished()?);
        }
        finished.sort_by_key(|entry| entry.as_ref().map_or(0, |record| record.header.created_ms));
        Ok(finished)
    }

    /// The jobs that the caller is inside.
    pub fn enclosing(&self) -> Vec<&Record> {
        tenure_keeper::lineage::enclosing(&self.records, &self.here)
    }

    /// The jobs that an id or a name means, the likeliest last: several only if an earlier one crashed.
    pub fn resolve(&self, job: &Text, flag: Option<&Text>) -> Result<Vec<Record>> {
        if job.is_empty() {
            return Err(Error::usage("the job is empty"));
        }
        let id = job.as_os_str().to_str().and_then(|job| job.parse().ok());
        let by_id = id.and_then(|id| self.stores.iter().find_map(|store| store.get(&id))).transpose()?;
        if let Some(damage) = by_id.as_ref().and_then(|record| from_other_boot(record, &self.here)) {
            return Err(damage.into());
        }
        let workspace = match (by_id, flag) {
            (Some(record), None) => return Ok(vec![record]),
            (Some(record), Some(flag)) if record.header.workspace == workspace::parse(flag)? => {
                return Ok(vec![record]);
            }
            _ => workspace::choose(flag, &workspace::current_directory()?)?,
        };
        let is_named = |record: &Record| record.header.name.as_ref() == Some(job);
        let is_it = |record: &Record| is_named(record) && record.header.workspace == workspace;
        let mut found: Vec<Record> = self.records.iter().filter(|record| is_it(record)).cloned().collect();
        found.sort_by_key(Record::is_live);
        if found.iter().any(|record| record.final_report().is_none()) {
            found.retain(|record| record.final_report().is_none());
            return Ok(found);
        }
        found.extend(self.finished()?.into_iter().flatten().filter(is_it));
        found.into_iter().max_by_key(|record| record.header.created_ms).map(|last| vec![last]).ok_or_else(|| {
            let hint = match self.records.iter().find(|record| is_named(record)) {
                Some(other) => format!("the name is in use elsewhere, for instance with -w {}", other.header.workspace),
                None => "`tenure ls` lists them".to_owned(),
            };
            Error::new(Code::NoSuchJob, format!("no job {job} in {workspace}; {hint}"))
        })
    }

    /// Refuses a `-w` that has never had a job, if it looks like a slip for one that may have.
    pub fn check_for_slip(&self, workspace: &Workspace) -> Result<()> {
        if self.records.iter().any(|record| record.header.workspace == *workspace) {
            return Ok(());
        }
        let path = workspace.as_text().as_path();
        if !path.is_dir() || (workspace.directory().is_some() && path.join(".git").exists()) {
            return Ok(());
        }
        let finished: Vec<Record> = self.finished()?.into_iter().flatten().collect();
        let known = || self.records.iter().chain(&finished).map(|record| &record.header.workspace);
        let encloses = |other: &&Workspace| other.directory().is_some_and(|top| path.starts_with(top));
        let meant = match workspace.directory() {
            _ if known().any(|other| other == workspace) => return Ok(()),
            None => format!("that is a name; for the directory, write -w ./{workspace}"),
            Some(_) => match known().filter(encloses).max() {
                Some(outer) => format!("it is inside the workspace {outer}; write -w {outer}, or `stop --under`"),
                None => return Ok(()),
            },
        };
        Err(Error::new(Code::NoSuchWorkspace, format!("no job has had the workspace {workspace}: {meant}")))
    }
}

/// The job with this id, or with this name in the workspace.
pub fn find_job(job: &Text, workspace: Option<&Text>) -> Result<Record> {
    Ok(Registry::read()?.resolve(job, workspace)?.pop().expect("`resolve` fails when it finds nothing"))
}
