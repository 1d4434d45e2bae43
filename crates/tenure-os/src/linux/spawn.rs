//! Starting the leader. It waits before `exec` until its [`Gate`](crate::Gate) is opened.
//!
//! Until `exec`, the leader shares the keeper's memory, which saves copying the page tables. So everything that it
//! needs is prepared first and never freed, and it makes only raw system calls: the C library's `errno` is shared too.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::{null, null_mut};

use syscalls::{Errno, Sysno, syscall};
use tenure_proto::{Mark, Pid, Text};

use super::user::User;
use super::{SignalState, check};
use crate::unix::launch::{Gate, Stdio, candidates, environment, leak};

const STACK_BYTES: usize = 32 << 10;
/// A command, ready to be executed any number of times, one after the other.
pub struct Program {
    /// Where the program may be, in the order of `PATH`.
    candidates: &'static [*const c_char],
    /// Two free slots, the arguments after the first, and a null. A script needs the extra slot.
    argv: *mut *const c_char,
    argv0: *const c_char,
    envp: *const *const c_char,
    directory: Option<&'static CStr>,
    new_session: bool,
    mark: Option<Mark>,
    signals: SignalState,
    /// The leader's stack, with its [`Start`] at the far end.
    stack: *mut MaybeUninit<Start>,
}

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Start {
    program: &'static Program,
    stdio: [Option<RawFd>; 3],
    is_terminal: bool,
    is_fenced: bool,
    user: Option<&'static User>,
    gate: [RawFd; 2],
    verdict: RawFd,
}

impl Program {
    /// `argv` is not empty. The program is looked for in the `PATH` that the command gets, as `env` does.
    pub fn new(
        argv: &[Text],
        argv0: Option<&Text>,
        (clear, changes): (bool, &[Text]),
        directory: Option<&Text>,
        new_session: bool,
        mark: Option<Mark>,
        signals: SignalState,
    ) -> io::Result<&'static Self> {
        let env = environment(clear, changes)?;
        let name = argv[0].as_bytes();
        let candidates = candidates(name, &env)?;
        let mut arguments = vec![null(), null()];
        for argument in &argv[1..] {
            arguments.push(leak(argument.as_bytes())?.as_ptr());
        }
        arguments.push(null());
        let slots = STACK_BYTES / size_of::<Start>();
        let stack = Box::leak(Box::<[Start]>::new_uninit_slice(slots));
        Ok(Box::leak(Box::new(Self {
            candidates: candidates.leak(),
            argv: arguments.leak().as_mut_ptr(),
            argv0: leak(argv0.map_or(name, Text::as_bytes))?.as_ptr(),
            envp: env.iter().map(|entry| entry.as_ptr()).chain([null()]).collect::<Vec<_>>().leak().as_ptr(),
            directory: directory.map(|directory| leak(directory.as_bytes())).transpose()?,
            new_session,
            mark,
            signals,
            stack: stack.as_mut_ptr().wrapping_add(slots - 1),
        })))
    }

    /// All signals must be blocked, and the previous leader of this program must have been reaped.
    pub fn spawn(&'static self, stdio: &Stdio) -> io::Result<Gate> {
        let sharing = if heap_may_be_emulated() { 0 } else { libc::CLONE_VM };
        match self.clone_leader(stdio, sharing, false, None) {
            // qemu-user shares memory only between threads.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => self.clone_leader(stdio, 0, false, None),
            spawned => spawned,
        }
    }

    /// For a leader that is to be in a cgroup, behind the signal fence, or another user's. It shares no memory with the
    /// keeper: the kernel's kill for lack of memory takes all who share the victim's, and that user must not reach it.
    pub fn spawn_confined(
        &'static self,
        stdio: &Stdio,
        is_fenced: bool,
        user: Option<&'static User>,
    ) -> io::Result<Gate> {
        self.clone_leader(stdio, 0, is_fenced, user)
    }

    fn clone_leader(
        &'static self,
        stdio: &Stdio,
        sharing: c_int,
        is_fenced: bool,
        user: Option<&'static User>,
    ) -> io::Result<Gate> {
        let (lock, key) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
        let (verdict, report) = super::fd::pipe()?;
        let start = Start {
            program: self,
            stdio: stdio.files.each_ref().map(|file| file.as_ref().map(AsRawFd::as_raw_fd)),
            is_terminal: stdio.is_terminal,
            is_fenced,
            user,
            gate: [lock.as_raw_fd(), key.as_raw_fd()],
            verdict: report.as_raw_fd(),
        };
        // SAFETY: the stack is leaked and has no other user. It grows down from `start`, which `leader` only reads.
        let pid = unsafe {
            (*self.stack).write(start);
            check(libc::clone(leader, self.stack.cast(), sharing | libc::SIGCHLD, self.stack.cast()))?
        };
        Ok(Gate { pid: pid as Pid, key: key.into(), verdict })
    }
}

/// proot 5.1 emulates `brk`. Two processes that have shared memory go on sharing its note of where the heap ends, even
/// after `exec`, and so each corrupts the other's heap.
///
/// An emulated heap is a mapping like any other, so a new mapping lands below it. The kernel's own lies below them all.
fn heap_may_be_emulated() -> bool {
    // Too large for a gap between older mappings. No page of it is touched.
    const BYTES: usize = 16 << 20;
    // SAFETY: the mapping is new and is never used, and `sbrk(0)` changes nothing.
    unsafe {
        let mapping = libc::mmap(null_mut(), BYTES, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        if mapping == libc::MAP_FAILED {
            return true;
        }
        libc::munmap(mapping, BYTES);
        mapping < libc::sbrk(0)
    }
}

extern "C" fn leader(start: *mut c_void) -> c_int {
    // SAFETY: `spawn` put a `Start` there. The descriptors are this process's own copies, and every pointer is to a
    // leaked string or array.
    unsafe {
        let start = *start.cast::<Start>();
        let _ = syscall!(Sysno::close, start.gate[1]);
        let mut byte = 0_u8;
        let is_open = syscall!(Sysno::read, start.gate[0], &raw mut byte, 1) == Ok(1);
        let (code, errno) = match if is_open { prepare(&start) } else { Err(Errno::ECANCELED) } {
            Err(errno) => (125, errno),
            Ok(()) => match execute(start.program) {
                errno @ (Errno::ENOENT | Errno::ENOTDIR) => (127, errno),
                errno => (126, errno),
            },
        };
        let verdict = [code, errno.into_raw() as u8];
        let _ = syscall!(Sysno::write, start.verdict, verdict.as_ptr(), verdict.len());
        code.into()
    }
}

unsafe fn prepare(start: &Start) -> Result<(), Errno> {
    let program = start.program;
    // SAFETY: as in `leader`.
    unsafe {
        if program.new_session {
            syscall!(Sysno::setsid)?;
        }
        for (number, file) in start.stdio.into_iter().enumerate() {
            if let Some(file) = file {
                syscall!(Sysno::dup3, file, number, 0)?;
            }
        }
        if start.is_terminal {
            syscall!(Sysno::ioctl, 0, libc::TIOCSCTTY, 0)?;
        }
        if let Some(directory) = program.directory {
            syscall!(Sysno::chdir, directory.as_ptr())?;
        }
    }
    if let Some(mark) = program.mark {
        super::mark::take(mark).map_err(|errno| Errno::new(errno.raw_os_error()))?;
    }
    if start.is_fenced {
        super::fence::raise()?;
    }
    if let Some(user) = start.user {
        user.take_on()?;
    }
    program.signals.restore();
    Ok(())
}

/// `execvp`, which cannot be called here because of `errno`.
unsafe fn execute(program: &Program) -> Errno {
    let mut failure = Errno::ENOENT;
    for &candidate in program.candidates {
        // SAFETY: as in `leader`. Only one leader at a time writes to the two slots.
        unsafe {
            *program.argv.add(1) = program.argv0;
            match syscall!(Sysno::execve, candidate, program.argv.add(1), program.envp) {
                Err(Errno::ENOEXEC) => {
                    *program.argv = c"/bin/sh".as_ptr();
                    *program.argv.add(1) = candidate;
                    let _ = syscall!(Sysno::execve, *program.argv, program.argv, program.envp);
                    return Errno::ENOEXEC;
                }
                // A directory of `PATH` that cannot be searched does not make a missing program a forbidden one.
                Err(Errno::EACCES) => {
                    let there = syscall!(Sysno::faccessat, libc::AT_FDCWD, candidate, libc::F_OK).is_ok();
                    if there || program.candidates.len() == 1 {
                        failure = Errno::EACCES;
                    }
                }
                Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ESTALE | Errno::ENODEV | Errno::ETIMEDOUT) | Ok(_) => {}
                Err(errno) => return errno,
            }
        }
    }
    failure
}
