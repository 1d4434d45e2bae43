use super::job::TICK;
use super::{Job, unblock};
use crate::{Logs, Result};

/// As [`crate::Follow`].
#[derive(Debug)]
#[must_use]
pub struct Follow(crate::Follow);

impl Job {
    /// As [`crate::Job::follow`].
    pub fn follow(&self, cursor: u64) -> Result<Follow> {
        self.twin().follow(cursor).map(Follow)
    }
}

impl Follow {
    /// As [`crate::Follow::until_exit`].
    pub fn until_exit(self) -> Self {
        Self(self.0.until_exit())
    }

    /// The next part of the log, or `None` after the last. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Option<Result<Logs>> {
        while !self.0.is_over {
            let mut twin = self.0.twin();
            let news;
            (news, self.0) = match unblock(move || Ok((twin.look(false), twin))).await {
                Ok(looked) => looked,
                Err(error) => return Some(Err(error)),
            };
            match news.transpose() {
                None if !self.0.is_over => tokio::time::sleep(TICK).await,
                news => return news,
            }
        }
        None
    }
}
