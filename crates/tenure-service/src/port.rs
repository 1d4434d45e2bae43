//! `--port auto`, and the ports of stacks.

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::time::Duration;

use tenure_os::ports::Network;
use tenure_os::random;
use tenure_proto::{Code, Context, Error, Result, Spec};
use tenure_store::{Claim, Record, Store, name_key, workspace};

/// Below the ports that the kernel hands to outgoing connections, which could take ours before the job binds it.
const RANGE: std::ops::Range<u16> = 20_000..30_000;

/// For a named job's own port, which a namesake may be about to give up. After that the next will do.
const PATIENCE: Duration = Duration::from_secs(5);

fn unfinished(store: &Store) -> Result<Vec<Record>> {
    Ok(store.unfinished()?.into_iter().flatten().collect())
}

/// A job that has not bound its port yet, or is between two generations, still has it.
fn promised(records: &[Record]) -> impl Iterator<Item = u16> {
    records.iter().filter(|record| record.is_live()).filter_map(|record| record.header.port)
}

/// The ports that anything on this machine listens on.
pub fn listening() -> Result<BTreeSet<u16>> {
    let listeners = Network::Ours.listeners().system("cannot see which ports are in use")?;
    Ok(listeners.iter().map(|listener| listener.address.port()).collect())
}

/// The caller keeps the claim until the job's record is there.
pub fn choose(store: &Store, spec: &Spec) -> Result<(NonZeroU16, Claim)> {
    let mut taken = listening()?;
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
        // So the port stays the same after the records have been pruned.
        seed = name_key(&workspace, name);
    }
    let others = around(seed).filter(|port| !remembered.contains(port));
    let choices = last.filter(|port| RANGE.contains(port)).into_iter().chain(others);
    claim_first(store, choices, &mut taken, if spec.name.is_some() { PATIENCE } else { Duration::ZERO })
}

/// A port for a stack, which is not among `taken`. The caller keeps the claim until the stack's reservation is there.
pub fn reserve(store: &Store, seed: u64, taken: &mut BTreeSet<u16>) -> Result<(NonZeroU16, Claim)> {
    claim_first(store, around(seed), taken, Duration::ZERO).inspect(|(port, _)| _ = taken.insert(port.get()))
}

fn around(seed: u64) -> impl Iterator<Item = u16> {
    RANGE.cycle().skip((seed % RANGE.len() as u64) as usize).take(RANGE.len())
}

fn claim_first(
    store: &Store,
    choices: impl Iterator<Item = u16>,
    taken: &mut BTreeSet<u16>,
    mut patience: Duration,
) -> Result<(NonZeroU16, Claim)> {
    for port in choices.filter_map(NonZeroU16::new) {
        if taken.contains(&port.get()) {
            continue;
        }
        let Some(claim) = store.claim("ports", port.get().into(), std::mem::take(&mut patience))? else { continue };
        // Only now: whoever had the claim before us has a record or a reservation by this time, or has given up.
        let records = unfinished(store)?;
        taken.extend(promised(&records).chain(store.reserved_ports(&records)?));
        if !taken.contains(&port.get()) {
            return Ok((port, claim));
        }
    }
    Err(Error::new(
        Code::System,
        format!("no port from {} to {} is free; give a port's number instead", RANGE.start, RANGE.end - 1),
    ))
}
