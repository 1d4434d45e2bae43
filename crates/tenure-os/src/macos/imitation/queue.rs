//! A kqueue, imitated with epoll. Linux does not report forks, so a timer checks whether any process has forked.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tenure_proto::Pid;

use super::super::Notice;

/// A fork is heard of up to this late. XNU tells at once.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

pub struct Queue {
    epoll: OwnedFd,
    /// By the number of the pidfd.
    processes: BTreeMap<RawFd, (Pid, OwnedFd)>,
    timer: Option<OwnedFd>,
    newest_pid: Option<String>,
}

impl Queue {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            processes: BTreeMap::new(),
            timer: None,
            newest_pid: None,
        })
    }

    fn add(&self, fd: BorrowedFd<'_>, events: EventFlags) -> rustix::io::Result<()> {
        let data = EventData::new_u64(fd.as_raw_fd() as u64);
        epoll::add(&self.epoll, fd, data, events | EventFlags::ET)
    }

    pub fn watch_process(&mut self, pid: Pid, with_forks: bool) -> io::Result<()> {
        if super::quirks::waits_for_terminal(pid) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let pidfd = super::pidfd(pid)?;
        self.add(pidfd.as_fd(), EventFlags::IN)?;
        self.processes.insert(pidfd.as_raw_fd(), (pid, pidfd));
        if with_forks && self.timer.is_none() {
            let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
            let timer = rustix::time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
            let ticking = Itimerspec { it_interval: TICK, it_value: TICK };
            rustix::time::timerfd_settime(&timer, TimerfdTimerFlags::empty(), &ticking)?;
            self.add(timer.as_fd(), EventFlags::IN)?;
            self.timer = Some(timer);
        }
        Ok(())
    }

    pub fn watch_end(&mut self, fd: BorrowedFd<'_>, is_for_writing: bool) {
        let _ = self.add(fd, if is_for_writing { EventFlags::empty() } else { EventFlags::RDHUP });
    }

    pub(crate) fn take(&mut self) -> Vec<Notice> {
        let mut events = Vec::with_capacity(64);
        let _ = epoll::wait(&self.epoll, rustix::buffer::spare_capacity(&mut events), Some(&Timespec::default()));
        events.iter().filter_map(|event| self.decode(event.data.u64() as RawFd)).collect()
    }

    fn decode(&mut self, number: RawFd) -> Option<Notice> {
        let Some(timer) = self.timer.as_ref().filter(|timer| timer.as_raw_fd() == number) else {
            return Some(self.processes.remove(&number).map_or(Notice::Closed(number), |(pid, _)| Notice::Exited(pid)));
        };
        let _ = rustix::io::read(timer, &mut [0; 8]);
        let newest = std::fs::read_to_string("/proc/loadavg").ok()?.rsplit(' ').next().map(str::to_owned);
        (std::mem::replace(&mut self.newest_pid, newest) != self.newest_pid).then_some(Notice::Forked)
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
