//! A tool's result, as the model reads it: the facts as JSON, and the job's own output in a separate block. Each has a
//! size limit.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use tenure_ops::Record;
use tenure_proto::record::State;
use tenure_proto::{Cause, Code, Error, Report, Text};

/// About 4,000 tokens.
pub const USUAL_BYTES: usize = 16_000;
const MAX_SURVIVORS: usize = 20;

pub struct Answer {
    pub facts: Value,
    pub output: Option<String>,
    pub is_error: bool,
}

impl Answer {
    pub fn new(facts: Value) -> Self {
        Self { facts, output: None, is_error: false }
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        let next = match error.code {
            Code::Usage | Code::BadSpec | Code::BadPath => "Nothing was done. Do not repeat the call as it is.",
            Code::NoSuchJob => "Call list, with all set to see ended jobs too, and give a whole id or name from it.",
            Code::Timeout => "The job goes on. Call logs to see what it is doing, or wait to give it longer.",
            Code::NotReady => {
                "Its last output follows, if it had any. Fix the cause before you start it again. A server must stay \
                 in the foreground: no & and no daemon mode."
            }
            Code::NotRunning => "Call logs to see why it ended.",
            Code::NameTaken => "Use the job that is running, or set if_running to reuse or replace.",
            Code::WrongOwner => "Another process has the port. Start the job with port set to auto.",
            Code::Unsupported => "This job cannot do that. list, logs, wait and stop work on every job.",
            Code::Busy | Code::Stopping => "Nothing was done. Try again in a few seconds.",
            Code::Attached => "A person is typing into this job. Leave it to them, or ask.",
            _ => "Tell the user. `tenure doctor` may say more.",
        };
        let facts = json!({"error": error.code, "message": Error::abridge(&error.message, 600), "next": next});
        Self { facts, output: error.output.map(|output| last_part(&output)), is_error: true }
    }
}

impl From<Answer> for CallToolResult {
    fn from(Answer { mut facts, output, is_error }: Answer) -> Self {
        drop_nulls(&mut facts);
        let blocks = [facts.to_string()].into_iter().chain(output.filter(|output| !output.is_empty()));
        let content = blocks.map(ContentBlock::text).collect();
        if is_error { Self::error(content) } else { Self::success(content) }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(values) => values.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

/// The end of a screen, where the prompt is.
pub fn last_part(text: &str) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(USUAL_BYTES));
    let cut = if start > 0 { format!("[the first {start} bytes are cut]\n") } else { String::new() };
    cut + &text[start..].replace(|character| character != '\n' && Text::can_drive_terminal(character), "\u{fffd}")
}

/// Which job it is, and how it stands.
pub fn job(record: &Record) -> Value {
    let name = record.header.name.as_ref().map(|name| clip(&name.to_string(), 300));
    let exit = record.status.report.as_ref().map_or(record.status.exit, Report::exit);
    let mut facts = json!({
        "job": record.job(), "name": name, "state": record.state(), "port": record.header.port,
        "exit_code": exit.code, "signal": exit.signal,
    });
    if let Some(report) = &record.status.report {
        add_report(&mut facts, report);
    } else if record.state() == State::Crashed {
        facts["note"] = "The processes that held this job were killed. Call stop to end what is left of it.".into();
    }
    facts
}

pub fn add_report(facts: &mut Value, report: &Report) {
    let survivors = report.survivors.iter().take(MAX_SURVIVORS);
    let survivors = survivors.map(|one| json!({"pid": one.pid, "name": one.name.to_string(), "reason": one.reason}));
    facts["cause"] = json!(report.cause);
    facts["last_check"] = json!(report.last_check);
    facts["outcome"] = json!(report.outcome);
    facts["reason"] = json!(report.reason);
    if report.cause == Cause::Exit && report.ended_total > 0 {
        facts["leftovers_ended"] = report.ended_total.into();
    }
    facts["survivors"] = json!(Some(survivors.collect::<Vec<_>>()).filter(|survivors| !survivors.is_empty()));
}

/// As [`job`], from the newest sight of the record.
pub fn job_now(record: &Record) -> Value {
    job(record.reread().as_ref().unwrap_or(record))
}
