//! Editing a TOML settings file.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use similar::{DiffOp, DiffTag, TextDiff};
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike};

use super::Edit;

pub fn parse(text: &str) -> Result<Value, String> {
    let document = text.parse::<DocumentMut>().map_err(|error| {
        let line =
            error.span().map_or(1, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1);
        format!("{} on line {line}", error.message())
    })?;
    Ok(of_table(document.as_table()))
}

fn of_table(table: &dyn TableLike) -> Value {
    let of_item = |item: &Item| match item {
        Item::None => Value::Null,
        Item::Value(value) => of_value(value),
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().map(|table| of_table(table)).collect(),
    };
    table.iter().map(|(key, item)| (key, of_item(item))).collect()
}

fn of_value(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(string) => json!(string.value()),
        toml_edit::Value::Integer(number) => json!(number.value()),
        toml_edit::Value::Float(number) => json!(number.value()),
        toml_edit::Value::Boolean(flag) => json!(flag.value()),
        toml_edit::Value::Datetime(time) => json!({ "time": time.value().to_string() }),
        toml_edit::Value::Array(list) => list.iter().map(of_value).collect(),
        toml_edit::Value::InlineTable(table) => of_table(table),
    }
}

/// Only strings and lists of them are ever written.
fn input(value: &Value) -> Option<toml_edit::Value> {
    match value {
        Value::String(string) => Some(string.as_str().into()),
        Value::Array(list) => Some(list.iter().map(input).collect::<Option<Array>>()?.into()),
        _ => None,
    }
}

pub fn edit(text: &str, path: &[&str], edit: &Edit) -> Option<String> {
    let mut document = text.parse::<DocumentMut>().ok()?;
    let unedited = document.to_string();
    let (last, above) = path.split_last()?;
    let mut item = document.as_item_mut();
    for key in above {
        let mut headless = Table::new();
        headless.set_implicit(true);
        let new = if item.is_inline_table() { Item::Value(InlineTable::new().into()) } else { Item::Table(headless) };
        item = item.as_table_like_mut()?.entry(key).or_insert(new);
    }
    let table = item.as_table_like_mut()?;
    match (edit, table.get_mut(last)) {
        (Edit::Set(value), Some(old)) => {
            let (old, mut new) = (old.as_value_mut()?, input(value)?);
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        (Edit::Set(value), None) => drop(table.insert(last, Item::Value(input(value)?))),
        (Edit::Remove, _) => drop(table.remove(last)),
        (Edit::Splice(range, values), old) => {
            let list = old?.as_array_mut()?;
            // The first element has no space before it, and the others have one.
            let respace = |list: &mut Array, from: &str, to: &str| {
                let first = list.get_mut(0).map(toml_edit::Value::decor_mut).filter(|_| range.start == 0);
                if let Some(decor) = first.filter(|decor| decor.prefix().and_then(RawString::as_str) == Some(from)) {
                    decor.set_prefix(to);
                }
            };
            respace(list, "", " ");
            for index in range.clone().rev() {
                let removed = list.remove(index);
                // To toml_edit, the comments after the last element are part of it.
                let after = removed.decor().suffix().and_then(RawString::as_str).filter(|text| text.contains('#'));
                list.set_trailing([after, list.trailing().as_str()].into_iter().flatten().collect::<String>());
            }
            for (offset, value) in values.iter().enumerate() {
                list.insert(range.start + offset, input(value)?);
            }
            respace(list, " ", "");
        }
    }
    let edited = document.to_string();
    Some(transplant(text, &unedited, &edited, matches!(edit, Edit::Remove)).unwrap_or(edited))
}

/// toml_edit writes LF for CRLF, and gathers dotted keys. So only the lines in which its two texts differ are taken from it.
fn transplant(text: &str, unedited: &str, edited: &str, keeps_comments: bool) -> Option<String> {
    let newline = if text.split('\n').next()?.ends_with('\r') { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).chain([String::new()]).collect();
    let (old, new): (Vec<&str>, Vec<&str>) = (unedited.lines().collect(), edited.lines().collect());

    let mut free: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (place, line) in text.lines().enumerate().collect::<Vec<_>>().into_iter().rev() {
        free.entry(line).or_default().push(place);
    }
    let mut places = old.iter().map(|line| free.get_mut(line)?.pop()).collect::<Option<Vec<usize>>>()?;
    places.push(lines.len() - 1);

    for (tag, removed, added) in TextDiff::from_slices(&old, &new).ops().iter().map(DiffOp::as_tag_tuple) {
        if tag != DiffTag::Equal {
            // To toml_edit, the comments above a table are part of it.
            let is_kept = |&line: &usize| keeps_comments && old[line].trim_start().starts_with('#');
            removed.clone().filter(|line| !is_kept(line)).for_each(|line| lines[places[line]].clear());
            let added: String = new[added].iter().flat_map(|line| [line, newline]).collect();
            lines[places[removed.start]].insert_str(0, &added);
        }
    }
    lines.retain(|line| !line.is_empty());
    let unended = lines.iter_mut().rev().skip(1).filter(|line| !line.ends_with('\n'));
    unended.for_each(|line| line.push_str(newline));
    Some(lines.concat())
}
