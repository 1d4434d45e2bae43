//! What a job's life is tied to: `--owner` and `--while-exists`.

use std::fs::File;
use std::io;
use std::time::Duration;

use tenure_os::{PathWatch, Poll, Process, Ready, fd, me, namespaces, now, procfs};
use tenure_proto::record::Owners;
use tenure_proto::{Cause, Code, Context, Error, Identity, Owner, Pid, Result, Spec};

use crate::sandbox::Sandbox;

const POLL_EVERY: Duration = Duration::from_millis(200);

enum Watched {
    Process(Process),
    /// A process, where there are no pidfds.
    Polled(Identity),
    Lease(File),
}

#[derive(Default)]
pub struct OwnerWatch {
    owners: Vec<Watched>,
    /// The owner that nobody named: it counts only while the front lives.
    caller: Option<Watched>,
    path: Option<PathWatch>,
}

impl Watched {
    fn to_process(pid: Pid) -> io::Result<Self> {
        match Process::pin(pid) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => match procfs::stat(pid) {
                Err(_) if tenure_os::hides_processes() => {
                    Err(io::Error::other("it is dead or /proc hides it, and there are no pidfds to watch it with"))
                }
                stat => Ok(Self::Polled(stat?.identity())),
            },
            pinned => pinned.map(Self::Process),
        }
    }

    /// `None` for a parent outside this PID namespace.
    fn to_parent() -> io::Result<Option<Self>> {
        let Some(parent) = me::parent() else { return Ok(None) };
        let watched = Self::to_process(parent);
        // If it is still our parent, its pid was not reused before we pinned it.
        if me::parent() == Some(parent) { watched.map(Some) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn new(owner: Owner) -> Result<Option<Self>> {
        let watched = match owner {
            Owner::None => Ok(None),
            Owner::Parent => Self::to_parent(),
            Owner::Pid(pid) => Self::to_process(pid).map(Some),
            Owner::Fd(1 | 2) => Err(io::Error::other("the command needs that descriptor for its output")),
            Owner::Fd(number) => fd::copy_inherited(number).and_then(|lease| match fd::is_pipe_or_socket(&lease) {
                true => Ok(Some(Self::Lease(lease))),
                false => Err(io::Error::other("it is not a pipe or a socket")),
            }),
        };
        let dead = || io::Error::other("no such process: the owner is dead");
        let checked = match watched {
            Ok(Some(watched @ Self::Lease(_))) if watched.is_lost_already() => {
                Err(io::Error::other("its other end is closed"))
            }
            Ok(Some(watched)) if owner != Owner::Parent && watched.is_lost_already() => Err(dead()),
            Err(error) if procfs::is_gone(&error) => Err(dead()),
            watched => watched,
        };
        checked.context(Code::BadOwner, || format!("cannot use --owner {owner}"))
    }

    fn watch(&self, poll: &mut Poll) {
        match self {
            Self::Process(process) if let Some(pidfd) = process.pidfd() => _ = poll.readable(pidfd),
            Self::Process(_) | Self::Polled(_) => _ = poll.until(now() + POLL_EVERY),
            // What is written to a lease is not ours to read.
            Self::Lease(lease) => _ = poll.closed(lease),
        }
    }

    fn is_lost(&self, ready: &Ready) -> bool {
        match self {
            Self::Process(process) => process.pidfd().map_or_else(|| process.has_exited(), |pidfd| ready.has(pidfd)),
            Self::Polled(who) => procfs::stat(who.pid)
                .map_or_else(|error| procfs::is_gone(&error), |stat| stat.identity() != *who || !stat.is_alive()),
            Self::Lease(lease) => ready.is_closed(lease),
        }
    }

    fn identity(&self) -> Option<Identity> {
        match self {
            Self::Process(process) => process.stat().ok().filter(|stat| !stat.is_hidden()).map(|stat| stat.identity()),
            Self::Polled(who) => Some(*who),
            Self::Lease(_) => None,
        }
    }

    fn is_lost_already(&self) -> bool {
        let mut poll = Poll::default();
        self.watch(&mut poll);
        self.is_lost(&poll.peek())
    }
}

/// A pid that was handed into a PID namespace may by chance name a stranger there, and a number does not say where it is
/// from. So inside one, only an ancestor counts; and nobody does in a sandbox that is newer than whoever made the call.
fn is_meant_for_here(pid: Pid) -> bool {
    namespaces::is_outermost()
        || (procfs::ancestors().iter().any(|ancestor| ancestor.pid == pid)
            && !matches!(Sandbox::around(), Some(Sandbox::ClaudeCode | Sandbox::Codex)))
}

/// Whether `--best-effort` has left out every owner that was named.
fn has_lost_owners(spec: &Spec, watched: &[Watched]) -> bool {
    spec.best_effort && watched.is_empty() && spec.owner.iter().any(|&owner| owner != Owner::None)
}

impl OwnerWatch {
    pub fn new(spec: &Spec, to_caller: bool) -> Result<Self> {
        // Only a parent that knows tenure hands it a lease, so its own pid is from this namespace.
        let has_lease = spec.owner.iter().any(|owner| matches!(owner, Owner::Fd(_)));
        let is_host = |pid| has_lease && me::parent() == Some(pid);
        let watched = |owner| match owner {
            // Pinned first, so that the process that passes is the one that is watched.
            Owner::Pid(pid) if spec.best_effort => {
                Ok(Watched::new(owner).ok().flatten().filter(|_| is_host(pid) || is_meant_for_here(pid)))
            }
            Owner::Parent if spec.best_effort => Ok(Watched::new(owner).ok().flatten()),
            _ => Watched::new(owner),
        };
        let owners: Vec<Watched> =
            spec.owner.iter().filter_map(|&owner| watched(owner).transpose()).collect::<Result<_>>()?;
        let has_default_owner = spec.owner.is_empty() || has_lost_owners(spec, &owners);
        let caller = if to_caller && has_default_owner { watched(Owner::Parent)? } else { None };
        let watch = |path: &tenure_proto::Text| {
            PathWatch::new(path.as_path()).context(Code::BadPath, || format!("cannot use --while-exists {path}"))
        };
        Ok(Self { owners, caller, path: spec.while_exists.as_ref().map(watch).transpose()? })
    }

    /// A background job has no default owner to fall back on, and would run for ever.
    pub fn check_for_background(&self, spec: &Spec) -> Result<()> {
        if has_lost_owners(spec, &self.owners) {
            let why = "cannot use --owner: it is dead or out of sight, and nothing else would end a background job";
            return Err(Error::new(Code::BadOwner, why));
        }
        Ok(())
    }

    /// Whether kept leftovers would stay for too long: the owner that was to end them is out of sight, or there is
    /// neither an owner nor a record for a stop to find.
    pub fn would_strand_leftovers(&self, spec: &Spec, has_record: bool) -> bool {
        has_lost_owners(spec, &self.owners) || (self.owners.is_empty() && !has_record)
    }

    /// For the record. `None` if nobody is watched.
    pub fn describe(&self) -> Option<Box<Owners>> {
        let owners = Owners {
            processes: self.owners.iter().filter_map(Watched::identity).collect(),
            caller: self.caller.as_ref().and_then(Watched::identity),
            has_lease: self.owners.iter().any(|watched| matches!(watched, Watched::Lease(_))),
        };
        (owners != Owners::default()).then(|| Box::new(owners))
    }

    pub fn forget_caller(&mut self) {
        self.caller = None;
    }

    pub fn watch(&self, poll: &mut Poll) {
        self.owners.iter().chain(&self.caller).for_each(|watched| watched.watch(poll));
        self.path.iter().for_each(|path| path.changes.watch(poll));
    }

    /// The first loss. Nothing is watched after it.
    pub fn take_loss(&mut self, ready: &Ready) -> Option<Cause> {
        let cause = if self.owners.iter().chain(&self.caller).any(|watched| watched.is_lost(ready)) {
            Cause::Owner
        } else {
            self.path.as_ref().filter(|path| path.changes.take(ready) && path.is_gone()).map(|_| Cause::Path)?
        };
        *self = Self::default();
        Some(cause)
    }
}
