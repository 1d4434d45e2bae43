//! Turning the entries of a stack's file into specs for its jobs.

use std::collections::BTreeSet;
use std::num::NonZeroU16;

use sha2::{Digest, Sha256};
use tenure_proto::stack::{EntryKind, Launch, Membership, WrittenChecks};
use tenure_proto::{Check, Error, Port, Restart, Result, Spec, Text, json_line};
use tenure_store::workspace;

use super::environment::{Environment, Variables, read_files};
use super::file::{Entry, StackFile, Written, port_variable};
use super::ports::Ports;
use super::{Caller, exported, lossy};

const MAX_WARNINGS: usize = 10;

pub struct Resolved {
    /// What every entry gets, unless it has its own.
    pub shared: Variables,
    /// One for each entry of the file.
    pub jobs: Vec<Wanted>,
    pub warnings: Vec<String>,
}

/// The job that an entry stands for.
pub struct Wanted {
    pub spec: Spec,
    pub launch: Launch,
}

struct Resolver<'a> {
    file: &'a StackFile,
    ports: &'a Ports,
}

/// Every entry, also those that are not asked for: a mistake anywhere is found before anything is touched.
pub fn resolve(file: &StackFile, caller: &Caller, ports: &Ports) -> Result<Resolved> {
    let (resolver, inherited, nothing) =
        (Resolver { file, ports }, exported::split(caller.variables()).0, Variables::new());
    let usual_files = read_files(&file.location, file.env_files.as_deref())?;
    let shared = resolver.environment(&usual_files, &inherited)?;
    let mut jobs = Vec::new();
    let mut warnings: Vec<String> =
        unexpanded(&usual_files, &shared).into_iter().chain(shared.warn_of_bare_names(&file.env)).collect();
    for (entry, needs) in file.entries.iter().zip(file.all_needs()) {
        let mut environment = match (&entry.env_files, entry.spec.env_clear) {
            (None, false) => shared.clone(),
            (files, is_clear) => {
                let own = files.as_deref().map(|files| read_files(&file.location, Some(files))).transpose()?;
                let beneath = if is_clear { &nothing } else { &inherited };
                let mut environment = Environment::new(&file.location, own.as_ref().unwrap_or(&usual_files), beneath);
                // `[env]` is the same for all, and may use what this entry does not get.
                let names = ports.numbers.keys().map(|name| port_variable(name)).chain(file.env.keys().cloned());
                environment.set.extend(names.map(Text::from).map(|name| (name.clone(), shared.set[&name].clone())));
                environment
            }
        };
        let mut wanted = resolver.job(entry, &needs, &mut environment)?;
        warnings.extend(environment.warn_of_bare_names(&entry.env));
        let from_caller =
            caller.env.iter().filter(|_| !entry.spec.env_clear).map(|(name, text)| (name, text.as_bytes()));
        let variables = from_caller.chain(environment.set.iter().map(|(name, value)| (name, &value.bytes[..])));
        wanted.spec.env =
            variables.map(|(name, bytes)| Text::from_bytes([name.as_bytes(), b"=", bytes].concat())).collect();
        wanted.spec.env_clear |= caller.env_clear;
        jobs.push(wanted);
    }
    let shared: Variables = shared.set.into_iter().map(|(name, value)| (name, Text::from_bytes(value.bytes))).collect();
    warnings.truncate(MAX_WARNINGS);
    warnings.extend(overridden(&usual_files, &inherited, &shared));
    Ok(Resolved { shared, jobs, warnings })
}

/// Compose and others do expand `${NAME}` in such files. No part of a value is told.
fn unexpanded(files: &Variables, environment: &Environment<'_>) -> Option<String> {
    let names_variable = |after: &str| after.split_once('}').is_some_and(|(name, _)| environment.has(name));
    let is_meant = |(name, value): &(&Text, &Text)| {
        environment.set[*name].bytes == value.as_bytes() && lossy(value).split("${").skip(1).any(names_variable)
    };
    let names: Vec<String> = files.iter().filter(is_meant).map(|(name, _)| name.to_string()).take(10).collect();
    (!names.is_empty()).then(|| format!("an env file does not expand `${{...}}`; set {} in [env]", names.join(", ")))
}

/// An edit of `.env` would otherwise do nothing without a word.
fn overridden(files: &Variables, caller: &Variables, result: &Variables) -> Option<String> {
    let has_lost = |(name, value): &(&Text, &Text)| result[*name] != **value && caller.get(*name) == result.get(*name);
    let names: Vec<String> = files.iter().filter(has_lost).map(|(name, _)| name.to_string()).take(10).collect();
    (!names.is_empty()).then(|| format!("the caller's environment overrides the env file for {}", names.join(", ")))
}

impl<'a> Resolver<'a> {
    fn environment(&self, files: &Variables, caller: &'a Variables) -> Result<Environment<'a>> {
        let mut environment = Environment::new(&self.file.location, files, caller);
        self.ports.numbers.iter().for_each(|(name, &port)| environment.set_port(&port_variable(name), port));
        environment.add(&self.file.env).map(|()| environment)
    }

    fn refuse(&self, entry: &Entry, why: &str) -> Error {
        self.file.location.mistake(entry.name.line, format!("{}: {why}", entry.name()))
    }

    /// The spec's `env` is left to the caller.
    fn job(&self, entry: &Entry, needs: &BTreeSet<usize>, environment: &mut Environment<'_>) -> Result<Wanted> {
        let location = &self.file.location;
        let mut spec = entry.spec.clone();
        (spec.name, spec.workspace) = (Some(entry.name().into()), Some(location.workspace.as_text().clone()));
        if spec.service.port.is_some() {
            if let Some(own) = entry.env.get("PORT") {
                return Err(location.mistake(
                    own.line,
                    format!("{} has a `port`, which is its PORT; remove one of the two", entry.name()),
                ));
            }
            let port = self.ports.numbers[entry.name()];
            spec.service.port = NonZeroU16::new(port).map(Port::Number);
            environment.set_port("PORT", port);
        }
        environment.add(&entry.env)?;
        let check = |written: &Option<Written>| written.as_ref().map(|it| self.check(it, environment)).transpose();
        (spec.service.ready, spec.service.health) = (check(&entry.ready)?, check(&entry.health)?);
        spec.validate().map_err(|error| self.refuse(entry, &as_fields(&error.message)))?;
        let is_endless = spec.service.restart() == Restart::Always || spec.keeps();
        if entry.kind == EntryKind::Task && (is_endless || entry.ready.is_some()) {
            let why = "a task runs to its end, so `ready`, `restart = \"always\"` and `leftovers = \"keep\"` are for services";
            return Err(self.refuse(entry, why));
        }
        self.place_paths(entry, &mut spec)?;

        let membership = Membership {
            file: location.file.clone(),
            kind: entry.kind,
            needs: needs.iter().map(|&index| self.file.entries[index].name().to_owned()).collect(),
            digest: self.digest(entry, &spec, environment),
            ports: self.ports.numbers.clone(),
            owner: None,
        };
        // No more of a check than this is ever shown.
        let shown = |written: &Option<Written>| written.as_ref().map(|it| it.text.chars().take(256).collect());
        let checks = WrittenChecks { ready: shown(&entry.ready), health: shown(&entry.health) };
        Ok(Wanted { spec, launch: Launch { membership, checks, turn: None } })
    }

    fn check(&self, written: &Written, environment: &Environment<'_>) -> Result<Check> {
        let mistake = |why: &str| self.file.location.mistake(written.line, why);
        let text = match written.text.split_once(':') {
            Some(("cmd", _)) => written.text.clone(),
            Some(("log", _)) => environment.expand(written, as_pattern)?,
            _ => environment.expand(written, str::to_owned)?,
        };
        if text.starts_with("cmd:") && !written.text.starts_with("cmd:") {
            return Err(mistake("a variable cannot make a `cmd:` check, since its value would be run by a shell"));
        }
        let check: Check =
            text.parse().map_err(|why: String| mistake(&environment.advise_braces(written).unwrap_or(why)))?;
        tenure_service::net::require(&check).map_err(|error| mistake(&error.message))?;
        Ok(check.from_directory(self.file.location.directory()))
    }

    fn place_paths(&self, entry: &Entry, spec: &mut Spec) -> Result<()> {
        let location = &self.file.location;
        if spec.report.iter().chain(&spec.events).any(|place| tenure_keeper::descriptor::number(place, 1).is_some()) {
            return Err(
                self.refuse(entry, "`report` and `events` must be paths, since an entry inherits no descriptor")
            );
        }
        let paths =
            [&mut spec.cwd, &mut spec.while_exists, &mut spec.cgroup_parent, &mut spec.report, &mut spec.events];
        for path in paths.into_iter().flatten() {
            *path = location.directory().join(path.as_path()).into();
        }
        spec.cwd.get_or_insert_with(|| location.directory().into());
        let root = location.workspace.as_text();
        let watched = spec.while_exists.get_or_insert_with(|| root.clone());
        if !workspace::canonical(watched.as_path())?.starts_with(root.as_path()) {
            return Err(self.refuse(
                entry,
                "`while_exists` must be inside the worktree, so that the stack ends when that is removed",
            ));
        }
        Ok(())
    }

    /// Of all that should restart a job when it changes. A port that the entry shows no use for is left out, or adding
    /// one service would restart all the others.
    fn digest(&self, entry: &Entry, spec: &Spec, environment: &Environment<'_>) -> String {
        let fields = json_line(&spec.fields());
        let needs: Vec<&str> = entry.needs.iter().map(|needed| &*needed.text).collect();
        let text = String::from_utf8_lossy(&fields);
        let others = self.ports.numbers.keys().filter(|name| !needs.contains(&name.as_str()));
        let unused: BTreeSet<Text> = others
            .map(|name| port_variable(name))
            .filter(|name| !text.contains(name) && !self.file.env.contains_key(name) && !entry.env.contains_key(name))
            .map(Text::from)
            .collect();
        let mut digest = Sha256::new();
        let mut add = |bytes: &[u8]| {
            digest.update((bytes.len() as u64).to_le_bytes());
            digest.update(bytes);
        };
        add(self.ports.salt.as_bytes());
        add(&fields);
        add(&json_line(&(entry.kind, needs)));
        for (name, value) in environment.set.iter().filter(|(name, _)| !unused.contains(name)) {
            add(name.as_bytes());
            add(&value.compared);
        }
        digest.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A regular expression that matches just this text.
fn as_pattern(text: &str) -> String {
    let escape = |character| r"\.+*?()|[]{}^$#&-~".contains(character).then_some('\\');
    text.chars().flat_map(|character| escape(character).into_iter().chain([character])).collect()
}

/// A spec's complaints speak of flags.
fn as_fields(message: &str) -> String {
    let field = |word: &str| word.strip_prefix("--").map_or_else(|| word.to_owned(), |flag| flag.replace('-', "_"));
    message.split(' ').map(field).collect::<Vec<_>>().join(" ")
}
