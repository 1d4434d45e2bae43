//! Finding jobs, and sleeping until one changes, with one inotify instance and no descriptor for each job.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tenure_ops::{self as ops, Record};
use tenure_os::Notices;
use tenure_proto::{JobId, Result, Text};
use tenure_store::Store;
use tokio::sync::watch;
use tokio::time::timeout;

/// The kernel tells of a record's closing just before it frees the lock, and tells nothing of a FIFO's. So each notice
/// is followed by more looks, ever further apart.
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Where there are no notices.
const LONGEST_BLIND_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Record,
    RecordAndLog,
}

#[derive(Default)]
struct Sleepers(Mutex<HashMap<(JobId, Topic), watch::Sender<()>>>);

impl Sleepers {
    fn lock(&self) -> MutexGuard<'_, HashMap<(JobId, Topic), watch::Sender<()>>> {
        self.0.lock().expect("a panic aborts")
    }

    /// A record's file is named `ID`, and those of its log `ID.N`.
    fn wake(&self, name: Option<&str>) {
        let sleepers = self.lock();
        let Some(name) = name else { return sleepers.values().for_each(|sleeper| sleeper.send_replace(())) };
        let (job, topics) = match name.split_once('.') {
            Some((job, _)) => (job, &[Topic::RecordAndLog][..]),
            None => (name, &[Topic::Record, Topic::RecordAndLog][..]),
        };
        let Ok(job) = job.parse::<JobId>() else { return };
        let woken = topics.iter().filter_map(|&topic| sleepers.get(&(job.clone(), topic)));
        woken.for_each(|sleeper| sleeper.send_replace(()));
    }
}

pub struct Watcher {
    notices: Option<Arc<Notices>>,
    /// The state directories that jobs have been found in. Records share these, since each holds a descriptor.
    stores: RefCell<Vec<Store>>,
    sleepers: Arc<Sleepers>,
}

impl Watcher {
    pub fn start() -> Self {
        let sleepers = Arc::<Sleepers>::default();
        let listen = |notices: &Arc<Notices>| {
            let (notices, sleepers) = (notices.clone(), sleepers.clone());
            let listen = move || loop {
                notices.take(|name| sleepers.wake(name));
            };
            std::thread::Builder::new().spawn(listen).is_ok()
        };
        Self { notices: Notices::new().ok().map(Arc::new).filter(listen), stores: RefCell::default(), sleepers }
    }

    /// As [`ops::find_job`], and with no new descriptor for a state directory that is open already.
    pub fn find(&self, job: &Text, workspace: Option<&Text>) -> Result<Record> {
        let mut stores = self.stores.borrow_mut();
        let known = |id: &JobId| stores.iter().find_map(|store| store.get(id)?.ok());
        let id = job.as_os_str().to_str().and_then(|job| job.parse().ok()).filter(|_| workspace.is_none());
        // One that nobody holds and that has not finished may be from another boot, which is for `find_job` to say.
        // It also makes a deleted directory anew, for the reports of its jobs.
        if let Some(record) =
            id.and_then(|id| known(&id)).filter(|record| (record.held || record.retired) && !record.is_lost)
        {
            return Ok(record);
        }
        let found = ops::find_job(job, workspace)?;
        if let Some(shared) = known(found.job()) {
            return Ok(shared);
        }
        // The directory may have been deleted and made again.
        stores.retain(|store| store.path() != found.store.path());
        stores.push(found.store.clone());
        Ok(found)
    }

    /// Look at the job after this, not before.
    pub fn watch(&self, record: &Record, topic: Topic) -> Watch {
        let directories = record.store.changing_directories(topic == Topic::RecordAndLog);
        let add_all = |notices: &Notices| directories.iter().all(|path| notices.add(path).is_ok());
        let longest = if self.notices.as_deref().is_some_and(add_all) { LONGEST_PAUSE } else { LONGEST_BLIND_PAUSE };
        let key = (record.job().clone(), topic);
        let changes = self.sleepers.lock().entry(key.clone()).or_default().subscribe();
        Watch { sleepers: self.sleepers.clone(), key, changes, pause: FIRST_PAUSE, longest }
    }
}

pub struct Watch {
    sleepers: Arc<Sleepers>,
    key: (JobId, Topic),
    changes: watch::Receiver<()>,
    pause: Duration,
    longest: Duration,
}

impl Watch {
    /// Returns when the job is worth another look.
    pub async fn changed(&mut self) {
        self.pause = match timeout(self.pause, self.changes.changed()).await {
            Ok(_) => FIRST_PAUSE,
            Err(_) => (self.pause * 8).min(self.longest),
        };
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut sleepers = self.sleepers.lock();
        if sleepers.get(&self.key).is_some_and(|sleeper| sleeper.receiver_count() == 1) {
            sleepers.remove(&self.key);
        }
    }
}
