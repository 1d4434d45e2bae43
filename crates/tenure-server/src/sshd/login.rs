//! One client's attempt to log in. Clients try several keys, so it counts as refused only when it ends without success.

use std::net::SocketAddr;
use std::sync::Arc;

use russh::keys::{Algorithm, HashAlg, PublicKey};

use super::authorized::{Entry, Rights};
use super::{Server, algorithms};

const MAX_NAME: usize = 64;

pub struct Login {
    server: Arc<Server>,
    peer: Option<SocketAddr>,
    /// The authorized keys, as they were when it first showed one.
    keys: Option<Vec<Entry>>,
    /// The name that it gave, and why it is not in yet.
    refusal: Option<(String, String)>,
    /// It is in, or has been logged already.
    is_settled: bool,
}

impl Login {
    pub fn new(server: Arc<Server>, peer: Option<SocketAddr>) -> Self {
        Self { server, peer, keys: None, refusal: None, is_settled: false }
    }

    /// What the holder of this key may do. `None` if it may not log in.
    pub fn show_key(&mut self, user: &str, key: &PublicKey, algorithm: &Algorithm) -> Option<Rights> {
        if self.keys.is_none() {
            let entries = self.server.keys.entries();
            if let Err(error) = &entries {
                self.note(user, error.to_string());
                self.log();
            }
            self.keys = Some(entries.unwrap_or_default());
        }
        let entry = self.keys.iter().flatten().find(|entry| entry.key == *key.key_data());
        let (rights, why) = match entry {
            None => (None, "is not authorized"),
            Some(_) if !algorithms::may_sign(algorithm) => (None, "may not sign with SHA-1"),
            Some(entry) => (Some(entry.rights), "is authorized, but came in a certificate or with no valid signature"),
        };
        self.note(user, format!("the key {} {why}", key.fingerprint(HashAlg::Sha256)));
        rights
    }

    /// It has tried a method that is not on offer. What became of a key says more.
    pub fn show_no_key(&mut self, user: &str) {
        if self.refusal.is_none() {
            self.note(user, "the client offered no key".into());
        }
    }

    pub fn succeed(&mut self) {
        self.keys = None;
        self.is_settled = true;
    }

    /// For a client whose key was good.
    pub fn turn_away(&mut self, why: &str) {
        if let Some((_, reason)) = &mut self.refusal {
            why.clone_into(reason);
        }
        self.log();
    }

    fn note(&mut self, user: &str, why: String) {
        let mut name: String = user.chars().take(MAX_NAME).collect();
        if name.len() < user.len() {
            name.push_str("...");
        }
        self.refusal = Some((name, why));
    }

    fn log(&mut self) {
        if let Some((name, why)) = self.refusal.take().filter(|_| !self.is_settled) {
            let from = self.peer.map(|peer| format!(" from {peer}")).unwrap_or_default();
            // Quoted and escaped, so that a name cannot pass for the rest of the line, or for another.
            self.server.refusals.log(format!("refused a login: {why} (user {name:?}{from})"));
            self.is_settled = true;
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.log();
    }
}
