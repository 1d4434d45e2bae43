//! Collecting a job's output until the job is over, which need not be the end of its pipes.

use std::fs::File;
use std::io::{self, Read};

use tenure_os::fd;
use tenure_os::portable::{AsFd, OwnedFd, without_blocking};
use tenure_proto::{Context, Outcome, Result};

use super::{Hold, WaitSet, Watched};
use crate::Output;

/// The most that is read at one look, so that a flood cannot hide the job's end or starve a runtime.
const BATCH_BYTES: usize = 256 << 10;

pub struct Capture {
    hold: Hold,
    streams: [Stream; 2],
}

struct Stream {
    pipe: Option<File>,
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Stream {
    fn new(pipe: Option<OwnedFd>) -> io::Result<Self> {
        pipe.iter().try_for_each(|pipe| fd::set_blocking(pipe, false))?;
        Ok(Self { pipe: pipe.map(File::from), bytes: Vec::new(), is_cut: false })
    }

    fn read(&mut self, limit: usize, is_last: bool) -> io::Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        let wanted = if is_last { fd::waiting(pipe) } else { BATCH_BYTES };
        let read = without_blocking(pipe).take(wanted as u64).read_to_end(&mut self.bytes);
        self.is_cut |= self.bytes.len() > limit;
        self.bytes.truncate(limit);
        match read {
            Ok(length) if length < wanted => self.pipe = None,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }
}

impl Capture {
    /// Dropping this ends a job that was spawned, even one that would outlive the host.
    pub fn new(mut hold: Hold, stdout: Option<OwnedFd>, stderr: Option<OwnedFd>) -> Result<Self> {
        if hold.front.is_some() {
            hold.own();
        }
        let open = |pipe| Stream::new(pipe).system("cannot read the command's output");
        Ok(Self { hold, streams: [open(stdout)?, open(stderr)?] })
    }

    pub fn look(&mut self) -> Result<Option<Output>> {
        // The end first, so that what is read next is all that was written before it.
        let report = self.hold.look_for_end()?;
        for stream in &mut self.streams {
            stream.read(self.hold.output_limit, report.is_some()).system("cannot read the command's output")?;
        }
        let Some(report) = report else { return Ok(None) };
        if report.outcome == Outcome::Kept {
            self.hold.detach();
        }
        let [stdout, stderr] = &mut self.streams;
        Ok(Some(Output {
            stdout_truncated: stdout.is_cut,
            stderr_truncated: stderr.is_cut,
            stdout: std::mem::take(&mut stdout.bytes),
            stderr: std::mem::take(&mut stderr.bytes),
            report: crate::Report::new(report),
        }))
    }
}

impl Watched for Capture {
    fn wait_set(&self) -> WaitSet<'_> {
        let mut wait_set = self.hold.wait_set();
        wait_set.fds.extend(self.streams.iter().filter_map(|stream| stream.pipe.as_ref().map(AsFd::as_fd)));
        wait_set
    }
}
