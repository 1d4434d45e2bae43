//! The copy of tenure that agents' settings name.
//!
//! If its shell prefix cannot be executed, an agent can run no command at all. The installed tenure may be moved or
//! removed, may be in npx's cache, or may be in a project where a sandboxed command can rewrite it. So the settings
//! name a copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tenure_os::{host, me, portable, procfs};
use tenure_proto::{Code, Context, Result, Text};

use crate::agents::Agent;
use crate::edit::Staged;
use crate::plan::variable;

/// The same for every user, so that a shared file can name it.
pub const DIRECTORY: &str = ".local/share/tenure";
pub const IN_HOME: &str = ".local/share/tenure/bin/tenure";
const SHELLS: &str = "/.local/share/tenure/shells";

pub fn is_copy(path: &str) -> bool {
    Path::new(path).ends_with(IN_HOME)
}

/// The directory of an agent's links to the copy.
pub fn shells(home: &Path, agent: &Agent) -> PathBuf {
    home.join(&SHELLS[1..]).join(agent.name)
}

/// The name of the agent, if the path is in its [`shells`].
#[inline]
pub fn shell_of(path: &[u8]) -> Option<&[u8]> {
    below_shells(path)?.split(|&byte| byte == b'/').next()
}

#[inline]
fn below_shells(path: &[u8]) -> Option<&[u8]> {
    let at = path.windows(SHELLS.len()).rposition(|part| part == SHELLS.as_bytes())?;
    path[at + SHELLS.len()..].strip_prefix(b"/")
}

/// Relative, so that it still leads to the copy in a home directory that has moved.
fn link_target(shell: &Path) -> PathBuf {
    let below = below_shells(shell.as_os_str().as_encoded_bytes()).unwrap_or_default();
    ("../".repeat(below.split(|&byte| byte == b'/').count()) + "bin/tenure").into()
}

/// The links to the copy in a directory, and in those below it.
pub fn links_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let found = entries.flat_map(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => links_in(&entry.path()),
        _ => vec![entry.path()],
    });
    found.filter(|path| is_linked(path)).collect()
}

/// Where a shell would find a program.
pub fn find(name: &str) -> Option<PathBuf> {
    let path = variable("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|directory| directory.join(name)).find(|file| file.is_file())
}

/// Whether the copy can be run, and is this very tenure.
pub fn is_current(copy: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let (mut ours, mut theirs) = (File::open(host::own_program())?, File::open(copy)?);
        if ours.metadata()?.len() != theirs.metadata()?.len() || !portable::is_executable(copy) {
            return Ok(false);
        }
        let (mut expected, mut found) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        while let length @ 1.. = ours.read(&mut expected)? {
            theirs.read_exact(&mut found[..length])?;
            if expected[..length] != found[..length] {
                return Ok(false);
            }
        }
        Ok(true)
    };
    compare().unwrap_or(false)
}

/// Agents that are running go from the old copy to the new with no moment between.
pub fn install(copy: &Path) -> Result<()> {
    let failed = || format!("cannot copy tenure to {}", Text::from(copy));
    let mut ours = File::open(host::own_program()).context(Code::BadPath, failed)?;
    let staged = Staged::with_mode(copy, &mut ours, 0o755).context(Code::BadPath, failed)?;
    let tried = std::process::Command::new(staged.path()).arg("--version").output();
    let ran = tried.and_then(|output| match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(output.status.to_string())),
    });
    ran.context(Code::NotExecutable, || format!("a copy of tenure cannot be run at {}", Text::from(copy)))?;
    staged.commit().context(Code::BadPath, failed)
}

pub fn is_linked(shell: &Path) -> bool {
    shell.read_link().is_ok_and(|target| target == link_target(shell))
}

pub fn link(shell: &Path) -> Result<()> {
    let _ = fs::remove_file(shell);
    portable::make_link(&link_target(shell), shell)
        .context(Code::BadPath, || format!("cannot make the link {}", Text::from(shell)))
}

/// Whether an agent that read its settings earlier may still run something in this directory. Each such agent has
/// `tenure mcp` running from the copy, or is around this very process.
pub fn is_in_use(directory: &Path) -> bool {
    let is_inside = |path: &Path| path.starts_with(directory);
    let runs_it = |process: &procfs::Stat| {
        process.pid != me::pid() && procfs::argv(process).first().is_some_and(|program| is_inside(program.as_path()))
    };
    std::env::vars_os().any(|(name, value)| name != "_" && name != "PATH" && is_inside(Path::new(&value)))
        || procfs::scan().is_ok_and(|table| table.values().any(runs_it))
}
