//! `worktree remove`: check, refuse starts, stop, prove, and only then remove.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tenure_os::capabilities::WORKING_DIRECTORIES;
use tenure_os::fence;
use tenure_proto::answer::{Removed, Swept};
use tenure_proto::{Code, Context, Error, Outcome, Result, Span, Text};
use tenure_store::{Store, workspace};

use super::registry::Registry;
use super::stop::{Order, stop_in};
use super::{Progress, Target, helper, sweep};

/// Deleting a large `node_modules` can take minutes.
const GIT_TIMEOUT: Span = Span::seconds(600);

/// What to do about strays in the worktree.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Occupants {
    /// Fail, before anything has been stopped.
    #[default]
    Refuse,
    /// Remove the worktree from under them.
    Leave,
    /// End them.
    End,
}

/// A worktree, as git lists it.
struct Entry {
    path: Text,
    is_locked: bool,
}

/// Reads `git worktree list --porcelain`, which has no `-z` before git 2.36.
///
/// A lock's reason is quoted but a path is not, so a path runs on to the line that git always prints after it.
fn parse_listing(listing: &[u8]) -> Vec<Entry> {
    let is_head = |line: &[u8]| {
        line.strip_prefix(b"HEAD ").is_some_and(|hash| hash.len() >= 40 && hash.iter().all(u8::is_ascii_hexdigit))
    };
    let mut lines = listing.split(|&byte| byte == b'\n');
    let mut entries = Vec::new();
    while let Some(start) = lines.next().and_then(|line| line.strip_prefix(b"worktree ")) {
        let mut path = vec![start];
        // Only the main worktree can be bare, and then it has no head.
        path.extend(lines.by_ref().take_while(|line| !(is_head(line) || entries.is_empty() && *line == b"bare")));
        let attributes: Vec<&[u8]> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let is_locked = attributes.iter().any(|line| *line == b"locked" || line.starts_with(b"locked "));
        entries.push(Entry { path: Text::from_bytes(path.join(&b'\n')), is_locked });
    }
    entries
}

/// Whether a job is one of those in which `worktree remove` runs git. One that has crashed needs the user's attention.
pub fn is_own_git_call(record: &tenure_store::Record) -> bool {
    let is_git = record.header.argv.starts_with(&["git".into(), "--no-optional-locks".into()]);
    record.header.cleanup && is_git && record.state() != tenure_proto::record::State::Crashed
}

struct Git<'a> {
    worktree: &'a Path,
}

impl Git<'_> {
    /// Runs git as a job, so that it is bounded and leaves no helper behind. Gives its output.
    fn run(&self, directory: &Path, arguments: &[&OsStr]) -> Result<Vec<u8>> {
        let mut command = helper::cleanup(Some(&self.worktree.into()), GIT_TIMEOUT)?;
        command.args(["-C", "/", "--", "git", "--no-optional-locks", "-C"]).arg(directory).args(arguments);
        // Inside a git hook, these name the hook's repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"] {
            command.env_remove(variable);
        }
        let output = command.output().context(Code::Git, || "cannot run git".to_owned())?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said
            .lines()
            .next()
            .map_or_else(|| output.status.to_string(), |line| line.trim_start_matches("tenure: ").to_owned());
        Err(self.refusal(match said.contains("not a git repository") {
            true if self.worktree.exists() => "it is not a git worktree",
            true => "there is no such directory, and this is not a git repository that could list it",
            false => &said,
        }))
    }

    fn ask(&self, directory: &Path, question: &str) -> Result<Vec<u8>> {
        self.run(directory, &question.split(' ').map(OsStr::new).collect::<Vec<_>>())
    }

    fn refusal(&self, why: &str) -> Error {
        Error::new(Code::Git, format!("cannot remove the worktree {}: {why}", Text::from(self.worktree)))
    }

    /// Makes the checks that `git worktree remove` would. Gives the main worktree, from which to run it.
    fn check(&self, force: u8) -> Result<PathBuf> {
        let exists = self.worktree.exists();
        let inside = if exists { self.worktree.to_owned() } else { workspace::current_directory()? };
        let entries = parse_listing(&self.ask(&inside, "worktree list --porcelain")?);
        let path = |entry: &Entry| workspace::canonical(entry.path.as_path()).ok();
        match entries.iter().position(|entry| path(entry).as_deref() == Some(self.worktree)) {
            None => return Err(self.refusal("it is not a git worktree")),
            Some(0) => return Err(self.refusal("it is the main worktree")),
            Some(index) if entries[index].is_locked && force < 2 => {
                return Err(self.refusal("it is locked; unlock it, or give --force twice"));
            }
            Some(_) => {}
        }
        if exists && force == 0 {
            if !self.ask(self.worktree, "status --porcelain --ignore-submodules=none")?.is_empty() {
                return Err(self.refusal("it has modified or untracked files; give --force to lose them"));
            }
            if self.has_submodules()? {
                return Err(self.refusal("it has submodules; give --force to remove them too"));
            }
        }
        path(&entries[0]).ok_or_else(|| self.refusal("git lists no main worktree"))
    }

    fn has_submodules(&self) -> Result<bool> {
        let modules = self.ask(self.worktree, "rev-parse --git-path modules")?;
        let index = self.ask(self.worktree, "ls-files --stage -z")?;
        let is_populated = |entry: &[u8]| {
            let path = entry.strip_prefix(b"160000 ").and_then(|entry| entry.splitn(2, |&byte| byte == b'\t').nth(1));
            path.is_some_and(|path| self.worktree.join(Text::from_bytes(path).as_path()).join(".git").exists())
        };
        let modules = self.worktree.join(Text::from_bytes(modules.strip_suffix(b"\n").unwrap_or(&modules)).as_path());
        Ok(modules.is_dir() || index.split(|&byte| byte == 0).any(is_populated))
    }
}

/// `force` counts as git's does: once for changes and submodules, twice for a lock.
pub fn remove_worktree(
    path: &Text,
    force: u8,
    occupants: Occupants,
    grace: Option<Duration>,
    progress: Progress<'_>,
) -> Result<Removed> {
    let target = Target::Under(path.clone());
    target.scope()?;
    let worktree = workspace::canonical(path.as_path())?;
    let (git, name) = (Git { worktree: &worktree }, Text::from(worktree.as_path()));
    let refuse = |code, why: String| Error::new(code, format!("the worktree {name} was not removed: {why}"));
    let check_occupants = |swept: Swept| {
        let blocks = |outcome| occupants == Occupants::Refuse || outcome == Some(Outcome::Survivors);
        let blockers: Vec<String> = swept
            .strays
            .iter()
            .filter(|stray| blocks(stray.outcome))
            .map(|stray| match &stray.job {
                Some(job) => format!("{} ({}, of job {job})", stray.name, stray.pid),
                None => format!("{} ({})", stray.name, stray.pid),
            })
            .take(10)
            .collect();
        let advice = if occupants == Occupants::Refuse {
            "; end them, or give --occupants leave or --occupants end"
        } else {
            ""
        };
        match blockers[..] {
            [] => Ok(swept),
            _ => Err(refuse(Code::Occupied, format!("it is occupied by {}{advice}", blockers.join(", ")))),
        }
    };

    let blindness = WORKING_DIRECTORIES.require("looking for occupants").err();
    if occupants == Occupants::End {
        WORKING_DIRECTORIES.require("--occupants end")?;
    }
    let strays = || if blindness.is_some() { Ok(Swept::default()) } else { super::strays(&name, false) };

    // Everything that can be known beforehand, so that a refusal costs nobody their server.
    let main = git.check(force)?;
    if occupants != Occupants::Leave && fence::is_around() {
        let why =
            "a signal fence hides its occupants from this command; run it from outside, or give --occupants leave";
        return Err(refuse(Code::Occupied, why.to_owned()));
    }
    if occupants == Occupants::End {
        sweep::check_not_home(&worktree)?;
    }
    let registry = Registry::read()?;
    if let Some(job) = target.select(&registry)?.1.first() {
        let why = match registry.damaged.iter().find(|damage| damage.job.as_ref() == Some(job)) {
            Some(damage) => format!("job {job} may be alive in it, and {damage}"),
            None => format!("this command runs inside its job {job}, and cannot end that; run it from outside"),
        };
        return Err(refuse(Code::NotStopped, why));
    }
    check_occupants(strays()?)?;

    let (mut stopped, barriers) =
        stop_in(Order::DependentsFirst, &Target::Under(name.clone()), &crate::Narrowing::default(), grace, progress)?;
    let lead = if stopped.success() {
        "its jobs have ended, but more may start"
    } else {
        "its jobs were not proved to have ended"
    };
    barriers.insist(&mut stopped);
    if !stopped.success() {
        let failed = stopped
            .jobs
            .iter()
            .filter(|report| !report.is_stopped())
            .map(|report| format!("job {}: {}", report.job, report.outcome));
        let causes: Vec<String> = failed.chain(stopped.warnings).collect();
        return Err(refuse(Code::NotStopped, format!("{lead} ({})", causes.join("; "))));
    }
    let swept = if occupants == Occupants::End { super::end_strays(&name, false, grace) } else { strays() };
    let occupants = check_occupants(swept?)?;
    stopped.warnings.extend(blindness.map(|why| format!("did not look for other processes in {name}: {why}")));

    let forces = std::iter::repeat_n("--force", force.min(2).into());
    let words = ["worktree", "remove"].into_iter().chain(forces).chain(["--"]).map(OsStr::new);
    git.run(&main, &words.chain([worktree.as_os_str()]).collect::<Vec<_>>())?;
    Store::for_reading().unwrap_or_default().iter().for_each(|store| store.free_ports_under(&worktree));
    Ok(Removed { removed: name, stopped, occupants })
}
