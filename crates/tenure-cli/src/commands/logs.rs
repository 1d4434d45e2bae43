use std::time::Duration;

use tenure_ops::{Follower, Plain};
use tenure_os::now;
use tenure_proto::{Result, Size, Span};

use super::OneJob;
use crate::output::{self, Out};

/// How much is held in memory at a time, when it need not be one document.
const BATCH_BYTES: usize = 1 << 20;
/// How long `-f --plain` holds back an unfinished line, which may yet be redrawn.
const QUIET: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    job: OneJob,
    /// Go on until the job has ended
    #[arg(short, long)]
    follow: bool,
    /// Only the last lines
    #[arg(short = 'n', long, alias = "tail")]
    lines: Option<usize>,
    /// Start at the cursor that an earlier --json gave
    #[arg(long, value_name = "CURSOR", default_value = "0", hide_default_value = true)]
    after: u64,
    /// Print at most this much
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<Size>,
    /// If there is nothing yet, wait this long for something
    #[arg(long, value_name = "DURATION", conflicts_with = "follow")]
    wait: Option<Span>,
    /// Strip terminal sequences, and keep only the last state of a redrawn line
    #[arg(long)]
    plain: bool,
    #[command(flatten)]
    out: Out,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let record = self.job.find()?;
        let mut plain = self.plain.then(|| Plain::new(&record.store, record.job()));
        let mut follower = Follower::new(record, self.after);
        if let Some(lines) = self.lines {
            follower.skip_to_last(lines);
        }
        let mut room = self.max_bytes.map_or(usize::MAX, |size| size.0 as usize);
        let mut deadline = (!self.follow).then(|| now() + self.wait.map(|span| span.0).unwrap_or_default());
        let is_one_document = self.out.json && !self.follow;
        // Without -f, a job that writes faster than we print must not keep us here.
        let end = if self.follow || self.wait.is_some() { u64::MAX } else { follower.end() };
        for is_first in [true].into_iter().chain(std::iter::repeat(false)) {
            let limit = if is_one_document { room } else { room.min(BATCH_BYTES) };
            let mut output = follower.read_by(limit, deadline);
            let length: usize = output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum();
            let is_cut_by_room = length + 4 > limit && limit < BATCH_BYTES;
            let is_done = if self.follow { output.closed } else { length == 0 || output.cursor >= end };
            let is_last = is_one_document || is_done || is_cut_by_room;
            if let Some(plain) = &mut plain {
                plain.strip(&mut output);
                if is_last {
                    plain.finish(&mut output, limit);
                } else if length == 0 {
                    plain.flush(&mut output);
                }
            }
            // What was lost before the last lines is not missed.
            let is_missed = !(is_first && self.lines.is_some() && length > 0);
            if output.dropped_bytes > 0 && !self.out.json && is_missed {
                output::complain(&format!("{} bytes of output are no longer in the log", output.dropped_bytes));
            }
            if self.out.json {
                if is_last || output.is_news() {
                    self.out.show(&output, |_| String::new());
                }
            } else {
                output::print(
                    &output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect::<Vec<_>>(),
                );
            }
            if is_last {
                break;
            }
            room -= length;
            deadline = if self.follow { (self.plain && length > 0).then(|| now() + QUIET) } else { Some(now()) };
        }
        Ok(0)
    }
}
