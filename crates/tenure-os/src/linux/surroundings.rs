//! What a process inherited, and who may be using it.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{self, FileType, Mode, OFlags};

use super::facts::read;
use super::moved_environment;
use super::sock_diag::{self, Connected};
use crate::procfs::Stat;
pub use crate::shared::{Environment, Ties, Unit};

/// Those that it was started with or, if its title has replaced them, the copy that it made first.
pub fn environment(process: &Stat) -> io::Result<Environment> {
    let bytes = read(&format!("{}/environ", process.directory()))?;
    let (is_empty, first) = (bytes.is_empty(), Environment::new(bytes));
    if first.is_whole() || is_empty {
        return Ok(first);
    }
    Ok(moved_environment::read(process).map_or(first, Environment::new))
}

pub fn unit(process: &Stat, _: &Environment) -> Unit {
    static OF_INIT: OnceLock<Option<String>> = OnceLock::new();
    let cgroup = |pid| systemd_cgroup(&String::from_utf8_lossy(&read(&format!("/proc/{pid}/cgroup")).ok()?));
    // A container is all in one cgroup, whatever the host calls that.
    let own = cgroup(process.pid).filter(|own| Some(own) != OF_INIT.get_or_init(|| cgroup(1)).as_ref());
    own.map_or(Unit::None, |path| unit_at(&path))
}

fn systemd_cgroup(listing: &str) -> Option<String> {
    let hierarchy = |name| listing.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(name));
    hierarchy("name=systemd:").filter(|path| *path != "/").or_else(|| hierarchy(":")).map(str::to_owned)
}

fn unit_at(path: &str) -> Unit {
    // OpenRC has one for each service.
    let is_unit = |part: &&str| part.ends_with(".service") || part.ends_with(".scope") || part.starts_with("openrc.");
    match path.rsplit('/').find(is_unit) {
        None => Unit::None,
        // `systemd-run --scope`
        Some(name) if name.starts_with("run-") => Unit::Service,
        Some(name) if name.ends_with(".scope") => Unit::None,
        Some(name) if name.starts_with("app-") || name.contains("-terminal-") || name.starts_with("code-server") => {
            Unit::Shared
        }
        Some(_) => Unit::Service,
    }
}

pub fn is_in_other_pid_namespace(process: &Stat) -> bool {
    static OWN: OnceLock<Option<PathBuf>> = OnceLock::new();
    differs(process, "pid", &OWN)
}

/// False for one that we may not inspect.
pub fn has_other_mounts(process: &Stat) -> bool {
    static OWN: OnceLock<Option<PathBuf>> = OnceLock::new();
    differs(process, "mnt", &OWN)
}

fn differs(process: &Stat, kind: &str, own: &OnceLock<Option<PathBuf>>) -> bool {
    let of = |directory: &str| std::fs::read_link(format!("{directory}/ns/{kind}")).ok();
    of(&process.directory()).is_some_and(|theirs| Some(&theirs) != own.get_or_init(|| of("/proc/self")).as_ref())
}

/// The machine's Unix connections, which are read when they are first needed.
#[derive(Default)]
pub struct Peers(OnceCell<Connections>);

struct Connections {
    all: BTreeMap<u64, Connected>,
    to_display: BTreeSet<u64>,
}

impl Peers {
    fn connections(&self) -> &Connections {
        self.0.get_or_init(|| {
            let all = sock_diag::unix_connections().unwrap_or_default();
            let to_display = all.values().filter(|end| is_display(&end.name)).map(|end| end.peer).collect();
            Connections { all, to_display }
        })
    }

    /// `sockets` are those that the process holds.
    pub fn ties(&self, process: &Stat, sockets: &[u64]) -> Ties {
        let link = |number| format!("{}/fd/{number}", process.directory());
        let streams = [0, 1, 2].map(|number| std::fs::read_link(link(number)).unwrap_or_default());
        let [input, output, _] = streams.each_ref().map(|target| target.to_str().unwrap_or_default());
        let is_channel = |target: &str| target.starts_with("pipe:[") || target.starts_with("socket:[");
        let has_client = || match input.strip_prefix("socket:[") {
            Some(inode) => Some(self.connections().all.get(&inode.strip_suffix(']')?.parse().ok()?)?.peer != 0),
            None => has_writer(&link(0)),
        };
        Ties {
            has_terminal: streams.iter().any(|target| is_open_terminal(target)),
            has_window: sockets.iter().any(|socket| self.connections().to_display.contains(socket)),
            has_client: (is_channel(input) && is_channel(output)).then(has_client).flatten(),
            output: Some(streams[1].clone()).filter(|target| target.is_absolute()),
        }
    }
}

fn is_display(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name);
    name.contains("/.X11-unix/X") || name.contains("/wayland-")
}

/// One that has been closed ends in " (deleted)".
fn is_open_terminal(target: &Path) -> bool {
    let number = target.to_str().and_then(|path| path.strip_prefix("/dev/pts/").or(path.strip_prefix("/dev/tty")));
    number.is_some_and(|number| !number.contains(' '))
}

/// Joins the pipe's readers for a moment, and reads nothing.
fn has_writer(link: &str) -> Option<bool> {
    // By way of a handle that opens nothing, in case the descriptor has become a device since it was looked at.
    let handle = fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    (FileType::from_raw_mode(fs::fstat(&handle).ok()?.st_mode) == FileType::Fifo).then_some(())?;
    let own_link = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&handle));
    let pipe = fs::open(own_link, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut polled = [PollFd::new(&pipe, PollFlags::IN)];
    rustix::event::poll(&mut polled, Some(&Timespec::default())).ok()?;
    Some(!polled[0].revents().contains(PollFlags::HUP))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_told_from_the_terminals_and_editors_that_start_things() {
        let user = "/user.slice/user-1000.slice/user@1000.service";
        for (path, expected) in [
            ("/".to_owned(), Unit::None),
            ("/user.slice/user-1000.slice/session-3.scope".to_owned(), Unit::None),
            (format!("{user}/app.slice/app-org.gnome.Terminal.slice/vte-spawn-1f.scope"), Unit::None),
            (format!("{user}/app.slice/app-code-4242.scope"), Unit::None),
            (format!("{user}/app.slice/app-org.kde.konsole@7a.service"), Unit::Shared),
            (format!("{user}/gnome-terminal-server.service"), Unit::Shared),
            (format!("{user}/app.slice/vite.service"), Unit::Service),
            (format!("{user}/app.slice/run-r12.scope"), Unit::Service),
            (format!("{user}/app.slice/db.service/payload"), Unit::Service),
            ("/system.slice/redis-server.service".to_owned(), Unit::Service),
            ("/openrc.redis".to_owned(), Unit::Service),
        ] {
            for listing in [format!("0::{path}\n"), format!("2:cpu:/\n1:name=systemd:{path}\n0::/\n")] {
                assert_eq!(unit_at(&systemd_cgroup(&listing).unwrap()), expected, "{listing}");
            }
        }
    }
}
