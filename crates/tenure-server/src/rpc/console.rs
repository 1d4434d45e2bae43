//! The methods that reach a job's stdin or terminal.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tenure_ops as ops;
use tenure_proto::answer::Screen;
use tenure_proto::{Code, Error, JobId, Key, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::connection::{Connection, Work};
use super::jobs::find;
use super::messages::{Empty, ResizeParams, ScreenParams, WriteParams};

pub const MAX_WRITE_BYTES: usize = 1 << 20;
/// A wait for a screen gives its thread back this often, so that those in line get theirs.
const SCREEN_SHIFT: Duration = Duration::from_secs(1);

/// A queue for each job that is being written to. The mutex is fair, which keeps writes in order.
#[derive(Default)]
pub struct Writers(RefCell<HashMap<JobId, Weak<Mutex<()>>>>);

impl Writers {
    pub fn queue(&self, job: &JobId) -> Arc<Mutex<()>> {
        let mut queues = self.0.borrow_mut();
        queues.get(job).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::default();
            queues.insert(job.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}

pub async fn write(connection: &Rc<Connection>, params: WriteParams) -> Result<Empty> {
    let data = params.data.unwrap_or_default();
    if data.as_bytes().len() > MAX_WRITE_BYTES {
        return Err(Error::new(Code::TooLarge, "data is longer than 1 MiB; write it in pieces"));
    }
    let record = find(connection, &params.job, &params.workspace)?;
    let queue = connection.writers.queue(record.job());
    let in_order = async {
        let place = queue.lock_owned().await;
        let [is_paste, enter, eof] = [params.paste, params.enter, params.eof].map(Option::unwrap_or_default);
        let input = ops::Input { text: data, is_paste, keys: enter.then(Key::enter).into_iter().collect(), eof };
        let send = move |is_abandoned: &_| (ops::send(&record, &input, None, is_abandoned), place).0;
        connection.blocking_while_wanted(Work::Write, send).await
    };
    connection.unless_closed(Work::Write, in_order).await.map(|()| Empty {})
}

pub async fn resize(connection: &Rc<Connection>, params: ResizeParams) -> Result<Empty> {
    let record = find(connection, &params.job, &params.workspace)?;
    connection.blocking(Work::Request, move || ops::resize(&record, params.size)).await.map(|()| Empty {})
}

pub async fn screen(connection: &Rc<Connection>, params: ScreenParams) -> Result<Screen> {
    let record = find(connection, &params.job, &params.workspace)?;
    let settle = params.settle.map(|span| span.0);
    let deadline = params.timeout.map(|timeout| Instant::now() + timeout.0);
    let kind = if params.until.is_none() && settle.is_none() { Work::Query } else { Work::Wait };
    // Each shift begins to count the quiet anew, so it has to be well longer.
    let shift = SCREEN_SHIFT + settle.unwrap_or_default() * 4;
    let shifts = async {
        loop {
            connection.room().await?;
            let (record, until) = (record.clone(), params.until.clone());
            let left = move || deadline.map_or(shift, |deadline| deadline.duration_since(Instant::now()).min(shift));
            let watch = move |is_abandoned: &Arc<_>| {
                ops::screen_unless(is_abandoned, &record, until.as_ref(), settle, Some(left()))
            };
            match connection.blocking_while_wanted(kind, watch).await {
                Err(error) if error.code == Code::Timeout && matches!(kind, Work::Wait) && !left().is_zero() => {}
                screen => return screen,
            }
        }
    };
    connection.unless_closed(kind, shifts).await
}
