//! `run/write`

use std::fs::File;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tenure_os::{Poll, Sink, now};
use tenure_proto::{Code, Error, Result};
use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::rpc::connection::{Connection, Work};
use crate::rpc::console::MAX_WRITE_BYTES;
use crate::rpc::messages::{Empty, RunWriteParams};

/// How often a write that is stuck looks whether anybody still waits for it.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// A run's stdin. The mutex is fair, which keeps writes in order.
pub struct Input {
    pipe: Arc<Mutex<Option<Sink>>>,
    /// Closes when the run is over. A process that was spared may hold the pipe for ever.
    run: watch::Receiver<()>,
}

/// The run's side. Writes wait until it has been connected, and fail once it is dropped.
pub struct Inlet {
    pipe: Option<OwnedMutexGuard<Option<Sink>>>,
    _run: watch::Sender<()>,
}

impl Input {
    pub fn new() -> (Self, Inlet) {
        let (pipe, (sender, run)) = (Arc::new(Mutex::new(None)), watch::channel(()));
        let inlet = Inlet { pipe: pipe.clone().try_lock_owned().ok(), _run: sender };
        (Self { pipe, run }, inlet)
    }
}

impl Inlet {
    pub fn connect(&mut self, pipe: File) {
        if let Some(mut place) = self.pipe.take() {
            *place = Some(Sink::new(pipe));
        }
    }
}

fn closed() -> Error {
    Error::new(Code::NotRunning, "the run is over, or its input is closed")
}

fn write_all(pipe: &mut Sink, mut bytes: &[u8], is_abandoned: &AtomicBool) -> io::Result<()> {
    loop {
        bytes = &bytes[pipe.write(bytes)?..];
        if bytes.is_empty() {
            return Ok(());
        }
        if is_abandoned.load(Ordering::Relaxed) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Poll::default().writable(&*pipe).until(now() + LOOK_EVERY).wait();
    }
}

pub async fn write(connection: &Rc<Connection>, params: RunWriteParams) -> Result<Empty> {
    let (data, eof) = (params.data.unwrap_or_default(), params.eof.unwrap_or_default());
    if data.as_bytes().len() > MAX_WRITE_BYTES {
        return Err(Error::new(Code::TooLarge, "data is longer than 1 MiB; write it in pieces"));
    }
    let call = connection.calls.get(&params.request).ok_or_else(closed)?;
    let input = call.input.get().ok_or_else(|| Error::usage(r#"that request is no job/run with "stdin": "pipe""#))?;
    let in_order = async {
        let mut place = input.pipe.clone().lock_owned().await;
        let send = move |is_abandoned: &Arc<AtomicBool>| {
            let written = write_all(place.as_mut().ok_or_else(closed)?, data.as_bytes(), is_abandoned);
            place.take_if(|_| eof || written.is_err());
            written.map(|()| Empty {}).map_err(|_| closed())
        };
        connection.blocking_while_wanted(Work::Write, send).await
    };
    let mut run = input.run.clone();
    tokio::select! {
        biased;
        written = in_order => written,
        _ = run.changed() => Err(closed()),
    }
}
