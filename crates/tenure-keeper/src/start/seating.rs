//! Whether the command or the keeper leads the session and the process group that the command runs in.
//!
//! When the leader of a terminal's session exits, the kernel sends HUP to the terminal's foreground group. That is
//! right for a job that is ended with HUP and keeps no leftovers, so there the command leads the session, as it would
//! in a terminal window. In any other job the HUP would end a server behind a wrapper too early. There the keeper leads
//! the session, and makes the command's group the foreground one.

use std::io;

use tenure_os::capabilities::TERMINAL_OUTLIVES_LEADER;
use tenure_os::terminal::control::{self, Control};
use tenure_os::{Stdio, fd, me};
use tenure_proto::{Leftovers, Pid, Signal, Spare, Spec};

use crate::mode::Mode;

#[derive(Default)]
pub enum Seating {
    /// The command is in the caller's group, or leads a session with no terminal.
    #[default]
    Plain,
    /// The command leads the session of the job's terminal.
    LeaderLeads,
    /// The keeper does, and the command has a group in it.
    KeeperLeads(Control),
    /// PID 1 stays in its session, and gives the command a group, with the terminal if there is one.
    Init(Option<Control>),
}

/// Whether a member may have work to do after the leader has exited.
fn needs_terminal_after_leader(spec: &Spec) -> bool {
    spec.policy().stop_signal != Signal::HUP
        || spec.leftovers.is_some_and(|leftovers| leftovers != Leftovers::End)
        || spec.service.ready.is_some()
        || !spec.spare.is_empty()
}

impl Seating {
    /// If the keeper is to lead, `stdio` no longer tells the command to take the terminal.
    pub fn choose(spec: &Spec, mode: Mode, stdio: &mut Stdio) -> io::Result<Self> {
        if mode == Mode::Init && !spec.new_session {
            return Ok(match Control::inherited() {
                Some(control) if !control.can_be_lent() => Self::Plain,
                control => Self::Init(control),
            });
        }
        if !stdio.is_terminal {
            return Ok(Self::Plain);
        }
        // That rule knows the command's own session by the command's pid.
        let spares_sessions = spec.spare.contains(&Spare::Sessions);
        if !TERMINAL_OUTLIVES_LEADER || !needs_terminal_after_leader(spec) || spares_sessions {
            return Ok(Self::LeaderLeads);
        }
        stdio.is_terminal = false;
        let terminal = stdio.files[0].as_ref().map_or_else(|| fd::copy_inherited(0), |file| file.try_clone())?;
        Control::new(terminal).map(Self::KeeperLeads)
    }

    pub fn is_led_by_keeper(&self) -> bool {
        matches!(self, Self::KeeperLeads(_))
    }

    pub fn has_own_terminal(&self) -> bool {
        matches!(self, Self::LeaderLeads | Self::KeeperLeads(_))
    }

    /// Before each leader is made, since only a new process inherits a controlling terminal.
    pub fn take_terminal(&self) -> io::Result<()> {
        if let Self::KeeperLeads(control) = self { control.take() } else { Ok(()) }
    }

    /// For a leader that waits at its gate.
    pub fn seat(&self, leader: Pid) -> io::Result<()> {
        match self {
            Self::Plain | Self::LeaderLeads => Ok(()),
            Self::KeeperLeads(control) => control::give_group(leader).and_then(|()| control.lend_to(leader)),
            Self::Init(control) => {
                control::give_group(leader)?;
                control.as_ref().map_or(Ok(()), |control| control.lend_to(leader))
            }
        }
    }

    /// The kernel ignores Ctrl-Z in a group that no shell could continue, and takes the keeper for a shell.
    /// Returns whether the stop has been undone.
    pub fn undo_suspension(&self, leader: Pid, signal: Signal) -> bool {
        let is_undone = signal == Signal::TSTP && matches!(self, Self::KeeperLeads(_) | Self::Init(_));
        if is_undone {
            control::continue_group(leader);
        }
        is_undone
    }

    /// Whether the keeper has been hung up on, in the command's place.
    pub fn is_hung_up(&self) -> bool {
        matches!(self, Self::KeeperLeads(control) if control.is_closed())
    }

    /// For a leader that a stop with HUP has ended. A shell behind a wrapper heeds no other signal.
    pub fn hang_up(&self) {
        if let Self::KeeperLeads(control) = self {
            control.hang_up();
        }
    }

    /// Takes the terminal back, so that neither its closing nor the keeper's exit hangs up on those who live on.
    pub fn withdraw(&self) {
        if let Self::KeeperLeads(control) = self {
            let _ = control.lend_to(me::group());
        }
    }
}
