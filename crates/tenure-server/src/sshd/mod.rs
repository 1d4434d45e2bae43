//! `tenure sshd`: an SSH server in which each channel is one job. `docs/reference/sshd.md` is its manual.
//!
//! One thread runs a task for each connection and each channel. Each job ends when a pipe from this server closes, so
//! it also ends if the server is killed.

mod algorithms;
mod authorized;
mod bounded_log;
mod channel;
mod connection;
mod forward;
mod handler;
mod hang_up;
mod host_key;
mod input;
mod launch;
mod login;
mod output;
mod stdio;
mod unfinished;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bounded_log::BoundedLog;
pub use host_key::HostKey;
use tenure_os::Caught;
use tenure_proto::{Code, Context, Result, Signal, Text};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinSet;

const MAX_HANDSHAKES: usize = 256;
const MAX_CONNECTIONS: usize = 256;
const MAX_CHANNELS: u32 = 1024;

pub struct Options {
    pub workspace: Text,
    pub authorized_keys: Text,
    pub timeout: Option<Duration>,
    pub grace: Option<Duration>,
    pub keeps_leftovers: bool,
    /// To the loopback ports that the workspace holds.
    pub allows_forwarding: bool,
    pub keepalive: Duration,
    /// Patterns for the names of variables that a client may set, besides the usual ones.
    pub accept_env: Vec<String>,
    pub sftp_server: Option<Text>,
    pub prefix: Vec<Text>,
    /// Tells the server's user of a problem. Clients are never told why they were refused.
    pub complain: fn(&str),
}

#[derive(Clone, Copy)]
pub enum Listen {
    At(SocketAddr),
    /// A descriptor that the caller passed down, which listens already.
    Inherited(i32),
}

impl Listen {
    async fn open(self) -> Result<TcpListener> {
        match self {
            Self::At(address) => {
                TcpListener::bind(address).await.context(Code::System, || format!("cannot listen on {address}"))
            }
            Self::Inherited(number) => {
                let taken = tenure_os::login::take_listener(number).and_then(|listener| {
                    listener.set_nonblocking(true)?;
                    TcpListener::from_std(listener)
                });
                taken.context(Code::Usage, || format!("cannot listen on fd:{number}"))
            }
        }
    }
}

/// What connections share.
pub struct Server {
    options: Options,
    launcher: launch::Launcher,
    keys: authorized::Source,
    config: Arc<russh::server::Config>,
    is_signalled: watch::Sender<bool>,
    connections: Arc<Semaphore>,
    channels: Arc<Semaphore>,
    dials: Arc<Semaphore>,
    refusals: BoundedLog,
    drops: BoundedLog,
    unfinished: Mutex<unfinished::Unfinished>,
}

impl Server {
    /// Checks all that can be checked before a client comes. There can be one in a process.
    pub fn new(options: Options, host_key: &HostKey) -> Result<Arc<Self>> {
        let launcher = launch::Launcher::new(&options)?;
        let keys = authorized::Source::open(&options.authorized_keys)?;
        let log = |verb, noun| BoundedLog::start(options.complain, verb, noun).system("cannot start a thread");
        let server = Arc::new(Self {
            launcher,
            keys,
            refusals: log("refused", "login")?,
            drops: log("dropped", "connection")?,
            config: Arc::new(connection::config(host_key, options.keepalive)),
            options,
            is_signalled: watch::Sender::new(false),
            connections: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            channels: Arc::new(Semaphore::new(MAX_CHANNELS as usize)),
            dials: Arc::new(Semaphore::new(forward::MAX_DIALS)),
            unfinished: Mutex::default(),
        });
        // A channel takes about eight.
        tenure_os::login::raise_descriptor_limit();
        let caught = Caught::new(&[Signal::TERM, Signal::INT, Signal::HUP]).system("cannot receive signals")?;
        let is_signalled = server.is_signalled.clone();
        let listen = move || {
            caught.wait();
            is_signalled.send_replace(true);
        };
        std::thread::Builder::new().spawn(listen).system("cannot start a thread")?;
        Ok(server)
    }

    /// Serves one client on stdin and stdout. Gives whether every job was proved to have ended.
    pub fn serve_stdio(self: &Arc<Self>) -> Result<bool> {
        self.run(async {
            let (stream, flushed) = stdio::open()?;
            connection::serve(self.clone(), stream, None, std::future::pending::<()>()).await;
            let _ = tokio::time::timeout(connection::FAREWELL, flushed).await;
            Ok(())
        })
    }

    /// Serves clients until a signal comes. Gives whether every job was proved to have ended.
    pub fn serve_tcp(self: &Arc<Self>, listen: Listen, announce: impl FnOnce(SocketAddr)) -> Result<bool> {
        self.run(async {
            let listener = listen.open().await?;
            announce(listener.local_addr().system("cannot read the listener's address")?);
            self.accept(listener).await.join_all().await;
            Ok(())
        })
    }

    /// Gives the connections that are open when a signal comes.
    async fn accept(self: &Arc<Self>, listener: TcpListener) -> JoinSet<()> {
        // Dropping one of these ends its handshake. The oldest gives way, so idle sockets cannot lock anyone out.
        let (mut handshakes, mut connections) = (VecDeque::<oneshot::Sender<()>>::new(), JoinSet::new());
        loop {
            let accepted = tokio::select! {
                biased;
                () = self.signalled() => return connections,
                Some(_) = connections.join_next() => continue,
                accepted = listener.accept() => accepted,
            };
            handshakes.retain(|slot| !slot.is_closed());
            if handshakes.len() >= MAX_HANDSHAKES || accepted.is_err() {
                handshakes.pop_front();
            }
            let Ok((stream, peer)) = accepted else {
                // Out of descriptors, most likely. The client stays in the queue.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let ends = stream.local_addr().ok().map(|local| [peer, local]);
            let (slot, evicted) = oneshot::channel();
            handshakes.push_back(slot);
            connections.spawn(connection::serve(self.clone(), stream, ends, evicted));
        }
    }

    fn run(&self, serve: impl Future<Output = Result<()>>) -> Result<bool> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().system("cannot start the server")?;
        runtime.block_on(async {
            serve.await?;
            // Each channel keeps its permit until its job has ended.
            drop(self.channels.acquire_many(MAX_CHANNELS).await);
            Result::<()>::Ok(())
        })?;
        // All that can still be running is a forward's attempt to connect, which nobody waits for.
        runtime.shutdown_background();
        self.refusals.flush();
        self.drops.flush();
        Ok(std::mem::take(&mut *self.unfinished.lock().expect("a panic aborts")).stop())
    }

    async fn signalled(&self) {
        let _ = self.is_signalled.subscribe().wait_for(|&is_signalled| is_signalled).await;
    }

    /// Has the job stopped when the server exits, unless it has ended by then.
    fn remember(&self, job: &str) {
        self.unfinished.lock().expect("a panic aborts").add(job);
    }
}
