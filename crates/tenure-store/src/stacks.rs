//! The ports that stay reserved for a stack while it is down. These files hold no command, and never cause a signal.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_os::Open;
use tenure_proto::record::stable_hash;
use tenure_proto::{Result, Text, VERSION, json_line};

use crate::{Claim, Record, Store};

const DIRECTORY: &str = "stacks";
const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    version: u32,
    pub file: Text,
    /// For the digests in its jobs' records. It is kept apart, so that a record alone cannot confirm a guess at a secret.
    pub salt: String,
    pub ports: BTreeMap<String, u16>,
}

impl Reservation {
    pub fn new(file: &Text) -> Self {
        let salt = format!("{:016x}{:016x}", tenure_os::random(), tenure_os::random());
        Self { version: VERSION, file: file.clone(), salt, ports: BTreeMap::new() }
    }

    /// Not when only the file has gone: another branch may lack it. Nor while a job runs: a sandbox may hide the directory.
    fn is_abandoned(&self, unfinished: &[Record]) -> bool {
        let is_own = |record: &Record| record.header.stack.as_ref().is_some_and(|stack| stack.file == self.file);
        self.file.as_path().parent().is_some_and(|directory| directory.try_exists().is_ok_and(|exists| !exists))
            && !unfinished.iter().any(|record| is_own(record) && record.is_live())
    }
}

fn name_of(file: &Text) -> String {
    format!("{:016x}", stable_hash(file.as_bytes()))
}

impl Store {
    /// The turn to start or stop a stack's jobs. `None` if another process keeps it for longer than `patience`.
    pub fn claim_stack(&self, file: &Text, patience: Duration) -> Result<Option<Claim>> {
        self.claim("stack", stable_hash(file.as_bytes()), patience)
    }

    /// The turn to change a stack's reservation. It is another, so that `env` does not wait for an `up`.
    pub fn claim_reservation(&self, file: &Text, patience: Duration) -> Result<Option<Claim>> {
        self.claim("reserving", stable_hash(file.as_bytes()), patience)
    }

    /// A damaged one counts as none.
    fn read_reservation(&self, name: &str) -> Option<Reservation> {
        let file = self.dir.open(&format!("{DIRECTORY}/{name}"), Open::Read).ok()?;
        serde_json::from_reader(io::BufReader::new(file.take(MAX_BYTES))).ok()
    }

    pub fn reservation(&self, file: &Text) -> Option<Reservation> {
        self.read_reservation(&name_of(file)).filter(|found| found.file == *file)
    }

    /// For the holder of [`claim_reservation`](Self::claim_reservation).
    pub fn reserve(&self, reservation: &Reservation) -> Result<()> {
        let name = name_of(&reservation.file);
        // A writer that was killed leaves its draft.
        let _ = self.dir.remove(&format!("{DIRECTORY}/.{name}"));
        self.checked(self.publish(DIRECTORY, &name, &json_line(reservation))).map(drop)
    }

    /// The reservations that stay, once those that are `over` have been removed.
    fn reservations_but(&self, is_over: impl Fn(&Reservation) -> bool) -> Result<Vec<Reservation>> {
        let mut staying = Vec::new();
        for name in self.checked(self.published(DIRECTORY))? {
            match self.read_reservation(&name) {
                Some(found) if is_over(&found) => drop(self.dir.remove(&format!("{DIRECTORY}/{name}"))),
                found => staying.extend(found),
            }
        }
        Ok(staying)
    }

    /// The ports of every stack, up or down. Those of a stack whose directory was deleted are freed.
    pub fn reserved_ports(&self, unfinished: &[Record]) -> Result<Vec<u16>> {
        let staying = self.reservations_but(|found| found.is_abandoned(unfinished))?;
        Ok(staying.into_iter().flat_map(|found| found.ports.into_values()).collect())
    }

    pub fn free_ports_under(&self, top: &Path) {
        let _ = self.reservations_but(|found| found.file.as_path().starts_with(top));
    }
}
