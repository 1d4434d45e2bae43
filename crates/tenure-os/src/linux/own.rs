//! The operations on this process that are specific to Linux.

use std::ffi::{CStr, c_char};
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use libc::__errno_location as errno_location;
use tenure_proto::record::Machine;
use tenure_proto::{Identity, Signal};

use super::facts;
use super::me::pid;
pub use super::signals::after_fork;

/// Has `wait` see children that were cloned with an unusual exit signal.
pub const WAIT_FOR_ALL: i32 = libc::__WALL;
pub const MAX_RSS_UNIT: u64 = 1024;

pub fn number_of(signal: Signal) -> i32 {
    signal.number()
}

pub fn signal_of(number: i32) -> Option<Signal> {
    Signal::from_number(number)
}

/// This very program, also after its file has been replaced or deleted.
pub fn own_program() -> PathBuf {
    "/proc/self/exe".into()
}

/// Fails unless `/proc` speaks of this PID namespace. Pids read from another one's would name strangers.
///
/// Gives the size of this process's descriptor table, which is in the same file.
pub fn check_proc() -> io::Result<u32> {
    let status = facts::read("/proc/self/status")?;
    let field = |name| facts::field(&status, name);
    if field("NSpid:").or_else(|| field("Pid:")) == Some(&pid().to_string()) {
        Ok(field("FDSize:").and_then(|size| size.parse().ok()).unwrap_or(1024))
    } else {
        Err(io::Error::other("it belongs to another PID namespace"))
    }
}

pub fn machine() -> io::Result<Machine> {
    let boot = facts::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Ok(Machine {
        boot: String::from_utf8_lossy(&boot).trim().to_owned(),
        pid_namespace: super::namespaces::own()?,
        init_ticks: facts::stat(1).ok().map(|init| init.start_ticks),
        clock_offset_ns: clock_offset_ns(),
    })
}

fn clock_offset_ns() -> Option<i64> {
    let offsets = match facts::read("/proc/self/timens_offsets") {
        Ok(offsets) => offsets,
        // A kernel with no time namespaces.
        Err(error) => return (error.kind() == io::ErrorKind::NotFound).then_some(0),
    };
    let mut words = facts::field(&offsets, "boottime")?.split_ascii_whitespace().map(str::parse::<i64>);
    let (seconds, nanoseconds) = (words.next()?.ok()?, words.next()?.ok()?);
    let offset = seconds.checked_mul(1_000_000_000)?.checked_add(nanoseconds)?;
    // The file speaks of the namespace that children get, which after `unshare` is not this process's own.
    let namespace = |name| std::fs::read_link(format!("/proc/self/ns/{name}")).ok();
    (offset == 0 || namespace("time") == namespace("time_for_children")).then_some(offset)
}

pub fn become_subreaper() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::Pid::INIT))?)
}

/// Sets the process name, and replaces the arguments with it so that a pattern aimed at the command misses.
pub fn rename(name: &CStr) -> io::Result<Identity> {
    rustix::thread::set_name(name)?;
    let stat = facts::own_stat()?;
    super::me::retitle(if stat.arguments.is_empty() { find_arguments() } else { stat.arguments.clone() }, name);
    Ok(stat.identity())
}

/// Where the arguments are, for a kernel that does not say. Remembered, since they can be measured only while intact.
fn find_arguments() -> Range<usize> {
    unsafe extern "C" {
        static program_invocation_name: *const c_char;
    }
    static FOUND: OnceLock<Range<usize>> = OnceLock::new();
    let find = || {
        // SAFETY: the C library points it at the first argument. The others follow, which is checked one by one, and
        // after the last there is always another string: the environment, or the program's path.
        unsafe {
            let mut end = program_invocation_name;
            for argument in std::env::args_os() {
                if CStr::from_ptr(end).to_bytes() != argument.as_encoded_bytes() {
                    break;
                }
                end = end.add(argument.len() + 1);
            }
            program_invocation_name.expose_provenance()..end.addr()
        }
    };
    FOUND.get_or_init(find).clone()
}

/// Returns freed memory to the system, before a long sleep.
pub fn trim_memory() {
    // SAFETY: always allowed.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// Unmaps the code that was run so far, before a long sleep. What is needed again comes back from the page cache.
pub fn trim_code() {
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let (start, end) = (&raw const __executable_start, &raw const etext);
    let length = (end.addr() - start.addr()) & !(rustix::param::page_size() - 1);
    // SAFETY: the linker puts only read-only pages of the file between these two.
    unsafe { libc::madvise(start.cast_mut().cast(), length, libc::MADV_DONTNEED) };
}

/// Sets the process name, and leaves the arguments as they are.
pub fn set_name(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// Whether executing this program gave it rights that its caller lacks: set-user-id, or file capabilities.
pub fn is_elevated() -> bool {
    // SAFETY: it only looks.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
