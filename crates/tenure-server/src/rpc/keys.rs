//! Idempotency keys. They are files in the state directory, so that they hold for a client that comes back to a new
//! server.
//!
//! `keys/HEX` is locked while its start is under way. It is empty while the key is free, and otherwise holds an
//! [`Entry`].

use std::cell::Cell;
use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tenure_proto::{Code, Context, Error, Result, Spec, json_line};
use tenure_store::Store;

use super::messages::JobStarted;

const MAX_KEY_BYTES: usize = 100;
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const PRUNE_ONE_IN: u64 = 4096;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// Of the spec, which is not stored: its environment may hold secrets.
    digest: u64,
    /// `None` until the start is over.
    result: Option<Result<JobStarted>>,
}

#[derive(Default)]
pub struct Keys {
    claims: Cell<u64>,
}

pub enum Claim {
    /// This is the key's first start.
    First(Ticket),
    /// The first one is under way.
    Taken,
    Done(Result<JobStarted>),
}

pub struct Ticket {
    file: File,
    digest: u64,
}

impl Keys {
    /// Does not block.
    pub fn claim(&self, key: &str, spec: &Spec) -> Result<Claim> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Error::usage(format!("key must be 1 to {MAX_KEY_BYTES} bytes")));
        }
        let directory = Store::for_writing()?.path().join("keys");
        if self.claims.replace(self.claims.get() + 1).is_multiple_of(PRUNE_ONE_IN) {
            let directory = directory.clone();
            tokio::task::spawn_blocking(move || prune(&directory));
        }
        let mut hasher = DefaultHasher::new();
        json_line(&spec.fields()).hash(&mut hasher);
        claim(&directory, key, hasher.finish()).context(Code::StateUnusable, || format!("cannot record the key {key}"))
    }
}

fn claim(directory: &Path, key: &str, digest: u64) -> io::Result<Claim> {
    let name: String = key.bytes().map(|byte| format!("{byte:02x}")).collect();
    fs::create_dir_all(directory)?;
    let mut file = tenure_os::portable::open_private(&directory.join(name))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => return Ok(Claim::Taken),
        locked => locked?,
    }
    let mut bytes = Vec::new();
    if file.read_to_end(&mut bytes)? == 0 {
        let ticket = Ticket { file, digest };
        // Before the start, so that a server that dies during it leaves the key used.
        ticket.write(None).inspect_err(|_| drop(ticket.file.set_len(0)))?;
        return Ok(Claim::First(ticket));
    }
    Ok(Claim::Done(match serde_json::from_slice::<Entry>(&bytes) {
        Ok(entry) if entry.digest != digest => {
            Err(Error::new(Code::KeyReused, format!("the key {key} was first used with another spec; use a new key")))
        }
        Ok(Entry { result: Some(result), .. }) => result,
        _ => Err(Error::new(
            Code::Crashed,
            format!("the server that took the key {key} ended during the start; job/list shows whether the job runs"),
        )),
    }))
}

impl Ticket {
    fn write(&self, result: Option<Result<JobStarted>>) -> io::Result<()> {
        (&self.file).rewind()?;
        (&self.file).write_all(&json_line(&Entry { digest: self.digest, result }))
    }

    /// A key that cannot be written stays used, which is the safe side.
    pub fn finish(self, result: &Result<JobStarted>) {
        let _ = match result {
            Err(error) if never_ran(error.code) => self.file.set_len(0),
            _ => self.write(Some(result.clone())),
        };
    }
}

fn never_ran(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        Usage
            | BadSpec
            | BadPath
            | BadOwner
            | BadUser
            | NotFound
            | NotExecutable
            | Unsupported
            | NameTaken
            | Stopping
            | ShuttingDown
    )
}

fn prune(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let written = entry.metadata().and_then(|found| found.modified());
        if written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
