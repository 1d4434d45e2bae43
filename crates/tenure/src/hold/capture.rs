//! Collecting a job's output until the job is over, which need not be the end of its pipes.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use tenure_ops::Cut;
use tenure_os::fd;
use tenure_os::portable::{AsFd, OwnedFd, without_blocking};
use tenure_proto::{Context, Outcome, Result};

use super::{Hold, WaitSet, Watched};
use crate::{Output, Stream};

/// The most that is read at one look, so that a flood cannot hide the job's end or starve a runtime.
const BATCH_BYTES: usize = 256 << 10;

/// What to do with a job's output.
#[derive(Debug, Clone, Default)]
pub struct Keeping {
    pub max_output: usize,
    pub max_tail: usize,
    pub on_output: Option<Callback>,
}

type Listener = dyn FnMut(Stream, &[u8]) + Send;

/// The clones of a command share it.
#[derive(Clone)]
pub struct Callback(Arc<Mutex<Listener>>);

impl Callback {
    pub fn new(callback: impl FnMut(Stream, &[u8]) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(callback)))
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Callback")
    }
}

pub struct Capture {
    hold: Hold,
    sources: [Source; 2],
}

struct Source {
    stream: Stream,
    pipe: Option<File>,
    head: Vec<u8>,
    cut: Cut,
}

impl Source {
    fn new(stream: Stream, pipe: Option<OwnedFd>, keeping: &Keeping) -> io::Result<Self> {
        pipe.iter().try_for_each(|pipe| fd::set_blocking(pipe, false))?;
        let cut = Cut::new(keeping.max_output, keeping.max_tail);
        Ok(Self { stream, pipe: pipe.map(File::from), head: Vec::new(), cut })
    }

    fn read(&mut self, callback: Option<&Callback>, is_last: bool) -> io::Result<()> {
        let Some(pipe) = &self.pipe else { return Ok(()) };
        let wanted = if is_last { fd::waiting(pipe) } else { BATCH_BYTES };
        let mut bytes = Vec::with_capacity(wanted);
        let read = without_blocking(pipe).take(wanted as u64).read_to_end(&mut bytes);
        self.head.extend(self.cut.push(&bytes));
        if let Some(callback) = callback.filter(|_| !bytes.is_empty()) {
            callback.0.lock().unwrap_or_else(PoisonError::into_inner)(self.stream, &bytes);
        }
        match read {
            Ok(length) if length < wanted => self.pipe = None,
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// The head, the tail, and how many bytes lay between.
    fn finish(&mut self) -> (Vec<u8>, Vec<u8>, u64) {
        let (mut tail, omitted) = self.cut.finish();
        if omitted == 0 {
            self.head.append(&mut tail);
        }
        (std::mem::take(&mut self.head), tail, omitted)
    }
}

impl Capture {
    /// Dropping this ends a job that was spawned, even one that would outlive the host.
    pub fn new(mut hold: Hold, stdout: Option<OwnedFd>, stderr: Option<OwnedFd>) -> Result<Self> {
        if hold.front.is_some() {
            hold.own();
        }
        let open = |stream, pipe| Source::new(stream, pipe, &hold.keeping).system("cannot read the command's output");
        let sources = [open(Stream::Stdout, stdout)?, open(Stream::Stderr, stderr)?];
        Ok(Self { hold, sources })
    }

    pub fn look(&mut self) -> Result<Option<Output>> {
        // The end first, so that what is read next is all that was written before it.
        let report = self.hold.look_for_end()?;
        for source in &mut self.sources {
            source
                .read(self.hold.keeping.on_output.as_ref(), report.is_some())
                .system("cannot read the command's output")?;
        }
        let Some(report) = report else { return Ok(None) };
        if report.outcome == Outcome::Kept {
            self.hold.detach();
        }
        let [(stdout, stdout_tail, stdout_omitted), (stderr, stderr_tail, stderr_omitted)] =
            self.sources.each_mut().map(Source::finish);
        Ok(Some(Output {
            stdout_truncated: stdout_omitted > 0,
            stderr_truncated: stderr_omitted > 0,
            stdout,
            stderr,
            stdout_tail,
            stderr_tail,
            stdout_omitted,
            stderr_omitted,
            report: crate::Report::new(report),
        }))
    }
}

impl Watched for Capture {
    fn wait_set(&self) -> WaitSet<'_> {
        let mut wait_set = self.hold.wait_set();
        wait_set.fds.extend(self.sources.iter().filter_map(|source| source.pipe.as_ref().map(AsFd::as_fd)));
        wait_set
    }
}
