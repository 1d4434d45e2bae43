//! A channel that is a TCP connection, as `ssh -L` asks for. It only ever leads to a loopback port of the workspace.

use std::io;
use std::net::{IpAddr, Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

use russh::ChannelOpenFailure;
use russh::server::ChannelOpenHandle;
use tenure_service::net::{Failure, Verdict};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::time::sleep;

use super::Server;
use super::input::Feeder;
use super::output::{Outputs, Wire};

/// Each takes a thread of the pool that stops use too.
pub const MAX_DIALS: usize = 64;
const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a member has to read what the client sent before it closed the channel.
const LINGER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub struct Destination {
    /// `None` is `localhost`.
    host: Option<IpAddr>,
    port: u16,
}

impl Destination {
    /// No name is ever looked up.
    pub fn parse(host: &str, port: u32) -> Result<Self, ChannelOpenFailure> {
        let refuse = |why: &str| explain(ChannelOpenFailure::AdministrativelyProhibited, why.to_owned());
        let host = match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            Ok(address) if address.is_loopback() => Some(address),
            Err(_) if host.eq_ignore_ascii_case("localhost") => None,
            _ => return Err(refuse("only localhost and loopback addresses are forwarded to")),
        };
        let port = u16::try_from(port).ok().filter(|&port| port > 0);
        Ok(Self { host, port: port.ok_or_else(|| refuse("a port is a number from 1 to 65535"))? })
    }
}

fn explain(kind: ChannelOpenFailure, reason: String) -> ChannelOpenFailure {
    ChannelOpenFailure::Other { code: kind.code(), reason }
}

struct Socket {
    stream: TcpStream,
    inlet: Sender,
    outlet: Outputs,
}

impl Socket {
    /// It is not a pipe, but it is waited for, read and written as one.
    fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let copy = || stream.try_clone().map(OwnedFd::from);
        let inlet = Sender::from_owned_fd_unchecked(copy()?)?;
        let outlet = Outputs([Some(Receiver::from_owned_fd_unchecked(copy()?)?), None]);
        Ok(Self { stream, inlet, outlet })
    }
}

async fn connect(server: &Arc<Server>, Destination { host, port }: Destination) -> Result<Socket, String> {
    let (turn, workspace) = (server.dials.clone().acquire_owned().await, server.launcher.workspace.clone());
    let dial = move || {
        let _turn = turn;
        tenure_ops::dial(&workspace, host, port, CONNECT_TIME)
    };
    match tokio::task::spawn_blocking(dial).await.map_err(|error| error.to_string())? {
        Ok(stream) => Socket::new(stream).map_err(|error| format!("cannot use the connection: {error}")),
        // One answer for all three, so that it tells nothing of what else runs on this machine.
        Err(Verdict::NotListening | Verdict::WrongOwner { .. } | Verdict::Failed(Failure::ListenerChanged)) => {
            Err(format!("no member of the workspace listens on port {port}"))
        }
        Err(Verdict::Failed(Failure::Timeout)) => Err(format!("port {port} did not take the connection in time")),
        Err(verdict) => Err(format!("cannot forward to port {port}: {verdict}")),
    }
}

/// Answers the client, and carries bytes until both directions have ended, the channel closes or the server stops.
pub async fn run(server: &Arc<Server>, to: Destination, reply: ChannelOpenHandle, wire: &Wire, feeder: &Feeder) {
    let serve = async {
        let connected = tokio::select! {
            connected = connect(server, to) => connected,
            () = wire.closed() => return,
        };
        match connected {
            Ok(socket) => {
                reply.accept().await;
                carry(socket, wire, feeder).await;
                let _ = wire.half.close().await;
            }
            Err(why) => reply.reject(explain(ChannelOpenFailure::ConnectFailed, why)).await,
        }
    };
    tokio::select! {
        () = serve => {}
        () = server.signalled() => {}
    }
}

async fn carry(Socket { stream, inlet, outlet }: Socket, wire: &Wire, feeder: &Feeder) {
    let up = async {
        feeder.feed(inlet, None).await;
        let _ = stream.shutdown(Shutdown::Write);
    };
    let down = async {
        tokio::select! {
            () = outlet.carry_to_end(wire) => drop(wire.half.eof().await),
            () = wire.closed() => {}
        }
    };
    let too_late = async {
        wire.closed().await;
        feeder.end();
        sleep(LINGER).await;
    };
    tokio::select! {
        biased;
        () = feeder.overflowed() => {}
        () = too_late => {}
        ((), ()) = async { tokio::join!(up, down) } => {}
    }
}
