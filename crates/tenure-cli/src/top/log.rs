//! The end of the selected job's log.

use tenure_ops::{Follower, Record};
use tenure_proto::answer::Output;
use tenure_proto::{JobId, Text};

const KEPT_BYTES: usize = 64 << 10;
const TAB_STOP: usize = 8;

pub struct Log {
    record: Record,
    follower: Follower,
    kept: Output,
    /// Safe to print.
    pub lines: Vec<String>,
}

fn length(output: &Output) -> usize {
    output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum()
}

fn with_tabs_as_spaces(line: &str) -> String {
    let to_tab_stop = |part: &str| match part.strip_suffix('\t') {
        Some(text) => text.to_owned() + &" ".repeat(TAB_STOP - console::measure_text_width(text) % TAB_STOP),
        None => part.to_owned(),
    };
    let shown: String = line.chars().take(1000).collect();
    shown.split_inclusive('\t').map(to_tab_stop).collect()
}

impl Log {
    pub fn new(record: &Record) -> Self {
        let start = Follower::new(record.clone(), 0).end().saturating_sub(KEPT_BYTES as u64);
        let mut follower = Follower::new(record.clone(), start);
        let mut log = Self { record: record.clone(), kept: follower.read(KEPT_BYTES), follower, lines: Vec::new() };
        log.split();
        log
    }

    pub fn job(&self) -> &JobId {
        self.record.job()
    }

    pub fn refresh(&mut self) {
        let fresh = self.follower.read(KEPT_BYTES);
        if fresh.dropped_bytes > 0 || length(&fresh) > KEPT_BYTES / 2 {
            // The job writes faster than anyone reads, so what lies between is skipped.
            *self = Self::new(&self.record);
        } else if !fresh.chunks.is_empty() {
            self.kept.chunks.extend(fresh.chunks);
            let bytes: Vec<u8> = self.kept.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect();
            self.kept.chunks.truncate(1);
            self.kept.chunks[0].data = Text::from_bytes(&bytes[bytes.len().saturating_sub(KEPT_BYTES)..]);
            self.split();
        }
    }

    fn split(&mut self) {
        self.lines = tenure_service::log::readable(&self.kept).lines().map(with_tabs_as_spaces).collect();
    }
}
