//! A `Procfile`, by foreman's rules: a line is `NAME: COMMAND`, any other is ignored, and the last of a name counts.

use std::collections::BTreeMap;

use tenure_proto::stack::EntryKind;
use tenure_proto::{Port, Result};

use super::file::{Entry, StackFile, Written};

const MAX_WARNINGS: usize = 5;

pub fn parse(text: &str, file: &mut StackFile) -> Result<()> {
    let is_name =
        |name: &str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    let mut entries = BTreeMap::new();
    for (text, line) in text.lines().zip(1..) {
        let found = text.split_once(':').filter(|(name, command)| is_name(name) && !command.trim().is_empty());
        let Some((name, command)) = found else {
            if file.warnings.len() < MAX_WARNINGS && !text.trim().is_empty() && !text.trim_start().starts_with('#') {
                file.warnings.push(file.location.mistake(line, "ignored, since it is not `NAME: COMMAND`").message);
            }
            continue;
        };
        let mut entry = Entry::new(Written { text: name.to_owned(), line }, EntryKind::Service);
        entry.spec.shell = Some(command.trim_start().into());
        entry.spec.service.port = Some(Port::Auto);
        entry.env.insert("PS".to_owned(), Written { text: format!("{name}.1"), line });
        entries.insert(name, entry);
    }
    file.entries.extend(entries.into_values());
    if file.entries.is_empty() {
        return Err(file.location.mistake(1, "no line has the form `NAME: COMMAND`"));
    }
    Ok(())
}
