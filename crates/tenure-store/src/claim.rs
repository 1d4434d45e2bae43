//! A lock on one job name or one port, held from when it is chosen until it is in the job's record. Starts that want
//! different ones do not wait for each other, so a slow start delays nobody else.

use std::fs::File;
use std::time::Duration;

use tenure_os::now;
use tenure_proto::{Code, Result, Text, Workspace};

use crate::Store;

pub struct Claim {
    store: Store,
    name: String,
    lock: File,
    /// The first release takes this one lock for all names, or for all ports.
    _shared: File,
}

/// A number for a name in a workspace. It is FNV-1a, which no upgrade can change.
pub fn name_key(workspace: &Workspace, name: &Text) -> u64 {
    let bytes = workspace.as_text().as_bytes().iter().chain(b"\0").chain(name.as_bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Store {
    /// `None` if another process keeps that `key` of that `kind` for longer than `patience`.
    pub fn claim(&self, kind: &str, key: u64, patience: Duration) -> Result<Option<Claim>> {
        const RELEASED_PATIENCE: Duration = Duration::from_secs(10);
        let shared = self.lock(kind, RELEASED_PATIENCE, File::try_lock_shared)?;
        let (task, deadline) = (format!("{kind}-{key}"), now() + patience);
        loop {
            let lock = match self.turn(&task, now().until(deadline)) {
                Err(error) if error.code == Code::Timeout => return Ok(None),
                lock => lock?,
            };
            let name = format!("{task}.lock");
            if self.checked(lock.metadata())?.len() == 0 {
                return Ok(Some(Claim { store: self.clone(), name, lock, _shared: shared }));
            }
            if now() >= deadline {
                return Ok(None);
            }
        }
    }
}

impl Claim {
    /// A process that inherits this holds the claim too, until the claim is dropped.
    pub fn lock(&self) -> &File {
        &self.lock
    }
}

impl Drop for Claim {
    /// Whoever has the file open already will get its lock. The length tells them that it stands for nothing any more.
    fn drop(&mut self) {
        if self.store.dir.remove(&self.name).is_ok() {
            let _ = self.lock.set_len(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[test]
    fn one_holds_a_key_at_a_time_though_its_file_comes_and_goes() {
        let home = tempfile::tempdir().unwrap();
        let (store, is_held) = (Store::at(home.path()).unwrap(), AtomicBool::new(false));
        let _other = store.claim("ports", 2, Duration::ZERO).unwrap().unwrap();
        assert!(store.claim("ports", 2, Duration::ZERO).unwrap().is_none());
        let contend = || {
            for _ in 0..20 {
                let _claim = store.claim("ports", 1, Duration::from_secs(60)).unwrap().unwrap();
                assert!(!is_held.swap(true, SeqCst));
                std::thread::sleep(Duration::from_millis(1));
                is_held.store(false, SeqCst);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(contend))));
        assert!(!home.path().join("ports-1.lock").exists());
    }
}
