//! PID namespaces, as far as `/proc` shows them.

use std::io;
use std::path::Path;

use super::{entry, facts, procfs};

/// The kernel gives its first PID namespace this number, and no other.
const FIRST: u64 = 0xEFFF_FFFC;

/// From the link's text, `pid:[N]`. Linux gives the same number as its inode, but gVisor makes up a new inode each time.
pub(crate) fn own() -> io::Result<u64> {
    let link = std::fs::read_link("/proc/self/ns/pid")?;
    let number = link.to_str().and_then(|text| text.strip_prefix("pid:[")?.strip_suffix(']')?.parse().ok());
    number.ok_or_else(|| io::Error::other("/proc/self/ns/pid names no namespace"))
}

/// Whether this process is in the PID namespace that holds all others.
pub fn is_outermost() -> bool {
    own().is_ok_and(|number| number == FIRST)
}

/// Whether another boot id means another boot. gVisor has one for each mount of `/proc`.
pub fn share_boot_id() -> bool {
    !facts::is_imitated()
}

/// The start time of every live PID 1 of a namespace below this one. Fails rather than leave one out.
pub fn inner_inits() -> io::Result<Vec<u64>> {
    // Root too, which may lack the right to see past it.
    if entry::has_hidepid() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let start_of_init = |pid| {
        let status = facts::read(&format!("/proc/{pid}/status"))?;
        // Its pid here, and in each namespace down to its own.
        let pids = facts::field(&status, "NSpid:").ok_or(io::ErrorKind::Unsupported)?;
        if facts::numbers(pids.as_bytes()).skip(1).last() != Some(1) {
            return Ok(None);
        }
        // It becomes a zombie only when the rest of its namespace has gone.
        facts::stat(pid).map(|init| init.is_alive().then_some(init.start_ticks))
    };
    let mut found = Vec::new();
    for pid in facts::pids()?.into_iter().filter(|&pid| pid != 1) {
        match start_of_init(pid) {
            Ok(start) => found.extend(start),
            // A sandbox may have mounted something over the directory of one that lives.
            Err(error) if procfs::is_gone(&error) && !Path::new(&format!("/proc/{pid}")).exists() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}
