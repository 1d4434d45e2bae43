//! `--best-effort` where no job can be held, so that the command is executed directly. That happens in a sandbox that
//! has its own PID namespace, but shows the `/proc` of another.

use std::io::ErrorKind;
use std::process::Command;

use tenure_os::{me, portable};
use tenure_proto::record::Header;
use tenure_proto::{Code, Error, Owner, Result, Spare, Spec, Text};

use super::admission;
use super::prepare::{Options, header};

/// Whether the command is to run with no job. Never if it was given a deadline, a report or anything else that needs one.
pub fn is_all_that_is_left(spec: &Spec, options: &Options) -> bool {
    let asks_for_no_more = || {
        const PLAIN: [&str; 12] = [
            "argv",
            "shell",
            "cwd",
            "env",
            "workspace",
            "best_effort",
            "owner",
            "leftovers",
            "linger",
            "grace",
            "label",
            "spare",
        ];
        let has_lease = spec.owner.iter().any(|owner| matches!(owner, Owner::Fd(_)));
        let spares_only_named = spec.spare.iter().all(|rule| *rule == Spare::Named);
        !has_lease
            && spares_only_named
            && !options.takes_terminal
            && spec.fields().keys().all(|field| PLAIN.contains(&field.as_str()))
    };
    spec.best_effort && me::check_proc().is_err() && asks_for_no_more()
}

/// Fails if a barrier refuses a command that is to have no job.
pub fn admit(spec: &Spec, options: &Options) -> Result<Header> {
    spec.validate()?;
    let header = header(spec, options, false)?;
    admission::admit_unrecorded(&header).map(|()| header)
}

/// Becomes the command, unless a barrier refuses it. Returns only on failure.
pub fn execute(spec: &Spec, options: &Options) -> Error {
    let header = match admit(spec, options) {
        Ok(header) => header,
        Err(error) => return error,
    };
    let argv = spec.command();
    let mut command = Command::new(argv[0].as_os_str());
    command.args(argv[1..].iter().map(Text::as_os_str));
    if spec.cwd.is_some() {
        command.current_dir(header.directory.as_path());
    }
    for entry in &spec.env {
        let mut parts = entry.as_bytes().splitn(2, |&byte| byte == b'=').map(Text::from_bytes);
        command.env(parts.next().unwrap_or_default().as_os_str(), parts.next().unwrap_or_default().as_os_str());
    }
    let cause = portable::become_command(&mut command);
    let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::NotExecutable };
    Error::io(code, &format!("cannot run {}", argv[0]), &cause)
}
