//! The requests in progress that a later request can refer to, to cancel them or to give them input.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tenure_proto::{Code, Error, Result};
use tokio::sync::watch;

use super::connection::Connection;
use super::link::Place;
use super::messages::{CancelParams, Empty, RequestId};
use super::run::Input;
use super::wire::Id;

#[derive(Default)]
pub struct Calls(RefCell<HashMap<RequestId, Rc<Call>>>);

#[derive(Default)]
pub struct Call {
    /// `None` if it has no id, or that of another open request.
    pub id: Option<RequestId>,
    pub input: OnceCell<Input>,
    cancellation: watch::Sender<bool>,
    flag: Arc<AtomicBool>,
    bytes: RefCell<Place>,
}

/// The call can be named until this is dropped.
pub struct OpenCall<'a> {
    calls: &'a Calls,
    call: Rc<Call>,
}

impl Calls {
    pub fn open(&self, id: &Id, bytes: Place) -> OpenCall<'_> {
        let id = match id {
            Id::Given(id) => serde_json::from_str(id.get()).ok().filter(|id| self.get(id).is_none()),
            Id::Null => None,
        };
        let call = Rc::new(Call { id, bytes: RefCell::new(bytes), ..Call::default() });
        self.0.borrow_mut().extend(call.id.clone().map(|id| (id, call.clone())));
        OpenCall { calls: self, call }
    }

    pub fn get(&self, id: &RequestId) -> Option<Rc<Call>> {
        self.0.borrow().get(id).cloned()
    }
}

impl Deref for OpenCall<'_> {
    type Target = Rc<Call>;

    fn deref(&self) -> &Rc<Call> {
        &self.call
    }
}

impl Drop for OpenCall<'_> {
    fn drop(&mut self) {
        if let Some(id) = &self.call.id {
            self.calls.0.borrow_mut().remove(id);
        }
    }
}

impl Call {
    /// Whether it has been cancelled, for another thread.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.flag.clone()
    }

    pub fn is_cancelled(&self) -> bool {
        *self.cancellation.borrow()
    }

    pub async fn cancelled(&self) {
        let _ = self.cancellation.subscribe().wait_for(|&is_cancelled| is_cancelled).await;
    }

    /// For work that has started nothing yet.
    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::new(Code::Cancelled, "the request was cancelled before it began")),
            result = work => result,
        }
    }

    /// Gives back the room that its parameters took, once they are no longer held.
    pub fn release_bytes(&self) {
        self.bytes.take();
    }
}

pub async fn cancel(connection: &Rc<Connection>, params: CancelParams) -> Result<Empty> {
    if let Some(call) = connection.calls.get(&params.request) {
        call.flag.store(true, Ordering::Relaxed);
        call.cancellation.send_replace(true);
    }
    Ok(Empty {})
}
