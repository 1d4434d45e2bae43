//! This process, or the thread that stands in for one.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use tenure_proto::record::Machine;
use tenure_proto::{Identity, Pid};

use super::{command_line, elsewhere, procfs, task};
pub use crate::unsupported::unix_only::me::{
    become_subreaper, check_proc, fork, fork_without, group, leave_session, session, trim_code, trim_memory, uid,
    with_many_descriptors,
};

/// The last exit code that did not fit in a byte.
static WIDE_CODE: AtomicU32 = AtomicU32::new(u8::MAX as u32);

pub fn pid() -> Pid {
    std::process::id()
}

/// `None` for one that has exited or cannot be looked at; and for a task, which cannot outlive whoever started it.
pub fn parent() -> Option<Pid> {
    let me = procfs::stat(pid()).ok().filter(|_| !task::is_task())?;
    // One that is younger than we are has only its pid.
    procfs::stat(me.parent)
        .ok()
        .filter(|parent| parent.is_alive() && parent.start_ticks <= me.start_ticks)
        .map(|_| me.parent)
}

/// A start time is a date, so an identity is good across boots too.
pub fn machine() -> io::Result<Machine> {
    Ok(Machine { boot: "windows".to_owned(), ..Machine::default() })
}

pub fn identity() -> io::Result<Identity> {
    procfs::stat(pid()).map(|me| me.identity())
}

/// A process cannot be renamed.
pub fn rename(_: &CStr) -> io::Result<Identity> {
    identity()
}

/// A directory cannot be deleted while it is anybody's working directory.
pub fn leave_directory() {
    let _ = std::env::set_current_dir(command_line::system_directory());
}

/// Runs `work` as a task, whose [answers](super::portable::answer) go to `stdout`.
pub fn fork_apart(stdout: Option<File>, work: impl FnOnce() -> u8 + Send + 'static) -> io::Result<Pid> {
    task::start(stdout, false, work)
}

/// An exit code as a report has it. A larger one is 255, and this process then exits with the whole of it.
pub(super) fn narrow(code: u32) -> u8 {
    u8::try_from(code).unwrap_or_else(|_| {
        // The first is the leader's, and later ones are its hook's.
        let _ = WIDE_CODE.compare_exchange(u8::MAX.into(), code, Ordering::Relaxed, Ordering::Relaxed);
        u8::MAX
    })
}

/// Ends the process, once any background job that it holds is over.
pub fn exit(code: u8) -> ! {
    if elsewhere::is_here() {
        elsewhere::stay();
    }
    std::process::exit(if code == u8::MAX { WIDE_CODE.load(Ordering::Relaxed) as i32 } else { code.into() })
}

/// Whether this process could make the directory its own.
pub fn may_enter(directory: &std::path::Path) -> io::Result<()> {
    if directory.metadata()?.is_dir() { Ok(()) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

/// There is none.
pub fn descriptor_limit() -> Option<u64> {
    None
}
