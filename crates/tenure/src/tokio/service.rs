use std::time::{Duration, Instant};

use tenure_proto::{Code, Context, Error};

use super::Job;
use crate::hold::Hold;
use crate::{Result, Screen};

/// How long a wait that was cancelled may go on. It is also the time that one attempt of a check gets.
const SLICE: Duration = Duration::from_secs(10);

/// Pausing, services and terminals.
impl Job {
    /// As [`crate::Job::pause`].
    pub async fn pause(&self) -> Result<()> {
        self.blocking(crate::Job::pause).await
    }

    /// As [`crate::Job::pause_and_stop_after`].
    pub async fn pause_and_stop_after(&self, time: Duration) -> Result<()> {
        self.blocking(move |job| job.pause_and_stop_after(time)).await
    }

    /// As [`crate::Job::resume`].
    pub async fn resume(&self) -> Result<()> {
        self.blocking(crate::Job::resume).await
    }

    /// As [`crate::Job::port`].
    pub fn port(&self) -> Option<u16> {
        self.twin().port()
    }

    /// As [`crate::Job::restart`].
    pub async fn restart(&self) -> Result<()> {
        self.apart(|job, _| job.restart()).await
    }

    /// As [`crate::Job::wait_ready`].
    pub async fn wait_ready(&self, timeout: Duration) -> Result<()> {
        self.in_slices(timeout, crate::Job::wait_ready).await
    }

    /// As [`crate::Job::wait_for`].
    pub async fn wait_for(&self, check: &str, timeout: Duration) -> Result<()> {
        let check = check.to_owned();
        self.in_slices(timeout, move |job, time| job.wait_for(&check, time)).await
    }

    /// As [`crate::Job::send`]. If it is cancelled, the bytes are still sent.
    pub async fn send(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref().to_owned();
        self.apart(|job, _| job.send(bytes)).await
    }

    /// As [`crate::Job::paste`]. If it is cancelled, the bytes are still sent.
    pub async fn paste(&self, bytes: impl AsRef<[u8]>) -> Result<()> {
        let bytes = bytes.as_ref().to_owned();
        self.apart(|job, _| job.paste(bytes)).await
    }

    /// As [`crate::Job::press`].
    pub async fn press(&self, key: &str) -> Result<()> {
        let key = key.to_owned();
        self.apart(move |job, _| job.press(&key)).await
    }

    /// As [`crate::Job::close_input`].
    pub async fn close_input(&self) -> Result<()> {
        self.apart(|job, _| job.close_input()).await
    }

    /// As [`crate::Job::resize`].
    pub async fn resize(&self, columns: u16, rows: u16) -> Result<()> {
        self.blocking(move |job| job.resize(columns, rows)).await
    }

    /// As [`crate::Job::screen`].
    pub async fn screen(&self) -> Result<Screen> {
        self.blocking(crate::Job::screen).await
    }

    /// As [`crate::Job::wait_for_screen`].
    pub async fn wait_for_screen(&self, pattern: &str, timeout: Duration) -> Result<Screen> {
        let pattern = pattern.to_owned();
        self.in_slices(timeout, move |job, time| job.wait_for_screen(&pattern, time)).await
    }

    /// A blocking handle that does not own the job.
    pub(super) fn twin(&self) -> crate::Job {
        crate::Job::new(Hold::on(self.hold.id.clone()))
    }

    /// Repeats a blocking wait until its time is up, or nobody wants the answer.
    async fn in_slices<T: Send + 'static>(
        &self,
        timeout: Duration,
        wait: impl Fn(&crate::Job, Duration) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let began = Instant::now();
        let repeat = move |job: &crate::Job, is_wanted: &dyn Fn() -> bool| loop {
            let left = timeout.saturating_sub(began.elapsed());
            match wait(job, left.min(SLICE)) {
                Err(error) if error.code() == Code::Timeout && left > SLICE && is_wanted() => {}
                answer => return answer,
            }
        };
        self.apart(repeat).await
    }

    /// For work that waits on the job. It gets a thread of its own, since a runtime's shutdown waits for its pool.
    async fn apart<T: Send + 'static>(
        &self,
        work: impl FnOnce(&crate::Job, &dyn Fn() -> bool) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let ((sender, receiver), twin) = (tokio::sync::oneshot::channel(), self.twin());
        let answer = move || {
            let answer = work(&twin, &|| !sender.is_closed());
            let _ = sender.send(answer);
        };
        std::thread::Builder::new().name("tenure-waiter".to_owned()).spawn(answer).system("cannot start a thread")?;
        receiver.await.unwrap_or_else(|_| Err(Error::new(Code::System, "the waiting thread panicked").into()))
    }
}
