//! Printing: results to stdout, as JSON or for people, and complaints to stderr.

use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;
use tenure_os::{Sink, fd, me, now};
use tenure_proto::{Error, Text, Versioned, json_line};

#[derive(Debug, Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Out {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Out {
    /// Prints `result`, or what `for_people` makes of it.
    pub fn show<T: Serialize>(self, result: &T, for_people: impl FnOnce(&T) -> String) {
        print(&if self.json { json_line(&Versioned::new(result)) } else { for_people(result).into_bytes() });
    }

    pub fn fail(self, error: &Error) {
        #[derive(Serialize)]
        struct Failure<'a> {
            error: &'a Error,
        }
        if self.json {
            print(&json_line(&Versioned::new(Failure { error })));
        } else {
            complain(&error.message);
            // It was made safe to print where it was made.
            let _ = io::stderr().write_all(error.output.as_deref().unwrap_or_default().as_bytes());
        }
    }
}

/// Ends the program if the output cannot be written: quietly, if only because its reader has seen enough.
pub fn print(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => me::exit(141),
        Err(error) => {
            complain(&format!("cannot write to stdout: {error}"));
            me::exit(1)
        }
    }
}

/// One line on stderr. A reader that has stalled does not get to hold up our exit.
pub fn complain(message: &str) {
    if let Ok(stderr) = fd::copy_inherited(2) {
        let line = format!("tenure: {}\n", Text::from(message));
        let _ = Sink::new(stderr).write_by(line.as_bytes(), now() + Duration::from_secs(1));
    } else {
        // There is no descriptor to spare.
        let _ = writeln!(io::stderr(), "tenure: {}", Text::from(message));
    }
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| complain(warning));
}
