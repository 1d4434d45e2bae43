//! The data that tenure's processes, files and users exchange. This crate does no I/O.
//!
//! A **spec** says what to run and how it ends. A **record** is the file that describes a job to other commands. A
//! **report** says how a job ended. The manual's glossary (`docs/README.md`) has the other terms.

mod agent;
pub mod answer;
mod check;
mod error;
mod id;
mod key;
mod label;
pub mod leaks;
mod limits;
mod machine;
mod pattern;
mod platform;
mod policy;
pub mod process;
pub mod record;
mod report;
#[cfg(feature = "schema")]
mod schema;
mod service;
pub mod shell;
mod signal;
mod spec;
pub mod stack;
mod text;
mod token;
mod units;

pub use agent::{AgentJob, AgentRole};
pub use check::{Check, HttpStatus, Url};
pub use error::{Code, Context, Error, Result};
pub use id::{Identity, JobId, Mark, Pid, Workspace};
pub use key::Key;
pub use label::{Label, Labels};
pub use limits::{Bounds, Contain, Cpus, Enforce, Limit};
pub use pattern::{Matcher, Pattern};
pub use platform::SHELL;
pub use policy::{Leftovers, Owner, Policy, Spare};
pub use report::{
    Cause, Containment, Ended, Event, Exit, Generation, Leader, Named, Outcome, Reason, Report, Survivor, Usage,
};
pub use service::{Awaited, IfRunning, Port, Restart, Service, Stdin, WindowSize};
pub use signal::Signal;
pub use spec::{Hook, MAX_SPEC_BYTES, Spec};
pub use text::Text;
pub use token::{Parent, Token};
pub use units::{Moment, Size, Span};

/// The `version` of every JSON document that tenure prints or stores.
pub const VERSION: u32 = 1;

/// Adds the `version` field to a document.
#[derive(Debug, serde::Serialize)]
pub struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

impl<T> Versioned<T> {
    pub fn new(body: T) -> Self {
        Self { version: VERSION, body }
    }
}

/// One line of JSON, with its newline.
pub fn json_line(value: &impl serde::Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("tenure's types always serialise");
    line.push(b'\n');
    line
}

/// Gives a type the JSON form of its `Display` and `FromStr`, so that a flag and a spec field are spelled alike.
/// A JSON number is read as its digits.
macro_rules! spelled {
    ($type:ty, $expected:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::schema::spelled::<Self>(generator)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                use serde::de::Error;
                match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text.parse().map_err(D::Error::custom),
                    serde_json::Value::Number(number) => number.to_string().parse().map_err(D::Error::custom),
                    _ => Err(D::Error::custom(concat!("expected ", $expected))),
                }
            }
        }
    };
}
use spelled;

/// Prints an enumeration as the word that it has in JSON.
macro_rules! worded {
    ($($type:ty),*) => {$(
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }
    )*};
}
use worded;
