//! The part of `tenure start` that runs in the caller's process: it begins the job, and waits for the answer.

use tenure_keeper::channel::{Inbox, channel};
use tenure_keeper::{Mode, Options, Prepared, front};
use tenure_os::{Poll, fd, me, portable};
use tenure_proto::answer::Started;
use tenure_proto::{Check, Code, Context, Error, Port, Result, Spec};
use tenure_store::Store;

use crate::console::{Console, Device};
use crate::{net, port, supervisor};

/// Returns when the command has been executed, or its readiness check has passed. It forks, so only tenure's own
/// processes may call it. `on_wait` is called after the last fork, if there is a check to wait for.
pub fn start(mut spec: Spec, on_wait: &mut dyn FnMut(&Check)) -> Result<Started> {
    spec.validate()?;
    spec.service.ready.iter().chain(&spec.service.health).try_for_each(net::require)?;
    // If `up` is killed, the next `up` or `down` must wait until it can see this job.
    let turn = spec.stack.as_mut().and_then(|launch| launch.turn.take()).map(|number| {
        let own = fd::copy_inherited(number);
        fd::release_inherited(number);
        own
    });
    let mut claim = None;
    if spec.service.port == Some(Port::Auto) {
        let (port, held) = port::choose(&Store::for_writing()?, &spec)?;
        spec.service.port = Some(Port::Number(port));
        claim = Some(held);
    }
    let (device, stdio) = Device::open(&spec.service)?.unzip();
    let mode = if spec.service.needs_process() { Mode::Service } else { Mode::Background };
    let prepared =
        Prepared::new(spec.clone(), Options { mode, stdio: stdio.unwrap_or_default(), ..Options::default() })?;
    drop((claim, turn));
    let started = Started { job: prepared.header().job.clone(), port: prepared.header().port, reused: false };
    if mode == Mode::Background {
        return front::start(prepared).map(|()| started);
    }
    let ready = spec.service.ready.clone();
    let mut await_verdict = |verdict, started| {
        if let Some(check) = &ready {
            on_wait(check);
        }
        await_verdict(verdict, started)
    };
    if !tenure_os::capabilities::KEEPER_IS_PROCESS {
        let (starter, verdict) = match channel().system("cannot make a pipe") {
            Ok(ends) => ends,
            Err(error) => return Err(prepared.abandon(error)),
        };
        let service = portable::thread(false, move || supervisor::run(prepared, spec, None, starter));
        return service.system("cannot start the service").and_then(|_| await_verdict(verdict, started));
    }

    let fork = || {
        let console = device.map(|device| Console::new(device, &prepared, &spec)).transpose()?;
        let verdict = channel().system("cannot make a pipe")?;
        Ok((me::fork().system("cannot start the service process")?, console, verdict))
    };
    let verdict = match fork() {
        Err(error) => return Err(prepared.abandon(error)),
        Ok((None, console, (verdict, unused))) => {
            drop(unused);
            supervisor::run(prepared, spec, console, verdict);
            me::exit(0)
        }
        Ok((Some(_), _, (_, verdict))) => verdict,
    };
    // Ctrl-C ends this process from here on, and the service then ends a job that nobody was told of.
    prepared.entry_signals().restore();
    drop(prepared);
    await_verdict(verdict, started)
}

fn await_verdict(mut verdict: Inbox<Result<()>>, started: Started) -> Result<Started> {
    loop {
        let mut poll = Poll::default();
        verdict.watch(&mut poll);
        poll.wait();
        match verdict.take().pop() {
            Some(verdict) => return verdict.map(|()| started),
            None if verdict.is_closed() => {
                return Err(Error::new(
                    Code::Crashed,
                    format!("the service process of job {} was killed", started.job),
                ));
            }
            None => {}
        }
    }
}
