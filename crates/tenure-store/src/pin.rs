//! Keeping a finished job from being pruned while someone still wants it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tenure_os::{HeldNumbers, me};
use tenure_proto::record::stable_hash;
use tenure_proto::{JobId, Pid};

use crate::Store;

/// One process's pins in one state directory. They cost one descriptor together.
struct Pins {
    numbers: HeldNumbers,
    counts: Mutex<BTreeMap<u64, usize>>,
    owner: Pid,
}

/// By the directory's device and inode.
static OPEN: Mutex<BTreeMap<(u64, u64), Weak<Pins>>> = Mutex::new(BTreeMap::new());

/// The job's record and log stay until this is dropped, or its holder dies.
#[derive(Default)]
pub struct Pin(Option<(Arc<Pins>, u64)>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Never next to another, since the kernel would join the two. It is read by later versions, and may not change.
fn number(job: &JobId) -> u64 {
    stable_hash(job.as_str().as_bytes()) >> 3 << 1
}

impl Store {
    /// Never fails: where there are no such locks, the job is merely pruned in its turn.
    pub fn pin(&self, job: &JobId) -> Pin {
        let (Some(pins), number) = (self.pins(), number(job)) else { return Pin(None) };
        let mut counts = lock(&pins.counts);
        let count = counts.entry(number).or_default();
        if *count == 0 {
            let _ = pins.numbers.hold(number);
        }
        *count += 1;
        drop(counts);
        Pin(Some((pins, number)))
    }

    fn pins(&self) -> Option<Arc<Pins>> {
        let (place, mut open) = (self.dir.identity()?, lock(&OPEN));
        if let Some(pins) = open.get(&place).and_then(Weak::upgrade).filter(|pins| pins.owner == me::pid()) {
            return Some(pins);
        }
        let numbers = HeldNumbers::on(&self.dir).ok()?;
        let pins = Arc::new(Pins { numbers, counts: Mutex::default(), owner: me::pid() });
        open.retain(|_, pins| pins.strong_count() > 0);
        open.insert(place, Arc::downgrade(&pins));
        Some(pins)
    }

    /// Tells whether anyone has pinned a job, this process included.
    pub(crate) fn pinned(&self) -> impl Fn(&JobId) -> bool {
        let numbers = HeldNumbers::on(&self.dir).ok();
        move |job| numbers.as_ref().is_some_and(|all| matches!(all.find(number(job)..number(job) + 1), Ok(Some(_))))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        // A child that the host forked shares the locks, and must leave them.
        let Some((pins, number)) = self.0.take().filter(|(pins, _)| pins.owner == me::pid()) else { return };
        let mut counts = lock(&pins.counts);
        match counts.remove(&number) {
            Some(count @ 2..) => drop(counts.insert(number, count - 1)),
            _ => pins.numbers.release(number),
        }
    }
}
