//! The Windows versions of operations that are trivial on Unix, and the job options that Windows refuses.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::windows::ffi::OsStringExt;
pub use std::os::windows::io::{BorrowedHandle as BorrowedFd, OwnedHandle as OwnedFd};
use std::path::{Component, Path, PathBuf, Prefix};
use std::process::Command;

use tenure_proto::{Code, Contain, Error, Owner, Pid, Result, Signal, Spare, Spec};
use windows_sys::Win32::UI::Shell::GetUserProfileDirectoryW;

pub use super::dir::{is_locked, try_lock};
pub use super::elsewhere::start_elsewhere;
pub use super::handle::AsFd;
use super::handle::check;
use super::task::{self, OWN};
use super::{WakeReceiver, Waker, acl, fd, me, sink};
pub use crate::unsupported::unix_only::{UnixListener, UnixStream};

/// `std` cannot set a command's first word, so the name comes in the second.
const CALLED_BY: &str = "--called-by=";

/// Refuses a job that cannot be held as it asks.
pub fn check_spec(spec: &Spec, is_background: bool) -> Result<()> {
    let asks = [
        (spec.service.pty, "--pty"),
        (spec.argv0.is_some(), "argv0"),
        (spec.enforcement().is_some(), "a limit"),
        (spec.needs_cgroup(), "a cgroup"),
        (spec.contain == Some(Contain::Subreaper), "a subreaper"),
        (spec.fence_signals, "--fence-signals"),
        (spec.service.takes_input(), "--stdin pipe"),
        (spec.keeps() && !is_background, "--leftovers keep, other than with `start`,"),
        (spec.spare.iter().any(|rule| *rule != Spare::Sessions), "--spare by name"),
        (
            !matches!(spec.stop_signal, None | Some(Signal::TERM | Signal::INT | Signal::KILL)),
            "a --stop-signal other than TERM, INT and KILL",
        ),
    ];
    if let Some((_, what)) = asks.into_iter().find(|(is_asked, _)| *is_asked) {
        return Err(crate::capabilities::refusal(what, "Windows"));
    }
    // Nobody adopts an orphan here, so the job would have no owner.
    if spec.owner.contains(&Owner::Parent) && me::parent().is_none() {
        return Err(no_parent());
    }
    Ok(())
}

pub(super) fn no_parent() -> Error {
    Error::new(Code::BadOwner, "cannot use --owner parent: it has exited, or cannot be watched")
}

/// What stands in for a fork. The flag is for the members of the job that it holds.
pub fn thread(may_break_away: bool, work: impl FnOnce() + Send + 'static) -> io::Result<Pid> {
    task::start(None, may_break_away, || {
        work();
        0
    })
}

/// The other half of a waker, for another [`thread`].
pub fn wake_receiver(waker: &Waker) -> io::Result<WakeReceiver> {
    Ok(waker.receiver())
}

/// Writes to the file that [`fork_apart`](crate::me::fork_apart) gave this work.
pub fn answer(bytes: &[u8]) -> io::Result<()> {
    OWN.with_borrow(|own| own.stdout.as_ref().ok_or(io::ErrorKind::NotFound)?.write_all(bytes))
}

/// Has the program find `name` first among its [`arguments`]. The `tenure` binary does not look.
pub fn call_by(command: &mut Command, name: &str) {
    if name != "tenure" {
        command.arg(format!("{CALLED_BY}{name}"));
    }
}

pub fn arguments() -> impl Iterator<Item = OsString> {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    if let Some(name) = arguments.get(1).and_then(|word| word.to_str()?.strip_prefix(CALLED_BY).map(OsString::from)) {
        arguments.splice(..2, [name]);
    }
    arguments.into_iter()
}

/// In the user's profile, which is asked of the system: MCP clients strip variables.
pub fn state_directories() -> Vec<PathBuf> {
    let mut path = [0; 1024];
    let mut length = path.len() as u32;
    // SAFETY: the length is the buffer's.
    let asked =
        acl::with_token(|token| check(unsafe { GetUserProfileDirectoryW(token, path.as_mut_ptr(), &mut length) }));
    let profile = asked.ok().and_then(|()| path.split(|&unit| unit == 0).next()).map(OsString::from_wide);
    vec![profile.map_or_else(std::env::temp_dir, |profile| Path::new(&profile).join(r"AppData\Local")).join("tenure")]
}

/// The one spelling of an absolute path: the case and the long names that the disk has, as far as the path exists.
pub fn spelling(path: PathBuf) -> PathBuf {
    let resolve = |known: &Path| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?));
    let Some((known, missing)) = path.ancestors().find_map(resolve) else { return path };
    // Few programs can work in a directory that begins with `\\?\`.
    let plain = |part: Component<'_>| match part {
        Component::Prefix(prefix) if let Prefix::VerbatimDisk(drive) = prefix.kind() => {
            format!("{}:", char::from(drive)).into()
        }
        Component::Prefix(prefix) if let Prefix::VerbatimUNC(server, share) = prefix.kind() => {
            [r"\".as_ref(), server, share].join(std::ffi::OsStr::new(r"\"))
        }
        _ => part.as_os_str().to_owned(),
    };
    known.components().chain(missing.components()).map(plain).collect()
}

/// Opens a file to read and write, making it if need be. It is as private as its directory.
pub fn open_private(path: &Path) -> io::Result<File> {
    File::options().create(true).truncate(false).read(true).write(true).open(path)
}

/// A file has no permission bits here.
pub fn set_mode(_file: &File, _mode: u32) -> io::Result<()> {
    Ok(())
}

/// A new file takes its rights from its directory.
pub fn give_owner_of(_other: &std::fs::Metadata, _file: &File) -> io::Result<()> {
    Ok(())
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file()
}

/// Makes a symbolic link to a file.
pub fn make_link(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, link)
}

/// Bounds each read and each write from now on. `patience` is not zero.
pub fn bound_waits(stream: &std::net::TcpStream, patience: std::time::Duration) -> io::Result<()> {
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))
}

/// Shortens a file that is being added to.
pub fn cut(mut file: &File, length: u64) -> io::Result<()> {
    file.set_len(length).and_then(|()| file.seek(SeekFrom::Start(length))).map(drop)
}

/// Both in one write.
pub fn write_together(mut file: &File, parts: [&[u8]; 3]) -> io::Result<usize> {
    file.write(&parts.concat())
}

/// Reads what a pipe has, and never waits for more.
pub fn without_blocking(pipe: &File) -> impl Read {
    struct Pipe<'a>(&'a File);
    impl Read for Pipe<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            fd::read_pipe(self.0, buffer)
        }
    }
    Pipe(pipe)
}

/// One read that may wait, of a file that another thread polls.
pub fn read_waiting(file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    sink::while_busy(file, |mut file| file.read(buffer))
}

/// A process cannot be replaced here.
pub fn become_command(_: &mut Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// Windows does not say.
pub fn deleted_at(_: &File) -> Option<u64> {
    None
}

/// No directory holds one here.
pub fn is_fifo(_: &Path) -> bool {
    false
}
