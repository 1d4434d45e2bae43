//! Port, socket and HTTP checks that an unrelated server cannot pass.
//!
//! An answer on a port proves nothing about who gave it. So the listener that a connection would reach is looked up
//! first. Both before the request and after it, that listener must be held by a **candidate**: one of the processes
//! that are being checked.

mod http;
mod owner;
mod route;
#[cfg_attr(not(all(feature = "https", unix)), path = "no_tls.rs")]
mod tls;
mod unix;

use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};
use std::{fmt, io};

use tenure_keeper::role;
use tenure_os::capabilities::{ORPHANS_LEAVE_KEEPER, UNIX_LISTENERS};
use tenure_os::ports::{self, Network};
use tenure_os::procfs::{self, Stat};
use tenure_proto::{Check, Code, Error, HttpStatus, Named, Pid, Url};

use self::owner::{Proof, prove};
use self::route::Aim;

#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// `status` is that of an HTTP check. A Unix socket has no port.
    Passed {
        port: Option<u16>,
        status: Option<u16>,
    },
    NotListening,
    Failed(Failure),
    /// A connection would, or could, reach someone else. The holder is named if it can be read.
    WrongOwner {
        port: Option<u16>,
        holder: Option<Named>,
    },
    Unknown(Doubt),
}

/// The listener is a candidate's, and it did not answer well.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Failure {
    Status(u16),
    Timeout,
    BadAnswer(String),
    /// The listener that was asked is no longer the one that listens.
    ListenerChanged,
}

/// Why nothing can be said.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Doubt {
    /// The sockets of a candidate, or the table of listeners, cannot be read, or we may not connect.
    Unreadable(String),
    /// The listener's network namespace cannot be entered.
    Namespace(String),
    /// The listeners or their holders changed at every look.
    Churn,
}

/// Refuses a check that this build or platform cannot make.
pub fn require(check: &Check) -> Result<(), Error> {
    match check {
        Check::Unix(_) => UNIX_LISTENERS.require("a unix: check"),
        Check::Http(url) if url.is_tls && !tls::IS_BUILT => Err(Error::new(
            Code::Unsupported,
            "this build has no https:// checks (the feature `https`, on Unix); use port:N, or cmd: with a client such as curl",
        )),
        _ => Ok(()),
    }
}

/// [`Verdict::WrongOwner`] if `port` is held by a member of another job, which is then what a `cmd:` check would reach.
///
/// A process of no job may be serving for this one, as Docker's daemon does, and so may that daemon when it is a job.
pub fn other_job(port: u16, mut candidates: impl FnMut() -> Vec<Stat>) -> Option<Verdict> {
    const PUBLISHERS: [&str; 4] = ["docker-proxy", "dockerd", "rootlesskit", "com.docker."];
    let verdict = prove(Aim::Port(Some(port)), &mut candidates).err()?;
    let Verdict::WrongOwner { holder: Some(Named { pid, name }), .. } = &verdict else { return None };
    let holder = procfs::stat(*pid).ok()?;
    // The guard is there for a keeper that was killed.
    let is_holding = |above: Stat| role::is(&above.name, role::KEEPER) || role::is(&above.name, role::GUARD);
    let is_in_job = (ORPHANS_LEAVE_KEEPER && holder.mark.is_some())
        || std::iter::successors(Some(holder), |child| procfs::stat(child.parent).ok()).take(1 << 16).any(is_holding);
    let is_publisher = PUBLISHERS.iter().any(|publisher| name.as_bytes().starts_with(publisher.as_bytes()));
    (is_in_job && !is_publisher).then_some(verdict)
}

/// The members that can be seen to hold the listener that a check is about. If it names none, that is `port`, or any.
pub fn holders(check: &Check, port: Option<u16>, members: &[Stat]) -> Vec<Pid> {
    let tcp = |port| {
        let listeners = Network::Ours.listeners().unwrap_or_default();
        listeners.iter().filter(|one| Aim::Port(port).covers(one)).map(|one| one.inode).collect()
    };
    let inodes: Vec<u64> = match check {
        Check::Unix(path) => ports::unix_listeners(path, members).unwrap_or_default(),
        Check::Port(named) => tcp(named.or(port)),
        Check::Http(url) => tcp(url.port.or(port).or(Some(url.default_port()))),
        Check::Log(_) | Check::Cmd(_) => tcp(port),
    };
    let holds = |member: &&Stat| procfs::sockets(member).is_ok_and(|held| held.iter().any(|one| inodes.contains(one)));
    members.iter().filter(|member| !inodes.is_empty() && holds(member)).map(|member| member.pid).collect()
}

/// Runs a `port`, `unix:` or `http://` check once, for at most about `timeout`.
///
/// `port` stands in where the check names none. `candidates` gives the processes that may own the listener, and is
/// asked again for each proof.
///
/// # Panics
/// If the check is not [`Check::is_network`].
pub fn check(
    check: &Check,
    port: Option<u16>,
    statuses: &HttpStatus,
    timeout: Duration,
    mut candidates: impl FnMut() -> Vec<Stat>,
) -> Verdict {
    let verdict = match check {
        Check::Port(named) => prove(Aim::Port(named.or(port)), &mut candidates)
            .map(|proof| Verdict::Passed { port: Some(proof.destination.port()), status: None }),
        Check::Unix(path) => Ok(unix::check(path, &mut candidates)),
        Check::Http(url) => {
            request(url, url.port.or(port).unwrap_or(url.default_port()), statuses, timeout, &mut candidates)
        }
        Check::Log(_) | Check::Cmd(_) => unreachable!("not a network check"),
    };
    verdict.unwrap_or_else(|verdict| verdict)
}

fn request(
    url: &Url,
    port: u16,
    statuses: &HttpStatus,
    timeout: Duration,
    candidates: &mut dyn FnMut() -> Vec<Stat>,
) -> Result<Verdict, Verdict> {
    let aim = Aim::Host(url.address, port);
    let before = prove(aim, candidates)?;
    let deadline = Instant::now() + timeout;
    let stream = connect_and_confirm(aim, &before, timeout, candidates)?;
    let status = http::get(&stream, url, port, deadline).map_err(Verdict::Failed)?;
    confirm(aim, &before, candidates)?;
    let passed = Verdict::Passed { port: Some(port), status: Some(status) };
    Ok(if statuses.accepts(status) { passed } else { Verdict::Failed(Failure::Status(status)) })
}

/// A connection to a listener that is proved to be a candidate's. No `host` means `localhost`.
pub fn dial(
    host: Option<IpAddr>,
    port: u16,
    timeout: Duration,
    mut candidates: impl FnMut() -> Vec<Stat>,
) -> Result<TcpStream, Verdict> {
    let aim = Aim::Host(host, port);
    connect_and_confirm(aim, &prove(aim, &mut candidates)?, timeout, &mut candidates)
}

fn connect_and_confirm(
    aim: Aim,
    before: &Proof,
    timeout: Duration,
    candidates: &mut dyn FnMut() -> Vec<Stat>,
) -> Result<TcpStream, Verdict> {
    let stream = connect(before, timeout)?;
    // The port may have changed hands just before we connected, and a stranger must not be sent anything.
    confirm(aim, before, candidates)?;
    Ok(stream)
}

fn confirm(aim: Aim, before: &Proof, candidates: &mut dyn FnMut() -> Vec<Stat>) -> Result<(), Verdict> {
    let is_same = prove(aim, candidates)?.continues(before);
    if is_same { Ok(()) } else { Err(Verdict::Failed(Failure::ListenerChanged)) }
}

fn connect(proof: &Proof, timeout: Duration) -> Result<TcpStream, Verdict> {
    let dial = |destination: SocketAddr| {
        // A wildcard listener fits any address, also another machine's. Only our own can be bound.
        if !destination.ip().is_loopback() {
            UdpSocket::bind(SocketAddr::new(destination.ip(), 0)).map_err(|error| match error.kind() {
                io::ErrorKind::AddrNotAvailable => io::ErrorKind::ConnectionRefused.into(),
                _ => error,
            })?;
        }
        TcpStream::connect_timeout(&destination, timeout.max(Duration::from_millis(1)))
    };
    // Where IPv6 is turned off, as in many containers, a server can listen on `::` and there is no `::1`.
    let is_missing =
        |error: &io::Error| matches!(error.kind(), io::ErrorKind::AddrNotAvailable | io::ErrorKind::NetworkUnreachable);
    let connected = proof.network.enter(|| match (dial(proof.destination), proof.spare) {
        (Err(error), Some(spare)) if is_missing(&error) => dial(spare),
        (connected, _) => connected,
    });
    let shut_out = |error| Verdict::Unknown(Doubt::Namespace(say("cannot enter the network namespace", &error)));
    connected.map_err(shut_out)?.map_err(|error| match error.kind() {
        io::ErrorKind::ConnectionRefused => Verdict::NotListening,
        io::ErrorKind::TimedOut => Verdict::Failed(Failure::Timeout),
        io::ErrorKind::ConnectionReset => Verdict::Failed(Failure::BadAnswer(say("cannot connect", &error))),
        // A sandbox, or a lack of descriptors or ports, says nothing about the server.
        _ => Verdict::Unknown(Doubt::Unreadable(say("cannot connect", &error))),
    })
}

fn say(what: &str, error: &io::Error) -> String {
    Error::io(Code::System, what, error).message
}

/// One line for people, safe to print.
impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |port: &Option<u16>| port.map_or("the socket".to_owned(), |port| format!("port {port}"));
        match self {
            Self::Passed { port, status: None } => write!(out, "listening on {}", place(port)),
            Self::Passed { status: Some(status), .. } | Self::Failed(Failure::Status(status)) => {
                write!(out, "HTTP status {status}")
            }
            Self::NotListening => out.write_str("not listening"),
            Self::Failed(Failure::Timeout) => out.write_str("no complete answer in time"),
            Self::Failed(Failure::ListenerChanged) => out.write_str("the listener changed during the request"),
            Self::WrongOwner { port, holder: Some(Named { pid, name }) } => {
                write!(out, "{} is held by another process: {name} (pid {pid})", place(port))
            }
            Self::WrongOwner { port, holder: None } => write!(out, "{} is held by another process", place(port)),
            Self::Unknown(Doubt::Churn) => out.write_str("the process that holds the listener kept changing"),
            Self::Failed(Failure::BadAnswer(why)) | Self::Unknown(Doubt::Unreadable(why) | Doubt::Namespace(why)) => {
                out.write_str(why)
            }
        }
    }
}
