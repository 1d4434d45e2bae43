//! A list of lines, such as git's `info/exclude`. Each line is a key whose value is `true`.

use serde_json::Value;

use super::Edit;

pub fn parse(text: &str) -> Value {
    text.lines().map(|line| (line, true)).collect()
}

pub fn edit(text: &str, path: &[&str], edit: &Edit) -> Option<String> {
    let &[line] = path else { return None };
    match edit {
        Edit::Set(_) if text.is_empty() || text.ends_with('\n') => Some(format!("{text}{line}\n")),
        Edit::Set(_) => Some(format!("{text}\n{line}\n")),
        Edit::Remove => Some(text.split_inclusive('\n').filter(|other| other.lines().ne([line])).collect()),
        Edit::Splice(..) => None,
    }
}
