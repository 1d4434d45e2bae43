//! Which workspace a flag, a variable or a directory means.

use std::path::{Component, Path, PathBuf};

use tenure_os::portable::spelling;
use tenure_proto::{Code, Context, Error, Result, Spec, Text, Workspace};

/// The working directory, also when it has been deleted.
pub fn current_directory() -> Result<PathBuf> {
    let former = |_| Ok(tenure_os::procfs::cwd(&tenure_os::procfs::stat(tenure_os::me::pid())?)?.path);
    std::env::current_dir()
        .or_else(former)
        .map(spelling)
        .context(Code::BadPath, || "cannot find the working directory".to_owned())
}

/// The one spelling of a path, which need not exist: what is missing is taken as it is written.
pub fn canonical(path: &Path) -> Result<PathBuf> {
    // Each part costs a system call on all that is before it. No system takes a path of this length.
    if path.as_os_str().len() > 32 << 10 {
        return Err(Error::new(Code::BadPath, format!("the path {} is longer than 32 KiB", Text::from(path))));
    }
    let start = if path.is_absolute() { PathBuf::new() } else { current_directory()? };
    Ok(spelling(resolve(start, path, &mut 40)))
}

/// A link is followed even if its target has gone, so a workspace keeps its name after it is deleted.
fn resolve(mut resolved: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            Component::RootDir | Component::Prefix(_) => resolved.push(part),
            Component::Normal(name) => match resolved.join(name).read_link() {
                Ok(target) if *links_left > 0 => {
                    *links_left -= 1;
                    resolved = resolve(resolved, &target, links_left);
                }
                _ => resolved.push(name),
            },
        }
    }
    resolved
}

/// The value of `-w`.
pub fn parse(value: &Text) -> Result<Workspace> {
    if value.is_empty() {
        return Err(Error::usage("the workspace is empty: give a name or a directory"));
    }
    Workspace::named(value).map_or_else(|| canonical(value.as_path()).map(Workspace::at), Ok)
}

/// `-w`, else `$TENURE_WORKSPACE`, else the git worktree that holds the canonical `directory`, else that directory.
pub fn choose(flag: Option<&Text>, directory: &Path) -> Result<Workspace> {
    let variable = std::env::var_os("TENURE_WORKSPACE").filter(|value| !value.is_empty()).map(Text::from);
    if let Some(value) = flag.or(variable.as_ref()) {
        return parse(value);
    }
    Ok(Workspace::at(root(directory).to_owned()))
}

/// The git worktree that holds the canonical `directory`, else that directory.
#[inline]
pub fn root(directory: &Path) -> &Path {
    // Asking git would cost more than the rest of a launch.
    directory.ancestors().find(|ancestor| ancestor.join(".git").symlink_metadata().is_ok()).unwrap_or(directory)
}

/// The workspace that a job started from this spec would be in.
pub fn of_spec(spec: &Spec) -> Result<Workspace> {
    let directory = spec.cwd.as_ref().map_or_else(current_directory, |cwd| canonical(cwd.as_path()))?;
    choose(spec.workspace.as_ref(), &directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_deleted_directory_is_the_same() {
        let top = tempfile::tempdir().unwrap();
        let real = top.path().canonicalize().unwrap().join("gone/a b\n");
        std::os::unix::fs::symlink("gone/a b\n", top.path().join("link")).unwrap();
        std::os::unix::fs::symlink("loop", top.path().join("loop")).unwrap();
        for spelling in ["link", "link/", "./gone//a b\n/.", "link/../a b\n"] {
            assert_eq!(canonical(&top.path().join(spelling)).unwrap(), real, "{spelling:?}");
        }
        assert!(canonical(&top.path().join("loop")).unwrap().ends_with("loop"));
    }
}
