//! `schema/rpc.json`, from the types that the handlers take and give.

use std::rc::Rc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};
use tenure_proto::Result;

use super::calls::Call;
use super::connection::Connection;
use super::messages::{JobEnded, JobExited, RunOutput, RunStarted};
use super::wire::Failure;

/// What is read and what is written are described apart: a field that may be left out of one is always in the other.
pub struct Builder {
    read: SchemaGenerator,
    written: SchemaGenerator,
    methods: Map<String, Value>,
}

impl Builder {
    pub fn method<P: JsonSchema, R: JsonSchema>(
        &mut self,
        name: &str,
        _: impl AsyncFn(&Rc<Connection>, P) -> Result<R>,
    ) {
        self.add::<P, R>(name);
    }

    pub fn method_with_call<P: JsonSchema, R: JsonSchema>(
        &mut self,
        name: &str,
        _: impl AsyncFn(&Rc<Connection>, P, &Rc<Call>) -> Result<R>,
    ) {
        self.add::<P, R>(name);
    }

    fn add<P: JsonSchema, R: JsonSchema>(&mut self, name: &str) {
        let (params, result) = (self.read.subschema_for::<P>(), self.written.subschema_for::<R>());
        self.methods.insert(name.to_owned(), json!({"params": params, "result": result}));
    }
}

pub fn occupants(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ["refuse", "leave", "end", null]})
}

pub fn schema() -> Value {
    let settings = SchemaSettings::draft2020_12;
    let (read, written) = (settings().for_deserialize().into(), settings().for_serialize().into());
    let mut builder = Builder { read, written, methods: Map::new() };
    super::methods::describe(&mut builder);
    let Builder { mut read, mut written, methods } = builder;
    let notifications = json!({
        JobExited::METHOD: {"params": written.subschema_for::<JobExited>()},
        JobEnded::METHOD: {"params": written.subschema_for::<JobEnded>()},
        RunStarted::METHOD: {"params": written.subschema_for::<RunStarted>()},
        RunOutput::METHOD: {"params": written.subschema_for::<RunOutput>()},
    });
    let error = written.subschema_for::<Failure>();
    let mut types = read.take_definitions(true);
    for (name, definition) in written.take_definitions(true) {
        let other = types.insert(name.clone(), definition.clone());
        assert!(other.is_none_or(|other| other == definition), "{name} is read and written in different shapes");
    }
    json!({
        "$schema": settings().meta_schema,
        "title": "tenure serve",
        "description": "Generated from the server's types. Enumerations are open, and results may gain fields.",
        "methods": methods,
        "notifications": notifications,
        "error": error,
        "$defs": types,
    })
}
