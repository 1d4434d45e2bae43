//! `--port auto`

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use tenure_os::{me, ports, random};
use tenure_proto::{Code, Context, Error, Result, Spec};
use tenure_store::{Record, Store, workspace};

/// Below the ports that the kernel hands to outgoing connections, which could take ours before the job binds it.
const RANGE: std::ops::Range<u16> = 20_000..30_000;

/// The caller holds the turn at ports until the job's record is there.
pub fn choose(store: &Store, spec: &Spec) -> Result<NonZeroU16> {
    let listeners = ports::listeners(me::pid()).system("cannot see which ports are in use")?;
    let mut records: Vec<Record> = store.unfinished()?.into_iter().flatten().collect();
    // A job that has not bound its port yet, or is between two generations, still has it.
    let promised = records.iter().filter(|record| record.is_live()).filter_map(|record| record.header.port);
    let taken: BTreeSet<u16> = listeners.iter().map(|listener| listener.address.port()).chain(promised).collect();

    let (mut seed, mut last, mut remembered) = (random(), None, BTreeSet::new());
    if let Some(name) = &spec.name {
        let workspace = workspace::of_spec(spec)?;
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
    let mut choices =
        last.filter(|port| RANGE.contains(port)).into_iter().chain(around.filter(|port| !remembered.contains(port)));
    let free = choices.find(|port| !taken.contains(port)).and_then(NonZeroU16::new);
    free.ok_or_else(|| Error::new(Code::System, format!("no port from {} to {} is free", RANGE.start, RANGE.end - 1)))
}
