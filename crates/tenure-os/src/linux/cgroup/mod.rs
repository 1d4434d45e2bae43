//! Version 2 cgroups. This file has the operations on a job's cgroup. `parent` creates and removes it.

mod parent;

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_proto::{Bounds, Limit, Moment, Pid, Text, Usage};

use super::{Poll, Process, facts, me, procfs};

const MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];
const CPU_PERIOD_MICROS: u32 = 100_000;

/// A cgroup, held open. If it is removed, every call fails, and none reaches a later one with the same path.
pub struct Cgroup {
    directory: File,
    path: PathBuf,
    id: u64,
    /// Its path as `/proc` spells it.
    spelled: OnceCell<PathBuf>,
    bounds: Bounds,
    alarms: Vec<Alarm>,
}

/// A count of the times that a limit was reached.
struct Alarm {
    limit: Limit,
    file: File,
    key: &'static str,
    seen: u64,
}

fn number(text: &[u8], key: &str) -> Option<u64> {
    facts::field(text, key)?.parse().ok()
}

/// The cgroup that a process is in, as `/proc` spells it.
fn place_of(pid: Pid) -> io::Result<PathBuf> {
    let lines = facts::read(&format!("/proc/{pid}/cgroup"))?;
    let path = lines.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"));
    Ok(Text::from_bytes(path.ok_or(io::ErrorKind::Unsupported)?).as_path().to_owned())
}

impl Cgroup {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(&path)?;
        if rustix::fs::fstatfs(&directory)?.f_type as u32 != libc::CGROUP2_SUPER_MAGIC as u32 {
            return Err(io::Error::other("it is not a version 2 cgroup"));
        }
        let id = directory.metadata()?.ino();
        Ok(Self { directory, path, id, spelled: OnceCell::new(), bounds: Bounds::default(), alarms: Vec::new() })
    }

    /// The one that this process is in.
    pub fn own() -> io::Result<Self> {
        let place = place_of(me::pid()).unwrap_or_default();
        let parts: Vec<_> = place.iter().skip(1).collect();
        // A container may have only a part of the tree mounted. The right directory is the one that lists us.
        let tails = (0..=parts.len()).map(|skipped| parts[skipped..].iter().collect::<PathBuf>());
        let mut found = tails.flat_map(|tail| MOUNTS.map(|mount| Self::open(&Path::new(mount).join(&tail)))).flatten();
        let lists_us = |cgroup: &Self| cgroup.direct_pids().is_ok_and(|pids| pids.contains(&me::pid()));
        found.find(lists_us).ok_or_else(|| io::Error::other("no version 2 cgroup under /sys/fs/cgroup holds tenure"))
    }

    /// Tells this process's cgroup namespace from the others. 0 on a kernel that has none.
    pub fn namespace() -> u64 {
        fs::metadata("/proc/self/ns/cgroup").map_or(0, |found| found.ino())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A number that no other cgroup of this boot has.
    pub fn id(&self) -> u64 {
        self.id
    }

    fn at(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.directory.as_raw_fd())).join(name)
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.at(name))
    }

    fn write(&self, name: &str, value: &str) -> io::Result<()> {
        File::options().write(true).open(self.at(name))?.write_all(value.as_bytes())
    }

    fn direct_pids(&self) -> io::Result<Vec<Pid>> {
        Ok(facts::numbers(&self.read("cgroup.procs")?).collect())
    }

    /// The cgroups below this one, each before its own.
    fn below(&self) -> Vec<PathBuf> {
        let (mut found, mut unread) = (Vec::new(), vec![self.at("")]);
        while let Some(directory) = unread.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    found.push(entry.path());
                    unread.push(entry.path());
                }
            }
        }
        found
    }

    /// The processes in it and below it, as far as this PID namespace has numbers for them.
    fn pids(&self) -> Vec<Pid> {
        let lists = self.below().into_iter().chain([self.at("")]).flat_map(|one| fs::read(one.join("cgroup.procs")));
        lists.flat_map(|list| facts::numbers(&list).filter(|&pid| pid != 0).collect::<Vec<_>>()).collect()
    }

    /// Whether a process is in it or below it. Fails for one that has gone.
    pub fn holds(&self, pid: Pid) -> io::Result<bool> {
        let place = place_of(pid)?;
        if let Some(spelled) = self.spelled.get() {
            return Ok(place.starts_with(spelled) && !self.is_removed());
        }
        // A name proves nothing, so the first match is checked against the cgroup's own list.
        let namesake = place.ancestors().find(|above| above.file_name() == self.path.file_name());
        let Some(namesake) = namesake else { return Ok(false) };
        let (is_listed, has_stayed) = (self.pids().contains(&pid), place_of(pid)? == place);
        match (is_listed, has_stayed) {
            (true, true) => _ = self.spelled.set(namesake.to_owned()),
            // One that is exiting is no longer listed.
            _ if !procfs::stat(pid)?.is_alive() => return Err(io::ErrorKind::NotFound.into()),
            _ => {}
        }
        Ok(is_listed)
    }

    /// Moves a child of ours in.
    pub fn admit(&self, child: &Process) -> io::Result<()> {
        self.write("cgroup.procs", &child.pid().to_string())
    }

    fn flag(&self, key: &str) -> io::Result<bool> {
        Ok(number(&self.read("cgroup.events")?, key).ok_or(io::ErrorKind::InvalidData)? != 0)
    }

    /// The kernel's word that no process is in it or below it. Only an empty cgroup can have been removed.
    pub fn is_empty(&self) -> bool {
        self.flag("populated ").map_or_else(|_| self.is_removed(), |is_populated| !is_populated)
    }

    fn is_removed(&self) -> bool {
        let found = rustix::fs::statat(&self.directory, c"cgroup.procs", rustix::fs::AtFlags::empty());
        found.is_err_and(|errno| errno == rustix::io::Errno::NOENT)
    }

    /// Whether it is empty by the deadline.
    pub fn await_empty(&self, deadline: Moment) -> bool {
        while !self.is_empty() {
            if crate::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    fn check_we_are_outside(&self) -> io::Result<()> {
        if self.holds(me::pid())? { Err(io::Error::other("tenure itself has been moved into it")) } else { Ok(()) }
    }

    /// KILL for everyone in it and below it at once, whoever they belong to.
    pub fn kill(&self) -> io::Result<()> {
        self.check_we_are_outside()?;
        self.write("cgroup.kill", "1")?;
        // Dying takes CPU time too.
        let _ = self.write("cpu.max", "max");
        Ok(())
    }

    /// Gives whether everyone is frozen by now.
    pub fn freeze(&self) -> io::Result<bool> {
        self.check_we_are_outside()?;
        self.write("cgroup.freeze", "1")?;
        self.flag("frozen ")
    }

    pub fn thaw(&self) -> io::Result<()> {
        self.write("cgroup.freeze", "0")
    }

    /// What its processes have used, the living ones too.
    pub fn measure(&self, usage: &mut Usage) {
        let read = |name, key| number(&self.read(name).ok()?, key);
        // A member that has left the cgroup is in the usage that we were given.
        usage.cpu_ms = usage.cpu_ms.max(read("cpu.stat", "usage_usec ").unwrap_or(0) / 1000);
        usage.peak_memory_bytes = read("memory.peak", "");
    }

    fn impose(&mut self) -> io::Result<()> {
        self.alarms.clear();
        if let Some(size) = self.bounds.memory {
            self.write("memory.max", &size.0.to_string())?;
            // Otherwise the limit would only push the job out to swap.
            let has_swap = || fs::read_to_string("/proc/swaps").is_ok_and(|table| table.lines().count() > 1);
            if self.write("memory.swap.max", "0").is_err() && has_swap() {
                return Err(io::Error::other("swap is on, and this kernel cannot keep a cgroup out of it"));
            }
            self.add_alarm(Limit::Memory, "oom ")?;
        }
        if let Some(pids) = self.bounds.pids {
            self.write("pids.max", &pids.to_string())?;
            self.add_alarm(Limit::Pids, "max ")?;
        }
        if let Some(cpus) = self.bounds.cpus {
            self.write("cpu.max", &format!("{} {CPU_PERIOD_MICROS}", cpus.thousandths * (CPU_PERIOD_MICROS / 1000)))?;
        }
        self.take_breach();
        Ok(())
    }

    fn add_alarm(&mut self, limit: Limit, key: &'static str) -> io::Result<()> {
        // The other file also counts the limits of nested jobs, on a kernel that has both.
        let open = |suffix| File::open(self.at(format!("{limit}.events{suffix}")));
        let file = open(".local").or_else(|_| open(""))?;
        self.alarms.push(Alarm { limit, file, key, seen: 0 });
        Ok(())
    }

    /// Makes an empty cgroup as it was when new, whatever its members have done to it.
    pub fn renew(&mut self) -> io::Result<()> {
        self.remove_below();
        self.disable_controllers()?;
        self.thaw()?;
        self.impose()
    }

    /// Wakes when [`take_breach`](Self::take_breach) may have news.
    pub fn watch(&self, poll: &mut Poll) {
        // These files are always readable. They poll as an error from a change until the next read.
        self.alarms.iter().for_each(|alarm| _ = poll.broken(&alarm.file));
    }

    /// A limit that has been reached since the last call.
    pub fn take_breach(&mut self) -> Option<Limit> {
        let mut reached = Vec::new();
        self.alarms.retain_mut(|alarm| {
            let mut text = [0; 512];
            // The file of a controller that has been switched off would wake us for ever.
            let Ok(length) = alarm.file.read_at(&mut text, 0) else { return false };
            let count = number(&text[..length], alarm.key).unwrap_or(alarm.seen);
            reached.extend((std::mem::replace(&mut alarm.seen, count) < count).then_some(alarm.limit));
            true
        });
        // Before Linux 6.11, a fork that the limit of an outer cgroup refuses is counted here too.
        let peak = || number(&self.read("pids.peak").ok()?, "");
        reached
            .into_iter()
            .find(|&limit| limit != Limit::Pids || peak().is_none_or(|peak| self.bounds.pids <= Some(peak as u32)))
    }
}
