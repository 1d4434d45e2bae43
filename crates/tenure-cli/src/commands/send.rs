use std::io::{IsTerminal, Read};

use serde::Serialize;
use tenure_os::now;
use tenure_proto::{Context, Error, JobId, Key, Result, Span, Text};
use tenure_service::console::{Client, MAX_PASTE_BYTES};

use super::OneJob;
use crate::output::Out;
use crate::progress::Waiting;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// The text to type, which is sent exactly as it is
    text: Option<Text>,
    /// Send this command's stdin, in place of TEXT
    #[arg(long, conflicts_with = "text")]
    stdin: bool,
    /// Send the text as a terminal sends a paste, so that newlines do not submit it
    #[arg(long)]
    paste: bool,
    /// Then press a key: ctrl-c, escape, up, f5, ... (repeats)
    #[arg(long)]
    key: Vec<Key>,
    /// Then press Enter, after a short pause so that it is not taken for pasted text
    #[arg(long)]
    enter: bool,
    /// Then close the job's stdin, or type its terminal's end of file
    #[arg(long)]
    eof: bool,
    /// Give up if the job reads nothing for this long
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Span,
    #[command(flatten)]
    out: Out,
}

#[derive(Serialize)]
struct Sent<'a> {
    job: &'a JobId,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.text.is_none() && self.key.is_empty() && !(self.stdin || self.enter || self.eof) {
            return Err(Error::usage("nothing to send: give TEXT, --stdin, --key, --enter or --eof"));
        }
        if self.paste && self.text.is_none() && !self.stdin {
            return Err(Error::usage("nothing to paste: give TEXT or --stdin"));
        }
        let record = self.job.find()?;
        // What the user types must not be drawn over.
        let is_typed = self.stdin && std::io::stdin().is_terminal();
        let waiting = (!is_typed).then(|| Waiting::for_job(&record, "to take the input"));
        let mut client = Client::connect(&record)?;
        let deadline = || (!self.timeout.0.is_zero()).then(|| now() + self.timeout.0);
        let text = self.text.as_ref().map_or(&[][..], Text::as_bytes);
        if self.paste {
            let mut whole = text.to_vec();
            if self.stdin {
                let mut bounded = std::io::stdin().take(MAX_PASTE_BYTES as u64 + 1);
                bounded.read_to_end(&mut whole).system("cannot read stdin")?;
            }
            client.paste(&whole, deadline())?;
        } else if self.stdin {
            let mut piece = vec![0; 64 << 10];
            while let length @ 1.. = std::io::stdin().read(&mut piece).system("cannot read stdin")? {
                client.write(&piece[..length], deadline())?;
            }
        } else {
            client.write(text, deadline())?;
        }
        let enter = self.enter.then(Key::enter);
        self.key.iter().chain(&enter).try_for_each(|key| client.press(key, deadline()))?;
        if self.eof {
            client.end_of_file(deadline())?;
        }
        drop(waiting);
        self.out.show(&Sent { job: record.job() }, |_| String::new());
        Ok(0)
    }
}
