//! Keeping the job's record up to date.

use tenure_os::Cgroup;
use tenure_proto::record::{Answer, Status};
use tenure_proto::{Identity, Result};

use crate::job::Job;

const KEPT_ANSWERS: usize = 16;

#[derive(Default)]
pub struct Publisher {
    pub keeper: Option<Identity>,
    answers: Vec<Answer>,
    /// How much output the record is to say that there has been.
    output_bytes: u64,
    /// As the record last had it.
    published: Status,
}

impl Publisher {
    fn status(&self, job: &Job) -> Status {
        let cgroup_id = job.limits.cgroup.as_ref().map(Cgroup::id);
        Status {
            keeper: self.keeper,
            holders: job.holders.clone().unwrap_or_default(),
            answers: self.answers.clone(),
            cgroup_id,
            output_bytes: self.output_bytes,
            at_ms: self.published.at_ms,
            ..job.machine.status()
        }
    }

    pub fn note_output(&mut self, bytes: u64) {
        self.output_bytes = self.output_bytes.max(bytes);
    }

    /// Writes only if something has changed. Most output is no change, and is counted along with the next one.
    pub fn publish(&mut self, job: &mut Job) {
        self.note_output(job.relay.take_news().unwrap_or(0));
        let mut status = self.status(job);
        if status != self.published {
            // Whoever reads of the leader's exit finds all that it wrote in the log.
            if status.exit != self.published.exit && job.mode.is_background() {
                job.relay.flush_to_log();
            }
            self.note_output(job.relay.written());
            status.output_bytes = self.output_bytes;
            status.at_ms = (job.mode.is_detached() || self.output_bytes > 0).then(tenure_os::wall_ms);
        }
        if let Some(recorder) = job.recorder.as_mut().filter(|_| status != self.published) {
            recorder.update(&status);
            self.published = status;
        }
    }

    /// For a guard, whose keeper may have died in the middle of a line.
    pub fn resume(&mut self, job: &mut Job) {
        let earlier = job.recorder.as_ref().and_then(|recorder| recorder.store().get(&job.header.job)?.ok());
        self.note_output(earlier.map_or(0, |record| record.status.output_bytes));
        self.published = Status { at_ms: job.mode.is_detached().then(tenure_os::wall_ms), ..self.status(job) };
        if let Some(recorder) = &mut job.recorder {
            recorder.resume(&self.published);
        }
    }

    pub fn answer(&mut self, job: &mut Job, ticket: u32, result: Result<()>) {
        self.answers.push(Answer { ticket, error: result.err() });
        self.answers.drain(..self.answers.len().saturating_sub(KEPT_ANSWERS));
        self.publish(job);
    }

    pub fn close(&mut self, job: &mut Job) {
        job.limits.remove(&job.header.job);
        self.note_output(job.relay.written());
        self.publish(job);
        if let Some(recorder) = &mut job.recorder {
            recorder.retire(&job.header, &self.published);
            recorder
                .store()
                .prune_now_and_then(&job.header.job, job.mode.is_background() || job.spec.may_outlive_front());
        }
    }
}
