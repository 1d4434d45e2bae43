//! Which TCP sockets are listening.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tenure_proto::Pid;

use super::procfs;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Listener {
    pub address: SocketAddr,
    pub inode: u64,
}

/// The listeners in a process's network namespace.
pub fn listeners(pid: Pid) -> io::Result<Vec<Listener>> {
    let mut table = procfs::read(&format!("/proc/{pid}/net/tcp"))?;
    // A kernel may have no IPv6.
    table.extend(procfs::read(&format!("/proc/{pid}/net/tcp6")).unwrap_or_default());
    Ok(String::from_utf8_lossy(&table).lines().filter_map(parse).collect())
}

/// A number that is the same for processes that share a network namespace.
pub fn namespace(pid: Pid) -> io::Result<u64> {
    use std::os::unix::fs::MetadataExt;
    Ok(std::fs::metadata(format!("/proc/{pid}/ns/net"))?.ino())
}

fn parse(line: &str) -> Option<Listener> {
    const LISTEN: &str = "0A";
    let fields: Vec<&str> = line.split_ascii_whitespace().take(10).collect();
    let [_, local, _, LISTEN, _, _, _, _, _, inode] = fields[..] else { return None };
    let (host, port) = local.split_once(':')?;
    // The address is printed as 32-bit words in the machine's byte order.
    let word = |at: usize| Some(u32::from_str_radix(host.get(at * 8..at * 8 + 8)?, 16).ok()?.to_ne_bytes());
    let host = match host.len() {
        8 => IpAddr::from(Ipv4Addr::from(word(0)?)),
        _ => Ipv6Addr::from(<[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].concat()).ok()?).into(),
    };
    Some(Listener { address: SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?), inode: inode.parse().ok()? })
}
