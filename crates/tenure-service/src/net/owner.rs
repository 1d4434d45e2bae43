//! Proving that a TCP listener is held by one of the processes that are being checked.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use tenure_os::ports::{self, Listener, Network};
use tenure_os::procfs::{self, Stat};
use tenure_proto::Named;

use super::route::{Aim, Route};
use super::{Doubt, Verdict, say};

pub(super) const LOOKS: usize = 4;
pub(super) const EXIT_TIME: Duration = Duration::from_millis(50);

pub(super) struct Proof {
    pub network: Network,
    pub destination: SocketAddr,
    pub spare: Option<SocketAddr>,
    inodes: Vec<u64>,
}

impl Proof {
    /// Workers that each have a listener may come and go, as long as one stayed.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.inodes.iter().any(|inode| earlier.inodes.contains(inode))
    }
}

/// The sockets that the candidates hold.
#[derive(Default)]
pub(super) struct Held {
    pub inodes: BTreeSet<u64>,
    /// Why there may be more.
    pub blind_spot: Option<String>,
}

enum Look {
    Ours(Proof),
    Foreign(Listener, Held),
    Nowhere,
    /// The process through which a namespace was read has gone.
    Spoiled,
}

pub(super) fn prove(aim: Aim, candidates: &mut dyn FnMut() -> Vec<Stat>) -> Result<Proof, Verdict> {
    let mut suspect = None;
    for _ in 0..LOOKS {
        let (listener, held) = match look(aim, &candidates()).map_err(Verdict::Unknown)? {
            Look::Ours(proof) => return Ok(proof),
            Look::Nowhere => return Err(Verdict::NotListening),
            Look::Spoiled => continue,
            Look::Foreign(listener, held) => (listener, held),
        };
        // A member that was born, or closed its socket, during a look seems a stranger once.
        if suspect.replace(listener) != Some(listener) {
            continue;
        }
        let port = Some(listener.address.port());
        let holder = holder(listener.inode);
        let is_candidate = |holder: &Stat| candidates().iter().any(|one| one.identity() == holder.identity());
        if holder.as_ref().is_some_and(is_candidate) {
            continue;
        }
        return Err(match (holder, held.blind_spot) {
            (None, Some(why)) => Verdict::Unknown(Doubt::Unreadable(why)),
            // A process that is exiting has dropped its descriptors a moment before its sockets close.
            (None, None) if !outlasts_an_exit(aim, listener, candidates) => continue,
            (holder, _) => {
                Verdict::WrongOwner { port, holder: holder.map(|stat| Named { pid: stat.pid, name: stat.name }) }
            }
        });
    }
    Err(Verdict::Unknown(Doubt::Churn))
}

fn outlasts_an_exit(aim: Aim, listener: Listener, candidates: &mut dyn FnMut() -> Vec<Stat>) -> bool {
    std::thread::sleep(EXIT_TIME);
    matches!(look(aim, &candidates()), Ok(Look::Foreign(again, _)) if again == listener)
}

fn look(aim: Aim, candidates: &[Stat]) -> Result<Look, Doubt> {
    let mut networks: Vec<Network> = Vec::new();
    let mut unplaced = Vec::new();
    for candidate in candidates {
        match Network::of(candidate) {
            Ok(network) if !networks.iter().any(|known| known.is_same(&network)) => networks.push(network),
            Err(error) if !procfs::is_gone(&error) => unplaced.push((candidate, error)),
            _ => {}
        }
    }
    // A candidate in another namespace may have been handed a socket from ours, where strangers are not in its way.
    let inhabited = networks.len().max(1);
    if !networks.contains(&Network::Ours) {
        networks.push(Network::Ours);
    }
    let (mut held, mut foreign, mut seen) = (None, None, BTreeSet::new());
    for (index, network) in networks.into_iter().enumerate() {
        let mut listeners = match network.listeners() {
            Ok(listeners) => listeners,
            Err(error) if procfs::is_gone(&error) && network != Network::Ours => return Ok(Look::Spoiled),
            Err(error) => return Err(Doubt::Unreadable(say("cannot read the table of listeners", &error))),
        };
        listeners.retain(|listener| aim.covers(listener));
        if listeners.is_empty() {
            continue;
        }
        listeners.sort();
        seen.extend(listeners.iter().map(|listener| listener.inode));
        let held = held.get_or_insert_with(|| held_by(candidates));
        match aim.route(&listeners, |listener| held.inodes.contains(&listener.inode)) {
            Route::Ours { destination, spare, inodes } => {
                return Ok(Look::Ours(Proof { network, destination, spare, inodes }));
            }
            Route::Foreign(listener) if index < inhabited => foreign = foreign.or(Some(listener)),
            Route::Foreign(_) | Route::Nowhere => {}
        }
    }
    // Anyone may read a process's table of listeners, even if not which namespace that is of.
    for (candidate, error) in unplaced {
        let is_unseen = |listener: &Listener| aim.covers(listener) && !seen.contains(&listener.inode);
        if ports::listeners(candidate.pid).is_ok_and(|listeners| listeners.iter().any(is_unseen)) {
            let what = format!("cannot read the sockets of {} (pid {})", candidate.name, candidate.pid);
            return Err(Doubt::Unreadable(say(&what, &error)));
        }
    }
    if let Some(listener) = foreign {
        return Ok(Look::Foreign(listener, held.unwrap_or_default()));
    }
    // With no port to go by, any listener may be that of a candidate that cannot be read.
    let blind_spot = held.and_then(|held| held.blind_spot).filter(|_| matches!(aim, Aim::Port(None)));
    blind_spot.map_or(Ok(Look::Nowhere), |why| Err(Doubt::Unreadable(why)))
}

pub(super) fn held_by(candidates: &[Stat]) -> Held {
    let mut held = Held::default();
    for candidate in candidates {
        let sockets = procfs::sockets(candidate);
        // Afterwards, so that the sockets were not those of a later process with the same pid.
        let is_same =
            procfs::stat(candidate.pid).is_ok_and(|now| now.identity() == candidate.identity() && now.is_alive());
        match sockets {
            Ok(sockets) if is_same => held.inodes.extend(sockets),
            Err(error) if candidate.is_hidden() || (is_same && !procfs::is_gone(&error)) => {
                let what = format!("cannot read the sockets of {} (pid {})", candidate.name, candidate.pid);
                held.blind_spot = Some(say(&what, &error));
            }
            _ => {}
        }
    }
    held
}

/// The process with the lowest pid that can be seen to hold a socket.
pub(super) fn holder(inode: u64) -> Option<Stat> {
    let holds = |stat: &Stat| procfs::sockets(stat).is_ok_and(|sockets| sockets.contains(&inode));
    procfs::scan().ok()?.into_values().find(holds)
}
