//! Starting the leader, with a plain fork. It waits before `exec` until its [`Gate`](crate::Gate) is opened.

use std::ffi::{CStr, c_char};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::ptr::null;

use tenure_proto::{Mark, Pid, Text};

use super::{SignalState, leaders_terminal, mark};
use crate::unix::launch::{Gate, Stdio, candidates, environment, leak};
use crate::{check, fd, me};

/// A command, ready to be executed any number of times, one after the other.
pub struct Program {
    candidates: Vec<*const c_char>,
    /// Each ends with a null.
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    directory: Option<&'static CStr>,
    new_session: bool,
    mark: Option<Mark>,
    signals: SignalState,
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
        let words = [argv0.unwrap_or(&argv[0])].into_iter().chain(&argv[1..]);
        let arguments = words.map(|argument| leak(argument.as_bytes())).collect::<io::Result<Vec<_>>>()?;
        let pointers = |strings: &[&CStr]| strings.iter().map(|string| string.as_ptr()).chain([null()]).collect();
        let directory = directory.map(|directory| leak(directory.as_bytes())).transpose()?;
        let (candidates, argv, envp) = (candidates(argv[0].as_bytes(), &env)?, pointers(&arguments), pointers(&env));
        Ok(Box::leak(Box::new(Self { candidates, argv, envp, directory, new_session, mark, signals })))
    }

    /// All signals must be blocked.
    pub fn spawn(&'static self, stdio: &Stdio) -> io::Result<Gate> {
        let ((mut lock, key), (verdict, mut report)) = (fd::pipe()?, fd::pipe()?);
        fd::set_blocking(&lock, true)?;
        // SAFETY: a keeper has one thread.
        let pid = check(unsafe { libc::fork() })?;
        if pid != 0 {
            if stdio.is_terminal {
                leaders_terminal::note(pid as Pid, stdio);
            }
            return Ok(Gate { pid: pid as Pid, key, verdict });
        }
        drop(key);
        if lock.read_exact(&mut [0]).is_err() {
            me::exit(125);
        }
        let (code, errno) = match self.prepare(stdio).map(|()| self.execute()) {
            Err(error) => (125, error.raw_os_error().unwrap_or(libc::EINVAL)),
            Ok(errno @ (libc::ENOENT | libc::ENOTDIR)) => (127, errno),
            Ok(errno) => (126, errno),
        };
        let _ = report.write(&[code, errno as u8]);
        me::exit(code)
    }

    fn prepare(&self, stdio: &Stdio) -> io::Result<()> {
        if self.new_session {
            me::leave_session()?;
        }
        for (number, file) in (0..).zip(&stdio.files) {
            // SAFETY: nothing owns a standard descriptor.
            file.as_ref().map(|file| check(unsafe { libc::dup2(file.as_raw_fd(), number) })).transpose()?;
        }
        if stdio.is_terminal {
            rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        }
        self.directory.map(rustix::process::chdir).transpose()?;
        self.mark.map(mark::take).transpose()?;
        self.signals.restore();
        Ok(())
    }

    /// `execvp`, with the command's own `PATH` and environment. Gives the error's number.
    fn execute(&self) -> i32 {
        let exec = |path, argv: &[*const c_char]| {
            // SAFETY: these are leaked strings, and arrays of them that end with a null.
            unsafe { libc::execve(path, argv.as_ptr(), self.envp.as_ptr()) };
            io::Error::last_os_error().raw_os_error().unwrap_or(libc::EINVAL)
        };
        let mut failure = libc::ENOENT;
        for &candidate in &self.candidates {
            match exec(candidate, &self.argv) {
                libc::ENOEXEC => {
                    let shell = c"/bin/sh".as_ptr();
                    exec(shell, &[&[shell, candidate], &self.argv[1..]].concat());
                    return libc::ENOEXEC;
                }
                // SAFETY: as above. A directory that cannot be searched does not make a missing program a forbidden one.
                libc::EACCES if self.candidates.len() == 1 || unsafe { libc::access(candidate, libc::F_OK) } == 0 => {
                    failure = libc::EACCES;
                }
                libc::EACCES | libc::ENOENT | libc::ENOTDIR | libc::ESTALE | libc::ENODEV | libc::ETIMEDOUT => {}
                errno => return errno,
            }
        }
        failure
    }
}
