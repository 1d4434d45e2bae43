//! `libproc`. The structures that the `libc` crate lacks follow XNU's `bsd/sys/proc_info.h` and `proc_info_private.h`.
//! An answer of any other size is refused.

use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::os::fd::RawFd;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tenure_proto::{Pid, Text};

use super::super::{Basics, Ids, Usage};
use crate::ports::Listener;

const PROC_PIDUNIQIDENTIFIERINFO: c_int = 17;
const PROC_PIDFDVNODEINFO: c_int = 1;
const PROC_PIDFDSOCKETINFO: c_int = 3;
/// It has a controlling terminal.
const PROC_FLAG_CONTROLT: u32 = 0x80;
/// The argument that has zombies found too.
const OR_ZOMBIE: u64 = 1;

/// `proc_uniqidentifierinfo`, the only private one.
#[repr(C)]
struct UniqueIds {
    _program: [u8; 16],
    own: u64,
    parent: u64,
    version: u32,
    _reserved: [u32; 5],
}

/// `vnode_fdinfo`
#[repr(C)]
struct OpenFile {
    _flags: [u32; 2],
    offset: u64,
    _kind: [u32; 2],
    _vnode: libc::vnode_info,
}

/// `socket_fdinfo`, with the TCP arm of its union.
#[repr(C)]
struct OpenSocket {
    _file: [u64; 3],
    _stat: libc::vinfo_stat,
    _handles: [u64; 2],
    _type_and_protocol: [c_int; 2],
    family: c_int,
    _queues: [u32; 17],
    kind: c_int,
    _reserved: u32,
    _far_port: c_int,
    port: c_int,
    generation: u64,
    _flags: [u32; 2],
    versions: u8,
    _far_address: [u8; 23],
    address: [u8; 16],
    _options: [u32; 4],
    state: c_int,
    _rest: [u8; 444],
}

const _: () = assert!(size_of::<UniqueIds>() == 56 && size_of::<OpenFile>() == 176 && size_of::<OpenSocket>() == 792);
const _: () = assert!(offset_of!(OpenSocket, kind) == 256 && offset_of!(OpenSocket, address) == 312);

/// `T` is a structure of integers. `call` writes no more than it is told, and gives how much, or 0 and an error.
fn ask<T>(call: impl FnOnce(*mut c_void, c_int) -> c_int) -> io::Result<T> {
    let mut answer = MaybeUninit::<T>::zeroed();
    match call(answer.as_mut_ptr().cast(), size_of::<T>() as c_int) {
        ..=0 => Err(last_error()),
        // SAFETY: any bytes are a valid `T`.
        length if length as usize == size_of::<T>() => Ok(unsafe { answer.assume_init() }),
        _ => Err(io::Error::new(io::ErrorKind::Unsupported, "the kernel's answer has an unknown size")),
    }
}

fn last_error() -> io::Error {
    let error = io::Error::last_os_error();
    if error.raw_os_error() == Some(libc::ESRCH) { io::ErrorKind::NotFound.into() } else { error }
}

fn of_process<T>(pid: Pid, flavour: c_int, argument: u64) -> io::Result<T> {
    // SAFETY: the size is the buffer's.
    ask(|buffer, size| unsafe { libc::proc_pidinfo(pid as c_int, flavour, argument, buffer, size) })
}

fn of_descriptor<T>(pid: Pid, number: RawFd, flavour: c_int) -> io::Result<T> {
    // SAFETY: the size is the buffer's.
    ask(|buffer, size| unsafe { libc::proc_pidfdinfo(pid as c_int, number, flavour, buffer, size) })
}

/// `call` fills a buffer of the given size in bytes, and gives how many items it wrote.
fn list<T: Clone>(blank: T, call: impl Fn(*mut c_void, c_int) -> c_int) -> io::Result<Vec<T>> {
    let mut items = vec![blank.clone(); 1024];
    loop {
        // SAFETY: it is this thread's. An empty list and an error both give 0.
        unsafe { *libc::__error() = 0 };
        match call(items.as_mut_ptr().cast(), size_of_val(&items[..]) as c_int) {
            ..=0 if io::Error::last_os_error().raw_os_error() != Some(0) => return Err(last_error()),
            count if count.max(0) as usize == items.len() => items.resize(items.len() * 4, blank.clone()),
            count => return Ok(items[..count.max(0) as usize].to_vec()),
        }
    }
}

fn text(chars: &[c_char]) -> Text {
    Text::from_bytes(chars.iter().map(|&char| char as u8).take_while(|&byte| byte != 0).collect::<Vec<_>>())
}

/// All at one moment, the newest first, then the zombies.
pub fn pids() -> io::Result<Vec<Pid>> {
    // SAFETY: the size is the buffer's.
    let mut pids = list(0, |buffer, size| unsafe { libc::proc_listallpids(buffer, size) })?;
    pids.retain(|&pid| pid != 0);
    Ok(pids)
}

pub(in crate::os) fn ids(pid: Pid) -> io::Result<Ids> {
    let ids: UniqueIds = of_process(pid, PROC_PIDUNIQIDENTIFIERINFO, OR_ZOMBIE)?;
    Ok(Ids { own: ids.own, parent: ids.parent, version: Some(ids.version) })
}

pub(in crate::os) fn basics(pid: Pid) -> io::Result<Basics> {
    let state = |status| match status {
        libc::SZOMB => b'Z',
        libc::SSTOP => b'T',
        _ => b'S',
    };
    match of_process::<libc::proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO, OR_ZOMBIE) {
        Ok(all) => {
            let birth = Duration::from_secs(all.pbi_start_tvsec) + Duration::from_micros(all.pbi_start_tvusec);
            let born = Some((birth, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()));
            let name = text(if all.pbi_name[0] == 0 { &all.pbi_comm } else { &all.pbi_name });
            let (state, has_terminal) = (state(all.pbi_status), all.pbi_flags & PROC_FLAG_CONTROLT != 0);
            Ok(Basics { name, state, parent: all.pbi_ppid, uid: all.pbi_ruid, has_terminal, born })
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let some: libc::proc_bsdshortinfo = of_process(pid, libc::PROC_PIDT_SHORTBSDINFO, OR_ZOMBIE)?;
            let (name, state) = (text(&some.pbsi_comm), state(some.pbsi_status));
            let has_terminal = some.pbsi_flags & PROC_FLAG_CONTROLT != 0;
            Ok(Basics { name, state, parent: some.pbsi_ppid, uid: some.pbsi_ruid, has_terminal, born: None })
        }
        Err(error) => Err(error),
    }
}

pub(in crate::os) fn usage(pid: Pid) -> Option<Usage> {
    unsafe extern "C" {
        safe fn mach_timebase_info(numerator_and_denominator: &mut [u32; 2]) -> c_int;
    }
    let task: libc::proc_taskinfo = of_process(pid, libc::PROC_PIDTASKINFO, 0).ok()?;
    // The times are in the processor's ticks, which are nanoseconds only on Intel.
    let mut tick = [1, 1];
    mach_timebase_info(&mut tick);
    let ticks = Duration::from_nanos(task.pti_total_user.saturating_add(task.pti_total_system));
    let cpu = ticks.checked_mul(tick[0])?.checked_div(tick[1])?;
    Some(Usage { cpu, rss_bytes: task.pti_resident_size, threads: task.pti_threadnum as u64 })
}

/// The working directory, and its inode.
pub fn directory(pid: Pid) -> io::Result<(PathBuf, u64)> {
    let current = of_process::<libc::proc_vnodepathinfo>(pid, libc::PROC_PIDVNODEPATHINFO, 0)?.pvi_cdir;
    let path = Some(text(current.vip_path.as_flattened())).filter(|path| !path.is_empty());
    let path = path.ok_or_else(|| io::Error::other("the kernel has no path for it"))?;
    Ok((path.as_path().to_owned(), current.vip_vi.vi_stat.vst_ino))
}

/// Of a process's open file.
pub fn offset(pid: Pid, number: RawFd) -> Option<u64> {
    Some(of_descriptor::<OpenFile>(pid, number, PROC_PIDFDVNODEINFO).ok()?.offset)
}

/// The listening TCP sockets that a process holds.
pub fn listeners(pid: Pid) -> io::Result<Vec<Listener>> {
    const SOCKINFO_TCP: c_int = 2;
    const TSI_S_LISTEN: c_int = 1;
    const INI_IPV4: u8 = 1;
    let open = list(libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }, |buffer, size| {
        // SAFETY: the size is the buffer's.
        unsafe { libc::proc_pidinfo(pid as c_int, libc::PROC_PIDLISTFDS, 0, buffer, size) / libc::PROC_PIDLISTFD_SIZE }
    })?;
    let sockets = open.iter().filter(|file| file.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32);
    let sockets = sockets.flat_map(|file| of_descriptor::<OpenSocket>(pid, file.proc_fd, PROC_PIDFDSOCKETINFO));
    let describe = |socket: OpenSocket| {
        let [.., a, b, c, d] = socket.address;
        let is_v4 = socket.family == libc::AF_INET;
        let host = if is_v4 { IpAddr::from([a, b, c, d]) } else { Ipv6Addr::from(socket.address).into() };
        let address = SocketAddr::new(host, u16::from_be(socket.port as u16));
        Listener { address, inode: socket.generation, is_v6_only: !is_v4 && socket.versions & INI_IPV4 == 0 }
    };
    Ok(sockets.filter(|socket| (socket.kind, socket.state) == (SOCKINFO_TCP, TSI_S_LISTEN)).map(describe).collect())
}
