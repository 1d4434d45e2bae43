//! The records of every state directory, and finding jobs and workspaces among them.

mod slips;

use tenure_os::{mark, me};
use tenure_proto::record::{Machine, Place, State};
use tenure_proto::{Code, Context, Error, JobId, Result, Text, Workspace};
use tenure_store::{Among, Damage, Record, Store, workspace};

pub struct Registry {
    pub stores: Vec<Store>,
    pub here: Machine,
    /// The unfinished ones that were asked for, and perhaps some others. Oldest first.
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

fn here() -> Result<Machine> {
    me::check_proc().and_then(|_| me::machine()).context(Code::Unsupported, || "cannot read /proc".to_owned())
}

/// The jobs whose mark leads up from this process, if `TENURE_JOB` names the first. `None` if only all records can tell.
fn marked_chain(stores: &[Store]) -> Option<Vec<Record>> {
    let Some(mark) = mark::own() else { return Some(Vec::new()) };
    let get = |job: &JobId| stores.iter().find_map(|store| store.get(job))?.ok();
    let own = get(&std::env::var("TENURE_JOB").ok()?.parse().ok()?).filter(|own| own.header.mark == Some(mark))?;
    let chain = std::iter::successors(Some(own), |inner| get(inner.header.parent_job.as_ref()?));
    Some(chain.take(1024).filter(|record| !record.retired).collect())
}

impl Registry {
    /// Every unfinished job.
    pub fn read() -> Result<Self> {
        Self::of(Store::for_reading()?, Among::All)
    }

    /// The unfinished jobs of one workspace, and those that the caller is inside. Other workspaces' records are not read.
    pub fn of_workspace(workspace: &Workspace) -> Result<Self> {
        Self::of(Store::for_reading()?, Among::workspace(workspace))
    }

    /// No job so far. [`resolve`](Self::resolve) reads what it needs.
    pub(super) fn unread(stores: Vec<Store>) -> Result<Self> {
        Ok(Self::with_nothing(stores, here()?))
    }

    fn with_nothing(stores: Vec<Store>, here: Machine) -> Self {
        Self { stores, here, records: Vec::new(), damaged: Vec::new(), stale: Vec::new() }
    }

    pub(super) fn of(stores: Vec<Store>, among: Among<'_>) -> Result<Self> {
        let mut registry = Self::unread(stores)?;
        let chain = matches!(among, Among::Workspaces(_)).then(|| marked_chain(&registry.stores)).flatten();
        let among = if chain.is_some() { among } else { Among::All };
        for store in registry.stores.clone() {
            store.unfinished_among(among)?.into_iter().for_each(|entry| registry.add(entry));
        }
        for outer in chain.into_iter().flatten() {
            if registry.records.iter().chain(&registry.stale).all(|known| known.job() != outer.job()) {
                registry.add(Ok(outer));
            }
        }
        registry.records.sort_by_key(|record| record.header.created_ms);
        Ok(registry)
    }

    fn add(&mut self, entry: Result<Record, Damage>) {
        match entry.map(|record| (from_other_boot(&record, &self.here), record)) {
            Ok((None, record)) => self.records.push(record),
            Ok((Some(damage), record)) => {
                self.damaged.push(damage);
                self.stale.push(record);
            }
            Err(damage) => self.damaged.push(damage),
        }
    }

    /// The damaged records whose job may have a live member.
    pub(super) fn doubtful(&self) -> impl Iterator<Item = &Damage> {
        let is_from_other_boot = |damage: &Damage| {
            let place = damage.header.as_ref().map(|header| header.machine.place(&self.here));
            place == Some(Place::OtherBoot) && tenure_os::namespaces::share_boot_id()
        };
        // A file whose name is no id was never a record.
        self.damaged.iter().filter(move |damage| damage.held || (damage.job.is_some() && !is_from_other_boot(damage)))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.damaged.iter().map(ToString::to_string).collect()
    }

    /// Oldest first.
    pub fn finished(&self) -> Result<Vec<Result<Record, Damage>>> {
        self.finished_among(Among::All)
    }

    pub(super) fn finished_among(&self, among: Among<'_>) -> Result<Vec<Result<Record, Damage>>> {
        let mut finished = Vec::new();
        for store in &self.stores {
            finished.extend(store.finished_among(among)?);
        }
        finished.sort_by_key(|entry| entry.as_ref().map_or(0, |record| record.header.created_ms));
        Ok(finished)
    }

    /// Fresh, and whatever this registry was made for.
    fn unfinished_among(&self, among: Among<'_>) -> Result<Vec<Record>> {
        let mut found = Vec::new();
        for store in &self.stores {
            let entries = store.unfinished_among(among)?.into_iter().flatten();
            found.extend(entries.filter(|record| from_other_boot(record, &self.here).is_none()));
        }
        found.sort_by_key(|record| record.header.created_ms);
        Ok(found)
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
        let mut fresh = Self::with_nothing(Vec::new(), self.here.clone());
        for store in &self.stores {
            store.unfinished_among(Among::workspace(&workspace))?.into_iter().for_each(|entry| fresh.add(entry));
        }
        let mut found = std::mem::take(&mut fresh.records);
        found.sort_by_key(|record| record.header.created_ms);
        found.retain(is_it);
        found.sort_by_key(Record::is_live);
        if found.iter().any(|record| record.final_report().is_none()) {
            found.retain(|record| record.final_report().is_none());
            return Ok(found);
        }
        found.extend(self.finished_among(Among::workspace(&workspace))?.into_iter().flatten().filter(is_it));
        // An earlier run must not answer for one that may be alive.
        let may_be_it = |damage: &&Damage| match (&damage.header, &damage.job) {
            (Some(header), _) => header.name.as_ref() == Some(job) && header.workspace == workspace,
            (None, id) => id.as_ref().is_none_or(|id| id.may_be_named() && id.may_be_in(&workspace)),
        };
        if let Some(damage) = fresh.doubtful().find(may_be_it).filter(|_| !found.is_empty()) {
            return Err(Error::new(Code::BadRecord, format!("cannot tell which job is {job}: {damage}")));
        }
        found.into_iter().max_by_key(|record| record.header.created_ms).map(|last| vec![last]).ok_or_else(|| {
            let hint = match self.unfinished_among(Among::All).unwrap_or_default().into_iter().find(is_named) {
                Some(other) => format!("the name is in use elsewhere, for instance with -w {}", other.header.workspace),
                None => "`tenure ls` lists them".to_owned(),
            };
            Error::new(Code::NoSuchJob, format!("no job {job} in {workspace}; {hint}"))
        })
    }
}

/// The job with this id, or with this name in the workspace.
pub fn find_job(job: &Text, workspace: Option<&Text>) -> Result<Record> {
    let mut found = Registry::unread(Store::for_reading()?)?.resolve(job, workspace)?;
    Ok(found.pop().expect("`resolve` fails when it finds nothing"))
}
