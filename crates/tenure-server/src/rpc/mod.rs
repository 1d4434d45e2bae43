//! `tenure serve`: JSON-RPC 2.0, one message a line. `docs/reference/rpc.md` is the protocol.
//!
//! One thread runs every request as a task. Operations that block go to a bounded pool, and each connection has a
//! thread for reading and one for writing. A job that idles, or a wait for one, costs no thread and no descriptor.

mod calls;
pub(crate) mod connection;
pub(crate) mod console;
pub(crate) mod jobs;
mod keys;
pub(crate) mod link;
pub(crate) mod messages;
mod methods;
mod owned;
mod processes;
mod run;
#[cfg(feature = "schema")]
mod schema;
pub(crate) mod shells;
pub(crate) mod stacks;
pub(crate) mod start;
mod turns;
pub(crate) mod wait;
mod waiter;
mod watch;
pub mod wire;
mod workspaces;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

#[cfg(feature = "schema")]
pub use schema::schema;
use tenure_os::asynchronous::Listener;
use tenure_os::capabilities::UNIX_SOCKETS;
use tenure_os::portable::{OwnedFd, UnixStream};
use tenure_os::{Caught, Endpoint, fd, host};
use tenure_proto::{Code, Context, Error, Result, Signal, Text};
use tenure_store::Store;
use tokio::sync::Semaphore;
use tokio::sync::watch::Sender;
use tokio::task::{JoinSet, LocalSet};

const MAX_CONNECTIONS: usize = 128;

/// What connections share.
pub(crate) struct Server {
    watcher: watch::Watcher,
    keys: keys::Keys,
    is_signalled: Sender<bool>,
    pool: turns::Pool,
    run_places: Arc<Semaphore>,
}

/// Serves one client on stdin and stdout. Gives whether every job that it owned was proved to have ended.
pub fn serve_stdio() -> Result<bool> {
    let (input, output) = stdio()?;
    host::allow_many_descriptors();
    run(async |server| connection::serve(server, input, output).await)
}

pub(crate) fn stdio() -> Result<(Arc<File>, Arc<File>)> {
    let open =
        |number, name| fd::copy_inherited(number).map(Arc::new).context(Code::Usage, || format!("cannot use {name}"));
    Ok((open(0, "stdin")?, open(1, "stdout")?))
}

/// Serves clients until a signal comes. Gives whether the jobs that they owned then were proved to have ended.
pub fn serve_socket(path: &Path) -> Result<bool> {
    UNIX_SOCKETS.require("serve --socket")?;
    host::allow_many_descriptors();
    run(async |server| {
        let what = || format!("cannot listen on {}", Text::from(path));
        // Or two servers could both find the socket stale, and the second remove the first one's.
        let turn = Store::for_writing().and_then(|store| store.turn("listening", Duration::from_secs(10)));
        let (endpoint, listener) = Endpoint::listen(path).context(Code::BadPath, what)?;
        drop(turn);
        let listener = Listener::new(listener).context(Code::System, what)?;
        let (mut connections, mut signalled) = (JoinSet::new(), server.is_signalled.subscribe());
        loop {
            tokio::select! {
                biased;
                _ = signalled.wait_for(|&is_signalled| is_signalled) => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted.map(|stream| admit(stream, connections.len())) {
                    Ok(Some(stream)) => _ = connections.spawn_local(serve_stream(server.clone(), stream)),
                    Ok(None) => {}
                    // Out of descriptors, most likely. The client stays in the queue.
                    Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                },
            }
        }
        drop((endpoint, listener));
        Ok(connections.join_all().await.into_iter().all(|is_clean| is_clean))
    })
}

/// `None` for a client that was turned away.
fn admit(mut stream: UnixStream, connections: usize) -> Option<UnixStream> {
    if !fd::is_own_peer(&stream) {
        return None;
    }
    if connections >= MAX_CONNECTIONS {
        let error = Error::new(Code::Busy, format!("the server has {MAX_CONNECTIONS} connections already"));
        let _ = stream.write(&wire::failure(&wire::Id::Null, &error.into()));
        return None;
    }
    Some(stream)
}

async fn serve_stream(server: Rc<Server>, stream: UnixStream) -> bool {
    let Ok(file) = stream.try_clone().map(|copy| Arc::new(File::from(OwnedFd::from(copy)))) else { return true };
    let is_clean = connection::serve(server, file.clone(), file).await.unwrap_or(true);
    // This also ends the connection's two threads, wherever they are waiting.
    let _ = stream.shutdown(std::net::Shutdown::Both);
    is_clean
}

pub(crate) fn run(serve: impl AsyncFnOnce(Rc<Server>) -> Result<bool>) -> Result<bool> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        builder.max_blocking_threads(turns::MAX_THREADS).enable_all().build().system("cannot start the server")?;
    let result = LocalSet::new().block_on(&runtime, async {
        let server = Rc::new(Server {
            watcher: watch::Watcher::start(),
            keys: keys::Keys::default(),
            is_signalled: Sender::new(false),
            pool: turns::Pool::new(),
            run_places: Arc::new(Semaphore::new(run::most_at_once())),
        });
        let caught = Caught::new(&[Signal::TERM, Signal::INT, Signal::HUP]).system("cannot receive signals")?;
        let is_signalled = server.is_signalled.clone();
        let listen = move || {
            caught.wait();
            is_signalled.send_replace(true);
        };
        std::thread::Builder::new().spawn(listen).system("cannot start a thread")?;
        serve(server).await
    });
    // Threads that are still blocked belong to requests that have had their answers.
    runtime.shutdown_background();
    result
}
