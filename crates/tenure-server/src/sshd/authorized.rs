//! The authorized-keys file.

use std::fs::File;
use std::io::Read;

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;
use tenure_proto::{Code, Context, Error, Result, Text};

const MAX_BYTES: u64 = 4 << 20;
const MIN_RSA_BITS: u32 = 2048;

#[derive(Clone)]
pub struct Entry {
    pub key: KeyData,
    pub rights: Rights,
}

#[derive(Clone, Copy, Default)]
pub struct Rights {
    pub pty: bool,
    pub forwarding: bool,
}

pub enum Source {
    /// Read for each login, so that a key can be added or revoked.
    File(Text),
    /// A pipe can be read only once.
    Fixed(Vec<Entry>),
}

impl Source {
    pub fn open(path: &Text) -> Result<Self> {
        let entries = read(path)?;
        if entries.is_empty() {
            return Err(Error::new(Code::BadPath, format!("{path} holds no key, so nobody could log in")));
        }
        Ok(if path.as_path().is_file() { Self::File(path.clone()) } else { Self::Fixed(entries) })
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        match self {
            Self::File(path) => read(path),
            Self::Fixed(entries) => Ok(entries.clone()),
        }
    }
}

/// A file of keys as text. Only their comments can be other than ASCII, and those are not used.
pub fn read_text(path: &Text) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path.as_path()).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.context(Code::BadPath, || format!("cannot read {path}"))? as u64 > MAX_BYTES {
        return Err(Error::new(Code::TooLarge, format!("{path} is larger than 4 MiB")));
    }
    // Files that were joined have a byte order mark each.
    Ok(String::from_utf8_lossy(&bytes).replace('\u{feff}', ""))
}

fn read(path: &Text) -> Result<Vec<Entry>> {
    let text = read_text(path)?;
    let lines = text.lines().flat_map(|line| line.split('\r')).map(str::trim).zip(1..);
    let entry = |(line, number): (&str, u32)| {
        parse(line).map_err(|why| Error::new(Code::BadPath, format!("{path}, line {number}: {why}")))
    };
    lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(entry).collect()
}

/// The reason never quotes more than an option's name: the line may be a secret in the wrong file.
fn parse(line: &str) -> Result<Entry, String> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok().map(|key| (at, key));
    let (at, key) = (0..words.len())
        .find_map(key_at)
        .ok_or("expected a public key as in a .pub file (`ssh-ed25519 AAAA...`), on one line, in UTF-8")?;

    let mut rights = Rights { pty: true, forwarding: true };
    for option in words[..at].join(" ").split(',').filter(|_| at > 0) {
        match option.to_ascii_lowercase().as_str() {
            "restrict" => rights = Rights::default(),
            "pty" => rights.pty = true,
            "no-pty" => rights.pty = false,
            "port-forwarding" => rights.forwarding = true,
            "no-port-forwarding" => rights.forwarding = false,
            // These hold for every key.
            "no-agent-forwarding" | "no-x11-forwarding" | "no-user-rc" => {}
            _ => {
                let name: String = option.chars().take_while(|&letter| letter != '=').take(40).collect();
                return Err(format!("tenure does not enforce the option '{name}'; remove it, or the line"));
            }
        }
    }
    match key.key_data() {
        KeyData::Rsa(rsa) if rsa.key_size() < MIN_RSA_BITS => Err(format!("an RSA key needs {MIN_RSA_BITS} bits")),
        key @ (KeyData::Ed25519(_) | KeyData::Ecdsa(_) | KeyData::Rsa(_)) => Ok(Entry { key: key.clone(), rights }),
        // Nothing would check that a security key was touched.
        _ => Err(format!("{} keys are not supported; use Ed25519, ECDSA or RSA", words[at])),
    }
}
