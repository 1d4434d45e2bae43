//! Running a command as another user.
//!
//! Names are looked up in `/etc/passwd` and `/etc/group`, as a container runtime does: a static binary has no NSS.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};

use rustix::thread::CapabilitySet;
use syscalls::{Errno, Sysno, syscall};
use tenure_proto::{Code, Context, Error, Pid, Result, Text};

use crate::Stdio;

/// Lets a member that has changed user open `/dev/stdout` and the like. Only for pipes that tenure made, which no other
/// process can reach by name.
pub fn share_pipes(stdio: &Stdio) {
    for pipe in stdio.files.iter().flatten().filter(|file| file.metadata().is_ok_and(|it| it.file_type().is_fifo())) {
        let _ = pipe.set_permissions(Permissions::from_mode(0o666));
    }
}

fn has(capabilities: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(capabilities))
}

/// Reads from a process's `/proc` directory. In Docker root may not trace others, and so must read as their user.
pub(crate) fn read_as_owner<T>(pid: Pid, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    use rustix::process::{dumpable_behavior, parent_process_death_signal, set_dumpable_behavior};
    let first = read();
    let is_denied = first.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    if !is_denied || !has(CapabilitySet::SETUID | CapabilitySet::SETGID) {
        return first;
    }
    let owner = std::fs::metadata(format!("/proc/{pid}"))?;
    // The kernel resets these two at any change of id.
    let (dumpable, death_signal) = (dumpable_behavior()?, parent_process_death_signal()?);
    // SAFETY: these change only how this thread's access to files is checked, and are undone.
    let second = unsafe {
        let (gid, uid) = (libc::setfsgid(owner.gid()), libc::setfsuid(owner.uid()));
        let second = read();
        libc::setfsuid(uid as u32);
        libc::setfsgid(gid as u32);
        second
    };
    let _ = (set_dumpable_behavior(dumpable), rustix::process::set_parent_process_death_signal(death_signal));
    second
}

#[derive(Debug)]
pub struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    name: Option<Text>,
    home: Text,
}

/// The lines of `/etc/passwd` or `/etc/group`, as fields. An image may have neither file.
fn table(path: &str) -> Result<Vec<Vec<Text>>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.context(Code::System, || format!("cannot read {path}"))?,
    };
    let fields = |line: &[u8]| line.split(|&byte| byte == b':').map(Text::from_bytes).collect::<Vec<_>>();
    Ok(text.split(|&byte| byte == b'\n').map(fields).filter(|fields| fields.len() >= 4).collect())
}

/// The largest number means "leave it as it is" to the kernel, and so would leave the command root.
fn id(digits: &[u8]) -> Option<u32> {
    str::from_utf8(digits).ok()?.parse().ok().filter(|&id| id != u32::MAX)
}

impl User {
    /// `text` is `NAME` or `UID`, perhaps with `:GROUP` or `:GID`. Fails unless this process has the right to it.
    pub fn find(text: &Text) -> Result<Self> {
        let refuse = |why: &str| Error::new(Code::BadUser, format!("--user {text}: {why}"));
        let mut parts = text.as_bytes().splitn(2, |&byte| byte == b':');
        let (user, group) = (parts.next().unwrap_or_default(), parts.next());
        let (users, groups) = (table("/etc/passwd")?, table("/etc/group")?);
        let is = |wanted: &[u8], line: &[Text]| match id(wanted) {
            None => line[0].as_bytes() == wanted,
            number => id(line[2].as_bytes()) == number,
        };
        let entry = users.iter().find(|line| is(user, line));
        let uid = id(entry.map_or(user, |entry| entry[2].as_bytes()));
        let uid = uid.ok_or_else(|| refuse("/etc/passwd has no such user"))?;
        let gid = match (group, entry) {
            (Some(group), _) => id(groups.iter().find(|line| is(group, line)).map_or(group, |line| line[2].as_bytes()))
                .ok_or_else(|| refuse("/etc/group has no such group"))?,
            (None, entry) => entry
                .and_then(|entry| id(entry[3].as_bytes()))
                .ok_or_else(|| refuse("/etc/passwd has no such user, so give its group too, as UID:GID"))?,
        };
        let name = entry.map(|entry| entry[0].clone());
        let lists_user = |line: &&Vec<Text>| {
            line[3]
                .as_bytes()
                .split(|&byte| byte == b',')
                .any(|one| name.as_ref().is_some_and(|it| it.as_bytes() == one))
        };
        let others = groups.iter().filter(lists_user).filter_map(|line| id(line[2].as_bytes()));
        let groups = [gid].into_iter().chain(others.filter(|&other| other != gid)).collect();
        let home = entry.and_then(|entry| entry.get(5)).filter(|home| !home.is_empty()).cloned();

        // Without KILL, the keeper could start members that it cannot end.
        let needed = CapabilitySet::SETUID | CapabilitySet::SETGID | CapabilitySet::KILL;
        if super::me::uid() != 0 {
            return Err(refuse("only root can run a command as another user"));
        } else if !has(needed) {
            return Err(refuse("this needs the capabilities CAP_SETUID, CAP_SETGID and CAP_KILL"));
        }
        Ok(Self { uid, gid, groups, name, home: home.unwrap_or_else(|| "/".into()) })
    }

    /// `K=V` to set, and `K` to remove.
    pub fn variables(&self) -> [Text; 3] {
        let set = |key: &str, value: Option<&Text>| {
            value
                .map_or_else(|| key.into(), |value| Text::from_bytes([key.as_bytes(), b"=", value.as_bytes()].concat()))
        };
        [set("HOME", Some(&self.home)), set("USER", self.name.as_ref()), set("LOGNAME", self.name.as_ref())]
    }

    /// Makes the user a terminal's owner. Its group and mode stay.
    pub fn give(&self, terminal: &File) -> io::Result<()> {
        std::os::unix::fs::fchown(terminal, Some(self.uid), None)
    }

    /// For good. Only raw system calls, so the leader may call it before `exec`.
    pub(crate) fn take_on(&self) -> Result<(), Errno> {
        // SAFETY: the pointer is to as many groups as are counted.
        unsafe {
            syscall!(Sysno::setgroups, self.groups.len(), self.groups.as_ptr())?;
            syscall!(Sysno::setresgid, self.gid, self.gid, self.gid)?;
            syscall!(Sysno::setresuid, self.uid, self.uid, self.uid)?;
        }
        Ok(())
    }
}
