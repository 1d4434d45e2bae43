//! Starting `tenure run` as a helper.

use std::io;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use tenure_os::fd;
use tenure_os::host::Handover;
use tenure_os::portable::BorrowedFd;
use tenure_proto::{Context, Error, Result, Service, Spec};

use super::{Front, Helper, Name, command, give_spec, hand_down};

pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// Returns once the helper has been executed. `connect` chooses its standard streams, which are the command's.
pub fn begin_run(
    mut spec: Spec,
    lease: Option<BorrowedFd<'_>>,
    connect: impl FnOnce(&mut Command) -> io::Result<()>,
) -> Result<(Front, Name, Pipes)> {
    let (mut command, mut handover) = (command()?, Handover::default());
    check_foreground(&spec)?;
    let (events, outlet) = fd::output_pipe().system("cannot make a pipe")?;
    spec.events = Some(format!("fd:{}", hand_down(&mut handover, outlet)?).into());
    if spec.new_session {
        // The front would pass on the terminal's signals, and reset the terminal after a stop.
        handover.in_new_session();
    }
    give_spec(command.args(["run", "--quiet"]), &mut handover, spec, lease)?;
    connect(&mut command).system("cannot copy a descriptor")?;

    let name = Name::of(&command);
    let mut child = handover.spawn(&mut command).map_err(|cause| name.unavailable(&cause))?;
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    Ok((Front::new(Helper::new(child), events), name, pipes))
}

/// The helper refuses these too, but before it has opened `--events`.
fn check_foreground(spec: &Spec) -> Result<()> {
    let Service { pty, size, .. } = spec.service;
    if spec.service != (Service { pty, size, ..Service::default() }) {
        return Err(Error::usage("checks, restarts, ports and if_running are for `start`"));
    }
    if pty && spec.keeps() {
        return Err(Error::usage("a spawned job's terminal ends with its leader, so nothing can be kept; use `start`"));
    }
    Ok(())
}
