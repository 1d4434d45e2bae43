//! JSON, with the comments and trailing commas that some agents allow.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use super::Edit;

/// What no agent accepts is a mistake in the file, for the user to hear of.
const OPTIONS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub fn parse(text: &str) -> Result<Value, String> {
    let root = CstRootNode::parse(text, &OPTIONS).map_err(|error| error.to_string())?;
    let value = if root.value().is_some() { root.to_serde_value() } else { Some(json!({})) };
    value.filter(Value::is_object).ok_or_else(|| "expected a JSON object".to_owned())
}

pub fn edit(text: &str, path: &[&str], edit: &Edit) -> Option<String> {
    let root = CstRootNode::parse(text, &OPTIONS).ok()?;
    let (last, above) = path.split_last()?;
    let object =
        above.iter().try_fold(root.object_value_or_create()?, |object, key| object.object_value_or_create(key))?;
    match (edit, object.get(last)) {
        (Edit::Set(value), Some(property)) => property.set_value(input(value)),
        (Edit::Set(value), None) => drop(object.append(last, input(value))),
        (Edit::Remove, property) => property?.remove(),
        (Edit::Splice(range, values), property) => {
            let list = property?.array_value()?;
            for element in list.elements().drain(range.clone()) {
                element.remove();
            }
            for (offset, value) in values.iter().enumerate() {
                list.insert(range.start + offset, input(value));
            }
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(string) => CstInputValue::String(string.clone()),
        Value::Array(list) => CstInputValue::Array(list.iter().map(input).collect()),
        Value::Object(map) => {
            CstInputValue::Object(map.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}
