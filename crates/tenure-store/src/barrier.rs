//! A **barrier** is a locked file that keeps new jobs from starting while a stop is in progress.
//!
//! A stop writes its barrier and then lists the records. A start writes its record and then looks for barriers.
//! Whichever comes second sees the other.

use std::fs::File;
use std::io;

use tenure_os::Open;
use tenure_proto::record::Scope;
use tenure_proto::{JobId, Result, json_line};

use crate::Store;
use crate::home::is_held;
use crate::presence::{Presence, is_any_missing};

/// Stands until it is dropped, or its holder dies.
pub struct Barrier {
    store: Store,
    name: JobId,
    presence: Presence,
    _lock: File,
}

impl Barrier {
    /// Whether its file is still there. Without that, a start that cannot look into this process does not see it.
    pub fn is_in_place(&self) -> bool {
        self.store.dir.is_at(self.store.path()) && self.store.dir.measure(&format!("barriers/{}", self.name)).is_ok()
    }
}

impl Drop for Barrier {
    fn drop(&mut self) {
        self.presence.withdraw();
        let _ = self.store.dir.remove(&format!("barriers/{}", self.name));
    }
}

/// One that a newer tenure raised may cover anything.
fn scope_in(file: File) -> Scope {
    serde_json::from_reader(io::BufReader::new(file)).unwrap_or(Scope::All)
}

impl Store {
    pub fn raise(&self, scope: &Scope) -> Result<Barrier> {
        let name = JobId::from_random(tenure_os::random());
        let lock = self.checked(self.publish("barriers", name.as_str(), &json_line(scope)))?;
        let presence = Presence::announce(self.numbering().barrier(name.as_str()));
        Ok(Barrier { store: self.clone(), name, presence, _lock: lock })
    }

    /// What the standing barriers cover, also those whose file was deleted. Fallen ones are cleared away.
    pub fn barriers(&self) -> Result<Vec<Scope>> {
        let (mut scopes, mut seen) = (Vec::new(), Vec::new());
        for name in self.checked(self.published("barriers"))? {
            let path = format!("barriers/{name}");
            match self.dir.open(&path, Open::Read) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Ok(file) if !is_held(&file) => drop(self.dir.remove(&path)),
                file => {
                    scopes.push(scope_in(self.checked(file)?));
                    seen.push(self.numbering().barrier(&name));
                }
            }
        }
        let again = || Ok(self.published("barriers")?.iter().map(|name| self.numbering().barrier(name)).collect());
        if is_any_missing(&[self.numbering().barriers()], seen, again).unwrap_or(false) {
            scopes.extend(self.lost_barriers().into_iter().filter(is_held).map(scope_in));
        }
        Ok(scopes)
    }
}
