//! The layers of a stack's environment: files, the caller's, the ports, `[env]`, and an entry's own.

use std::collections::BTreeMap;
use std::path::Path;

use tenure_os::portable::is_fifo;
use tenure_proto::{Code, Error, Result, Text};

use super::Caller;
use super::expand::{Piece, bare_names, pieces};
use super::file::{Assignments, Written};
use super::location::Location;
use crate::env_file;

/// Linux takes no longer variable.
const MAX_VALUE_BYTES: usize = 128 << 10;
const MAX_LAYER_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

pub type Variables = BTreeMap<Text, Text>;

impl Caller {
    pub(super) fn variables(&self) -> Variables {
        let own = std::env::vars_os().filter(|_| !self.env_clear).map(|(name, value)| (name.into(), value.into()));
        own.chain(self.env.iter().cloned()).collect()
    }
}

/// The variables of these files, of which a later one wins. With `None`, those of `.env` if there is one.
pub fn read_files(location: &Location, files: Option<&[Written]>) -> Result<Variables> {
    let Some(files) = files else {
        let usual = location.directory().join(".env");
        // A directory of that name is a Python environment.
        let is_there = usual.symlink_metadata().is_ok() && !usual.is_dir();
        return Ok(if is_there { read_file(&usual)?.into_iter().collect() } else { Variables::new() });
    };
    let mut variables = Variables::new();
    for file in files {
        let place = |error: Error| match error.code {
            Code::BadPath => location.mistake(file.line, error),
            _ => error,
        };
        variables.extend(read_file(&location.directory().join(&file.text)).map_err(place)?);
    }
    Ok(variables)
}

/// `up` has the stack's turn and heeds no signal here, so it must not wait for a writer.
fn read_file(path: &Path) -> Result<Vec<(Text, Text)>> {
    if is_fifo(path) {
        let advice = "set `env_file = []`, and give its variables in the caller's environment";
        return Err(Error::new(Code::BadPath, format!("{} is a pipe; {advice}", Text::from(path))));
    }
    env_file::read(path)
}

#[derive(Clone, Default)]
pub struct Value {
    pub bytes: Vec<u8>,
    /// What counts when jobs are compared. A variable of the caller's does not, nor then does what
    /// `PATH = "bin:${PATH}"` takes from it: each shell has its own, and `eval` of `tenure env` changes it.
    pub compared: Vec<u8>,
}

impl Value {
    fn new(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), compared: bytes.to_vec() }
    }
}

#[derive(Clone)]
pub struct Environment<'a> {
    location: &'a Location,
    caller: &'a Variables,
    /// What the stack sets.
    pub set: BTreeMap<Text, Value>,
}

impl<'a> Environment<'a> {
    pub fn new(location: &'a Location, files: &Variables, caller: &'a Variables) -> Self {
        let value = |name, from_file: &Text| Value::new(caller.get(name).unwrap_or(from_file).as_bytes());
        Self { location, caller, set: files.iter().map(|(name, text)| (name.clone(), value(name, text))).collect() }
    }

    pub fn set_port(&mut self, name: &str, port: u16) {
        self.set.insert(name.into(), Value::new(port.to_string().as_bytes()));
    }

    /// The values may use each other, in any order. One that uses its own name gets what the weaker layers have.
    pub fn add(&mut self, layer: &Assignments) -> Result<()> {
        let mut expansion = Expansion { below: self, layer, done: BTreeMap::new(), path: Vec::new(), total: 0 };
        layer.keys().try_for_each(|name| expansion.settle(name))?;
        let done = expansion.done;
        self.set.extend(done.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(())
    }

    /// A check's text. `quote` is given each value.
    pub fn expand(&self, written: &Written, quote: fn(&str) -> String) -> Result<String> {
        let mut text = String::new();
        for piece in self.pieces(written)? {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Variable(name) => text += &quote(&String::from_utf8_lossy(&self.get(name, written)?.bytes)),
            }
            self.check_length(text.len(), written)?;
        }
        Ok(text)
    }

    pub fn has(&self, name: &str) -> bool {
        self.set.contains_key(&name.into()) || self.caller.contains_key(&name.into())
    }

    /// What to say of a `$NAME` that names a variable.
    pub fn advise_braces(&self, written: &Written) -> Option<String> {
        let name = bare_names(&written.text).find(|name| self.has(name))?;
        Some(format!("`${name}` is not expanded; write `${{{name}}}`, or `$$` for a `$`"))
    }

    /// That advice for each of these values, with its line.
    pub fn warn_of_bare_names(&self, layer: &Assignments) -> impl Iterator<Item = String> {
        layer.values().filter_map(|it| Some(self.location.mistake(it.line, self.advise_braces(it)?).message))
    }

    fn pieces<'w>(&self, written: &'w Written) -> Result<Vec<Piece<'w>>> {
        pieces(&written.text).map_err(|why| self.location.mistake(written.line, why))
    }

    fn get(&self, name: &str, user: &Written) -> Result<Value> {
        let key = Text::from(name);
        let found = self.set.get(&key).cloned().or_else(|| Some(Value::new(self.caller.get(&key)?.as_bytes())));
        found.ok_or_else(|| self.location.mistake(user.line, format!("unknown variable {name}; write `$$` for a `$`")))
    }

    fn check_length(&self, length: usize, written: &Written) -> Result<()> {
        if length > MAX_VALUE_BYTES {
            return Err(self.location.mistake(written.line, "the value is longer than 128 KiB"));
        }
        Ok(())
    }
}

/// One layer, while its values are being expanded.
struct Expansion<'e, 'l> {
    below: &'e Environment<'e>,
    layer: &'l Assignments,
    done: BTreeMap<&'l str, Value>,
    /// The variables that wait for the one at hand.
    path: Vec<&'l str>,
    total: usize,
}

impl<'l> Expansion<'_, 'l> {
    fn settle(&mut self, name: &'l str) -> Result<()> {
        if self.done.contains_key(name) {
            return Ok(());
        }
        let (written, below) = (&self.layer[name], self.below);
        let mistake = |why: String| Err(below.location.mistake(written.line, why));
        if let Some(start) = self.path.iter().position(|&waiting| waiting == name) {
            return mistake(format!("a cycle: {} uses {name}", self.path[start..].join(" uses ")));
        }
        if self.path.len() == MAX_DEPTH {
            return mistake(format!("variables can use each other only {MAX_DEPTH} deep"));
        }
        self.path.push(name);
        let mut value = Value::default();
        for piece in below.pieces(written)? {
            let part = match piece {
                Piece::Literal(literal) => Value::new(literal.as_bytes()),
                Piece::Variable(used) if used == name && !below.set.contains_key(&name.into()) => {
                    Value { compared: vec![0], ..below.get(used, written)? }
                }
                Piece::Variable(used) if used != name && self.layer.contains_key(used) => {
                    self.settle(used)?;
                    self.done[used].clone()
                }
                Piece::Variable(used) => below.get(used, written)?,
            };
            value.bytes.extend(part.bytes);
            value.compared.extend(part.compared);
            below.check_length(value.bytes.len().max(value.compared.len()), written)?;
        }
        self.path.pop();
        self.total += value.bytes.len().max(value.compared.len());
        if self.total > MAX_LAYER_BYTES {
            return mistake("the variables are larger than 1 MiB in all".to_owned());
        }
        self.done.insert(name, value);
        Ok(())
    }
}
