//! Reading `/proc`. Everything here goes by pid, so it is a hint until a pinned [`Process`](super::Process) confirms
//! it.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use tenure_proto::{Mark, Pid, Text};

use crate::procfs::{Cwd, Stat};

const PF_KTHREAD: u64 = 0x0020_0000;

impl Stat {
    pub fn parse(line: &[u8]) -> Option<Self> {
        // The name is raw bytes, and may itself hold ") ".
        let open = line.iter().position(|&byte| byte == b'(')?;
        let close = line.iter().rposition(|&byte| byte == b')')?;
        let rest = str::from_utf8(&line[close + 1..]).ok()?;
        let mut fields = [""; 53];
        fields[3..].iter_mut().zip(rest.split_ascii_whitespace()).for_each(|(slot, field)| *slot = field);
        // Numbered as in proc_pid_stat(5).
        let number = |index: usize| fields[index].parse::<u64>().ok();
        // gVisor and qemu-user print zeros for the addresses and the masks. Linux never has code at 0.
        let has_masks = number(26).is_some_and(|code_address| code_address != 0);
        let lacks_term = |mask| number(mask).is_some_and(|mask| mask & 1 << (libc::SIGTERM - 1) == 0);
        Some(Self {
            pid: numbers(&line[..open]).next()?,
            name: Text::from_bytes(line.get(open + 1..close)?),
            state: fields[3].bytes().next()?,
            parent: fields[4].parse().ok()?,
            session: fields[6].parse().ok()?,
            has_terminal: fields[7] != "0",
            is_kernel_thread: number(9)? & PF_KTHREAD != 0,
            cpu_ticks: number(14)?.saturating_add(number(15)?),
            threads: number(20)?,
            start_ticks: number(22)?,
            rss_pages: number(24).unwrap_or(0),
            mark: Mark::try_from(number(25)?).ok(),
            dies_of_term: has_masks && (32..=34).all(lacks_term),
            has_page_faults: number(10).is_some_and(|faults| faults > 0),
            arguments: number(48).unwrap_or(0) as usize..number(49).unwrap_or(0) as usize,
        })
    }

    pub fn cpu(&self) -> Duration {
        ticks(self.cpu_ticks)
    }

    pub fn age(&self) -> Duration {
        let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        Duration::try_from(uptime).unwrap_or_default().saturating_sub(ticks(self.start_ticks))
    }

    pub fn rss_bytes(&self) -> u64 {
        self.rss_pages.saturating_mul(rustix::param::page_size() as u64)
    }

    /// Where the process's details are: a first thread that has exited no longer has them.
    pub(crate) fn directory(&self) -> String {
        let exited = self.state == b'Z' && self.is_alive();
        let other = exited.then(|| threads(self.pid).into_iter().find(|&thread| thread != self.pid)).flatten();
        other.map_or_else(|| format!("/proc/{}", self.pid), |thread| format!("/proc/{}/task/{thread}", self.pid))
    }
}

fn ticks(count: u64) -> Duration {
    Duration::from_millis(count.saturating_mul(1000) / rustix::param::clock_ticks_per_second())
}

/// Waits for the clock of `start_ticks` to move on, and gives its new value. Every process so far started before it.
pub fn next_tick() -> u64 {
    std::thread::sleep(ticks(1));
    let uptime = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).unwrap_or_default();
    uptime.as_millis() as u64 * rustix::param::clock_ticks_per_second() / 1000
}

/// A whole file, without the calls that `std::fs::read` spends on asking for a size that `/proc` does not know.
pub(crate) fn read(path: &str) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(2048);
    while super::fd::read_into(&file, &mut bytes)? > 0 {
        bytes.reserve(512);
    }
    Ok(bytes)
}

/// The value on the line of a `status` file that starts with `name`.
pub(crate) fn field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
    Some(str::from_utf8(value).ok()?.trim())
}

pub(crate) fn numbers(text: &[u8]) -> impl Iterator<Item = u32> {
    text.split(u8::is_ascii_whitespace).filter_map(|word| str::from_utf8(word).ok()?.parse().ok())
}

/// The entries of a directory whose names are numbers.
pub(crate) fn numbered(directory: &str) -> io::Result<Vec<u32>> {
    let directory = File::open(directory)?;
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = rustix::fs::RawDir::new(&directory, &mut buffer);
    let mut found = Vec::new();
    while let Some(entry) = entries.next() {
        found.extend(numbers(entry?.file_name().to_bytes()));
    }
    Ok(found)
}

fn threads(pid: Pid) -> Vec<Pid> {
    numbered(&format!("/proc/{pid}/task")).unwrap_or_default()
}

pub fn stat(pid: Pid) -> io::Result<Stat> {
    let stat = read_stat(&format!("/proc/{pid}/stat"))?;
    if !stat.arguments.is_empty() || pid != super::me::pid() {
        return Ok(stat);
    }
    // qemu-user makes up a process's own file, with a start time that no other process would agree on. It leaves the
    // thread's file alone, in which the addresses are the emulator's.
    Ok(Stat { arguments: 0..0, ..read_stat(&format!("/proc/{pid}/task/{pid}/stat"))? })
}

fn read_stat(path: &str) -> io::Result<Stat> {
    let mut line = [MaybeUninit::uninit(); 1280];
    let (line, _) = rustix::io::read(File::open(path)?, &mut line)?;
    // A process that is being reaped shows fields of -1.
    Stat::parse(line).ok_or_else(|| io::ErrorKind::NotFound.into())
}

pub fn pids() -> io::Result<Vec<Pid>> {
    numbered("/proc")
}

static IS_IMITATED: OnceLock<bool> = OnceLock::new();

/// Whether `/proc` is an imitation, as gVisor's and qemu-user's are.
pub(crate) fn is_imitated() -> bool {
    IS_IMITATED.get().copied().or_else(|| own_stat().ok().and(IS_IMITATED.get().copied())).unwrap_or(false)
}

pub(crate) fn own_stat() -> io::Result<Stat> {
    let own = stat(super::me::pid())?;
    // Linux tells a process both. An imitation that learns one of them is still known by the other.
    IS_IMITATED.get_or_init(|| own.arguments.is_empty() || !own.has_page_faults);
    Ok(own)
}

/// The processes in a `children` file. gVisor lists their threads too.
pub(crate) fn processes_in(list: &[u8]) -> Vec<Pid> {
    let is_thread = |pid: Pid| {
        // SAFETY: signal 0 only asks whether that process has a thread of the same number.
        let asked = super::check(unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, 0) });
        asked.is_err_and(|error| error.raw_os_error() == Some(libc::ESRCH))
    };
    let has_threads = !list.is_empty() && is_imitated();
    numbers(list).filter(|&pid| !(has_threads && is_thread(pid))).collect()
}

pub fn children(parent: &Stat) -> Vec<Pid> {
    let pid = parent.pid;
    let of_thread = |thread| processes_in(&read(&format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default());
    if parent.threads <= 1 { of_thread(pid) } else { threads(pid).into_iter().flat_map(of_thread).collect() }
}

/// The pid that was handed out last, where the kernel says.
pub fn newest_pid() -> Option<Pid> {
    numbers(&read("/proc/loadavg").ok()?).last().filter(|&pid| pid != 0)
}

/// May wait for the process's memory lock, so a keeper never calls it.
pub fn argv(process: &Stat) -> Vec<Text> {
    let bytes = read(&format!("{}/cmdline", process.directory())).unwrap_or_default();
    let Some(bytes) = bytes.strip_suffix(b"\0").or((!bytes.is_empty()).then_some(&bytes)) else { return Vec::new() };
    bytes.split(|&byte| byte == 0).map(Text::from_bytes).collect()
}

/// The real user id.
pub fn uid(pid: Pid) -> Option<u32> {
    numbers(field(&read(&format!("/proc/{pid}/status")).ok()?, "Uid:")?.as_bytes()).next()
}

pub fn cwd(process: &Stat) -> io::Result<Cwd> {
    let link = format!("{}/cwd", process.directory());
    let path = std::fs::read_link(&link)?;
    let inode = |path: &std::path::Path| std::fs::metadata(path).map(|found| (found.dev(), found.ino())).ok();
    let actual = inode(link.as_ref());
    if actual.is_some() && actual == inode(&path) {
        return Ok(Cwd { path, deleted: false, foreign: false });
    }
    // A directory can really be called "x (deleted)", which is why the inodes were compared first.
    let former = path.as_os_str().as_encoded_bytes().strip_suffix(b" (deleted)").map(Text::from_bytes);
    let Some(former) = former.map(|former| former.as_path().to_owned()) else {
        return Ok(Cwd { path, deleted: false, foreign: true });
    };
    let root = inode(format!("{}/root", process.directory()).as_ref());
    Ok(Cwd { path: former, deleted: true, foreign: root != inode("/".as_ref()) })
}

/// Where a process's working directory says that it is, without touching that file system.
pub fn cwd_text(process: &Stat) -> io::Result<PathBuf> {
    std::fs::read_link(format!("{}/cwd", process.directory()))
}

/// The inodes of the sockets that a process holds.
pub fn sockets(process: &Stat) -> io::Result<Vec<u64>> {
    let directory = format!("{}/fd", process.directory());
    let inode = |number| match std::fs::read_link(format!("{directory}/{number}")) {
        Ok(target) => target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok().map(Ok),
        // Root without CAP_SYS_PTRACE may list descriptors that it may not read.
        Err(error) => (error.kind() == io::ErrorKind::PermissionDenied).then_some(Err(error)),
    };
    super::user::read_as_owner(process.pid, || numbered(&directory)?.into_iter().filter_map(inode).collect())
}

/// Those that can be seen.
pub fn pipe_ends(process: &Stat) -> Vec<crate::procfs::PipeEnd> {
    let directory = format!("{}/fd", process.directory());
    let end = |number| {
        let link = format!("{directory}/{number}");
        let pipe = std::fs::read_link(&link).ok()?.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()?;
        // The link's own mode is that of the descriptor.
        Some(crate::procfs::PipeEnd {
            number,
            pipe,
            writes: std::fs::symlink_metadata(&link).ok()?.mode() & 0o200 != 0,
        })
    };
    numbered(&directory).unwrap_or_default().into_iter().filter_map(end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let line = b"7 (x) Z 1 \n(\xff) S 42 7 9 0 -1 4194304 0 0 0 0 3 4 0 0 20 0 2 0 555 0 10 18446744073709551615\n";
        let stat = Stat::parse(line).unwrap();
        assert_eq!(stat.name.as_bytes(), b"x) Z 1 \n(\xff");
        assert_eq!((stat.pid, stat.state, stat.parent, stat.session), (7, b'S', 42, 9));
        assert_eq!((stat.cpu_ticks, stat.threads, stat.start_ticks, stat.mark), (7, 2, 555, None));
    }

    #[test]
    fn masks_that_are_left_out_do_not_mean_that_term_kills() {
        let with_code_at = |address: u64| {
            let line = format!("7 (x) S 1 1 1 0 0 0 0 0 0 0 3 4 0 0 20 0 1 0 555 0 10 0 {address}{}", " 0".repeat(26));
            Stat::parse(line.as_bytes()).unwrap()
        };
        assert!(with_code_at(0x40_0000).dies_of_term);
        assert!(!with_code_at(0).dies_of_term);
    }

    #[test]
    fn a_cut_line_is_not_a_process() {
        for line in ["", "7 (x", "7 (x) S 42", ") 7 ("] {
            assert_eq!(Stat::parse(line.as_bytes()), None, "{line}");
        }
    }
}
