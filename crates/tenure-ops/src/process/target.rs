//! Finding the process that a token names, and proving that it is the same one.

use std::io;

use tenure_os::procfs::{self, Stat};
use tenure_os::{Process, hides_processes, me};
use tenure_proto::process::Why;
use tenure_proto::record::Machine;
use tenure_proto::{Code, Context, Pid, Result, Token};

use super::Setback;

/// For the commands that deal in tokens.
pub(crate) fn token_machine() -> Result<Machine> {
    let here = machine()?;
    if !here.knows_boot() {
        let why =
            "cannot read /proc/sys/kernel/random/boot_id, without which a token could name a process of a later boot";
        return Err(tenure_proto::Error::new(Code::Unsupported, why));
    }
    Ok(here)
}

pub(super) fn machine() -> Result<Machine> {
    me::check_proc().and_then(|_| me::machine()).context(Code::Unsupported, || "cannot read /proc".to_owned())
}

/// A live process.
pub(crate) struct Target {
    /// `None` where there are no pidfds: then it can be looked at, and never signalled.
    pub process: Option<Process>,
    pub stat: Stat,
    inode: Option<u64>,
}

fn exited(pid: Pid) -> Setback {
    Setback::new(Why::Exited, format!("pid {pid} has exited"))
}

impl Target {
    /// Whichever process has the pid now.
    pub fn at(pid: Pid) -> Result<Self, Setback> {
        let unreadable = |error: io::Error| Setback::unreadable(&format!("pid {pid}"), &error);
        let process = match Process::pin(pid) {
            Ok(process) => Some(process),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => None,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(exited(pid)),
            Err(error) => return Err(unreadable(error)),
        };
        let may_be_hidden = || process.as_ref().map_or_else(hides_processes, |process| !process.has_exited());
        let stat = match process.as_ref().map_or_else(|| procfs::stat(pid), Process::stat) {
            Ok(stat) if stat.is_alive() => stat,
            Err(error) if !procfs::is_gone(&error) => return Err(unreadable(error)),
            Err(_) if hides_processes() && may_be_hidden() => {
                return Err(Setback::new(Why::Hidden, format!("/proc hides pid {pid} from this user")));
            }
            _ => return Err(exited(pid)),
        };
        let inode = process.as_ref().map(Process::inode).transpose().map_err(unreadable)?.flatten();
        Ok(Self { process, stat, inode })
    }

    /// The pid is pinned first and compared afterwards, so the process that passes is the one that is held.
    pub fn prove(token: &Token, here: &Machine) -> Result<Self, Setback> {
        let (there, pid) = (&token.machine, token.who.pid);
        if !there.shares_boot(here) {
            return Err(Setback::new(Why::OtherBoot, "the token is from another boot or another machine"));
        }
        let differ = |one: Option<u64>, other: Option<u64>| one.zip(other).is_some_and(|(one, other)| one != other);
        if !there.is_here(here) {
            return Err(Setback::new(Why::OtherPidNamespace, "the token is from another PID namespace"));
        }
        let target = Self::at(pid)?;
        if target.stat.identity() != token.who || differ(target.inode, token.inode) {
            return Err(Setback::new(Why::PidReused, format!("pid {pid} has exited, and another process has its pid")));
        }
        if token.inode.is_some() && target.inode.is_none() {
            return Err(Setback::new(
                Why::NoPidfd,
                "the token can be proved only with a pidfd, and there is none here (see `tenure doctor`)",
            ));
        }
        Ok(target)
    }

    pub fn token(&self, here: &Machine) -> Token {
        Token::new(self.stat.identity(), self.inode, here)
    }
}
