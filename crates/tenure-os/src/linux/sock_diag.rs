//! Asks the kernel for listeners alone, as in sock_diag(7). `/proc/net/tcp` walks every connection, which takes far longer.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use super::ports::Listener;

const BY_FAMILY: u16 = 20;
const STATE_LISTEN: u32 = 10;
const ATTRIBUTE_V6_ONLY: u16 = 11;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER: usize = 16;
const REQUEST: usize = 56;
const REPLY: usize = 72;

/// The listeners in this thread's network namespace. Fails where the kernel or a sandbox does not offer this.
pub(crate) fn listeners() -> io::Result<Vec<Listener>> {
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG))?;
    let mut found = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        dump(&socket, family as u8, &mut found)?;
    }
    Ok(found)
}

fn dump(socket: &OwnedFd, family: u8, found: &mut Vec<Listener>) -> io::Result<()> {
    let mut request = [0; HEADER + REQUEST];
    request[..4].copy_from_slice(&((HEADER + REQUEST) as u32).to_ne_bytes());
    request[4..6].copy_from_slice(&BY_FAMILY.to_ne_bytes());
    request[6..8].copy_from_slice(&((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes());
    request[16..18].copy_from_slice(&[family, libc::IPPROTO_TCP as u8]);
    request[20..24].copy_from_slice(&(1_u32 << STATE_LISTEN).to_ne_bytes());
    net::send(socket, &request, SendFlags::empty())?;
    // The kernel makes each part of the answer during our calls, at most this large, so there is never a wait.
    let mut buffer = [0; 8192];
    loop {
        let (length, _) = net::recv(socket, &mut buffer, RecvFlags::DONTWAIT)?;
        let mut rest = &buffer[..length];
        while !rest.is_empty() {
            let (kind, body) = message(&mut rest).ok_or(io::ErrorKind::InvalidData)?;
            match kind {
                BY_FAMILY => found.push(Listener::from_netlink(body).ok_or(io::ErrorKind::InvalidData)?),
                _ if i32::from(kind) == libc::NLMSG_DONE && bytes(body, 0) == Some([0; 4]) => return Ok(()),
                _ => return Err(io::ErrorKind::Unsupported.into()),
            }
        }
    }
}

fn bytes<const N: usize>(from: &[u8], at: usize) -> Option<[u8; N]> {
    from.get(at..)?.first_chunk().copied()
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
        let (mut is_v6_only, mut at) = (false, REPLY);
        while let Some(length) = bytes(body, at).map(u16::from_ne_bytes).filter(|&length| length >= 4) {
            is_v6_only |= u16::from_ne_bytes(bytes(body, at + 2)?) == ATTRIBUTE_V6_ONLY && *body.get(at + 4)? != 0;
            at += usize::from(length).next_multiple_of(4);
        }
        let address = SocketAddr::new(host, u16::from_be_bytes(bytes(body, 4)?));
        Some(Self { address, inode: u32::from_ne_bytes(bytes(body, 68)?).into(), is_v6_only })
    }
}
