//! Making a job's cgroup, and leaving its parent as it was.
//!
//! A cgroup that gives controllers to its children can hold no process. If tenure is alone in it, tenure moves to a
//! leaf beside the job's cgroup, and comes back when the job is over.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Access;
use tenure_proto::{Bounds, JobId, Pid};

use super::{Cgroup, me, procfs};
use crate::now;

const PATIENCE: Duration = Duration::from_secs(2);

fn name(job: &JobId) -> String {
    format!("tenure-{job}.job")
}

fn leaf(job: &JobId) -> String {
    format!("tenure-{job}.keeper")
}

fn is_a_jobs(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(|name| name.starts_with("tenure-") && name.ends_with(".job"))
}

/// Whether a process is a fork of the same process as this one, or descends from such a fork among `residents`.
fn is_kin(pid: Pid, residents: &[Pid]) -> bool {
    // Forks have their arguments at one address, and each `exec` draws another.
    let ours = procfs::stat(me::pid()).ok().map(|stat| stat.arguments).filter(|address| !address.is_empty());
    let Some(ours) = ours else { return pid == me::pid() };
    let resident = |pid| residents.contains(&pid).then(|| procfs::stat(pid).ok())?;
    let lineage = std::iter::successors(resident(pid), |child| resident(child.parent));
    lineage.take(residents.len()).any(|stat| stat.arguments == ours)
}

impl Cgroup {
    fn words(&self, file: &str) -> io::Result<Vec<String>> {
        Ok(fs::read_to_string(self.at(file))?.split_whitespace().map(str::to_owned).collect())
    }

    /// The controllers that the bounds need, and that this cgroup does not give to its children yet.
    fn lacking(&self, bounds: &Bounds) -> io::Result<Vec<&'static str>> {
        let enabled = self.words("cgroup.subtree_control")?;
        let wanted =
            [("memory", bounds.memory.is_some()), ("pids", bounds.pids.is_some()), ("cpu", bounds.cpus.is_some())];
        let is_lacking = |&(name, is_wanted): &(&str, bool)| is_wanted && !enabled.iter().any(|known| known == name);
        Ok(wanted.into_iter().filter(is_lacking).map(|(name, _)| name).collect())
    }

    /// Changes nothing. Fails if a cgroup with these bounds cannot be made in this one, and otherwise gives whether this
    /// process would have to move out of the way.
    pub fn check(&self, bounds: &Bounds) -> io::Result<bool> {
        rustix::fs::access(self.at(""), Access::WRITE_OK)?;
        // The command would never begin, and `start` would wait for that.
        if self.flag("frozen ").unwrap_or(false) {
            return Err(io::Error::other("it is frozen"));
        }
        if self.words("cgroup.type").is_ok_and(|kind| kind != ["domain"]) {
            return Err(io::Error::other("it is threaded, so no cgroup in it can take a process"));
        }
        // Such a job would be counted, frozen and killed with one that it is no part of.
        for above in self.path.ancestors().filter(|above| is_a_jobs(above)) {
            if !Self::open(above)?.holds(me::pid())? {
                return Err(io::Error::other("it belongs to another job"));
            }
        }
        let (lacking, available) = (self.lacking(bounds)?, self.words("cgroup.controllers")?);
        if let Some(missing) = lacking.iter().find(|&name| !available.iter().any(|known| known == name)) {
            return Err(io::Error::other(format!("it has no {missing} controller")));
        }
        // Only the root has no type, and only the root may have both processes and controllers.
        if lacking.is_empty() || !self.at("cgroup.type").exists() {
            return Ok(false);
        }
        match self.direct_pids()?[..] {
            [] => Ok(false),
            [only] if only == me::pid() => Ok(true),
            _ => Err(io::Error::other("it holds other processes, so it cannot pass controllers on")),
        }
    }

    /// Keeps one tenure from switching off the controllers that another has just found on.
    fn turn(&self) -> io::Result<File> {
        let (directory, deadline) = (File::open(self.at(""))?, now() + PATIENCE);
        loop {
            match directory.try_lock() {
                Err(TryLockError::WouldBlock) if now() < deadline => std::thread::sleep(Duration::from_millis(1)),
                Err(TryLockError::WouldBlock) => return Err(io::Error::other("another process keeps it locked")),
                locked => return locked.map(|()| directory).map_err(io::Error::from),
            }
        }
    }

    /// Makes a job's cgroup in this one. After a failure, nothing is left of it.
    pub fn make(&self, job: &JobId, bounds: Bounds) -> io::Result<Self> {
        let turn = (bounds != Bounds::default()).then(|| self.turn()).transpose()?;
        let must_move = self.check(&bounds)?;
        fs::create_dir(self.at(name(job)))?;
        let furnish = || {
            let mut made = Self { bounds, ..self.child(job)? };
            if !made.at("cgroup.kill").exists() {
                return Err(io::Error::other("this kernel cannot kill a cgroup, which takes Linux 5.14"));
            }
            if must_move {
                fs::create_dir(self.at(leaf(job)))?;
                self.write(&format!("{}/cgroup.procs", leaf(job)), "0")?;
            }
            self.switch('+', &self.lacking(&bounds)?)?;
            made.impose().map(|()| made)
        };
        let made = furnish();
        drop(turn);
        made.inspect_err(|_| self.unmake(job, true))
    }

    /// Whatever cgroup in this one has the job's name now.
    pub fn child(&self, job: &JobId) -> io::Result<Self> {
        Self::open(&self.at(name(job)))
    }

    pub(super) fn remove_below(&self) {
        self.below().iter().rev().for_each(|directory| drop(fs::remove_dir(directory)));
    }

    fn switch(&self, sign: char, controllers: &[impl Display]) -> io::Result<()> {
        let changes: String = controllers.iter().map(|name| format!("{sign}{name} ")).collect();
        if changes.is_empty() { Ok(()) } else { self.write("cgroup.subtree_control", &changes) }
    }

    pub(super) fn disable_controllers(&self) -> io::Result<()> {
        self.switch('-', &self.words("cgroup.subtree_control")?)
    }

    /// Removes what [`make`](Self::make) made, as far as it is empty. `is_ours` means that this process is the maker or
    /// a fork of it.
    pub fn unmake(&self, job: &JobId, is_ours: bool) {
        if let Ok(made) = self.child(job)
            && made.await_empty(now() + if is_ours { PATIENCE / 2 } else { Duration::ZERO })
        {
            made.remove_below();
            let _ = fs::remove_dir(self.at(name(job)));
        }
        let Ok(refuge) = Self::open(&self.at(leaf(job))) else { return };
        let Ok(_turn) = self.turn() else { return };
        let is_needed =
            fs::read_dir(self.at("")).map_or(true, |entries| entries.flatten().any(|entry| is_a_jobs(&entry.path())));
        let is_restored = !is_needed && (is_ours || refuge.is_empty()) && self.disable_controllers().is_ok();
        if is_restored && is_ours {
            // Ours go back to where the process that moved was. Others may have joined them, as `runc exec` does.
            let residents = refuge.direct_pids().unwrap_or_default();
            for &pid in residents.iter().filter(|&&pid| is_kin(pid, &residents)) {
                if refuge.holds(pid).unwrap_or(false) {
                    let _ = self.write("cgroup.procs", &pid.to_string());
                }
            }
            refuge.await_empty(now() + PATIENCE / 2);
        }
        if refuge.is_empty() {
            refuge.remove_below();
            let _ = fs::remove_dir(self.at(leaf(job)));
        }
    }
}
