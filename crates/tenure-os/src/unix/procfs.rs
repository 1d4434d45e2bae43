//! Other processes. Everything here goes by pid, so it is a hint until a pinned [`Process`](crate::Process) confirms
//! it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use tenure_proto::{Identity, Mark, Pid, Text};

use crate::os::facts;
pub use crate::os::facts::{argv, cwd, cwd_text, newest_pid, next_tick, pids, pipe_ends, sockets, stat, uid};

/// A process at one moment. Reading it never waits for the process.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Stat {
    pub pid: Pid,
    pub name: Text,
    pub state: u8,
    pub parent: Pid,
    pub session: Pid,
    /// A controlling terminal, which it loses when that is closed.
    pub has_terminal: bool,
    pub is_kernel_thread: bool,
    pub cpu_ticks: u64,
    pub threads: u64,
    /// With the pid, it tells the process from any other. On macOS it is the unique id, and no time.
    pub start_ticks: u64,
    pub rss_pages: u64,
    pub mark: Option<Mark>,
    /// TERM is known to be neither caught, ignored nor blocked.
    pub dies_of_term: bool,
    #[cfg(not(tracked))]
    pub(crate) arguments: std::ops::Range<usize>,
    #[cfg(not(tracked))]
    pub(crate) has_page_faults: bool,
}

impl Stat {
    /// For a process that `/proc` hides.
    pub fn hidden(pid: Pid, parent: Pid, session: Pid) -> Self {
        Self { pid, parent, session, name: "?".into(), state: b'?', threads: 1, ..Self::default() }
    }

    pub fn is_hidden(&self) -> bool {
        self.state == b'?'
    }

    pub fn identity(&self) -> Identity {
        Identity { pid: self.pid, start_ticks: self.start_ticks }
    }

    /// A process whose first thread has exited looks like a zombie, and is alive while it has others.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, b'Z' | b'X') || self.threads > 1
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }

    pub fn is_uninterruptible(&self) -> bool {
        self.state == b'D'
    }
}

/// Whether an error from this module means that the process is no longer there.
pub fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

pub type Table = BTreeMap<Pid, Stat>;

/// Every process that can be seen, but kernel threads. Fails rather than leave one out for lack of descriptors.
pub fn scan() -> io::Result<Table> {
    let mut all = BTreeMap::new();
    for pid in pids()? {
        match stat(pid) {
            Ok(stat) if !stat.is_kernel_thread => drop(all.insert(pid, stat)),
            Err(error) if !is_gone(&error) && error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => {}
        }
    }
    Ok(all)
}

/// A process, its parent, and so on, as far as a scan knows them.
pub fn lineage<'a>(process: &'a Stat, table: &'a Table) -> impl Iterator<Item = &'a Stat> {
    std::iter::successors(Some(process), |child| table.get(&child.parent)).take(table.len() + 1)
}

/// This process's parent, its parent, and so on.
pub fn ancestors() -> Vec<Stat> {
    let read = |pid| stat(pid).ok();
    // The bound is for a loop, which pids that are reused while we climb could make.
    std::iter::successors(super::me::parent().and_then(read), |child| read(child.parent)).take(1 << 16).collect()
}

/// Who is whose child.
pub enum Family {
    /// Ask the kernel each time.
    Live,
    /// One scan of all processes, on kernels that have no `children` files.
    Scanned(BTreeMap<Pid, Vec<Pid>>),
}

impl Family {
    /// The best that this kernel offers.
    pub fn new() -> io::Result<Self> {
        if super::children::are_listed() { Ok(Self::Live) } else { Ok(Self::of(scan()?.values())) }
    }

    pub fn of<'a>(processes: impl IntoIterator<Item = &'a Stat>) -> Self {
        let mut children = BTreeMap::<Pid, Vec<Pid>>::new();
        processes.into_iter().for_each(|stat| children.entry(stat.parent).or_default().push(stat.pid));
        Self::Scanned(children)
    }

    pub fn children(&self, parent: &Stat) -> Vec<Pid> {
        match self {
            Self::Scanned(children) => children.get(&parent.pid).cloned().unwrap_or_default(),
            Self::Live => facts::children(parent),
        }
    }

    /// The live descendants, each parent before its children.
    pub fn descendants(&self, root: &Stat) -> Vec<Stat> {
        let mut found = Vec::new();
        let mut seen = std::collections::BTreeSet::from([root.pid]);
        let below = |parent: &Stat| {
            let parent_pid = parent.pid;
            self.children(parent).into_iter().rev().map(move |child| (child, parent_pid))
        };
        let mut stack: Vec<_> = below(root).collect();
        while let Some((pid, parent)) = stack.pop() {
            let still_ours = |stat: &Stat| [parent, root.pid].contains(&stat.parent) && stat.is_alive();
            if let Some(stat) = stat(pid).ok().filter(still_ours).filter(|_| seen.insert(pid)) {
                stack.extend(below(&stat));
                found.push(stat);
            }
        }
        found
    }
}

/// A process's working directory.
pub struct Cwd {
    pub path: PathBuf,
    pub deleted: bool,
    /// The path leads to another directory here: the process has its own view of the file system.
    pub foreign: bool,
}

/// A descriptor of a process that is one end of a pipe.
pub struct PipeEnd {
    pub number: u32,
    /// The same for both ends.
    pub pipe: u64,
    pub writes: bool,
}
