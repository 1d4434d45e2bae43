//! `tenure.toml`. An entry's fields are read by the spec's own definition, so the two cannot drift apart.

use serde_json::{Map, Value};
use tenure_proto::stack::{EntryKind, WITHHELD_FIELDS};
use tenure_proto::{Error, Result, Spec};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::file::{Assignments, Entry, MAX_NAMES, StackFile, Written};
use super::location::Location;

type Item<'a> = Spanned<DeValue<'a>>;

struct Reader<'a> {
    location: &'a Location,
    /// The offset of each.
    newlines: Vec<usize>,
}

pub fn parse(text: &str, file: &mut StackFile) -> Result<()> {
    let reader = Reader { location: &file.location, newlines: text.match_indices('\n').map(|(at, _)| at).collect() };
    let top = DeTable::parse(text).map_err(|error| {
        reader.location.mistake(reader.line_at(error.span().unwrap_or_default().start), error.message())
    })?;
    // An editor or a checkout may have just emptied it, and to `up` that would mean "stop everything".
    if top.get_ref().is_empty() {
        return Err(reader.location.mistake(1, "the file is empty; `tenure down` stops a whole stack"));
    }
    for (key, item) in top.get_ref() {
        match &**key.get_ref() {
            "ports" => file.extra_ports = reader.strings("ports", item)?,
            "env" => file.env = reader.assignments(item)?,
            "env_file" => file.env_files = Some(reader.strings("env_file", item)?),
            "services" => file.entries.extend(reader.entries("services", EntryKind::Service, item)?),
            "tasks" => file.entries.extend(reader.entries("tasks", EntryKind::Task, item)?),
            // Some editors find the schema by it.
            "$schema" => {}
            other => {
                let known = "the file can have services, tasks, ports, env and env_file";
                return Err(reader.mistake(key, format!("unknown field `{other}`; {known}")));
            }
        }
    }
    Ok(())
}

impl Reader<'_> {
    fn line_at(&self, offset: usize) -> usize {
        self.newlines.partition_point(|&newline| newline < offset) + 1
    }

    fn written<T>(&self, text: &str, at: &Spanned<T>) -> Written {
        Written { text: text.to_owned(), line: self.line_at(at.span().start) }
    }

    fn mistake<T>(&self, at: &Spanned<T>, why: String) -> Error {
        self.location.mistake(self.line_at(at.span().start), why)
    }

    fn expected(&self, field: &str, wanted: &str, item: &Item<'_>) -> Error {
        self.mistake(item, format!("{field}: expected {wanted}, found {}", item.get_ref().type_str()))
    }

    fn table<'t, 'i>(&self, field: &str, item: &'t Item<'i>) -> Result<&'t DeTable<'i>> {
        item.get_ref().as_table().ok_or_else(|| self.expected(field, "a table", item))
    }

    fn string(&self, field: &str, item: &Item<'_>) -> Result<Written> {
        let text = item.get_ref().as_str().ok_or_else(|| self.expected(field, "a string", item))?;
        Ok(self.written(text, item))
    }

    /// An array of strings, or its one string.
    fn strings(&self, field: &str, item: &Item<'_>) -> Result<Vec<Written>> {
        match item.get_ref().as_array() {
            Some(items) => items.iter().map(|item| self.string(field, item)).collect(),
            None => Ok(vec![self.string(field, item)?]),
        }
    }

    /// A table, or as in a spec a list of `K=V`.
    fn assignments(&self, item: &Item<'_>) -> Result<Assignments> {
        let mut pairs = Vec::new();
        if let Some(table) = item.get_ref().as_table() {
            for (name, item) in table {
                let text = match item.get_ref() {
                    DeValue::String(text) => text.to_string(),
                    DeValue::Float(number) => number.as_str().to_owned(),
                    DeValue::Integer(_) | DeValue::Boolean(_) => self.json(item)?.to_string(),
                    _ => return Err(self.expected(name.get_ref(), "a string, a number or a boolean", item)),
                };
                pairs.push((name.get_ref().to_string(), self.written(&text, name)));
            }
        } else {
            for Written { text, line } in self.strings("env", item)? {
                let split =
                    text.split_once('=').ok_or_else(|| self.location.mistake(line, "env: expected KEY=VALUE"))?;
                pairs.push((split.0.to_owned(), Written { text: split.1.to_owned(), line }));
            }
        }
        for (name, value) in &pairs {
            if name.is_empty() || name.contains(['=', '\0']) || value.text.contains('\0') {
                let why = "a variable needs a name without `=`, and neither name nor value can hold a NUL";
                return Err(self.location.mistake(value.line, why));
            }
        }
        Ok(pairs.into_iter().collect())
    }

    /// The parser has bounded the depth.
    fn json(&self, item: &Item<'_>) -> Result<Value> {
        let out_of_range = || self.mistake(item, "the number is out of range".to_owned());
        Ok(match item.get_ref() {
            DeValue::String(text) => text.to_string().into(),
            DeValue::Boolean(flag) => (*flag).into(),
            DeValue::Integer(number) => {
                i64::from_str_radix(number.as_str(), number.radix()).map_err(|_| out_of_range())?.into()
            }
            DeValue::Float(number) => {
                number.as_str().parse().ok().and_then(serde_json::Number::from_f64).ok_or_else(out_of_range)?.into()
            }
            DeValue::Datetime(_) => return Err(self.mistake(item, "no field takes a date or a time".to_owned())),
            DeValue::Array(items) => items.iter().map(|item| self.json(item)).collect::<Result<_>>()?,
            DeValue::Table(table) => {
                let fields = table.iter().map(|(key, item)| Ok((key.get_ref().to_string(), self.json(item)?)));
                fields.collect::<Result<Map<_, _>>>()?.into()
            }
        })
    }

    fn entries(&self, heading: &str, kind: EntryKind, item: &Item<'_>) -> Result<Vec<Entry>> {
        // One too many is enough to refuse the file.
        let entries = self.table(heading, item)?.iter().take(MAX_NAMES + 1).map(|(name, item)| {
            let fields = self.table(&format!("{heading}.{}", name.get_ref()), item)?;
            self.entry(Entry::new(self.written(name.get_ref(), name), kind), fields)
        });
        entries.collect()
    }

    fn entry(&self, mut entry: Entry, table: &DeTable<'_>) -> Result<Entry> {
        let (name, mut fields, mut run) = (entry.name.text.clone(), Map::new(), None);
        for (key, item) in table {
            let field = &**key.get_ref();
            if let Some((_, why)) = WITHHELD_FIELDS.iter().find(|(withheld, _)| *withheld == field) {
                return Err(self.mistake(key, format!("{name} cannot have `{field}`: {why}")));
            }
            match field {
                "run" => run = Some(item),
                "needs" => entry.needs = self.strings(field, item)?,
                "env" => entry.env = self.assignments(item)?,
                "env_file" => entry.env_files = Some(self.strings(field, item)?),
                "ready" => entry.ready = Some(self.string(field, item)?),
                "health" => entry.health = Some(self.string(field, item)?),
                _ => {
                    // Alone, so that a mistake has its line.
                    let alone = Map::from_iter([(field.to_owned(), self.json(item)?)]);
                    if let Err(error) = serde_json::from_value::<Spec>(alone.clone().into()) {
                        // The complaint about a wrong word lists the right ones.
                        let word = item.get_ref().as_bool().map(|flag| serde_json::json!({field: flag.to_string()}));
                        let error = word.and_then(|word| serde_json::from_value::<Spec>(word).err()).unwrap_or(error);
                        return Err(self.mistake(key, explain(&name, field, &error.to_string())));
                    }
                    fields.extend(alone);
                }
            }
        }
        let at_heading = |why: String| self.location.mistake(entry.name.line, why);
        entry.spec = serde_json::from_value(fields.into()).map_err(|error| at_heading(format!("{name}: {error}")))?;
        let run = run.ok_or_else(|| at_heading(format!("{name} has no `run`; add its command, as run = \"...\"")))?;
        let words = self.strings("run", run)?;
        if words.first().is_none_or(|first| first.text.trim().is_empty()) {
            return Err(self.mistake(run, format!("the `run` of {name} is empty")));
        }
        let mut words = words.into_iter().map(|word| word.text.into());
        if run.get_ref().is_array() {
            entry.spec.argv = words.collect();
        } else {
            entry.spec.shell = words.next();
        }
        entry.needs.sort_by(|one, other| one.text.cmp(&other.text));
        entry.needs.dedup_by(|one, other| one.text == other.text);
        Ok(entry)
    }
}

fn explain(name: &str, field: &str, error: &str) -> String {
    if !error.starts_with("unknown field") {
        return format!("{field}: {}", error.trim_end_matches(r#" or {"base64": "..."}"#));
    }
    // What other tools call them.
    let hint = match field {
        "command" | "cmd" => "; it is `run`".to_owned(),
        "depends_on" | "depends" | "after" => "; it is `needs`".to_owned(),
        "environment" => "; it is `env`".to_owned(),
        "ports" => "; an entry has one `port`, and `ports` goes above the first heading".to_owned(),
        _ if field.contains('-') => "; fields are written with `_`".to_owned(),
        _ => String::new(),
    };
    format!("unknown field `{field}` in {name}{hint}")
}
