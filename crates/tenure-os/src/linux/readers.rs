//! Whether a process is asleep until there is something to read on a job's pipe or terminal.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::fd::BorrowedFd;
use std::os::unix::fs::{FileExt, MetadataExt};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use syscalls::Sysno;
use tenure_proto::Pid;

use super::facts::{numbered, read};
use crate::procfs::Stat;
use crate::{Poll, fd};

/// The device number of `/dev/tty`.
const OWN_TERMINAL: u64 = libc::makedev(5, 0);
/// How many descriptors of one `poll` or `select` are looked at.
const MAX_DESCRIPTORS: u64 = 1024;

/// The side that the job reads.
struct Input {
    file: Metadata,
    /// The session for which it is `/dev/tty`.
    session: Option<Pid>,
}

/// `input` is a pipe's write end, or a terminal's master side. False where the kernel will not say.
///
/// It reads the members' memory, which takes an ancestor under Yama, and may wait for their memory locks.
pub fn is_awaited(input: BorrowedFd<'_>, members: &[Stat]) -> bool {
    let look = || -> io::Result<bool> {
        let input = if fd::is_pipe_or_socket(input) {
            if fd::waiting(input) > 0 {
                return Ok(false);
            }
            Input { file: File::from(input.try_clone_to_owned()?).metadata()?, session: None }
        } else {
            let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
            let terminal = File::from(ioctl_tiocgptpeer(input, flags)?);
            fd::set_blocking(&terminal, false)?;
            // A poll also delivers what has been typed and is still on its way.
            if Poll::default().readable(&terminal).peek().has(&terminal) {
                return Ok(false);
            }
            // A read of nothing fails only while another read holds the terminal's lock. That also shows readers that
            // we may not inspect, such as sudo.
            if (&terminal).read(&mut []).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                return Ok(true);
            }
            let session = rustix::termios::tcgetsid(input).ok().map(|leader| leader.as_raw_pid().unsigned_abs());
            Input { file: terminal.metadata()?, session }
        };
        Ok(members.iter().filter(|member| !member.is_stopped()).any(|member| input.is_awaited_by(member)))
    };
    !super::facts::is_imitated() && look().unwrap_or(false)
}

impl Input {
    fn is_awaited_by(&self, member: &Stat) -> bool {
        let tasks = format!("/proc/{}/task", member.pid);
        let threads = if member.threads > 1 { numbered(&tasks).unwrap_or_default() } else { vec![member.pid] };
        threads.into_iter().map(|thread| format!("{tasks}/{thread}")).any(|thread| {
            let is_input = |number| {
                std::fs::metadata(format!("{thread}/fd/{number}")).is_ok_and(|found| {
                    (found.dev(), found.ino()) == (self.file.dev(), self.file.ino())
                        || (found.rdev() == OWN_TERMINAL && self.session == Some(member.session))
                })
            };
            awaited_descriptors(&thread).unwrap_or_default().into_iter().any(is_input)
        })
    }
}

/// What the thread with this directory in `/proc` is waiting to read.
fn awaited_descriptors(thread: &str) -> Option<Vec<u64>> {
    // "running", or the call's number and then its arguments.
    let line = String::from_utf8(read(&format!("{thread}/syscall")).ok()?).ok()?;
    let mut words = line.split_ascii_whitespace();
    let call = Sysno::new(words.next()?.parse().ok()?)?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second) = (argument()?, argument()?);
    let memory = |address, length: u64| {
        let mut bytes = vec![0; length as usize];
        File::open(format!("{thread}/mem")).and_then(|file| file.read_exact_at(&mut bytes, address)).ok()?;
        Some(bytes)
    };
    // By name, since not every architecture has each of them.
    Some(match call.name() {
        "read" | "readv" | "splice" | "tee" => vec![first],
        "poll" | "ppoll" => {
            let entries = memory(first, second.min(MAX_DESCRIPTORS) * 8)?;
            let reading = |&[a, b, c, d, low, high, ..]: &[u8; 8]| {
                let wants_input = i16::from_ne_bytes([low, high]) & (libc::POLLIN | libc::POLLRDNORM) != 0;
                u64::try_from(i32::from_ne_bytes([a, b, c, d])).ok().filter(|_| wants_input)
            };
            entries.as_chunks().0.iter().filter_map(reading).collect()
        }
        "select" | "pselect6" if second != 0 => {
            let count = first.min(MAX_DESCRIPTORS);
            let set = memory(second, count.div_ceil(64) * 8)?;
            let word = |number: u64| u64::from_ne_bytes(set.as_chunks().0[number as usize / 64]);
            (0..count).filter(|&number| word(number) >> (number % 64) & 1 == 1).collect()
        }
        "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => {
            let listing = String::from_utf8(read(&format!("{thread}/fdinfo/{first}")).ok()?).ok()?;
            listing.lines().filter_map(watched_for_input).collect()
        }
        _ => return None,
    })
}

/// From a line such as `tfd: 0 events: 19 data: 0`.
fn watched_for_input(line: &str) -> Option<u64> {
    let mut words = line.strip_prefix("tfd:")?.split_ascii_whitespace();
    let (number, events) = (words.next()?.parse().ok()?, u32::from_str_radix(words.nth(1)?, 16).ok()?);
    // Runtimes register a file for edges when they open it, whether or not anything reads it.
    (events & (libc::EPOLLIN | libc::EPOLLET) as u32 == libc::EPOLLIN as u32).then_some(number)
}
