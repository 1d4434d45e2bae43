//! Turning a signal that the front or `init` receives into a request to the keeper.

use tenure_os::terminal::Terminal;
use tenure_os::{Origin, Received, Signals, me};
use tenure_proto::{Cause, Pid, Signal};

use crate::messages::Command;

/// An outer job tells service process, guard and keeper of its deadline, and any of them may hear first.
pub fn stop_for_term(origin: Origin) -> Command {
    if let Origin::Deadline(left) = origin { Command::OuterStop(left) } else { Command::Stop(Cause::Signal) }
}

pub fn interpret(
    Received { signal, origin }: Received,
    leader: Option<Pid>,
    terminal: Option<&Terminal>,
) -> Vec<Command> {
    if origin == Origin::Internal || Signals::ignored(signal) {
        return Vec::new();
    }
    let forward = |to_group| Command::Forward { signal, to_group };
    // The leader does not know our pid, so what it sends us it has sent to its group.
    let to_group = origin == Origin::Terminal || leader.is_some_and(|leader| origin == Origin::Process(leader));
    match signal {
        Signal::TERM => vec![stop_for_term(origin)],
        // The kernel tells only a session's leader of a hang-up. A shell then tells its jobs.
        Signal::HUP if origin == Origin::Terminal || terminal.is_some_and(Terminal::is_hung_up) => {
            vec![forward(me::session() != me::pid()), Command::Stop(Cause::Signal)]
        }
        _ => vec![forward(to_group)],
    }
}

/// What this process has been sent so far. Its next child would never see that.
pub fn take_early(signals: &Signals) -> impl Iterator<Item = Signal> {
    let received = signals.take().into_iter().filter(|received| received.origin != Origin::Internal);
    received.map(|received| received.signal).filter(|&signal| !Signals::ignored(signal))
}
