use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::unblock;
use crate::{Report, Result, Up};

/// As [`crate::Stack`], from which it is made: `Stack::from(tenure::Stack::at("."))`.
#[derive(Debug, Clone)]
pub struct Stack(crate::Stack);

struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Stack {
    /// As [`crate::Stack::up`]. If the future is dropped, nothing more is started, and the jobs that were started end
    /// as they do after a failure. Dropping the [`Up`] does not block, and [`Up::stop`] does.
    pub async fn up(&self) -> Result<Up> {
        let (twin, is_cancelled) = (self.0.clone(), Arc::<AtomicBool>::default());
        let _interest = CancelOnDrop(is_cancelled.clone());
        unblock(move || twin.up_unless(&is_cancelled)).await
    }

    /// As [`crate::Stack::down`].
    pub async fn down(&self) -> Result<Vec<Report>> {
        let twin = self.0.clone();
        unblock(move || twin.down()).await
    }

    /// As [`crate::Stack::env`].
    pub async fn env(&self) -> Result<BTreeMap<String, OsString>> {
        let twin = self.0.clone();
        unblock(move || twin.env()).await
    }
}

impl From<crate::Stack> for Stack {
    fn from(stack: crate::Stack) -> Self {
        Self(stack)
    }
}
