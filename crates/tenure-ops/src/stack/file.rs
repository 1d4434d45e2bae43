//! A stack's file as it is written, whatever its format, and the checks that span its entries.

use std::collections::{BTreeMap, BTreeSet};

use tenure_proto::stack::EntryKind;
use tenure_proto::{Error, Port, Result, Spec};

use super::location::Location;
use super::{procfile, toml_file};

/// Of entries, and again of the names in `ports`.
pub const MAX_NAMES: usize = 256;
const MAX_NAME_BYTES: usize = 64;

/// A string of the file, and its line.
#[derive(Debug, Clone)]
pub struct Written {
    pub text: String,
    pub line: usize,
}

/// The values are yet to be expanded.
pub type Assignments = BTreeMap<String, Written>;

pub struct Entry {
    pub name: Written,
    pub kind: EntryKind,
    /// Without what is below, and with its paths as they are written.
    pub spec: Spec,
    pub needs: Vec<Written>,
    pub env: Assignments,
    /// In place of the stack's.
    pub env_files: Option<Vec<Written>>,
    pub ready: Option<Written>,
    pub health: Option<Written>,
}

impl Entry {
    pub fn new(name: Written, kind: EntryKind) -> Self {
        let (spec, needs, env) = Default::default();
        Self { name, kind, spec, needs, env, env_files: None, ready: None, health: None }
    }

    pub fn name(&self) -> &str {
        &self.name.text
    }
}

pub struct StackFile {
    pub location: Location,
    /// Each comes after those that it needs.
    pub entries: Vec<Entry>,
    /// The names in `ports`.
    pub extra_ports: Vec<Written>,
    pub env: Assignments,
    /// `None` is `.env`, if there is one.
    pub env_files: Option<Vec<Written>>,
    pub warnings: Vec<String>,
}

/// `my-db` gives `MY_DB_PORT`.
pub fn port_variable(name: &str) -> String {
    name.to_ascii_uppercase().replace(['-', '.'], "_") + "_PORT"
}

impl StackFile {
    pub fn read(location: Location) -> Result<Self> {
        let text = location.read()?;
        let (entries, extra_ports, env, warnings) = Default::default();
        let mut file = Self { location, entries, extra_ports, env, env_files: None, warnings };
        if file.location.is_procfile() {
            procfile::parse(&text, &mut file)?;
        } else {
            toml_file::parse(&text, &mut file)?;
        }
        file.entries.sort_by_key(|entry| entry.name.line);
        file.check_names()?;
        file.check_ports()?;
        file.sort()?;
        Ok(file)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.entries.iter().position(|entry| entry.name() == name)
    }

    /// For a name that the caller gave.
    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.entries.iter().map(Entry::name).collect::<Vec<_>>().join(", ");
        let unknown = || format!("{} has no service or task {name}; it has: {}", self.location.file, names());
        self.position(name).ok_or_else(|| Error::usage(unknown()))
    }

    /// The positions of what an entry needs directly.
    pub fn needs(&self, index: usize) -> impl Iterator<Item = usize> {
        self.entries[index].needs.iter().filter_map(|needed| self.position(&needed.text))
    }

    /// For each entry, the positions of all that it needs, directly or not.
    pub fn all_needs(&self) -> Vec<BTreeSet<usize>> {
        let mut all: Vec<BTreeSet<usize>> = Vec::new();
        for index in 0..self.entries.len() {
            all.push(self.needs(index).flat_map(|needed| all[needed].iter().copied().chain([needed])).collect());
        }
        all
    }

    pub fn ports(&self) -> impl Iterator<Item = (&Written, Port)> {
        let extra = self.extra_ports.iter().map(|name| (name, Port::Auto));
        extra.chain(self.entries.iter().filter_map(|entry| Some((&entry.name, entry.spec.service.port?))))
    }

    fn check_names(&self) -> Result<()> {
        let mistake = |name: &Written, why: String| Err(self.location.mistake(name.line, why));
        if let Some(name) = self.entries.get(MAX_NAMES).map(|entry| &entry.name).or(self.extra_ports.get(MAX_NAMES)) {
            return mistake(name, format!("a stack can have {MAX_NAMES} entries, and as many names in `ports`"));
        }
        for name in self.entries.iter().map(|entry| &entry.name).chain(&self.extra_ports) {
            let is_plain = name.text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));
            if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.text.len()) || name.text.starts_with(['-', '.']) {
                let rule = "use up to 64 ASCII letters, digits and `_`, with `-` or `.` after the first";
                return mistake(name, format!("`{}` cannot be a name: {rule}", name.text));
            }
        }
        for (index, entry) in self.entries.iter().enumerate() {
            let name = entry.name();
            if let Some(first) = self.entries[..index].iter().find(|other| other.name() == name) {
                return mistake(&entry.name, format!("the name {name} is already used on line {}", first.name.line));
            }
            if let Some(needed) = entry.needs.iter().find(|needed| self.position(&needed.text).is_none()) {
                return mistake(
                    needed,
                    format!("{name} needs `{}`, which is no service or task in this file", needed.text),
                );
            }
        }
        Ok(())
    }

    fn check_ports(&self) -> Result<()> {
        let mut ports: Vec<_> = self.ports().collect();
        ports.sort_by_key(|(name, _)| name.line);
        let mut seen = BTreeMap::new();
        for (name, port) in ports {
            let fixed = (port != Port::Auto).then(|| format!("have the port {port}"));
            for what in fixed.into_iter().chain([format!("make the variable {}", port_variable(&name.text))]) {
                if let Some(first) = seen.insert(what.clone(), name) {
                    let why = format!("{} and {} (line {}) both {what}", name.text, first.text, first.line);
                    return Err(self.location.mistake(name.line, why));
                }
            }
        }
        Ok(())
    }

    /// Keeps the file's order as far as `needs` allows.
    fn sort(&mut self) -> Result<()> {
        let mut left = std::mem::take(&mut self.entries);
        let mut placed = BTreeSet::new();
        while !left.is_empty() {
            let is_free = |entry: &Entry| entry.needs.iter().all(|needed| placed.contains(&needed.text));
            let entry = left.remove(left.iter().position(is_free).ok_or_else(|| self.cycle(&left))?);
            placed.insert(entry.name.text.clone());
            self.entries.push(entry);
        }
        Ok(())
    }

    /// Each of `stuck` needs another of them, so a walk along their needs comes round.
    fn cycle(&self, stuck: &[Entry]) -> Error {
        let find = |name: &str| stuck.iter().find(|entry| entry.name() == name);
        let (mut path, mut entry) = (Vec::new(), &stuck[0]);
        loop {
            path.push(entry.name());
            let step = entry.needs.iter().find_map(|needed| Some((needed, find(&needed.text)?)));
            let (needed, next) = step.expect("an entry that needs none of the rest is not stuck");
            if let Some(start) = path.iter().position(|&name| name == next.name()) {
                let why = format!("a cycle: {} needs {}", path[start..].join(" needs "), next.name());
                return self.location.mistake(needed.line, why);
            }
            entry = next;
        }
    }
}
