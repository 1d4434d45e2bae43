//! The key by which clients know this server.

use russh::keys::ssh_key::LineEnding;
use russh::keys::{Algorithm, HashAlg, PrivateKey, decode_secret_key, key};
use tenure_proto::{Code, Error, Result, Text};
use tenure_store::Store;

use super::authorized::read_text;

pub struct HostKey {
    pub(super) key: PrivateKey,
    /// Whether it was generated just now.
    pub is_new: bool,
}

impl HostKey {
    /// The key in that file, else the state directory's, which the first server generates.
    pub fn load(path: Option<&Text>) -> Result<Self> {
        let (path, is_new) = match path {
            Some(path) => (path.clone(), false),
            None => Store::for_writing()?.write_once("sshd", "host_key", generate).map(|(at, new)| (at.into(), new))?,
        };
        let advice = "expected a private key with no passphrase, as from `ssh-keygen -t ed25519 -N ''`";
        let key = decode_secret_key(&read_text(&path)?, None).ok();
        let key = key.filter(|key| {
            matches!(key.algorithm(), Algorithm::Ed25519 | Algorithm::Ecdsa { .. } | Algorithm::Rsa { .. })
        });
        let key = key.ok_or_else(|| Error::new(Code::BadPath, format!("{path} is not a host key: {advice}")))?;
        Ok(Self { key, is_new })
    }

    /// As `ssh` shows it.
    pub fn fingerprint(&self) -> String {
        self.key.fingerprint(HashAlg::Sha256).to_string()
    }

    /// As a `known_hosts` line has it after the host.
    pub fn public(&self) -> String {
        russh::keys::PublicKey::from(self.key.public_key().key_data().clone()).to_string()
    }
}

fn generate() -> Result<Vec<u8>> {
    let text =
        PrivateKey::random(&mut key::safe_rng(), Algorithm::Ed25519).and_then(|key| key.to_openssh(LineEnding::LF));
    let text = text.map_err(|why| Error::new(Code::System, format!("cannot generate a host key: {why}")))?;
    Ok(text.as_bytes().to_vec())
}
