//! Which TCP sockets are listening, and in which network namespace.

#[path = "unix_listeners.rs"]
mod unix;

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tenure_proto::Pid;

pub use self::unix::unix_listeners;
use super::procfs::Stat;
use super::{facts, sock_diag};
pub use crate::shared::Listener;

/// A network namespace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Network {
    Ours,
    /// Reached through the `/proc` directory of a process that is in it.
    Other {
        directory: String,
        inode: u64,
    },
}

impl Network {
    pub fn of(process: &Stat) -> io::Result<Self> {
        let directory = process.directory();
        // A kernel without network namespaces has no such file.
        let Ok(ours) = inode_of("/proc/self") else { return Ok(Self::Ours) };
        let inode = inode_of(&directory)?;
        Ok(if inode == ours { Self::Ours } else { Self::Other { directory, inode } })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Other { inode, .. }, Self::Other { inode: other, .. }) => inode == other,
            _ => self == other,
        }
    }

    pub fn listeners(&self) -> io::Result<Vec<Listener>> {
        match self {
            Self::Ours => sock_diag::listeners().or_else(|_| table("/proc/self")),
            Self::Other { directory, inode } => {
                let table = table(directory)?;
                if inode_of(directory)? == *inode { Ok(table) } else { Err(io::ErrorKind::NotFound.into()) }
            }
        }
    }

    /// Runs `work` inside the namespace. A socket that it makes stays there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let Self::Other { directory, inode } = self else { return Ok(work()) };
        let namespace = File::open(format!("{directory}/ns/net"))?;
        if namespace.metadata()?.ino() != *inode {
            return Err(io::ErrorKind::NotFound.into());
        }
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
            Ok(work())
        };
        // A thread that is thrown away never has to find its way back.
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, inside)?;
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }
}

/// The listeners in a process's network namespace.
pub fn listeners(pid: Pid) -> io::Result<Vec<Listener>> {
    table(&format!("/proc/{pid}"))
}

/// The local port and the inode of each established connection in a process's network namespace.
pub fn connections(pid: Pid) -> io::Result<Vec<(u16, u64)>> {
    const ESTABLISHED: &str = "01";
    let table = text_of(&format!("/proc/{pid}"))?;
    let sockets = table.lines().filter_map(|line| socket(line, ESTABLISHED));
    Ok(sockets.map(|(address, inode)| (address.port(), inode)).collect())
}

/// A number that is the same for processes that share a network namespace.
pub fn namespace(pid: Pid) -> io::Result<u64> {
    inode_of(&format!("/proc/{pid}"))
}

fn inode_of(directory: &str) -> io::Result<u64> {
    Ok(std::fs::metadata(format!("{directory}/ns/net"))?.ino())
}

fn table(directory: &str) -> io::Result<Vec<Listener>> {
    Ok(text_of(directory)?.lines().filter_map(Listener::from_table).collect())
}

fn text_of(directory: &str) -> io::Result<String> {
    let mut table = facts::read(&format!("{directory}/net/tcp"))?;
    match facts::read(&format!("{directory}/net/tcp6")) {
        Ok(more) => table.extend(more),
        // A kernel may have no IPv6.
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    Ok(String::from_utf8_lossy(&table).into_owned())
}

impl Listener {
    /// From a line of `/proc/net/tcp` or `tcp6`.
    pub fn from_table(line: &str) -> Option<Self> {
        const LISTEN: &str = "0A";
        socket(line, LISTEN).map(|(address, inode)| Self { address, inode, is_v6_only: false })
    }
}

/// The local address and the inode in a line of the table, if its socket is in that state.
fn socket(line: &str, wanted: &str) -> Option<(SocketAddr, u64)> {
    let fields: Vec<&str> = line.split_ascii_whitespace().take(10).collect();
    let [_, local, _, state, _, _, _, _, _, inode] = fields[..] else { return None };
    let (host, port) = local.split_once(':').filter(|_| state == wanted)?;
    // The address is printed as 32-bit words in the machine's byte order.
    let word = |at: usize| Some(u32::from_str_radix(host.get(at * 8..at * 8 + 8)?, 16).ok()?.to_ne_bytes());
    let host = match host.len() {
        8 => IpAddr::from(Ipv4Addr::from(word(0)?)),
        _ => Ipv6Addr::from(<[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].concat()).ok()?).into(),
    };
    let address = SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?);
    Some((address, inode.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn both_sources_list_the_same_listeners() {
        let bound: Vec<_> = ["127.0.0.1:0", "[::1]:0"].repeat(100).into_iter().flat_map(TcpListener::bind).collect();
        let asked = match sock_diag::listeners() {
            Ok(asked) => asked,
            Err(error) => return eprintln!("SKIPPED: this kernel has no sock_diag: {error}"),
        };
        let read = table("/proc/self").unwrap();
        assert!(bound.len() >= 100);
        for address in bound.iter().map(|socket| socket.local_addr().unwrap()) {
            let [asked, read] = [&asked, &read].map(|all| *all.iter().find(|one| one.address == address).unwrap());
            assert_eq!((asked.inode, asked.is_v6_only), (read.inode, address.is_ipv6()));
        }
    }
}
