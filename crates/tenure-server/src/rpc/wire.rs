//! JSON-RPC's envelopes. No I/O.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use tenure_proto::{Code, Error, json_line};

pub const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_ID_BYTES: usize = 256;

const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;
const INVALID_PARAMS: i32 = -32602;
const SERVER_ERROR: i32 = -32000;

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Id {
    Null,
    /// As the client spelled it, so that a large number comes back exactly.
    Given(Box<RawValue>),
}

#[derive(Debug)]
pub struct Request {
    /// `None` when no answer is wanted.
    pub id: Option<Id>,
    pub method: String,
    pub params: Params,
}

#[derive(Debug)]
pub struct Params(Option<Box<RawValue>>);

/// The `error` of an answer.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Failure {
    /// JSON-RPC's code.
    code: i32,
    message: String,
    data: FailureData,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct FailureData {
    code: Code,
    /// The last lines of a job that did not become ready, or a screen that did not match.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error.code {
            Code::BadRequest => INVALID_REQUEST,
            Code::UnknownMethod => METHOD_NOT_FOUND,
            Code::Usage | Code::BadSpec => INVALID_PARAMS,
            _ => SERVER_ERROR,
        };
        Self { code, message: error.message, data: FailureData { code: error.code, output: error.output } }
    }
}

pub fn line_too_long() -> Failure {
    Failure { code: INVALID_REQUEST, ..Error::new(Code::TooLarge, "the line is longer than 16 MiB").into() }
}

/// Nothing is built from the parts of a line until their types are known, so its shape cannot multiply its size.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "present")]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<&'a RawValue>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
}

/// Tells `null` from a field that was left out.
pub(crate) fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Request {
    pub fn parse(line: &[u8]) -> Result<Self, (Id, Failure)> {
        let bad = |why: &str| Failure::from(Error::new(Code::BadRequest, why));
        let not_json = |why: String| (Id::Null, Failure { code: PARSE_ERROR, ..bad(&format!("not JSON: {why}")) });
        let text = str::from_utf8(line).map_err(|error| not_json(error.to_string()))?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        if !text.starts_with('{') {
            serde_json::from_str::<&RawValue>(text).map_err(|error| not_json(error.to_string()))?;
            return Err((Id::Null, bad("a request is one object; batches are not taken")));
        }
        let envelope: Envelope<'_> = serde_json::from_str(text).map_err(|error| match error.is_data() {
            true => (Id::Null, bad(&error.to_string())),
            false => not_json(error.to_string()),
        })?;
        let is_sound = |id: &RawValue| id.get().len() <= MAX_ID_BYTES && !id.get().starts_with(['{', '[', 't', 'f']);
        if !envelope.id.is_none_or(is_sound) {
            return Err((Id::Null, bad("id must be a number, or a string of at most 256 bytes")));
        }
        let id = envelope.id.map(|id| Id::Given(id.to_owned()));
        let string = |part: Option<&RawValue>| serde_json::from_str::<String>(part?.get()).ok();
        let why = match (string(envelope.jsonrpc).as_deref(), string(envelope.method)) {
            (Some("2.0"), Some(method)) => {
                return Ok(Self { id, method, params: Params(envelope.params.map(RawValue::to_owned)) });
            }
            (Some("2.0"), None) => "method must be a string",
            _ => r#"jsonrpc must be "2.0""#,
        };
        Err((id.unwrap_or(Id::Null), bad(why)))
    }
}

impl Params {
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Error> {
        let json = self.0.as_deref().map_or("{}", RawValue::get);
        // serde would also take an array, field by field.
        if !json.starts_with('{') {
            return Err(Error::usage("params must be an object"));
        }
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|error| Error::usage(format!("bad params: {}", Error::abridge(&error.to_string(), 300))))
    }
}

#[derive(Serialize)]
struct Message<T> {
    jsonrpc: &'static str,
    #[serde(flatten)]
    body: T,
}

fn line(body: impl Serialize) -> Vec<u8> {
    json_line(&Message { jsonrpc: "2.0", body })
}

pub fn success(id: &Id, result: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a, T> {
        id: &'a Id,
        result: &'a T,
    }
    Some(line(Body { id, result }))
        .filter(|line| line.len() <= MAX_LINE_BYTES)
        .unwrap_or_else(|| failure(id, &Error::new(Code::TooLarge, "the result is longer than 16 MiB").into()))
}

pub fn failure(id: &Id, error: &Failure) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a> {
        id: &'a Id,
        error: &'a Failure,
    }
    line(Body { id, error })
}

pub fn notification(method: &str, params: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Body<'a, T> {
        method: &'a str,
        params: &'a T,
    }
    line(Body { method, params })
}
