use tenure_os::Signals;
use tenure_proto::{Key, Result};
use tenure_service::console::{Client, Detach};

use super::OneJob;
use crate::output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Only watch: send no keys, and do not resize the job's terminal
    #[arg(long)]
    read_only: bool,
    /// The keys that disconnect, and leave the job running
    #[arg(long, value_name = "KEYS", value_delimiter = ',', default_value = "ctrl-p,ctrl-q")]
    detach_keys: Vec<Key>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let record = self.job.find()?;
        match Client::connect(&record)?.attach(!self.read_only, &self.detach_keys)? {
            Detach::Keys => output::complain(&format!("detached from job {}", record.job())),
            Detach::Ended(status) => output::complain(&format!("job {} ended with {status}", record.job())),
            Detach::Signal(signal) => Signals::die_of(signal),
        }
        Ok(0)
    }
}
