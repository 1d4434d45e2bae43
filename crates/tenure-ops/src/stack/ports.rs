//! Choosing a stack's ports, and keeping them while it is down.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tenure_proto::record::stable_hash;
use tenure_proto::{Code, Error, Port, Result};
use tenure_service::port;
use tenure_store::{Reservation, Store};

use super::file::StackFile;
use super::jobs::Jobs;

const PATIENCE: Duration = Duration::from_secs(30);
/// Each holds two descriptors.
const MAX_CLAIMS: usize = 16;

pub struct Ports {
    pub numbers: BTreeMap<String, u16>,
    pub salt: String,
    pub warnings: Vec<String>,
}

/// `starting` are the entries that have no job and are to get one. If a stranger listens on the port of one, it moves.
pub fn settle(store: &Store, file: &StackFile, running: &Jobs, starting: &[&str]) -> Result<Ports> {
    let (mut numbers, mut automatic) = (BTreeMap::new(), Vec::new());
    for (name, port) in file.ports() {
        match port {
            Port::Number(port) => _ = numbers.insert(name.text.clone(), port.get()),
            Port::Auto => automatic.push(name.text.as_str()),
        }
    }
    let fixed: BTreeSet<u16> = numbers.values().copied().collect();
    let movable = |name: &str| {
        let has_port = |index: usize| file.entries[index].spec.service.port == Some(Port::Auto);
        starting.contains(&name) && file.position(name).is_some_and(has_port)
    };
    let listening = if automatic.iter().any(|name| movable(name)) { port::listening()? } else { BTreeSet::new() };
    let is_squatted = |name: &str, port: &u16| movable(name) && listening.contains(port);
    let is_good = |name: &str, port: &u16| *port != 0 && !fixed.contains(port) && !is_squatted(name, port);
    let is_whole = |found: &Reservation| {
        found.ports.len() == automatic.len()
            && automatic.iter().all(|&name| found.ports.get(name).is_some_and(|port| is_good(name, port)))
    };

    let (path, mut warnings) = (&file.location.file, Vec::new());
    let reservation = match store.reservation(path).filter(is_whole) {
        Some(found) => found,
        None => {
            let busy = || {
                Error::new(Code::Timeout, format!("another tenure is still choosing the ports of {path}; try again"))
            };
            let _turn = store.claim_reservation(path, PATIENCE)?.ok_or_else(busy)?;
            // If the state directory was deleted, the jobs still know their ports.
            let mut reservation = store.reservation(path).unwrap_or_else(|| {
                let mut fresh = Reservation::new(path);
                fresh.ports = running.ports();
                fresh
            });
            let before = std::mem::take(&mut reservation.ports);
            let mut taken: BTreeSet<u16> = port::listening()?.into_iter().chain(fixed.iter().copied()).collect();
            taken.extend(before.values());
            let stays = |name: &str| before.get(name).copied().filter(|port| is_good(name, port));
            reservation.ports.extend(automatic.iter().filter_map(|&name| Some((name.to_owned(), stays(name)?))));
            let mut claims = Vec::new();
            for &name in automatic.iter().filter(|name| stays(name).is_none()) {
                // So the port is the same after a reboot, which may empty the state directory.
                let seed = stable_hash(&[path.as_bytes(), b"\0", name.as_bytes()].concat());
                let (port, claim) = port::reserve(store, seed >> 32, &mut taken)?;
                let moved = |old| format!("another process listens on port {old}, so {name} now has {port}");
                warnings.extend(before.get(name).filter(|old| is_squatted(name, old)).map(moved));
                reservation.ports.insert(name.to_owned(), port.get());
                claims.push(claim);
                if claims.len() == MAX_CLAIMS {
                    store.reserve(&reservation)?;
                    claims.clear();
                }
            }
            store.reserve(&reservation)?;
            reservation
        }
    };
    numbers.extend(reservation.ports);
    Ok(Ports { numbers, salt: reservation.salt, warnings })
}
