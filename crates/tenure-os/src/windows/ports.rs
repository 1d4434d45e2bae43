//! Which TCP sockets are listening, and whose they are.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::net::{IpAddr, SocketAddr};

use tenure_proto::Pid;
use windows_sys::Win32::Foundation::{ERROR_INSUFFICIENT_BUFFER, ERROR_NOT_SUPPORTED};
use windows_sys::Win32::NetworkManagement::IpHelper::{GetExtendedTcpTable, TCP_TABLE_OWNER_PID_LISTENER};

use super::procfs::Stat;
pub use crate::shared::Listener;

const AF_INET: u32 = 2;
const AF_INET6: u32 = 23;

/// There is one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Network {
    Ours,
}

impl Network {
    pub fn of(_: &Stat) -> io::Result<Self> {
        Ok(Self::Ours)
    }

    pub fn is_same(&self, _: &Self) -> bool {
        true
    }

    pub fn listeners(&self) -> io::Result<Vec<Listener>> {
        Ok(all()?.into_iter().map(|(_, listener)| listener).collect())
    }

    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        Ok(work())
    }
}

pub fn listeners(_: Pid) -> io::Result<Vec<Listener>> {
    Network::Ours.listeners()
}

pub fn namespace(_: Pid) -> io::Result<u64> {
    Ok(0)
}

/// The listeners that a process bound.
pub fn sockets(process: &Stat) -> io::Result<Vec<u64>> {
    Ok(all()?.into_iter().filter(|(pid, _)| *pid == process.pid).map(|(_, listener)| listener.inode).collect())
}

/// The rows of a table, each of `WORDS` words.
fn rows<const WORDS: usize>(family: u32) -> io::Result<Vec<[u32; WORDS]>> {
    let mut table = vec![0_u32; 1024];
    loop {
        let mut size = size_of_val(&table[..]) as u32;
        // SAFETY: the size is the buffer's.
        match unsafe {
            GetExtendedTcpTable(table.as_mut_ptr().cast(), &mut size, 0, family, TCP_TABLE_OWNER_PID_LISTENER, 0)
        } {
            0 => return Ok(table[1..].as_chunks().0.iter().take(table[0] as usize).copied().collect()),
            ERROR_NOT_SUPPORTED => return Ok(Vec::new()),
            ERROR_INSUFFICIENT_BUFFER => table.resize(table.len() + size as usize, 0),
            error => return Err(io::Error::from_raw_os_error(error as i32)),
        }
    }
}

fn all() -> io::Result<Vec<(Pid, Listener)>> {
    let entry = |host: IpAddr, port: u32, pid: Pid| {
        let address = SocketAddr::new(host, u16::from_be(port as u16));
        let inode = BuildHasherDefault::<DefaultHasher>::new().hash_one((pid, address));
        (pid, Listener { address, inode, is_v6_only: host.is_ipv6() })
    };
    // Laid out as `MIB_TCPROW_OWNER_PID` and `MIB_TCP6ROW_OWNER_PID`.
    let four = rows(AF_INET)?.into_iter().map(|[_, host, port, _, _, pid]| entry(host.to_ne_bytes().into(), port, pid));
    let six = rows::<14>(AF_INET6)?.into_iter().map(|row| {
        let host: [u8; 16] = std::array::from_fn(|at| row[at / 4].to_ne_bytes()[at % 4]);
        entry(host.into(), row[5], row[13])
    });
    Ok(four.chain(six).collect())
}

pub fn connections(_: Pid) -> io::Result<Vec<(u16, u64)>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn unix_listeners(_: &std::path::Path, _: &[Stat]) -> io::Result<Vec<u64>> {
    Err(io::ErrorKind::Unsupported.into())
}
