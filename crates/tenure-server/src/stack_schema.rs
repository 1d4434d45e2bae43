//! `schema/tenure.json`, which describes `tenure.toml` to editors. An entry's fields are the spec's.

use schemars::generate::SchemaSettings;
use serde_json::{Value, json};
use tenure_proto::Spec;
use tenure_proto::stack::WITHHELD_FIELDS;

pub fn stack_schema() -> Value {
    // The newest draft that editors of TOML all read.
    let settings = SchemaSettings::draft07;
    let mut spec = settings().for_deserialize().into_generator().into_root_schema_for::<Spec>().to_value();
    let strings = |description: &str| json!({"description": description, "type": ["string", "array"], "items": {"type": "string"}});
    let env = |description: &str| {
        let value = json!({"type": ["string", "number", "boolean"]});
        let mut schema = strings(description);
        (schema["type"], schema["additionalProperties"]) = (json!(["object", "array", "string"]), value);
        schema
    };

    let mut fields = spec["properties"].take();
    let withheld = |field: &str| WITHHELD_FIELDS.iter().any(|(name, _)| *name == field);
    fields.as_object_mut().expect("a spec has fields").retain(|field, _| !withheld(field));
    fields["run"] = strings("A string for /bin/sh, or a program and its arguments");
    fields["needs"] = strings("Services that must be ready, and tasks that must have succeeded, before this starts");
    fields["env"] = env("Variables for this entry. ${NAME} is expanded");
    fields["env_file"] = strings("Files of variables for this entry, in place of the stack's");
    let mut definitions = spec["definitions"].take();
    definitions["Entry"] =
        json!({"type": "object", "properties": fields, "required": ["run"], "additionalProperties": false});

    let entries = |description: &str| json!({"description": description, "type": "object", "additionalProperties": {"$ref": "#/definitions/Entry"}});
    json!({
        "$schema": settings().meta_schema,
        "title": "tenure.toml",
        "description": "A project's stack, for `tenure up`. Generated from the definition of a spec.",
        "type": "object",
        "properties": {
            "$schema": {"type": "string"},
            "ports": strings("Names of further ports to reserve, on which no job listens"),
            "env": env("Variables for every entry. ${NAME} is expanded"),
            "env_file": strings("Files of variables [default: .env, if there is one]"),
            "services": entries("What keeps running"),
            "tasks": entries("What runs to its end, when something that needs it is about to start"),
        },
        "additionalProperties": false,
        "definitions": definitions,
    })
}
