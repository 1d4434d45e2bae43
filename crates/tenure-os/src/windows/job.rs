//! The Job Object that holds a keeper's members. Its handle is never inherited, so it closes when this process dies,
//! and the kernel then ends them all.

use std::io;
use std::os::windows::io::OwnedHandle;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use tenure_proto::{Exit, Identity, Pid, Signal, Usage};
use windows_sys::Win32::Foundation::{
    ERROR_ALREADY_EXISTS, ERROR_MORE_DATA, GetLastError, HANDLE, STATUS_CONTROL_C_EXIT,
};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent, GetConsoleProcessList};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::{GetExitCodeProcess, PROCESS_TERMINATE, TerminateProcess};

use super::command_line::system_directory;
use super::handle::{AsFd, check, is_signalled, lock, own, raw, wide};
use super::{me, procfs};

const JOB_OBJECT_QUERY: u32 = 4;
/// What a shell makes of KILL.
const KILLED: u32 = 137;
/// A process holds its job in the first, and a hook or checks in the others.
pub const SLOTS: u8 = 4;

static WAS_MADE: AtomicBool = AtomicBool::new(false);

/// Whether this process has made a job.
pub fn was_made() -> bool {
    WAS_MADE.load(Ordering::Relaxed)
}

/// Others find a job by its holder, to list its members.
fn name(holder: Identity, slot: u8) -> Vec<u16> {
    wide(format!(r"Global\tenure-job-{}-{}-{slot}", holder.pid, holder.start_ticks))
}

/// A job that can be looked at.
#[derive(Debug)]
pub struct View(pub OwnedHandle);

impl View {
    /// Drop it soon: while it is open, the holder's death does not end the members.
    pub fn open(holder: Identity, slot: u8) -> Option<Self> {
        // SAFETY: the name ends in a NUL, and the handle is new.
        unsafe { own(OpenJobObjectW(JOB_OBJECT_QUERY, 0, name(holder, slot).as_ptr())) }.ok().map(Self)
    }

    pub fn has(&self, process: HANDLE) -> bool {
        let mut is_in = 0;
        // SAFETY: it only looks.
        !process.is_null() && unsafe { IsProcessInJob(process, raw(&self.0), &mut is_in) } != 0 && is_in != 0
    }

    /// The members, each held so that its pid stays its own.
    pub fn members(&self) -> impl Iterator<Item = (Pid, OwnedHandle)> {
        let pin = |pid| Some((pid, procfs::open(pid, 0).ok().filter(|process| self.has(raw(process)))?));
        self.pids().unwrap_or_default().into_iter().filter_map(pin)
    }

    fn query<T: ?Sized>(&self, class: JOBOBJECTINFOCLASS, into: &mut T) -> io::Result<()> {
        let size = size_of_val(into) as u32;
        // SAFETY: the size is the buffer's, and every caller's is plain numbers.
        check(unsafe { QueryInformationJobObject(raw(&self.0), class, (&raw mut *into).cast(), size, null_mut()) })
    }

    pub fn pids(&self) -> io::Result<Vec<Pid>> {
        // The first word is two counts, of which the second says how many pids follow.
        let mut list = vec![0_usize; 256];
        while let Err(error) = self.query(JobObjectBasicProcessIdList, &mut list[..]) {
            if error.raw_os_error() != Some(ERROR_MORE_DATA as i32) {
                return Err(error);
            }
            list.resize(list.len() * 4, 0);
        }
        Ok(list[1..].iter().take(list[0] >> 32).map(|&pid| pid as Pid).collect())
    }

    fn accounts(&self) -> io::Result<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION> {
        let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        self.query(JobObjectBasicAccountingInformation, &mut accounts).map(|()| accounts)
    }

    pub fn usage(&self) -> Usage {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        let _ = self.query(JobObjectExtendedLimitInformation, &mut limits);
        let ticks = self.accounts().map_or(0, |accounts| accounts.TotalUserTime + accounts.TotalKernelTime);
        Usage { cpu_ms: ticks as u64 / 10_000, max_rss_bytes: limits.PeakProcessMemoryUsed as u64, ..Usage::default() }
    }
}

/// One generation's leader. Its pid names its process group, and the handle keeps that from being reused.
#[derive(Debug, Default)]
pub struct Leader {
    pub pid: Pid,
    /// `None` for a command that could not be executed.
    pub process: Option<OwnedHandle>,
    pub failure: Option<Exit>,
    pub is_reaped: AtomicBool,
    /// What the first CTRL_BREAK stood for.
    pub asked: OnceLock<Signal>,
}

#[derive(Debug)]
pub struct Job {
    pub view: View,
    pub leader: Mutex<Arc<Leader>>,
    may_break_away: bool,
    has_killed: AtomicBool,
    /// Terminating a job takes its members off the count at once, while they still hold their files and ports.
    dying: Mutex<Vec<OwnedHandle>>,
}

impl Job {
    pub fn new(may_break_away: bool) -> io::Result<Self> {
        let holder = me::identity()?;
        // SAFETY: the name is null or ends in a NUL, and the handle is new.
        let create = |name: *const u16| unsafe {
            let job = CreateJobObjectW(null(), name);
            let is_taken = !name.is_null() && GetLastError() == ERROR_ALREADY_EXISTS;
            // Somebody else's job would have strangers in it.
            own(job).and_then(|job| if is_taken { Err(io::ErrorKind::AlreadyExists.into()) } else { Ok(job) })
        };
        let named = (0..SLOTS).find_map(|slot| create(name(holder, slot).as_ptr()).ok());
        let job = named.map_or_else(|| create(null()), Ok)?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | if may_break_away { JOB_OBJECT_LIMIT_BREAKAWAY_OK } else { 0 };
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is the class's, and of that size.
        check(unsafe { SetInformationJobObject(raw(&job), class, (&raw const limits).cast(), size) })?;
        WAS_MADE.store(true, Ordering::Relaxed);
        let (leader, has_killed, dying) = Default::default();
        Ok(Self { view: View(job), leader, may_break_away, has_killed, dying })
    }

    /// The proof of `empty`: only a member can add a process.
    pub fn is_empty(&self) -> bool {
        let mut dying = lock(&self.dying);
        dying.retain(|process| !is_signalled(process, 0));
        dying.is_empty() && self.view.accounts().is_ok_and(|accounts| accounts.ActiveProcesses == 0)
    }

    pub fn leader(&self) -> Arc<Leader> {
        lock(&self.leader).clone()
    }

    pub fn lead(&self, leader: Leader) -> Arc<Leader> {
        self.has_killed.store(false, Ordering::Relaxed);
        *lock(&self.leader) = Arc::new(leader);
        self.leader()
    }

    /// `None` while the leader runs.
    pub fn exit_of(&self, leader: &Leader) -> Option<Exit> {
        let Some(process) = &leader.process else { return leader.failure };
        is_signalled(process, 0).then_some(())?;
        let mut code = 0;
        // SAFETY: the handle is open, and the pointer is to a live integer.
        if unsafe { GetExitCodeProcess(raw(process), &mut code) } == 0 {
            return Some(Exit::default());
        }
        let signal = match leader.asked.get() {
            _ if code == KILLED && self.has_killed.load(Ordering::Relaxed) => Signal::KILL,
            Some(&signal) if code == STATUS_CONTROL_C_EXIT as u32 => signal,
            _ => return Some(Exit { native_code: Some(code), ..Exit::code(me::narrow(code)) }),
        };
        Some(Exit::signal(signal))
    }

    /// Refuses a process that is not a member.
    pub fn kill(&self, process: &impl AsFd) -> io::Result<()> {
        if !self.view.has(raw(process)) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        self.has_killed.store(true, Ordering::Relaxed);
        // SAFETY: the handle is open, and was just proved to be a member's.
        check(unsafe { TerminateProcess(raw(process), KILLED) })
    }

    pub fn kill_all(&self) {
        self.has_killed.store(true, Ordering::Relaxed);
        lock(&self.dying).extend(self.view.members().map(|(_, process)| process));
        // SAFETY: the job is the one that this made.
        unsafe { TerminateJobObject(raw(&self.view.0), KILLED) };
    }

    /// Sends CTRL_BREAK to the leader's group, which is the least that can be addressed. So it is sent for the leader
    /// each time, and for another member only if the group has not had it.
    pub fn ask(&self, member: Pid, signal: Signal) -> io::Result<()> {
        let (leader, attached) = (self.leader(), console());
        if !attached.contains(&member) {
            return Err(io::Error::other("it does not share this console"));
        }
        if member != leader.pid && procfs::group(member).is_some_and(|group| group != leader.pid) {
            return Err(io::Error::other("it has a process group of its own"));
        }
        if member != leader.pid && leader.asked.get().is_some() {
            return Ok(());
        }
        // Group 0 is everyone on the console.
        let process = leader.process.as_ref().filter(|_| leader.pid != 0).ok_or(io::ErrorKind::NotFound)?;
        let (members, began) = (self.view.pids()?, procfs::times(process)?.0);
        let might_get_it = |&pid: &Pid| {
            // A process that left the job is still in the group, and is younger than the leader.
            let is_younger = || procfs::stat(pid).ok().is_none_or(|stat| stat.start_ticks >= began);
            // And a group outlives its first process, whose pid the leader may have been given.
            (self.may_break_away && pid != me::pid() && is_younger()) || procfs::group(pid) == Some(leader.pid)
        };
        if attached.iter().filter(|&pid| *pid != leader.pid && !members.contains(pid)).any(might_get_it) {
            return Err(io::Error::other("a process outside the job might get it too"));
        }
        let _ = leader.asked.set(signal);
        let in_group = |pid: Pid| pid == leader.pid || procfs::group(pid) == Some(leader.pid);
        let shells = self.end_shells(|pid| attached.contains(&pid) && in_group(pid));
        // An event for a group that has nobody left in it is not defined.
        let is_left = |&pid: &Pid| {
            members.contains(&pid) && !shells.contains(&pid) && procfs::group(pid).is_none_or(|it| it == leader.pid)
        };
        if !shells.is_empty() && !attached.iter().any(is_left) {
            return Ok(());
        }
        // SAFETY: it takes no pointer, and the group is not 0.
        check(unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, leader.pid) })
    }

    /// Ends the chosen members that are `cmd.exe`, as TERM ends `sh`, and gives their pids.
    ///
    /// One that gets a break in a batch file asks "Terminate batch job (Y/N)?" on the job's stdout, and waits for an answer.
    fn end_shells(&self, is_chosen: impl Fn(Pid) -> bool) -> Vec<Pid> {
        let shell = system_directory().join("cmd.exe");
        let mut ended = Vec::new();
        for (pid, held) in self.view.members().filter(|(pid, _)| is_chosen(*pid)) {
            if procfs::image(&held).is_some_and(|image| image.as_os_str().eq_ignore_ascii_case(&shell))
                && let Ok(process) = procfs::open(pid, PROCESS_TERMINATE)
                // SAFETY: the handle is open, and is a member's: `held` keeps the pid from being used again.
                && unsafe { TerminateProcess(raw(&process), STATUS_CONTROL_C_EXIT as u32) } != 0
            {
                ended.push(pid);
            }
        }
        ended
    }
}

/// The processes on this process's console, if it has one.
pub fn console() -> Vec<Pid> {
    let mut pids = vec![0; 64];
    loop {
        // SAFETY: the length is the vector's.
        let count = unsafe { GetConsoleProcessList(pids.as_mut_ptr(), pids.len() as u32) } as usize;
        let fits = count <= pids.len();
        pids.resize(count, 0);
        if fits {
            return pids;
        }
    }
}
