//! The parts of a story, which is one test case. When a story fails, every part is shrunk towards the case in which
//! nothing happens. Times are in milliseconds.

use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::{collection, option};
use tenure_proto::{Cause, Leftovers, Signal, Spare};

use crate::machine::FrontRole;

#[derive(Debug, Clone)]
pub struct Story {
    pub job: Job,
    /// The first is the leader. Each generation runs them all again.
    pub programs: Vec<Program>,
    pub surroundings: Surroundings,
    pub incidents: Vec<(Cue, Incident)>,
    /// How long each system call takes, in turn, so that processes move in the middle of a round.
    pub delays: Vec<u64>,
    /// Which kind of moment the keeper is killed at, and which of that kind.
    pub takeover: (Index, Index),
}

#[derive(Debug, Clone)]
pub struct Job {
    pub role: FrontRole,
    pub has_own_guard: bool,
    pub leftovers: Leftovers,
    pub linger: u64,
    pub grace: u64,
    pub leader_grace: Option<u64>,
    pub stop_signal: Signal,
    pub spare: Vec<Spare>,
    pub timeout: Option<u64>,
    pub hook_timeout: Option<u64>,
    pub has_checks: bool,
    pub has_idle_timeout: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Program {
    pub parent: Index,
    pub born_after: u64,
    /// When it exits by itself, and with what code.
    pub life: Option<(u64, u8)>,
    pub nature: Nature,
    pub calls_setsid: bool,
    pub is_tmux: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    DiesOfTerm,
    ExitsAfter(u64),
    Deaf,
    /// At its first signal it starts a child, and exits after so long.
    CleansUp(u64),
    /// At its first signal it leaves a copy of itself, and exits. So many times.
    Respawns(u8),
    /// It forks and exits so many times, as fast as it can.
    Hops(u8),
    /// It leaves more orphans than a round lists children for.
    Swarms,
    /// It is in the kernel, and KILL takes so long.
    Stuck(u64),
    NestedKeeper,
    /// A shell that sits out every signal, and exits when it has no child left.
    OnlyWaits,
}

impl Nature {
    pub fn has_handlers(self) -> bool {
        !matches!(self, Self::DiesOfTerm | Self::Hops(_) | Self::Swarms)
    }
}

/// How the job's front, guard and hook behave, and what fails.
#[derive(Debug, Clone)]
pub struct Surroundings {
    /// `None` for a guard that never leaves the caller's group.
    pub guard_delay: Option<u64>,
    /// The generation whose leader cannot be made.
    pub failing_spawn: Option<u32>,
    pub exec_delay: u64,
    pub exec_fails: bool,
    /// `None` for a reader that has stalled for good.
    pub flush_delay: Option<u64>,
    /// The restart policy: the delay after each generation.
    pub restarts: Vec<u64>,
    /// `None` for a service process that never answers.
    pub decision_delay: Option<u64>,
    /// For each leader that exits 0: which of the keeper's children succeed it, as bits. `None` if none can be waited for.
    pub successions: Vec<Option<u8>>,
    pub hook: HookNature,
    /// Whether a stranger takes each pid as soon as it is free.
    pub has_bystanders: bool,
    pub spared_hold_pipes: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum HookNature {
    Exits { after: u64, code: u8 },
    Hangs,
    CannotStart,
}

#[derive(Debug, Clone, Copy)]
pub enum Cue {
    At(u64),
    /// So long after the machine first enters a state.
    In(&'static str, u64),
}

#[derive(Debug, Clone, Copy)]
pub enum Incident {
    Ready,
    Resume,
    Pause { end_after: Option<u64> },
    Restart,
    Signal,
    Forward(Signal),
    Stop { cause: Cause, grace: Option<u64> },
    OuterStop { left: u64 },
    Idle,
    Unhealthy,
    Limit { is_polled: bool },
    StrayDecision,
    FrontDies,
    GuardDies,
    LeaderIsStopped,
    LeaderIsContinued,
    LeaderIsKilled,
    MemberIsKilled(Index),
    OutsiderEnters { in_cgroup: bool, nature: Nature },
}

/// The states that last. Some are hard to meet by time alone.
const CUES: [&str; 13] = [
    "Running",
    "Vacant",
    "Gated",
    "Lingering",
    "Keeping",
    "Kept",
    "Stopping",
    "Deciding",
    "Backoff",
    "Flushing",
    "Hook",
    "Survivors",
    "Draining",
];

fn short() -> impl Strategy<Value = u64> {
    prop_oneof![2 => Just(0), 4 => 0..20_u64, 3 => 0..300_u64]
}

fn any_time() -> impl Strategy<Value = u64> {
    prop_oneof![4 => short(), 1 => 0..3000_u64]
}

fn job() -> impl Strategy<Value = Job> {
    use FrontRole::*;
    let role = select(vec![Foreground, Detached, Starter, Service, Foreground, Service]);
    let leftovers = select(vec![Leftovers::End, Leftovers::Wait, Leftovers::Keep]);
    let spare =
        prop_oneof![2 => Just(Vec::new()), 1 => subsequence(vec![Spare::Sessions, Spare::Name("tmux*".into())], 1..=2)];
    let ladder = (short(), short(), option::weighted(0.3, short()), select(vec![Signal::TERM, Signal::INT]), spare);
    let clocks = (option::weighted(0.3, any_time()), option::of(select(vec![500, 0, 10_000])));
    ((role, any::<bool>(), leftovers), ladder, clocks, any::<(bool, bool)>()).prop_map(
        |((role, has_own_guard, leftovers), ladder, (timeout, hook_timeout), (has_checks, has_idle_timeout))| {
            let (linger, grace, leader_grace, stop_signal, spare) = ladder;
            Job {
                role,
                has_own_guard: has_own_guard || role.can_restart() || leftovers == Leftovers::Keep || !spare.is_empty(),
                leftovers,
                linger,
                grace,
                leader_grace,
                stop_signal,
                spare,
                timeout,
                hook_timeout,
                has_checks: has_checks && role == Service,
                has_idle_timeout,
            }
        },
    )
}

fn nature() -> impl Strategy<Value = Nature> {
    prop_oneof![
        30 => Just(Nature::DiesOfTerm),
        20 => short().prop_map(Nature::ExitsAfter),
        20 => Just(Nature::Deaf),
        20 => short().prop_map(Nature::CleansUp),
        10 => (1..4_u8).prop_map(Nature::Respawns),
        10 => (1..20_u8).prop_map(Nature::Hops),
        1 => Just(Nature::Swarms),
        15 => (0..3000_u64).prop_map(Nature::Stuck),
        10 => Just(Nature::NestedKeeper),
        20 => Just(Nature::OnlyWaits),
    ]
}

fn program() -> impl Strategy<Value = Program> {
    let sometimes = || prop::bool::weighted(0.25);
    let born_after = prop_oneof![3 => Just(0), 1 => short()];
    (any::<Index>(), born_after, option::of((any_time(), 0..2_u8)), nature(), sometimes(), sometimes()).prop_map(
        |(parent, born_after, life, nature, calls_setsid, is_tmux)| Program {
            parent,
            born_after,
            life,
            nature,
            calls_setsid,
            is_tmux,
        },
    )
}

fn surroundings() -> impl Strategy<Value = Surroundings> {
    let mostly = |odds| prop_oneof![odds => any_time().prop_map(Some), 1 => Just(None)];
    let exec_delay = prop_oneof![8 => Just(0), 1 => 0..1500_u64];
    let start = (mostly(60), option::weighted(0.04, 1..4_u32), exec_delay, prop::bool::weighted(0.03));
    let hook = prop_oneof![
        6 => (any_time(), select(vec![0, 1, 124])).prop_map(|(after, code)| HookNature::Exits { after, code }),
        1 => Just(HookNature::Hangs),
        1 => Just(HookNature::CannotStart),
    ];
    let front = (
        mostly(6),
        collection::vec(any_time(), 0..4),
        mostly(8),
        collection::vec(option::weighted(0.9, 0..8_u8), 0..4),
    );
    (start, front, hook, any::<(bool, bool)>()).prop_map(|(start, front, hook, (has_bystanders, spared_hold_pipes))| {
        let (
            (guard_delay, failing_spawn, exec_delay, exec_fails),
            (flush_delay, restarts, decision_delay, successions),
        ) = (start, front);
        Surroundings {
            guard_delay: guard_delay.map(|delay| delay / 20),
            failing_spawn,
            exec_delay,
            exec_fails,
            flush_delay,
            restarts,
            decision_delay,
            successions,
            hook,
            has_bystanders,
            spared_hold_pipes,
        }
    })
}

fn incident() -> impl Strategy<Value = Incident> {
    use Incident::*;
    let cause = select(vec![Cause::Stop, Cause::Signal, Cause::Owner, Cause::Path]);
    let plain = vec![
        Ready,
        Resume,
        Restart,
        Restart,
        Signal,
        Idle,
        Unhealthy,
        StrayDecision,
        FrontDies,
        GuardDies,
        LeaderIsStopped,
        LeaderIsContinued,
        LeaderIsKilled,
    ];
    let forwarded = [tenure_proto::Signal::CONT, tenure_proto::Signal::TSTP, tenure_proto::Signal::INT];
    let outsider = prop_oneof![Just(Nature::DiesOfTerm), Just(Nature::Stuck(2000))];
    prop_oneof![
        13 => select(plain),
        2 => option::of(any_time()).prop_map(|end_after| Pause { end_after }),
        1 => select(forwarded.to_vec()).prop_map(Forward),
        2 => (cause, option::of(short())).prop_map(|(cause, grace)| Stop { cause, grace }),
        1 => any_time().prop_map(|left| OuterStop { left }),
        1 => any::<bool>().prop_map(|is_polled| Limit { is_polled }),
        1 => any::<Index>().prop_map(MemberIsKilled),
        1 => (any::<bool>(), outsider).prop_map(|(in_cgroup, nature)| OutsiderEnters { in_cgroup, nature }),
    ]
}

pub fn stories() -> impl Strategy<Value = Story> {
    let cue = prop_oneof![
        1 => any_time().prop_map(Cue::At),
        2 => (select(CUES.to_vec()), prop_oneof![3 => Just(0), 1 => short()]).prop_map(|(state, after)| Cue::In(state, after)),
    ];
    let delays = collection::vec(prop_oneof![6 => Just(0), 1 => 0..10_u64], 0..40);
    let parts = (job(), collection::vec(program(), 1..7), surroundings(), collection::vec((cue, incident()), 0..12));
    (parts, delays, any::<(Index, Index)>()).prop_map(|((job, programs, surroundings, incidents), delays, takeover)| {
        Story { job, programs, surroundings, incidents, delays, takeover }
    })
}
