//! The launch where there is no fork. The keeper is a thread of the front's process, and the kernel is the guard: it ends
//! the members when that process dies.

use tenure_os::{Signals, portable};
use tenure_proto::{Context, Pid, Result};

use crate::keeper::{Company, Keeper};
use crate::messages::{Downlink, Link};
use crate::prepare::Prepared;
use crate::pump::Pump;

/// Gives the keeper, the link to it, the front's pump, and the front's signals.
pub fn launch(Prepared { mut job, start, relay, .. }: Prepared) -> Result<(Pid, Downlink, Pump, Signals)> {
    let made = || Ok((Link::new()?.both()?, Signals::capture()?));
    let ((up, down), signals) = made().system("cannot make a pipe").inspect_err(|error| job.abandon(error))?;
    let keeper = portable::thread(job.ladder.may_spare(), move || {
        // Each thread has its own.
        job.signals = Signals::capture().expect("a thread is made with its queue of signals");
        Keeper::begin(job, start, Company::Front(up));
    });
    Ok((keeper.system("cannot start the keeper")?, down, relay, signals))
}
