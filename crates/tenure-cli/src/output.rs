//! Printing. Results go to stdout, as JSON or as text for people. Errors and warnings go to stderr.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;
pub use tenure_ops::front::complain;
use tenure_os::me;
use tenure_proto::{Error, Versioned, json_line};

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
        if !self.json {
            return print(for_people(result).as_bytes());
        }
        // The text can be far larger than the value, whose parts may be shared.
        let mut stdout = io::BufWriter::with_capacity(64 << 10, io::stdout().lock());
        let written = serde_json::to_writer(&mut stdout, &Versioned::new(result)).map_err(io::Error::from);
        exit_unless_written(written.and_then(|()| stdout.write_all(b"\n")).and_then(|()| stdout.flush()), "");
    }

    pub fn render<T: Serialize>(self, result: &T, for_people: impl FnOnce(&T) -> String) -> Vec<u8> {
        if self.json { json_line(&Versioned::new(result)) } else { for_people(result).into_bytes() }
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
    print_or_say(bytes, "");
}

/// As [`print`], with something to add to the complaint.
pub fn print_or_say(bytes: &[u8], more: &str) {
    let mut stdout = io::stdout().lock();
    exit_unless_written(stdout.write_all(bytes).and_then(|()| stdout.flush()), more);
}

fn exit_unless_written(written: io::Result<()>, more: &str) {
    match written {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => me::exit(141),
        Err(error) => {
            complain(&format!("cannot write to stdout: {error}{more}"));
            me::exit(1)
        }
    }
}

/// Explains an empty result to a person. A program that reads either stream gets nothing.
pub fn remark(message: &str) {
    if io::stdout().is_terminal() && io::stderr().is_terminal() {
        complain(message);
    }
}

pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| complain(warning));
}
