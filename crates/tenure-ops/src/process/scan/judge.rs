//! Whether one process matches the selectors.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use tenure_keeper::role;
use tenure_os::procfs::{self, Stat};
use tenure_proto::process::Why;
use tenure_proto::{Pid, Text};

use super::super::Setback;
use super::super::view::View;

/// The selectors, resolved.
#[derive(Debug, Default)]
pub struct Query {
    pub pid: Option<Pid>,
    pub port: Option<u16>,
    pub argv_contains: Option<Text>,
    /// Whole paths, and bare names. Any one will do.
    pub exe: Vec<PathBuf>,
    pub uid: Option<u32>,
    pub parent: Option<Pid>,
    /// These never match.
    pub exempt: BTreeSet<Pid>,
    pub skips_tenure: bool,
    /// `/proc` refuses to show other users' processes, which the caller allows for.
    pub expects_refusals: bool,
}

#[derive(Debug, Clone)]
pub struct Match {
    pub stat: Stat,
    pub inode: Option<u64>,
    pub uid: u32,
    pub argv: Vec<Text>,
}

impl Match {
    pub fn is(&self, other: &Self) -> bool {
        (self.stat.identity(), self.inode) == (other.stat.identity(), other.inode)
    }
}

/// Anything but a match.
#[derive(Debug)]
pub enum Miss {
    RuledOut,
    /// It exited before it could be judged, and may have left a child.
    Gone,
    Doubt(Setback),
}

pub struct Judge<'a, V> {
    pub view: &'a V,
    pub query: &'a Query,
    /// The inodes of the port's listeners.
    pub listeners: Vec<u64>,
    /// Those of them that some process was seen to hold, whether or not it matches.
    pub held: BTreeSet<u64>,
    /// A process that may hold one too: its sockets cannot be read, and no other selector rules it out.
    pub unread: Option<Setback>,
}

fn failed(what: &str, pid: Pid, error: &io::Error) -> Miss {
    if procfs::is_gone(error) { Miss::Gone } else { Miss::Doubt(Setback::unreadable(&format!("{what} {pid}"), error)) }
}

fn require(holds: bool) -> Result<(), Miss> {
    if holds { Ok(()) } else { Err(Miss::RuledOut) }
}

/// Without the NULs at the end, of which a rewritten title leaves many.
fn trimmed(command_line: &[u8]) -> &[u8] {
    &command_line[..command_line.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Whether what follows is the pattern of a search, as in the `sh -c` or `timeout` around another `replace`.
fn announces_a_pattern(before: &[u8]) -> bool {
    let end = before.iter().rposition(|byte| !b"\0 ='\"\\".contains(byte)).map_or(0, |last| last + 1);
    before[..end].ends_with(b"--argv-contains")
}

/// `None` if there is no command line to look in.
fn contains(command_line: &[u8], text: &Text) -> Option<bool> {
    let same = |(&found, &wanted): (&u8, &u8)| found == wanted || (found, wanted) == (0, b' ');
    let is_it = |window: &[u8]| window.iter().zip(text.as_bytes()).all(same);
    let line = Some(trimmed(command_line)).filter(|line| !line.is_empty())?;
    let mut windows = line.windows(text.as_bytes().len()).enumerate();
    Some(windows.any(|(at, window)| is_it(window) && !announces_a_pattern(&line[..at])))
}

impl<V: View> Judge<'_, V> {
    /// A match is read twice through one directory, and its pidfd is opened in between.
    pub fn judge(&mut self, pid: Pid) -> Result<Match, Miss> {
        let (view, query) = (self.view, self.query);
        // A port's holders are wanted even if they do not match.
        let is_quick = query.port.is_none();
        require(!is_quick || query.pid.is_none_or(|wanted| wanted == pid))?;
        let entry = view.open(pid).map_err(|error| self.shut(pid, &error))?;
        if is_quick && let Some(text) = &query.argv_contains {
            require(view.command_line(&entry, None).ok().and_then(|line| contains(&line, text)) != Some(false))?;
        }
        let first = self.read(&entry, pid)?;
        let inode = view.pidfd_inode(pid).map_err(|error| failed("the pidfd of pid", pid, &error))?;
        match self.read(&entry, pid) {
            Ok(second) if second.stat.identity() == first.stat.identity() => Ok(Match { inode, ..second }),
            Ok(_) | Err(Miss::RuledOut) => {
                Err(Miss::Doubt(Setback::new(Why::Churn, format!("pid {pid} keeps changing"))))
            }
            Err(miss) => Err(miss),
        }
    }

    /// Not even its `stat` can be read.
    fn shut(&self, pid: Pid, error: &io::Error) -> Miss {
        let is_expected = self.query.expects_refusals || self.query.port.is_some();
        if is_expected && error.kind() == io::ErrorKind::PermissionDenied {
            Miss::RuledOut
        } else {
            failed("pid", pid, error)
        }
    }

    fn read(&mut self, entry: &V::Entry, pid: Pid) -> Result<Match, Miss> {
        let (view, query) = (self.view, self.query);
        let stat = view.stat(entry).map_err(|error| self.shut(pid, &error))?;
        require(!stat.is_kernel_thread)?;
        if !stat.is_alive() {
            return Err(Miss::Gone);
        }
        let mut refusal = None;
        match query.port.map(|_| view.sockets(entry, &stat)) {
            Some(Ok(mut sockets)) => {
                sockets.retain(|inode| self.listeners.contains(inode));
                require(!sockets.is_empty())?;
                self.held.extend(sockets);
            }
            Some(Err(error)) if procfs::is_gone(&error) => return Err(Miss::Gone),
            Some(Err(error)) => refusal = Some(error),
            None => {}
        }
        require(query.pid.is_none_or(|wanted| wanted == pid) && query.parent.is_none_or(|pid| pid == stat.parent))?;
        require(!(query.exempt.contains(&pid) || (query.skips_tenure && role::is_tenure(&stat.name))))?;

        // What cannot be read counts only if nothing else rules the process out. If it is exiting, a retry will tell.
        let who = || format!("{} (pid {pid})", stat.name);
        let unreadable =
            |what: &str, error: io::Error| Setback::unreadable(&format!("the {what} of {}", who()), &error);
        let mut doubt = Ok(());
        if !query.exe.is_empty() {
            let fits = |exe: PathBuf| query.exe.iter().any(|one| *one == exe || exe.file_name() == Some(one.as_ref()));
            match view.exe(entry, &stat) {
                Ok(exe) => require(fits(exe))?,
                Err(error) => doubt = Err(unreadable("program", error)),
            }
        }
        let uid = view.uid(entry).map_err(|error| unreadable("user", error));
        require(uid.as_ref().ok().zip(query.uid).is_none_or(|(&uid, wanted)| uid == wanted))?;
        let line = view.command_line(entry, Some(&stat)).map_err(|error| unreadable("arguments", error));
        if let Some(text) = &query.argv_contains {
            match line.as_ref().map(|line| contains(line, text)) {
                Ok(Some(holds)) => require(holds)?,
                Ok(None) => doubt = Err(Setback::new(Why::EmptyArgv, format!("{} has no command line", who()))),
                Err(setback) => doubt = Err(setback.clone()),
            }
        }
        if let Some(error) = refusal {
            // It does not spoil `found`, or a port could never be found by a user other than root.
            self.unread = Some(unreadable("sockets", error));
            return Err(Miss::RuledOut);
        }
        let uid = doubt.and(uid).map_err(Miss::Doubt)?;
        let line = line.unwrap_or_default();
        let arguments = line.split_inclusive(|&byte| byte == 0).map(|argument| Text::from_bytes(trimmed(argument)));
        Ok(Match { argv: arguments.collect(), stat, inode: None, uid })
    }
}
