//! The calls that only XNU, the macOS kernel, has. No test on Linux can run this part.

mod info;
mod queue;

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::ptr::null_mut;

pub use info::pids;
pub(super) use info::{basics, directory, ids, listeners, offset, usage};
pub use libc::__error as errno_location;
pub use queue::Queue;
use tenure_proto::{Pid, Text};

use crate::check;

pub const MAX_RSS_UNIT: u64 = 1;
/// An id counts forks. There are 99,999 pids, and those in use as a process, group or session are skipped.
pub const LAP: u64 = 20_000;

unsafe extern "C" {
    /// The variant that takes sets of any length.
    #[link_name = "select$DARWIN_EXTSN"]
    pub fn select(
        count: c_int,
        reads: *mut libc::fd_set,
        writes: *mut libc::fd_set,
        errors: *mut libc::fd_set,
        timeout: *mut libc::timeval,
    ) -> c_int;
}

/// Sends a signal only if the pid still has this version, in one call. Gives whether it did. Before macOS 14 it never does.
pub fn signal_version(pid: Pid, version: u32, signal: i32) -> bool {
    type Call = unsafe extern "C" fn(*const [u32; 8], c_int) -> c_int;
    // An audit token, of which the kernel reads only these two.
    let token = [0, 0, 0, 0, 0, pid, 0, version];
    // SAFETY: libproc declares the function so, and it only reads the token.
    unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"proc_signal_with_audittoken".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Call>>(found).is_some_and(|call| call(&token, signal) == 0)
    }
}

pub fn sender(info: &libc::siginfo_t) -> i32 {
    info.si_pid
}

fn sysctl(name: &mut [c_int]) -> io::Result<Vec<u8>> {
    let (name, count, mut length) = (name.as_mut_ptr(), name.len() as u32, 0);
    // SAFETY: the first call only gives the length, and the second writes no more than that.
    unsafe {
        check(libc::sysctl(name, count, null_mut(), &mut length, null_mut(), 0))?;
        // With no room to spare, the kernel gives the end of the arguments and not their start.
        let mut bytes = vec![0_u8; length + 4096];
        length = bytes.len();
        check(libc::sysctl(name, count, bytes.as_mut_ptr().cast(), &mut length, null_mut(), 0))?;
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// The kernel gives their number, the program's path, padding, the arguments and then the environment.
pub fn arguments(pid: Pid) -> Option<Vec<Text>> {
    let bytes = sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int]).ok()?;
    let (count, strings) = bytes.split_first_chunk()?;
    let start = strings.iter().position(|&byte| byte == 0)?;
    let padding = strings[start..].iter().position(|&byte| byte != 0)?;
    let all = strings[start + padding..].split(|&byte| byte == 0);
    Some(all.take(u32::from_ne_bytes(*count) as usize).map(Text::from_bytes).collect())
}

/// Each variable is ended by a NUL. Recent kernels leave them out for Apple's own programs.
pub fn environment(pid: Pid) -> io::Result<Vec<u8>> {
    let bytes = sysctl(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as c_int])?;
    let (count, strings) = bytes.split_first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    let after_path = strings.split_inclusive(|&byte| byte == 0).skip(1).skip_while(|string| *string == b"\0");
    let variables = after_path.skip(u32::from_ne_bytes(*count) as usize).take_while(|string| *string != b"\0");
    Ok(variables.flatten().copied().collect())
}

pub fn boot() -> io::Result<String> {
    let (mut uuid, mut length) = ([0_u8; 64], 64);
    let name = c"kern.bootsessionuuid".as_ptr();
    // SAFETY: the length is the buffer's.
    check(unsafe { libc::sysctlbyname(name, uuid.as_mut_ptr().cast(), &mut length, null_mut(), 0) })?;
    Ok(CStr::from_bytes_until_nul(&uuid).map_err(io::Error::other)?.to_string_lossy().into_owned())
}

/// The long name, which `proc_bsdinfo` gives. The short one stays the program's.
pub fn set_name(name: &CStr) -> io::Result<()> {
    let (mut which, new) = ([libc::CTL_KERN, libc::KERN_PROCNAME], name.as_ptr().cast_mut().cast());
    // SAFETY: the kernel only reads the name.
    check(unsafe { libc::sysctl(which.as_mut_ptr(), 2, null_mut(), null_mut(), new, name.count_bytes()) }).map(drop)
}

/// The addresses of this process's arguments, as they were before the first call.
pub fn own_arguments() -> Range<usize> {
    static AREA: std::sync::OnceLock<Range<usize>> = std::sync::OnceLock::new();
    // SAFETY: these are `argc` strings, which the kernel laid out one after the other.
    let find = || unsafe {
        let argv = std::slice::from_raw_parts(*libc::_NSGetArgv(), *libc::_NSGetArgc() as usize);
        let start = argv.first().map_or(0, |first| first.expose_provenance());
        let end = |end, next: &*mut libc::c_char| if next.addr() == end { end + libc::strlen(*next) + 1 } else { end };
        start..argv.iter().fold(start, end)
    };
    AREA.get_or_init(find).clone()
}

/// Whether executing this program gave it rights that its caller lacks.
pub fn is_elevated() -> bool {
    // SAFETY: it only looks.
    unsafe { libc::issetugid() != 0 }
}

pub fn path_of(fd: BorrowedFd<'_>) -> io::Result<PathBuf> {
    Ok(Text::from_bytes(rustix::fs::getpath(fd)?.as_bytes()).as_path().to_owned())
}

/// Whether this is a FIFO of the file system, and not a pipe.
pub fn is_named(fifo: BorrowedFd<'_>) -> bool {
    rustix::fs::getpath(fifo).err() != Some(rustix::io::Errno::BADF)
}

/// The user at the other end of a Unix socket.
pub fn peer(socket: BorrowedFd<'_>) -> Option<u32> {
    let (mut user, mut group) = (0, 0);
    // SAFETY: the pointers are to live integers.
    check(unsafe { libc::getpeereid(socket.as_raw_fd(), &mut user, &mut group) }).ok().map(|_| user)
}

/// A file that keeps any offset, and that nobody can move by reading or writing.
pub fn seekable_nothing() -> io::Result<File> {
    File::open("/dev/null")
}
