//! Starting the command, the first time and at each restart.

use tenure_os::{Failure, Gate, Launched, Program, Stdio};
use tenure_proto::{Code, Error, Pid, Result, Spec};

use crate::limits::Limits;

#[derive(Default)]
pub struct Launcher {
    /// Until the command will never be run again. These copies of its pipes would keep them from ever ending.
    command: Option<(&'static Program, Stdio)>,
    gate: Option<Gate>,
    /// Until it is known whether the command could be executed.
    launched: Option<Launched>,
}

impl Launcher {
    pub fn new(program: &'static Program, stdio: Stdio) -> Self {
        Self { command: Some((program, stdio)), gate: None, launched: None }
    }

    /// Makes a leader that waits at its gate.
    pub fn spawn(&mut self, limits: &Limits) -> Result<Pid> {
        let (program, stdio) =
            self.command.as_ref().ok_or_else(|| Error::new(Code::NotRunning, "the job has ended"))?;
        Ok(self.gate.insert(limits.spawn(program, stdio)?).pid)
    }

    pub fn open_gate(&mut self) {
        self.launched = self.gate.take().map(Gate::open);
    }

    /// A leader that is still at its gate exits.
    pub fn forget_command(&mut self) {
        self.command = None;
        self.gate = None;
    }

    /// Becomes readable when there is a verdict.
    pub fn pending(&self) -> Option<&Launched> {
        self.launched.as_ref()
    }

    /// Whether the command could be executed, once, when that is known.
    pub fn take_verdict(&mut self, spec: &Spec) -> Option<Result<()>> {
        let verdict = self.launched.as_mut()?.verdict()?;
        self.launched = None;
        Some(verdict.map_err(|failure| explain(failure, spec)))
    }
}

fn explain(failure: Failure, spec: &Spec) -> Error {
    let program = spec.command().swap_remove(0);
    match failure {
        Failure::NotFound(_) if program.as_bytes().contains(&b' ') && !program.as_path().is_absolute() => {
            let advice = if spec.stack.is_some() { "give `run` without the brackets" } else { "use -c" };
            let why = format!("cannot run '{program}': No such file or directory; for a shell string, {advice}");
            Error::new(Code::NotFound, why)
        }
        Failure::NotFound(cause) => Error::io(Code::NotFound, &format!("cannot run {program}"), &cause),
        Failure::NotExecutable(cause) => Error::io(Code::NotExecutable, &format!("cannot run {program}"), &cause),
        Failure::Setup(cause) => Error::io(Code::System, &format!("cannot set up {program}"), &cause),
    }
}
