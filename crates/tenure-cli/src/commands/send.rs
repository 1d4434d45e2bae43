use std::io::Read;

use serde::Serialize;
use tenure_os::now;
use tenure_proto::{Context, Error, JobId, Key, Result, Span, Text};
use tenure_service::console::Client;

use super::OneJob;
use crate::output::Out;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Sent byte for byte
    text: Option<Text>,
    /// Send all of this command's stdin instead
    #[arg(long, conflicts_with = "text")]
    stdin: bool,
    /// Then press a key: ctrl-c, escape, up, f5, ... (repeats)
    #[arg(long)]
    key: Vec<Key>,
    /// Then press Enter
    #[arg(long)]
    enter: bool,
    /// Then close the job's stdin, or type its terminal's end of file
    #[arg(long)]
    eof: bool,
    /// Give up if the job takes nothing for this long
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
        let record = self.job.find()?;
        let mut client = Client::connect(&record)?;
        let deadline = || (!self.timeout.0.is_zero()).then(|| now() + self.timeout.0);
        client.write(self.text.as_ref().map_or(&[], Text::as_bytes), deadline())?;
        let mut piece = vec![0; if self.stdin { 64 << 10 } else { 0 }];
        while self.stdin
            && let length @ 1.. = std::io::stdin().read(&mut piece).system("cannot read stdin")?
        {
            client.write(&piece[..length], deadline())?;
        }
        let enter = self.enter.then(|| "enter".parse().expect("enter is a key"));
        self.key.iter().chain(&enter).try_for_each(|key| client.press(key, deadline()))?;
        if self.eof {
            client.end_of_file(deadline())?;
        }
        self.out.show(&Sent { job: record.job() }, |_| String::new());
        Ok(0)
    }
}
