//! JSON Schemas of the types whose JSON form is written by hand.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::Text;

/// Always written as a string. Those that can be spelled in digits are also read from a number.
pub(crate) fn spelled<T: FromStr>(generator: &SchemaGenerator) -> Schema {
    if generator.contract().is_deserialize() && "200".parse::<T>().or_else(|_| "1".parse::<T>()).is_ok() {
        json_schema!({"type": ["string", "number"]})
    } else {
        json_schema!({"type": "string"})
    }
}

/// A report is written with one field more than it stores.
pub(crate) fn with_success(report: &mut Schema) {
    let description = "Whether everything that was to end has ended. It says nothing of the command's status.";
    if let Some(properties) = report.get_mut("properties") {
        properties["success"] = serde_json::json!({"description": description, "type": "boolean"});
    }
    if let Some(required) = report.get_mut("required").and_then(serde_json::Value::as_array_mut) {
        required.push("success".into());
    }
}

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A string, or base64 for bytes that are not UTF-8.",
            "anyOf": [
                {"type": "string"},
                {
                    "type": "object",
                    "properties": {"base64": {"type": "string"}},
                    "required": ["base64"],
                    "additionalProperties": false
                }
            ]
        })
    }
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only describes a shape")]
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
    None,
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only describes a shape")]
pub(crate) enum Assignments {
    Map(BTreeMap<String, Text>),
    List(OneOrMany<Text>),
}

#[derive(JsonSchema)]
#[schemars(untagged, inline)]
#[expect(dead_code, reason = "only describes a shape")]
pub(crate) enum NameOrId {
    Name(Text),
    Id(u32),
}
