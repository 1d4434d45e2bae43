//! Which Unix sockets a connection to a path could reach.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use super::Network;
use crate::os::{facts, sock_diag};
use crate::procfs::{self, Stat};

/// The inodes of the sockets that listen at `path`, or under the abstract name `@NAME`, in our network namespace and in
/// those of `processes`.
pub fn unix_listeners(path: &Path, processes: &[Stat]) -> io::Result<Vec<u64>> {
    let is_abstract = path.as_os_str().as_bytes().starts_with(b"@");
    let file = match (!is_abstract).then(|| path.metadata()).transpose() {
        Ok(Some(file)) if !file.file_type().is_socket() => return Ok(Vec::new()),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        file => file?,
    };
    let exact = file.as_ref().and_then(|file| bound_to(path, file).ok());
    if let Some(found) = exact.as_ref().filter(|found| !found.is_empty()) {
        return Ok(found.clone());
    }
    // The kernel tells only the names for other namespaces, and for ours too where it has no sock_diag.
    let mut networks = vec![(Network::Ours, vec!["/proc/self".to_owned()])];
    for (network, process) in processes.iter().filter_map(|process| Some((Network::of(process).ok()?, process))) {
        match networks.iter_mut().find(|(known, _)| known.is_same(&network)) {
            Some((_, inhabitants)) => inhabitants.push(process.directory()),
            None => networks.push((network, vec![process.directory()])),
        }
    }
    let mut found = Vec::new();
    for (network, inhabitants) in networks.iter().skip(usize::from(exact.is_some())) {
        let table = match facts::read(&format!("{}/net/unix", inhabitants[0])) {
            Err(error) if procfs::is_gone(&error) && *network != Network::Ours => continue,
            table => table?,
        };
        let leads_here = |name: &Path| match &file {
            Some(file) => inhabitants.iter().any(|process| is_name_of(file, name, process)),
            None => name == path,
        };
        let listeners = table.split(|&byte| byte == b'\n').filter_map(from_table);
        let listeners = listeners.filter(|(_, name)| name.file_name() == path.file_name() && leads_here(name));
        found.extend(listeners.map(|(inode, _)| inode));
    }
    Ok(found)
}

/// By the file itself, so a socket that has been renamed is found, and one whose file has been replaced is not.
fn bound_to(path: &Path, file: &Metadata) -> io::Result<Vec<u64>> {
    let device = (rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()));
    // On btrfs and overlayfs, `stat` gives a device number of its own making.
    let is_namesake = |name: &[u8]| Path::new(OsStr::from_bytes(name)).file_name() == path.file_name();
    let mut all = sock_diag::unix_listeners()?;
    all.retain(|socket| socket.file == file.ino() as u32);
    let has_device = all.iter().any(|socket| socket.device == device);
    all.retain(|socket| if has_device { socket.device == device } else { is_namesake(&socket.name) });
    Ok(all.iter().map(|socket| socket.inode).collect())
}

/// Whether `name` leads to `file` for the process that has this directory in `/proc`.
fn is_name_of(file: &Metadata, name: &Path, process: &str) -> bool {
    let place = match name.strip_prefix("/") {
        Ok(below) => Path::new(process).join("root").join(below),
        Err(_) => Path::new(process).join("cwd").join(name),
    };
    place.metadata().is_ok_and(|found| (found.dev(), found.ino()) == (file.dev(), file.ino()))
}

/// The inode and the name in a line of `/proc/net/unix`, if that is a listener's.
fn from_table(line: &[u8]) -> Option<(u64, &Path)> {
    const LISTENS: &[u8] = b"00010000";
    let (mut fields, mut rest) = ([&line[..0]; 7], line);
    for field in &mut fields {
        let trimmed = rest.trim_ascii_start();
        (*field, rest) = trimmed.split_at(trimmed.iter().position(|&byte| byte == b' ')?);
    }
    let [_, _, _, LISTENS, _, _, inode] = fields else { return None };
    Some((str::from_utf8(inode).ok()?.parse().ok()?, Path::new(OsStr::from_bytes(&rest[1..]))))
}
