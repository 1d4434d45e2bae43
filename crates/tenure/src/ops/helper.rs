//! Running the `tenure` binary, for the operations that need a job of their own.

use std::process::{Command, Stdio};

use tenure_proto::{Context, Result, Span, Text};

/// The program that can be a front.
pub fn command() -> Result<Command> {
    Ok(Command::new(std::env::current_exe().system("cannot find the tenure binary")?))
}

/// `tenure run` for the work of a stop, which barriers let through. Add `--` and a command, or `-c` and a string.
pub fn cleanup(workspace: Option<&Text>, timeout: Span) -> Result<Command> {
    let mut command = command()?;
    command.args(["run", "--cleanup", "--timeout", &timeout.to_string()]).stdin(Stdio::null());
    if let Some(workspace) = workspace {
        command.arg(Text::from_bytes([b"--workspace=", workspace.as_bytes()].concat()));
    }
    Ok(command)
}
