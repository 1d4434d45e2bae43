//! The state machine's deadlines. It has no clock, so it tells the driver which event to send it next, and when.

use std::time::Duration;

use tenure_proto::Moment;

use super::context::Context;
use super::event::Event;
use super::state::{FrontRole, Pause, State};
use super::table::{busy, holding, reported, resting};
use crate::ladder::Rung;

/// The shortest time between two CONTs for the front.
const FRONT_PERIOD: Duration = Duration::from_secs(1);

pub fn next(cx: &Context, state: &State, now: Moment) -> Option<(Moment, Event)> {
    let timers = [
        (timeout(cx, state), Event::TimedOut),
        (own_deadline(cx, state, now), Event::Due),
        (front_period(cx, state).map(|period| cx.job.front_continued_at + period), Event::FrontDue),
    ];
    // Of those that have run out, the first in that order: a timeout that is late must still cancel a restart.
    timers.into_iter().filter_map(|(at, event)| Some((at?, event))).min_by_key(|(at, _)| now.max(*at))
}

fn earliest(one: Option<Moment>, other: Option<Moment>) -> Option<Moment> {
    one.into_iter().chain(other).min()
}

fn timeout(cx: &Context, state: &State) -> Option<Moment> {
    let pause = if let Pause::Frozen { stop_at } = cx.job.pause { stop_at } else { None };
    let is_running = matches!(state, holding!() | State::Stopping | resting!() | State::Flushing { .. });
    earliest(cx.job.timeout_at, pause).filter(|_| is_running)
}

fn own_deadline(cx: &Context, state: &State, now: Moment) -> Option<Moment> {
    let look_for_spared = cx.ladder.may_spare().then(|| cx.pace.due_at(Rung::Idle));
    match state {
        State::Gated { retry_at: at, .. } | State::Abandoning { until: at, .. } | State::Deciding { until: at, .. } => {
            Some(*at)
        }
        State::Lingering { until } => earliest(*until, look_for_spared),
        // Kept members may stay for days, so they are looked at only when one has gone.
        State::Kept => look_for_spared.filter(|_| cx.pace.is_hurried()),
        State::Stopping | State::Survivors { .. } => {
            earliest(Some(cx.pace.due_at(cx.ladder.rung(now))), cx.ladder.next_rung_at(now))
        }
        State::Backoff { until, .. } => Some(*until).filter(|_| !cx.is_paused()),
        // A slow reader is waited for, as the bare command would, until something stops the job.
        State::Flushing { earliest_cut, .. } => cx.job.final_stop.map(|stop| stop.deadline.max(*earliest_cut)),
        State::Hook { hook, .. } => earliest(hook.stop_at, hook.give_up_at),
        State::Running | State::Vacant { .. } | State::Keeping | State::Draining { .. } | busy!() => None,
    }
}

/// Only a parent hears that a process has been stopped, and the front's is not tenure. So while the front has a deadline
/// to keep, it is continued every so often. The keeper does that, and not a timer of the front's own, so that an outer
/// job's pause freezes both.
fn front_period(cx: &Context, state: &State) -> Option<Duration> {
    let is_suspended = cx.settings.role == FrontRole::Foreground && cx.current.job_control.is_suspended();
    if cx.job.is_front_released || cx.is_paused() || is_suspended {
        return None;
    }
    let (idle, health) = (cx.settings.front_idle_timeout, cx.settings.health_interval);
    let soon = cx.has_service().then_some(Duration::ZERO);
    let shortest = match state {
        holding!() if !cx.current.is_ready => soon,
        State::Running | State::Lingering { .. } | State::Keeping => idle.into_iter().chain(health).min(),
        State::Kept => health,
        State::Backoff { .. } => idle,
        State::Vacant { .. } | State::Deciding { .. } | State::Flushing { .. } => soon,
        State::Stopping | State::Gated { .. } | State::Abandoning { .. } | State::Draining { .. } => None,
        reported!() | busy!() => None,
    };
    shortest.map(|span| (span / 4).max(FRONT_PERIOD))
}
