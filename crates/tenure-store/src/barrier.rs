//! Keeps starts from slipping past a stop.
//!
//! A stop raises its barrier and then lists the records. A start publishes its record and then looks for barriers.
//! Whichever comes second sees the other.

use std::fs::File;

use tenure_os::Open;
use tenure_proto::record::Scope;
use tenure_proto::{JobId, Result, json_line};

use crate::Store;
use crate::home::is_held;

/// Stands until it is dropped, or its holder dies.
pub struct Barrier {
    store: Store,
    name: JobId,
    _lock: File,
}

impl Drop for Barrier {
    fn drop(&mut self) {
        let _ = self.store.dir.remove(&format!("barriers/{}", self.name));
    }
}

impl Store {
    pub fn raise(&self, scope: &Scope) -> Result<Barrier> {
        let name = JobId::from_random(tenure_os::random());
        let lock = self.checked(self.publish("barriers", name.as_str(), &json_line(scope)))?;
        Ok(Barrier { store: self.clone(), name, _lock: lock })
    }

    /// What the standing barriers cover. Fallen ones are cleared away.
    pub fn barriers(&self) -> Result<Vec<Scope>> {
        let mut scopes = Vec::new();
        for name in self.checked(self.published("barriers"))? {
            let name = format!("barriers/{name}");
            match self.dir.open(&name, Open::Read) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Ok(file) if !is_held(&file) => drop(self.dir.remove(&name)),
                // One that a newer tenure raised may cover anything.
                file => scopes
                    .push(serde_json::from_reader(std::io::BufReader::new(self.checked(file)?)).unwrap_or(Scope::All)),
            }
        }
        Ok(scopes)
    }
}
