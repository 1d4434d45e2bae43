//! Proving that one of the processes that are being checked listens on a Unix socket. No connection is made.

use std::path::Path;

use tenure_os::ports;
use tenure_os::procfs::Stat;
use tenure_proto::Named;

use super::owner::{LOOKS, held_by, holder};
use super::{Doubt, Verdict, say};

pub(super) fn check(path: &Path, candidates: &mut dyn FnMut() -> Vec<Stat>) -> Verdict {
    let mut suspect = None;
    for _ in 0..LOOKS {
        let members = candidates();
        let listeners = match ports::unix_listeners(path, &members) {
            Ok(listeners) if listeners.is_empty() => return Verdict::NotListening,
            Ok(listeners) => listeners,
            Err(error) => return Verdict::Unknown(Doubt::Unreadable(say("cannot look at the socket", &error))),
        };
        let held = held_by(&members);
        let Some(&foreign) = listeners.iter().find(|inode| !held.inodes.contains(inode)) else {
            return Verdict::Passed { port: None, status: None };
        };
        // A member that was born, or closed its socket, during a look seems a stranger once.
        let was_suspect = suspect.replace(foreign) == Some(foreign);
        let is_candidate = |holder: &Stat| candidates().iter().any(|one| one.identity() == holder.identity());
        let holder = holder(foreign);
        match (holder.clone().filter(is_candidate), held.blind_spot) {
            (None, Some(why)) if was_suspect && holder.is_none() => return Verdict::Unknown(Doubt::Unreadable(why)),
            (None, _) if was_suspect => {
                let holder = holder.map(|stat| Named { pid: stat.pid, name: stat.name });
                return Verdict::WrongOwner { port: None, holder };
            }
            // A process that is exiting has dropped its descriptors a moment before its sockets close.
            _ if holder.is_none() => std::thread::sleep(super::owner::EXIT_TIME),
            _ => {}
        }
    }
    Verdict::Unknown(Doubt::Churn)
}
