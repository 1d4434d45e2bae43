//! Asks the kernel for listeners alone, as in sock_diag(7). `/proc/net/tcp` walks every connection, which takes far
//! longer.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::ports::Listener;

const BY_FAMILY: u16 = 20;
const STATE_ESTABLISHED: u32 = 1;
const STATE_LISTEN: u32 = 10;
const ATTRIBUTE_V6_ONLY: u16 = 11;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const REPLY: usize = 72;
/// The sizes of `unix_diag_req` and `unix_diag_msg`.
const UNIX_REQUEST: usize = 24;
const UNIX_REPLY: usize = 16;
const SHOW_NAME_AND_FILE: u32 = 3;
const SHOW_NAME_AND_PEER: u32 = 5;
const ATTRIBUTE_NAME: u16 = 0;
const ATTRIBUTE_FILE: u16 = 1;
const ATTRIBUTE_PEER: u16 = 2;

/// The listeners in this thread's network namespace. Fails where the kernel or a sandbox does not offer this.
pub(crate) fn listeners() -> io::Result<Vec<Listener>> {
    let (socket, mut found) = (open()?, Vec::new());
    for family in [libc::AF_INET, libc::AF_INET6] {
        let mut request = [0; REQUEST];
        request[..2].copy_from_slice(&[family as u8, libc::IPPROTO_TCP as u8]);
        dump(&socket, &mut request, STATE_LISTEN, |body| {
            Listener::from_netlink(body).map(|listener| found.push(listener))
        })?;
    }
    Ok(found)
}

/// A Unix socket that listens on a file.
pub(crate) struct Bound {
    pub inode: u64,
    /// As it was given to `bind`.
    pub name: Vec<u8>,
    /// The low half of the file's inode number.
    pub file: u32,
    pub device: (u32, u32),
}

/// As [`listeners`].
pub(crate) fn unix_listeners() -> io::Result<Vec<Bound>> {
    let (mut request, mut found) = ([0; UNIX_REQUEST], Vec::new());
    request[0] = libc::AF_UNIX as u8;
    request[12..16].copy_from_slice(&SHOW_NAME_AND_FILE.to_ne_bytes());
    dump(&open()?, &mut request, STATE_LISTEN, |body| {
        let Some(place) = attribute(body, UNIX_REPLY, ATTRIBUTE_FILE) else { return Some(()) };
        let name = attribute(body, UNIX_REPLY, ATTRIBUTE_NAME)?.split(|&byte| byte == 0).next()?.to_vec();
        let (file, device) = (u32::from_ne_bytes(bytes(place, 0)?), u32::from_ne_bytes(bytes(place, 4)?));
        // In the kernel's own layout, which has 20 bits for the minor number.
        let device = (device >> 20, device & 0xf_ffff);
        found.push(Bound { inode: u32::from_ne_bytes(bytes(body, 4)?).into(), name, file, device });
        Some(())
    })?;
    Ok(found)
}

/// One end of a Unix connection.
pub(crate) struct Connected {
    /// That of the listener which accepted it, if one did.
    pub name: Vec<u8>,
    /// The other end's inode, or 0 once that has been closed.
    pub peer: u64,
}

/// By inode, in this thread's network namespace.
pub(crate) fn unix_connections() -> io::Result<BTreeMap<u64, Connected>> {
    let (mut request, mut found) = ([0; UNIX_REQUEST], BTreeMap::new());
    request[0] = libc::AF_UNIX as u8;
    request[12..16].copy_from_slice(&SHOW_NAME_AND_PEER.to_ne_bytes());
    dump(&open()?, &mut request, STATE_ESTABLISHED, |body| {
        let Some(peer) = attribute(body, UNIX_REPLY, ATTRIBUTE_PEER) else { return Some(()) };
        let name = attribute(body, UNIX_REPLY, ATTRIBUTE_NAME).unwrap_or_default().to_vec();
        let peer = u32::from_ne_bytes(bytes(peer, 0)?).into();
        found.insert(u32::from_ne_bytes(bytes(body, 4)?).into(), Connected { name, peer });
        Some(())
    })?;
    Ok(found)
}

fn open() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?)
}

/// Shows `take` each socket in `state`, of the family that `request` names. It gives `None` for one that it cannot read.
fn dump(socket: &OwnedFd, request: &mut [u8], state: u32, mut take: impl FnMut(&[u8]) -> Option<()>) -> io::Result<()> {
    request[4..8].copy_from_slice(&(1_u32 << state).to_ne_bytes());
    let mut header = [0; HEADER];
    header[..4].copy_from_slice(&((HEADER + request.len()) as u32).to_ne_bytes());
    header[4..6].copy_from_slice(&BY_FAMILY.to_ne_bytes());
    header[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    net::send(socket, &[&header[..], request].concat(), SendFlags::empty())?;
    // The kernel makes each part of the answer during our calls, at most this large, so there is never a wait.
    let mut buffer = [0; 8192];
    loop {
        let (length, _) = net::recv(socket, &mut buffer, RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let (kind, body) = message(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
            match kind {
                BY_FAMILY => take(body).ok_or(io::ErrorKind::InvalidData)?,
                _ if i32::from(kind) == libc::NLMSG_DONE && bytes(body, 0) == Some([0; 4]) => return Ok(()),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            }
        }
    }
}

fn bytes<const N: usize>(from: &[u8], at: usize) -> Option<[u8; N]> {
    from.get(at..)?.first_chunk().copied()
}

/// The value of one of the attributes that begin at `at`.
fn attribute(body: &[u8], mut at: usize, kind: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(bytes(body, at)?));
        let value = body.get(at + 4..at + length)?;
        if u16::from_ne_bytes(bytes(body, at + 2)?) == kind {
            return Some(value);
        }
        at += length.next_multiple_of(4);
    }
}

/// Takes the first message off `rest`, and gives its kind and body.
fn message<'a>(rest: &mut &'a [u8]) -> Option<(u16, &'a [u8])> {
    let length = u32::from_ne_bytes(bytes(rest, 0)?) as usize;
    let message = (u16::from_ne_bytes(bytes(rest, 4)?), rest.get(HEADER..length)?);
    *rest = rest.get(length.next_multiple_of(4)..).unwrap_or_default();
    Some(message)
}

impl Listener {
    /// From an `inet_diag_msg` and its attributes.
    pub fn from_netlink(body: &[u8]) -> Option<Self> {
        let host = match i32::from(*body.first()?) {
            libc::AF_INET => IpAddr::from(bytes::<4>(body, 8)?),
            _ => IpAddr::from(bytes::<16>(body, 8)?),
        };
        let is_v6_only = attribute(body, REPLY, ATTRIBUTE_V6_ONLY).is_some_and(|value| value.first() > Some(&0));
        let address = SocketAddr::new(host, u16::from_be_bytes(bytes(body, 4)?));
        Some(Self { address, inode: u32::from_ne_bytes(bytes(body, 68)?).into(), is_v6_only })
    }
}
