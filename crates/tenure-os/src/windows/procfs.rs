//! What is known of a process by its pid. It is a hint unless a [`Process`](super::Process) holds that pid.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::OwnedHandle;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::time::Duration;

use tenure_proto::{Identity, Mark, Pid, Text};
use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, ProcessBasicInformation, ProcessCommandLineInformation,
};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME, UNICODE_STRING};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::ProcessStatus::{K32EnumProcesses, K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::*;

use super::handle::{check, is_signalled, own, raw};
use super::job::{SLOTS, View};
pub use super::ports::sockets;
pub use crate::unsupported::unix_only::procfs::{
    Cwd, PipeEnd, cwd, cwd_text, lineage, newest_pid, next_tick, pipe_ends, uid,
};

/// Times are in tenths of a microsecond, since 1601.
const TICKS_PER_MS: u64 = 10_000;
const MS_BEFORE_1970: u64 = 11_644_473_600_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stat {
    pub pid: Pid,
    pub name: Text,
    /// `S` while it runs, `Z` afterwards, and `?` if that cannot be read.
    pub state: u8,
    /// Whoever made it, even if that has exited and its pid is another's.
    pub parent: Pid,
    pub session: Pid,
    pub has_terminal: bool,
    pub is_kernel_thread: bool,
    pub cpu_ticks: u64,
    pub threads: u64,
    pub start_ticks: u64,
    pub mark: Option<Mark>,
    pub dies_of_term: bool,
    rss_bytes: u64,
}

impl Stat {
    pub fn hidden(pid: Pid, parent: Pid, session: Pid) -> Self {
        Self { state: b'?', name: "?".into(), pid, parent, session, ..Self::default() }
    }

    pub fn is_hidden(&self) -> bool {
        self.state == b'?'
    }

    pub fn identity(&self) -> Identity {
        Identity { start_ticks: self.start_ticks, pid: self.pid }
    }

    pub fn is_alive(&self) -> bool {
        self.state != b'Z'
    }

    pub fn cpu(&self) -> Duration {
        Duration::from_millis(self.cpu_ticks / TICKS_PER_MS)
    }

    pub fn age(&self) -> Duration {
        Duration::from_millis((super::wall_ms() + MS_BEFORE_1970).saturating_sub(self.start_ticks / TICKS_PER_MS))
    }

    pub fn rss_bytes(&self) -> u64 {
        self.rss_bytes
    }
}

/// To look at and wait for, and with the `extra` rights.
pub(super) fn open(pid: Pid, extra: u32) -> io::Result<OwnedHandle> {
    // The kernel would ignore the low bits, and open a neighbour.
    if !pid.is_multiple_of(4) {
        return Err(io::ErrorKind::NotFound.into());
    }
    // SAFETY: the handle is new.
    let open = |query| unsafe { own(OpenProcess(query | PROCESS_SYNCHRONIZE | extra, 0, pid)) };
    // Wine needs the first to say which job it is in. An elevated process allows only the second.
    let opened = open(PROCESS_QUERY_INFORMATION).or_else(|_| open(PROCESS_QUERY_LIMITED_INFORMATION));
    let is_missing = |error: &io::Error| error.raw_os_error() == Some(ERROR_INVALID_PARAMETER as i32);
    opened.map_err(|error| if is_missing(&error) { io::ErrorKind::NotFound.into() } else { error })
}

/// When it began, and how much CPU it has had.
pub(super) fn times(process: &OwnedHandle) -> io::Result<(u64, u64)> {
    let mut times = [FILETIME::default(); 4];
    let [began, ended, kernel, user] = &mut times;
    // SAFETY: the pointers are to live values.
    check(unsafe { GetProcessTimes(raw(process), began, ended, kernel, user) })?;
    let [began, _, kernel, user] =
        times.map(|time| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime));
    Ok((began, kernel + user))
}

pub(super) fn image(process: &OwnedHandle) -> Option<PathBuf> {
    let mut path = vec![0; 1 << 15];
    let mut length = path.len() as u32;
    // SAFETY: the length is the buffer's.
    check(unsafe { QueryFullProcessImageNameW(raw(process), 0, path.as_mut_ptr(), &mut length) }).ok()?;
    Some(OsString::from_wide(&path[..length as usize]).into())
}

fn query(process: &OwnedHandle, class: i32, words: &mut [usize]) -> bool {
    let size = size_of_val(words) as u32;
    // SAFETY: the size is the buffer's.
    unsafe { NtQueryInformationProcess(raw(process), class, words.as_mut_ptr().cast(), size, null_mut()) >= 0 }
}

/// A process's group on its console, if that can be read. Windows has no call for it, so this reads
/// `PEB->ProcessParameters->ProcessGroupId`. It never proves that a process is a member.
pub(super) fn group(pid: Pid) -> Option<Pid> {
    const PARAMETERS_IN_PEB: usize = 0x20;
    const GROUP_IN_PARAMETERS: usize = 0x408;
    let (process, mut basic) = (open(pid, PROCESS_VM_READ).ok()?, [0; 6]);
    query(&process, ProcessBasicInformation, &mut basic).then_some(())?;
    let read = |base: usize, offset| {
        let (mut word, at) = (0_usize, std::ptr::without_provenance(base.wrapping_add(offset)));
        // SAFETY: the kernel checks the address, and the size is the word's.
        let read =
            unsafe { ReadProcessMemory(raw(&process), at, (&raw mut word).cast(), size_of_val(&word), null_mut()) };
        check(read).ok().map(|()| word)
    };
    Some(read(read(basic[1], PARAMETERS_IN_PEB)?, GROUP_IN_PARAMETERS)? as Pid).filter(|&group| group != 0)
}

/// The one that all members count as being in, so that none passes for spared: who may leave the job has left it.
pub(super) fn session() -> Pid {
    super::children::job().map_or(0, |job| job.leader().pid)
}

pub fn stat(pid: Pid) -> io::Result<Stat> {
    let process = open(pid, 0)?;
    let (start_ticks, cpu_ticks) = times(&process)?;
    // The parent is the last word of `PROCESS_BASIC_INFORMATION`.
    let mut basic = [0; 6];
    query(&process, ProcessBasicInformation, &mut basic);
    let mut memory = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the size is the structure's.
    unsafe { K32GetProcessMemoryInfo(raw(&process), &mut memory, size_of_val(&memory) as u32) };
    Ok(Stat {
        pid,
        name: image(&process).and_then(|path| path.file_name().map(Text::from)).unwrap_or_else(|| "?".into()),
        state: if is_signalled(&process, 0) { b'Z' } else { b'S' },
        parent: basic[5] as Pid,
        session: session(),
        cpu_ticks,
        start_ticks,
        rss_bytes: memory.WorkingSetSize as u64,
        ..Stat::default()
    })
}

/// The command line as one string, since each program splits it in its own way.
pub fn argv(process: &Stat) -> Vec<Text> {
    let Ok(process) = open(process.pid, 0) else { return Vec::new() };
    let mut words = vec![0; (size_of::<UNICODE_STRING>() + (1 << 16)) / size_of::<usize>()];
    if !query(&process, ProcessCommandLineInformation, &mut words) {
        return image(&process).map(Text::from).into_iter().collect();
    }
    // SAFETY: the call left a `UNICODE_STRING` there, whose text is in the same buffer.
    let line = unsafe {
        let line = words.as_ptr().cast::<UNICODE_STRING>().read();
        (line.Length > 0).then(|| std::slice::from_raw_parts(line.Buffer, usize::from(line.Length) / 2))
    };
    line.map(|line| OsString::from_wide(line).into()).into_iter().collect()
}

/// Whether an error from this module means that the process is no longer there.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

pub fn pids() -> io::Result<Vec<Pid>> {
    let (mut pids, mut bytes) = (Vec::new(), 0);
    // A full buffer may have been too small.
    while bytes as usize == size_of_val(&pids[..]) {
        pids.resize(pids.len() * 4 + 1024, 0);
        // SAFETY: the size is the buffer's.
        check(unsafe { K32EnumProcesses(pids.as_mut_ptr(), size_of_val(&pids[..]) as u32, &mut bytes) })?;
    }
    pids.truncate(bytes as usize / size_of::<Pid>());
    Ok(pids)
}

pub type Table = BTreeMap<Pid, Stat>;

/// Every process that this user may look at.
pub fn scan() -> io::Result<Table> {
    Ok(pids()?.into_iter().filter_map(|pid| Some((pid, stat(pid).ok()?))).collect())
}

/// The holders of the jobs that this process is in, innermost first. A chain of parents would end at the first that exited.
pub fn ancestors() -> Vec<Stat> {
    // SAFETY: it only gives a constant.
    let me = unsafe { GetCurrentProcess() };
    let holds_us = |stat: &Stat| (0..SLOTS).filter_map(|slot| View::open(stat.identity(), slot)).any(|job| job.has(me));
    let mut holders: Vec<Stat> = scan().unwrap_or_default().into_values().filter(holds_us).collect();
    holders.sort_by_key(|holder| std::cmp::Reverse(holder.start_ticks));
    holders
}

/// Who is below whom. A job's list is flat, so all members are below their holder and none is below another.
pub enum Family {
    Live,
}

impl Family {
    pub fn new() -> io::Result<Self> {
        Ok(Self::Live)
    }

    pub fn of<'a>(_: impl IntoIterator<Item = &'a Stat>) -> Self {
        Self::Live
    }

    pub fn children(&self, _: &Stat) -> Vec<Pid> {
        Vec::new()
    }

    /// The live members of the job that `holder` holds, oldest first.
    pub fn descendants(&self, holder: &Stat) -> Vec<Stat> {
        let Some(job) = View::open(holder.identity(), 0) else { return Vec::new() };
        let mut members: Vec<Stat> =
            job.members().filter_map(|(pid, _held)| stat(pid).ok()).filter(Stat::is_alive).collect();
        members.sort_by_key(|member| member.start_ticks);
        members
    }
}
