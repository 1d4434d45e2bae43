//! Printing the entries of a merged log.

use std::io::{IsTerminal, Write};

use console::{Color, style};
use jiff::Timestamp;
use serde::Serialize;
use tenure_ops::merged::{self, Ending, Entry, Event};
use tenure_proto::{Cause, Text, Versioned, json_line};

use crate::output;

const COLOURS: [Color; 5] = [Color::Cyan, Color::Yellow, Color::Green, Color::Magenta, Color::Blue];
/// A longer name is printed whole, and does not push the other jobs' lines along.
const MAX_COLUMN: usize = 24;

pub struct Printer {
    json: bool,
    timestamps: bool,
    /// False for the lines of one job.
    has_names: bool,
    is_terminal: bool,
    /// In the order of their colours.
    names: Vec<Text>,
    width: usize,
}

#[derive(Serialize)]
struct Timed<'a> {
    time: Option<String>,
    #[serde(flatten)]
    entry: &'a Entry,
}

/// RFC 3339, in UTC.
fn time(entry: &Entry) -> Option<String> {
    Some(format!("{:.3}", Timestamp::from_millisecond(entry.time_ms?.try_into().ok()?).ok()?))
}

impl Printer {
    pub fn new(json: bool, timestamps: bool) -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        Self { json, timestamps, has_names: true, is_terminal, names: Vec::new(), width: 0 }
    }

    pub fn without_names(self) -> Self {
        Self { has_names: false, ..self }
    }

    /// Makes the column of names wide enough for these.
    pub fn reserve(&mut self, names: &[Text]) {
        for name in names {
            self.colour(name);
        }
    }

    fn colour(&mut self, name: &Text) -> Color {
        let index = self.names.iter().position(|known| known == name).unwrap_or_else(|| {
            self.width = self.width.max(console::measure_text_width(&name.to_string()).min(MAX_COLUMN));
            self.names.push(name.clone());
            self.names.len() - 1
        });
        COLOURS[index % COLOURS.len()]
    }

    pub fn print(&mut self, entries: &[Entry]) {
        let mut text = Vec::new();
        for entry in entries {
            match &entry.event {
                _ if self.json => text.extend(json_line(&Versioned::new(Timed { time: time(entry), entry }))),
                Event::Dropped { .. } if !self.has_names => {
                    output::print(&std::mem::take(&mut text));
                    output::complain(&told(&entry.event));
                }
                _ => self.line(entry, &mut text),
            }
        }
        output::print(&text);
    }

    fn line(&mut self, entry: &Entry, text: &mut Vec<u8>) {
        if self.timestamps {
            let _ = write!(text, "{} ", style(format!("{:24}", time(entry).as_deref().unwrap_or("-"))).dim());
        }
        if self.has_names {
            let name = entry.name.clone().unwrap_or_else(|| entry.job.as_str().into());
            let (colour, name) = (self.colour(&name), name.to_string());
            let padded = console::pad_str(&name, self.width, console::Alignment::Left, None);
            // A job cannot write a line that passes for one of tenure's.
            let bar = if matches!(entry.event, Event::Output { .. }) { '|' } else { '*' };
            let _ = write!(text, "{} ", style(format!("{padded} {bar}")).fg(colour));
        }
        let Event::Output { data, .. } = &entry.event else {
            let _ = writeln!(text, "{}", style(told(&entry.event)).bold());
            return;
        };
        let bytes = data.as_bytes().strip_suffix(b"\n").unwrap_or(data.as_bytes());
        if !self.is_terminal {
            text.extend(bytes);
        } else if let Some(line) = only_coloured(bytes).filter(|_| console::colors_enabled()) {
            let _ = write!(text, "{line}{}", if line.contains('\x1b') { "\x1b[0m" } else { "" });
        } else {
            // Anything else could overwrite the names, or clear the other jobs' lines.
            text.extend(merged::plain(data).bytes());
        }
        text.push(b'\n');
    }
}

/// The line, if its only controls are tabs and the sequences that set colours.
fn only_coloured(line: &[u8]) -> Option<&str> {
    let line = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).ok()?;
    let is_text = |text: &str| text.chars().all(|character| character == '\t' || !character.is_control());
    let is_colour_and_text = |part: &str| {
        let after = part.trim_start_matches(|character: char| matches!(character, '0'..=';'));
        after.strip_prefix('m').is_some_and(is_text)
    };
    let mut parts = line.split("\x1b[");
    (parts.next().is_some_and(is_text) && parts.all(is_colour_and_text)).then_some(line)
}

/// As in `tenure ls`.
fn ending(how: &Ending) -> String {
    let limit = how.limit.map(|limit| format!(", --max-{limit}")).unwrap_or_default();
    let answer = how.last_check.as_deref().map(|answer| format!(", {}", Text::from(answer))).unwrap_or_default();
    match (how.cause, how.leader) {
        (Cause::Exit, Some(leader)) => leader.exit.to_string(),
        (cause, Some(leader)) => format!("cause: {cause}{limit}{answer}; {}", leader.exit),
        (cause, None) => format!("cause: {cause}{limit}{answer}"),
    }
}

fn told(event: &Event) -> String {
    match event {
        Event::Output { data, .. } => data.to_string(),
        Event::Dropped { bytes } => format!("{bytes} bytes of output are no longer in the log"),
        Event::Started => "started".to_owned(),
        Event::Exited { how, .. } => format!("exited ({})", ending(how)),
        Event::Restarted { generation, after: None } => format!("restarted as #{generation}"),
        Event::Restarted { generation, after: Some(how) } => format!("restarted as #{generation} ({})", ending(how)),
        Event::Ended { how, outcome, reason } if outcome.is_clean(*reason) => format!("ended ({})", ending(how)),
        Event::Ended { how, outcome, .. } => format!("ended, {outcome} ({})", ending(how)),
        Event::Crashed => "crashed: its keeper was killed, and its processes may run on".to_owned(),
    }
}
