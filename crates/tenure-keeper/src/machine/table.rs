//! The transition table: what the keeper does in every state, for every event. The functions that the rows call are in
//! `holding`, `succession`, `restarting` and `finishing`.

use std::time::Duration;

use tenure_proto::{Cause, Code, Leftovers, Outcome};

use super::context::Context;
use super::event::{Action, Event};
use super::state::{End, FrontRole, State};

/// There are members, and nobody has asked them to stop.
macro_rules! holding {
    () => {
        State::Running | State::Vacant { .. } | State::Lingering { .. } | State::Keeping | State::Kept
    };
}
/// Between two generations.
macro_rules! resting {
    () => {
        State::Deciding { .. } | State::Backoff { .. }
    };
}
/// The report has been delivered, and the keeper still has something to wait for.
macro_rules! reported {
    () => {
        State::Hook { .. } | State::Survivors { .. }
    };
}
/// The driver passes on whatever happens.
macro_rules! listening {
    () => {
        holding!() | State::Stopping | resting!() | State::Flushing { .. } | reported!()
    };
}
/// The driver is carrying out an action, and its result comes next.
macro_rules! busy {
    () => {
        State::Spawning
            | State::Measuring
            | State::Reporting { .. }
            | State::StartingHook { .. }
            | State::Closing { .. }
    };
}
/// The driver watches one thing only: the guard, the leader that will never run, or the pipes.
macro_rules! narrow {
    () => {
        State::Gated { .. } | State::Abandoning { .. } | State::Draining { .. }
    };
}
pub(super) use {busy, holding, listening, reported, resting};

/// The event cannot happen in this state, which stays as it is.
pub struct Impossible(pub State);

#[rustfmt::skip]
pub fn next(cx: &mut Context, state: State, event: Event) -> Result<State, Impossible> {
    use Event::*;
    use State::*;
    Ok(match (event, state) {
        // Starting: Spawning, perhaps Gated, then Running. A first start that fails goes to Abandoning.
        (Spawned(Ok(leader)), Spawning)                 => cx.lead(leader),
        (Spawned(Err(error)), Spawning)                 => cx.spawn_failed(error),
        (Guarded, Gated { .. })                         => cx.open_gate(),
        (Due, Gated { tries_left, .. })                 => cx.await_guard(tries_left),
        (GuardGone, Gated { .. })                       => cx.guard_never_came(),
        (Empty | Due, Abandoning { error, .. })         => cx.leave_unstarted(error),
        (Executed(result), same @ (Running | Stopping)) => { cx.executed(result); same }
        (Ready, same @ listening!())                    => { cx.ready(); same }

        // The leader. Its exit takes Running to Lingering, or to Vacant if a server may have gone to the background.
        (LeaderExited(exit), Running)                                           => cx.leader_is_gone(exit),
        (LeaderExited(exit), same @ (Stopping | Flushing { .. } | reported!())) => { cx.note_leaders_exit(exit); same }
        (LeaderStopped(signal), same @ (Running | Stopping))                    => { cx.leader_stopped(signal); same }
        (LeaderContinued, same @ (Running | Stopping))                          => { cx.leader_continued(); same }
        (Executed(_) | LeaderStopped(_) | LeaderContinued, same @ (Flushing { .. } | reported!())) => same,

        // A successor takes Vacant back to Running. With none, it goes on to Lingering.
        (Succeeded(succession), Vacant { until })                         => cx.succeed(succession, until),
        (Signal { ticket, signal, members: false }, same @ Vacant { .. }) => { cx.hold_signal(ticket, signal); same }

        // What the leader leaves behind: `end_generation` leads to Stopping, and `keep` through Keeping to Kept.
        // `generation_is_over` leads to Deciding for a service, to Backoff after `restart`, and else to Measuring.
        (Due, Lingering { until })                            => cx.linger_is_due(until),
        (Due, Kept)                                           => { cx.act(Action::LookForSpared); Kept }
        (Walked(walk), Lingering { until }) => {
            if cx.are_all_spared(walk) { cx.end_generation(Cause::Exit, None) } else { cx.go_on_lingering(until) }
        }
        (Walked(walk), Kept) => if cx.are_all_spared(walk) { cx.end_generation(Cause::Exit, None) } else { Kept },
        (Flushed { .. }, Keeping)                             => { cx.act(Action::Deliver); Keeping }
        (Delivered { complaints }, Keeping)                   => cx.let_front_return(complaints),
        (Empty, Vacant { .. } | Lingering { .. } | Keeping | Kept | Stopping) => cx.generation_is_over(Outcome::Empty),
        (OnlyOutsiders { in_cgroup }, state @ (Vacant { .. } | Lingering { .. } | Keeping | Kept | Stopping)) => {
            cx.end_outsiders(state, in_cgroup)
        }

        // Reasons to end the job for good. `stop` is below.
        (Stop { cause, grace }, state @ listening!())        => stop(cx, state, cause, grace),
        (GuardGone, state @ listening!())                    => stop(cx, state, Cause::Crash, None),
        (FrontGone, state @ listening!())                    => front_is_gone(cx, state),
        (OuterStop { left }, Hook { end, hook })             => cx.hurry_hook(end, hook, left),
        (OuterStop { left }, state @ (holding!() | Stopping | resting!() | Flushing { .. } | Survivors { .. })) => {
            outer_stop(cx, state, left)
        }
        (Idle, Kept)                                         => Kept,
        (Idle, same @ Lingering { .. }) if cx.settings.leftovers == Leftovers::Keep => same,
        (Idle, state @ (Running | Vacant { .. } | Lingering { .. } | Keeping | Stopping | resting!() | Flushing { .. }
            | reported!())) => {
            stop(cx, state, Cause::Idle, None)
        }
        (TimedOut, state @ (holding!() | Stopping | resting!() | Flushing { .. })) => time_out(cx, state),
        (Forward { signal, to_group }, state @ listening!()) => forward(cx, state, signal, to_group),

        // Reasons to end this generation, which lead to Stopping.
        (Recycle(cause), holding!() | Stopping)             => cx.end_generation(cause, None),
        (Limit { limit, is_polled }, holding!() | Stopping) => cx.limit_reached(limit, is_polled),
        (Recycle(_) | Limit { .. }, same @ (resting!() | Flushing { .. } | reported!())) => same,

        // The ladder. A round that finds only the spared, or comes after the last deadline, ends the generation.
        (Due, same @ (Stopping | Survivors { .. })) => { cx.round(); same }
        (Walked(walk), Stopping)                    => cx.walked(walk),

        // Running again: Deciding, Backoff, then Spawning. Without a restart, Deciding leads to Measuring.
        (Decided(delay), Deciding { outcome, .. })   => cx.decided(outcome, delay),
        (Due, Deciding { outcome, .. })              => cx.undecided(outcome),
        (Due, Backoff { .. })                        => cx.spawn_again(),
        (Decided(_), same @ (holding!() | Stopping | Backoff { .. } | Flushing { .. } | reported!())) => same,
        (Restart { ticket }, state @ (holding!() | Stopping)) => {
            if cx.grant_restart(ticket) { cx.end_generation(Cause::Stop, None) } else { state }
        }
        (Restart { ticket }, same @ Deciding { .. }) => { cx.grant_restart(ticket); same }
        (Restart { ticket }, Backoff { outcome, .. }) => {
            cx.grant_restart(ticket);
            Backoff { outcome, until: cx.now }
        }

        // Requests that end nothing.
        (Pause { ticket, end_after }, same @ (holding!() | Backoff { .. })) => { cx.pause(ticket, end_after); same }
        (Pause { ticket, .. }, same @ (Stopping | Deciding { .. }))         => { cx.put_off_pause(ticket); same }
        (Resume { ticket }, same @ listening!())                            => { cx.thaw(Some(ticket)); same }
        (Signal { ticket, signal, members }, same @ (holding!() | Stopping | resting!() | Flushing { .. })) => {
            cx.act(Action::Signal { ticket, signal, members });
            same
        }
        (Restart { ticket } | Pause { ticket, .. } | Signal { ticket, .. }, same @ (Flushing { .. } | reported!())) => {
            cx.refuse(ticket, Code::NotRunning, "the job has ended");
            same
        }
        (FrontDue, same @ (holding!() | resting!() | Flushing { .. }))      => { cx.continue_front(); same }

        // The report and the hook: Measuring, Flushing, Reporting, StartingHook, Hook, then Closing or Survivors.
        (Measured(report), Measuring)                      => cx.flush(report),
        (Flushed { truncated }, Flushing { report, .. })   => cx.deliver(report, truncated),
        (Due, Flushing { report, .. })                     => cx.cut_flush(report),
        (Delivered { complaints }, Reporting { report })   => cx.delivered(End { report, complaints }),
        (HookStarted(hook), StartingHook { end, timeout }) => cx.hook_started(end, timeout, hook),
        (HookExited(exit), Hook { end, hook })             => cx.hook_exited(end, &hook, exit),
        (Due, Hook { end, hook })                          => cx.hook_is_due(end, hook),

        // What may remain: Survivors leads to Closing, and Closing to Draining if the spared hold the pipes.
        (Walked(walk), Survivors { end })               => cx.walked_survivors(end, walk),
        (Empty, Survivors { end })                      => cx.outlasted(end, Outcome::Empty),
        (OnlyOutsiders { .. }, same @ Survivors { .. }) => same,
        (Measured(report), Survivors { end })           => cx.correct_report(end, report),
        (Writers { are_left: true }, Closing { end })   => cx.drain(end),
        (Writers { are_left: false }, Closing { end } | Draining { end }) | (Stop { .. }, Draining { end }) => {
            cx.exit(end)
        }

        // A takeover repeats whatever may be done twice. The hook may not.
        (TookOver { has_leader, has_hook, is_awaited }, state) => {
            cx.take_over(has_leader, is_awaited);
            match state {
                Abandoning { error, .. }        => cx.abandon(error),
                Spawning | Gated { .. } | holding!() | Stopping | resting!() | Measuring => {
                    cx.end_job(Cause::Crash, None)
                }
                Flushing { report, .. }         => { cx.make_end_final(Cause::Crash, None); cx.flush(report) }
                Reporting { report }            => cx.deliver(report, false),
                Hook { end, hook } if has_hook  => cx.inherit_hook(end, hook),
                StartingHook { end, .. } | Hook { end, .. } | Survivors { end } | Closing { end } | Draining { end } => {
                    cx.conclude_again(end)
                }
            }
        }

        // The driver is not listening.
        (Stop { .. } | OuterStop { .. } | Idle | Recycle(_) | Limit { .. } | Restart { .. } | Pause { .. } | Resume { .. }
            | Signal { .. } | Forward { .. } | Ready | Decided(_) | FrontGone | GuardGone | HookExited(_) | Executed(_)
            | LeaderExited(_) | LeaderStopped(_) | LeaderContinued | Empty | OnlyOutsiders { .. } | Flushed { .. } | Due
            | TimedOut | FrontDue, state @ (busy!() | narrow!()))
        // There is no leader.
        | (Executed(_) | LeaderExited(_) | LeaderStopped(_) | LeaderContinued,
            state @ (Vacant { .. } | Lingering { .. } | Keeping | Kept | resting!()))
        // There is a leader, or nobody is looking for members.
        | (Empty | OnlyOutsiders { .. }, state @ (Running | resting!() | Flushing { .. } | Hook { .. }))
        // No such timer runs.
        | (Due, state @ (Running | Vacant { .. } | Keeping)) | (TimedOut, state @ reported!())
        | (FrontDue, state @ (Stopping | reported!()))
        // Only the state that asked gets the answer.
        | (Flushed { .. } | HookExited(_), state @ listening!())
        | (Guarded | Spawned(_) | Walked(_) | Measured(_) | Delivered { .. } | HookStarted(_) | Writers { .. }
            | Succeeded(_),
            state @ (listening!() | busy!() | narrow!())) => return Err(Impossible(state)),
    })
}

/// The rows of a stop that ends the job for good.
#[rustfmt::skip]
fn stop(cx: &mut Context, state: State, cause: Cause, grace: Option<Duration>) -> State {
    cx.make_end_final(cause, grace);
    match state {
        holding!() | State::Stopping        => cx.end_generation(cause, grace),
        State::Deciding { outcome, until }  => cx.await_decision(outcome, until),
        State::Backoff { outcome, .. }      => cx.measure(outcome),
        // The deadline of a flush is the stop's.
        State::Flushing { .. } | reported!() | busy!() | narrow!() => state,
    }
}

fn outer_stop(cx: &mut Context, state: State, left: Duration) -> State {
    cx.note_outer_deadline(left);
    stop(cx, state, Cause::Signal, Some(left.min(cx.settings.grace)))
}

fn front_is_gone(cx: &mut Context, state: State) -> State {
    if std::mem::replace(&mut cx.job.is_front_released, true) {
        return state;
    }
    stop(cx, state, if cx.settings.role == FrontRole::Service { Cause::Crash } else { Cause::Owner }, None)
}

/// If it was the pause that ran out, the stop ends that.
fn time_out(cx: &mut Context, state: State) -> State {
    cx.job.timeout_at.take_if(|at| cx.now >= *at);
    stop(cx, state, Cause::Timeout, None)
}

/// With no leader to take it, Ctrl-C must still end the wait for leftovers or for a slow reader.
fn forward(cx: &mut Context, state: State, signal: tenure_proto::Signal, to_group: bool) -> State {
    use tenure_proto::Signal;
    if cx.current.live_leader().is_none() && matches!(signal, Signal::INT | Signal::QUIT | Signal::HUP) {
        return stop(cx, state, Cause::Signal, None);
    }
    cx.forward(signal, to_group);
    state
}
