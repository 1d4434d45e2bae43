//! `--port auto`

use std::collections::BTreeSet;
use std::fs::File;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use tenure_os::ports::Network;
use tenure_os::random;
use tenure_proto::{Code, Context, Error, Result, Spec};
use tenure_store::{Record, Store, workspace};

/// Below the ports that the kernel hands to outgoing connections, which could take ours before the job binds it.
const RANGE: std::ops::Range<u16> = 20_000..30_000;

/// For a named job's own port, which a namesake may be about to give up. After that the next will do.
const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps other starts off one port, until the job's record does that. Each port has its own lock, so starts do not queue.
pub struct Claim {
    pub port: NonZeroU16,
    lock: File,
    path: PathBuf,
}

impl Claim {
    /// `None` if another start has it.
    fn take(store: &Store, port: NonZeroU16, patience: Duration) -> Result<Option<Self>> {
        let (task, deadline) = (format!("port-{port}"), tenure_os::now() + patience);
        loop {
            let lock = match store.turn(&task, tenure_os::now().until(deadline)) {
                Err(error) if error.code == Code::Timeout => return Ok(None),
                lock => lock?,
            };
            if lock.metadata().system("cannot claim a port")?.len() == 0 {
                return Ok(Some(Self { port, lock, path: store.path().join(format!("{task}.lock")) }));
            }
            if tenure_os::now() >= deadline {
                return Ok(None);
            }
        }
    }
}

impl Drop for Claim {
    /// A start that has the file open already will get its lock. The length tells it that this is the port's no longer.
    fn drop(&mut self) {
        if std::fs::remove_file(&self.path).is_ok() {
            let _ = self.lock.set_len(1);
        }
    }
}

fn unfinished(store: &Store) -> Result<Vec<Record>> {
    Ok(store.unfinished()?.into_iter().flatten().collect())
}

/// A job that has not bound its port yet, or is between two generations, still has it.
fn promised(records: &[Record]) -> impl Iterator<Item = u16> {
    records.iter().filter(|record| record.is_live()).filter_map(|record| record.header.port)
}

pub fn choose(store: &Store, spec: &Spec) -> Result<Claim> {
    let listeners = Network::Ours.listeners().system("cannot see which ports are in use")?;
    let mut taken: BTreeSet<u16> = listeners.iter().map(|listener| listener.address.port()).collect();

    let (mut seed, mut last, mut remembered) = (random(), None, BTreeSet::new());
    if let Some(name) = &spec.name {
        let workspace = workspace::of_spec(spec)?;
        let mut records = unfinished(store)?;
        taken.extend(promised(&records));
        records.extend(store.finished()?.into_iter().flatten());
        records.retain(|record| record.header.name.is_some() && record.header.port.is_some());
        let is_namesake = |record: &&Record| record.header.name == spec.name && record.header.workspace == workspace;
        last = records
            .iter()
            .filter(is_namesake)
            .max_by_key(|record| record.header.created_ms)
            .and_then(|record| record.header.port);
        remembered.extend(records.iter().filter(|record| !is_namesake(record)).filter_map(|record| record.header.port));
        // FNV-1a, which no upgrade can change: the port stays the same after the records have been pruned.
        let bytes = workspace.as_text().as_bytes().iter().chain(b"\0").chain(name.as_bytes());
        seed = bytes.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }
    let around = RANGE.cycle().skip((seed % RANGE.len() as u64) as usize).take(RANGE.len());
    let choices =
        last.filter(|port| RANGE.contains(port)).into_iter().chain(around.filter(|port| !remembered.contains(port)));
    let mut patience = if spec.name.is_some() { PATIENCE } else { Duration::ZERO };
    for port in choices.filter_map(NonZeroU16::new) {
        if taken.contains(&port.get()) {
            continue;
        }
        let Some(claim) = Claim::take(store, port, std::mem::take(&mut patience))? else { continue };
        // Only now: whoever had the claim before us has a record by this time, or has given up.
        taken.extend(promised(&unfinished(store)?));
        if !taken.contains(&port.get()) {
            return Ok(claim);
        }
    }
    Err(Error::new(Code::System, format!("no port from {} to {} is free", RANGE.start, RANGE.end - 1)))
}
