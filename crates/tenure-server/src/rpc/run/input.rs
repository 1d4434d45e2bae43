//! `run/write`

use std::rc::Rc;
use std::sync::Arc;

use tenure_os::asynchronous::PipeWriter;
use tenure_proto::{Code, Error, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore, watch};

use crate::rpc::calls::Call;
use crate::rpc::connection::Connection;
use crate::rpc::console::MAX_WRITE_BYTES;
use crate::rpc::messages::{Empty, RunWriteParams};

/// A run's stdin. The mutex is fair, which keeps writes in order.
pub struct Input {
    pipe: Arc<Mutex<Option<PipeWriter>>>,
    /// One write at a time takes none of the connection's room, so commands that do not read hold up nothing else.
    own_room: Semaphore,
    /// Closes when the run is over. A process that was spared may hold the pipe for ever.
    run: watch::Receiver<()>,
}

/// The run's side. Writes wait until it has been connected, and fail once it is dropped.
pub struct Inlet {
    pipe: Option<OwnedMutexGuard<Option<PipeWriter>>>,
    _run: watch::Sender<()>,
}

impl Input {
    pub fn new() -> (Self, Inlet) {
        let (pipe, (sender, run)) = (Arc::new(Mutex::new(None)), watch::channel(()));
        let inlet = Inlet { pipe: pipe.clone().try_lock_owned().ok(), _run: sender };
        (Self { pipe, own_room: Semaphore::new(1), run }, inlet)
    }
}

impl Inlet {
    pub fn connect(&mut self, pipe: PipeWriter) {
        if let Some(mut place) = self.pipe.take() {
            *place = Some(pipe);
        }
    }
}

fn closed() -> Error {
    Error::new(Code::NotRunning, "the run is over, or its input is closed")
}

pub async fn write(connection: &Rc<Connection>, params: RunWriteParams, call: &Rc<Call>) -> Result<Empty> {
    let (data, eof) = (params.data.unwrap_or_default(), params.eof.unwrap_or_default());
    if data.as_bytes().len() > MAX_WRITE_BYTES {
        return Err(Error::new(Code::TooLarge, "data is longer than 1 MiB; write it in pieces"));
    }
    let target = connection.calls.get(&params.request).ok_or_else(closed)?;
    let input = target.input.get().ok_or_else(|| Error::usage(r#"that request is no job/run with "stdin": "pipe""#))?;
    let _own_room = input.own_room.try_acquire().inspect(|_| call.release_bytes());
    let in_order = async {
        let mut place = input.pipe.lock().await;
        let written = place.as_mut().ok_or_else(closed)?.write_all(data.as_bytes()).await;
        place.take_if(|_| eof || written.is_err());
        written.map(|()| Empty {}).map_err(|_| closed())
    };
    let mut run = input.run.clone();
    tokio::select! {
        biased;
        written = in_order => written,
        _ = run.changed() => Err(closed()),
    }
}
