//! Tests of the ladder on simulated process trees, with a simulated clock.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenure_proto::{Span, Spare};

use super::*;

const TICK_MS: u64 = 10;
const HOME: Pid = 5;
const KEEPER: Pid = 9;
const LEADER: Pid = 10;

fn at(millis: u64) -> Moment {
    Moment(Duration::from_millis(millis))
}

/// 0 is for a process whose start time cannot be read.
fn born(ticks: u64) -> Birth {
    if ticks == 0 { Birth::Unknown } else { Birth::Tick(ticks) }
}

fn span(millis: u64) -> Span {
    Span(Duration::from_millis(millis))
}

fn sighting(who: Who, name: Option<&Text>, session: Pid) -> Sighting<'_> {
    Sighting {
        who,
        name,
        session,
        parent_is_spared: false,
        nesting: super::Nesting::Plain,
        children: &[],
        dies_of_term: false,
        habits: None,
    }
}

/// What a process does at its first signal.
#[derive(Debug, Clone, Copy)]
enum Nature {
    Deaf,
    ExitsAfter(u64),
    /// Starts a child, and exits after so long.
    CleansUp(u64),
    /// Leaves a copy of itself behind, and exits at once.
    Respawns,
}

#[derive(Debug, Clone)]
struct Seed {
    parent: prop::sample::Index,
    nature: Nature,
    detaches: bool,
    is_tmux: bool,
}

#[derive(Debug, Clone)]
struct Process {
    parent: Pid,
    session: Pid,
    name: Text,
    nature: Nature,
    /// Whether the rules spare it, worked out without the ladder.
    is_spared: bool,
    is_original: bool,
    is_cleanup: bool,
    is_alive: bool,
    exits_at: Option<u64>,
    signals: Vec<(u64, Signal)>,
}

#[derive(Debug, Clone)]
struct Story {
    seeds: Vec<Seed>,
    policy: Policy,
    /// A second stop: when, and with what grace.
    second: Option<(u64, u64)>,
    /// When the keeper dies and the guard goes on.
    takeover: Option<u64>,
}

struct World {
    processes: BTreeMap<Pid, Process>,
    ladder: Ladder,
    /// Knows only what a guard is told.
    guard: Ladder,
    leader_exit: Option<u64>,
    empty_at: u64,
    schedule: Schedule,
}

impl World {
    fn play(story: &Story) -> Self {
        let mut ladder = Ladder::new(&story.policy, Some(HOME));
        ladder.leader_started(LEADER);
        let (processes, schedule) = (BTreeMap::new(), ladder.plan(at(0), None));
        ladder.follow(schedule);
        let mut world = Self { processes, guard: ladder.clone(), ladder, leader_exit: None, empty_at: 0, schedule };
        story.seeds.iter().for_each(|seed| world.plant(seed, &story.policy.spare));
        for now in (0..5000).step_by(TICK_MS as usize) {
            if let Some((_, grace)) = story.second.filter(|&(when, _)| when == now) {
                world.schedule = world.ladder.plan(at(now), Some(Duration::from_millis(grace)));
            }
            world.ladder.follow(world.schedule);
            world.guard.follow(world.schedule);
            if story.takeover == Some(now) {
                world.ladder = world.guard.clone();
            }
            world.round(now);
            world.reap(now);
            world.empty_at = now;
            if world.processes.values().all(|process| !process.is_alive || process.is_spared) {
                break;
            }
        }
        world
    }

    fn plant(&mut self, seed: &Seed, rules: &[Spare]) {
        let pid = LEADER + self.processes.len() as Pid;
        let parent = KEEPER + seed.parent.index(self.processes.len() + 1) as Pid;
        let above = self.processes.get(&parent);
        let session = if seed.detaches { pid } else { above.map_or(HOME, |parent| parent.session) };
        let matches =
            |rule: &Spare| if *rule == Spare::Sessions { ![HOME, LEADER].contains(&session) } else { seed.is_tmux };
        let process = Process {
            parent,
            session,
            name: if seed.is_tmux { "tmux: server" } else { "worker" }.into(),
            nature: seed.nature,
            is_spared: pid != LEADER && (above.is_some_and(|parent| parent.is_spared) || rules.iter().any(matches)),
            is_original: true,
            is_cleanup: false,
            is_alive: true,
            exits_at: None,
            signals: Vec::new(),
        };
        self.processes.insert(pid, process);
    }

    fn children(&self, parent: Pid) -> Vec<Pid> {
        self.processes
            .iter()
            .filter(|(_, child)| child.is_alive && child.parent == parent)
            .map(|(&pid, _)| pid)
            .collect()
    }

    fn round(&mut self, now: u64) {
        let mut stack: Vec<(Pid, bool)> = self.children(KEEPER).into_iter().map(|pid| (pid, false)).collect();
        while let Some((pid, parent_is_spared)) = stack.pop() {
            let name = |pid| Who { pid, birth: Birth::Tick(1) };
            let (process, who) = (&self.processes[&pid], name(pid));
            let children: &Vec<_> = &self.children(pid).into_iter().map(name).collect();
            let seen = Sighting { parent_is_spared, children, ..sighting(who, Some(&process.name), process.session) };
            let verdict = self.ladder.meet(at(now), &seen);
            if let Some(step) = &verdict.step {
                self.guard.record(step);
                self.ladder.record(step);
                match step.action {
                    Action::Ask(signal) => self.signal(pid, signal, now),
                    Action::Kill => self.signal(pid, Signal::KILL, now),
                    Action::HandOver { .. } | Action::Spare { .. } => {}
                }
            }
            stack.extend(verdict.visit.into_iter().map(|child| (child.pid, verdict.is_spared)));
        }
    }

    fn signal(&mut self, pid: Pid, signal: Signal, now: u64) {
        let process = self.processes.get_mut(&pid).unwrap();
        process.signals.push((now, signal));
        let offspring = match process.nature {
            _ if signal == Signal::KILL => return process.exits_at = Some(now),
            _ if process.signals.len() > 1 => return,
            Nature::Deaf => return,
            Nature::ExitsAfter(delay) => return process.exits_at = Some(now + delay),
            Nature::CleansUp(delay) => (now + delay, Nature::Deaf, true),
            Nature::Respawns => (now, Nature::Respawns, false),
        };
        let (exits_at, nature, is_cleanup) = offspring;
        process.exits_at = Some(exits_at);
        let fresh = (Vec::new(), None, "worker".into());
        let mut child = Process { parent: pid, nature, is_original: false, is_cleanup, ..process.clone() };
        (child.signals, child.exits_at, child.name) = fresh;
        self.processes.insert(LEADER + self.processes.len() as Pid, child);
    }

    fn reap(&mut self, now: u64) {
        let is_due = |process: &Process| process.is_alive && process.exits_at.is_some_and(|when| when <= now);
        let dying: Vec<Pid> =
            self.processes.iter().filter(|(_, process)| is_due(process)).map(|(&pid, _)| pid).collect();
        for (pid, process) in &mut self.processes {
            process.is_alive &= !dying.contains(pid);
            if dying.contains(&process.parent) && process.is_alive {
                (process.parent, process.is_cleanup) = (KEEPER, process.is_cleanup && !process.signals.is_empty());
            }
        }
        if dying.contains(&LEADER) {
            self.leader_exit = Some(now);
            self.ladder.leader_exited(Exit::code(0));
            self.guard.leader_exited(Exit::code(0));
        }
    }
}

fn stories() -> impl Strategy<Value = Story> {
    let ticks = |most: u64| (0..=most).prop_map(|ticks| ticks * TICK_MS);
    let nature = prop_oneof![
        Just(Nature::Deaf),
        ticks(40).prop_map(Nature::ExitsAfter),
        ticks(40).prop_map(Nature::CleansUp),
        Just(Nature::Respawns),
    ];
    let seed = (any::<prop::sample::Index>(), nature, prop::bool::weighted(0.2), prop::bool::weighted(0.15))
        .prop_map(|(parent, nature, detaches, is_tmux)| Seed { parent, nature, detaches, is_tmux });
    let rules = prop::sample::subsequence(vec![Spare::Sessions, Spare::Name("tmux*".to_owned())], 0..=2);
    let policy = (ticks(60), prop::option::of(ticks(40)), prop::sample::select(vec![Signal::TERM, Signal::INT]), rules)
        .prop_map(|(grace, head_start, stop_signal, spare)| Policy {
            grace: span(grace),
            leader_grace: head_start.map(span),
            stop_signal,
            spare,
            ..Policy::default()
        });
    (prop::collection::vec(seed, 1..16), policy, prop::option::of((ticks(40), ticks(80))), prop::option::of(ticks(40)))
        .prop_map(|(seeds, policy, second, takeover)| Story { seeds, policy, second, takeover })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn nobody_gets_term_twice(story in stories()) {
        for (pid, process) in World::play(&story).processes {
            let terms = process.signals.iter().filter(|(_, signal)| *signal == Signal::TERM).count();
            prop_assert!(terms <= 1, "{pid} got {:?}", process.signals);
        }
    }

    #[test]
    fn everyone_gets_term_before_kill_if_there_is_time(story in stories()) {
        let world = World::play(&story);
        let has_time = world.schedule.everyone_at.until(world.schedule.kill_at).as_millis() >= u128::from(3 * TICK_MS);
        for (pid, process) in world.processes.iter().filter(|(_, process)| has_time && process.is_original) {
            let got = |wanted| process.signals.iter().any(|(_, signal)| *signal == wanted);
            prop_assert!(got(Signal::TERM) || !got(Signal::KILL), "{pid} got {:?}", process.signals);
        }
    }

    #[test]
    fn the_spared_are_never_signalled(story in stories()) {
        for (pid, process) in World::play(&story).processes {
            prop_assert!(!process.is_spared || process.signals.is_empty(), "{pid} got {:?}", process.signals);
        }
    }

    #[test]
    fn it_is_over_by_the_earliest_deadline_and_kills_no_sooner(story in stories()) {
        let world = World::play(&story);
        let first = story.policy.grace.0.as_millis() as u64;
        let deadline = story.second.map_or(first, |(when, grace)| first.min(when + grace));
        prop_assert!(world.empty_at <= deadline, "empty at {}, not by {deadline}", world.empty_at);
        for &(when, signal) in world.processes.values().flat_map(|process| &process.signals) {
            prop_assert!(signal != Signal::KILL || when >= deadline, "KILL at {when}, before {deadline}");
        }
    }

    #[test]
    fn the_leader_has_its_head_start(story in stories()) {
        let world = World::play(&story);
        let over = world.leader_exit.map_or(world.schedule.everyone_at, |exit| at(exit).min(world.schedule.everyone_at));
        for (pid, process) in world.processes.iter().filter(|(pid, _)| **pid != LEADER) {
            prop_assert!(process.signals.iter().all(|&(when, _)| at(when) >= over), "{pid} got {:?}", process.signals);
        }
    }

    #[test]
    fn cleanup_work_gets_no_term_while_its_parent_lives(story in stories()) {
        // `is_cleanup` is cleared for those that were orphaned before any signal.
        for (pid, process) in World::play(&story).processes.iter().filter(|(_, process)| process.is_cleanup) {
            prop_assert!(process.signals.iter().all(|(_, signal)| *signal == Signal::KILL), "{pid}: {:?}", process.signals);
        }
    }
}

fn meet(ladder: &mut Ladder, now: u64, name: Option<&str>, start_ticks: u64) -> Verdict {
    let (name, who) = (name.map(Text::from), Who { pid: 20, birth: born(start_ticks) });
    let children = &[Who { pid: 21, birth: born(1) }];
    let seen = Sighting { children, ..sighting(who, name.as_ref(), HOME) };
    let verdict = ladder.meet(at(now), &seen);
    verdict.step.iter().for_each(|step| ladder.record(step));
    verdict
}

fn action(verdict: Verdict) -> Option<Action> {
    verdict.step.map(|step| step.action)
}

/// With no leader, stopped at time 0.
fn stopping(policy: Policy) -> Ladder {
    let mut ladder = Ladder::new(&policy, Some(HOME));
    ladder.follow(ladder.plan(at(0), None));
    ladder
}

#[test]
fn a_nested_keeper_gets_an_earlier_deadline_and_its_subtree_is_left_to_it() {
    let (mut ladder, keeper) = (stopping(Policy::default()), Some("tenure-keeper"));
    let first = meet(&mut ladder, 0, keeper, 1);
    assert!(first.visit.is_empty());
    assert_eq!(action(first), Some(Action::HandOver { at: at(0), until: at(4500), kill_at: at(5000) }));
    assert_eq!(meet(&mut ladder, 100, keeper, 1), Verdict::default());

    ladder.follow(ladder.plan(at(1000), Some(Duration::from_secs(1))));
    let again = Action::HandOver { at: at(1000), until: at(1800), kill_at: at(2000) };
    assert_eq!(action(meet(&mut ladder, 1000, keeper, 1)), Some(again));
    let last = meet(&mut ladder, 2000, keeper, 1);
    assert!(matches!(last.visit[..], [Who { pid: 21, .. }]));
    assert_eq!(action(last), Some(Action::Kill));
}

#[test]
fn a_reused_pid_is_a_new_member_and_an_unreadable_start_time_is_not() {
    let mut ladder = stopping(Policy::default());
    let terms = [7, 0, 8].map(|start_ticks| action(meet(&mut ladder, 0, Some("worker"), start_ticks)));
    assert_eq!(terms, [Some(Action::Ask(Signal::TERM)), None, Some(Action::Ask(Signal::TERM))]);
}

#[test]
fn a_process_whose_name_is_hidden_might_be_the_one_to_spare() {
    let mut ladder = stopping(Policy { spare: vec![Spare::Name("ssh-agent".to_owned())], ..Policy::default() });
    assert_eq!(meet(&mut ladder, 6000, None, 0), Verdict::default());
    assert_eq!(action(meet(&mut stopping(Policy::default()), 6000, None, 0)), Some(Action::Kill));
}

#[test]
fn a_long_name_is_spared_as_linux_would_cut_it() {
    let mut ladder = stopping(Policy { spare: vec![Spare::Name("chrome_crashpad".to_owned())], ..Policy::default() });
    let action = meet_in_session(&mut ladder, (20, 1), "chrome_crashpad_handler", HOME);
    assert_eq!(action, Some(Action::Spare { leads_session: false }));
}

fn meet_in_session(ladder: &mut Ladder, (pid, start_ticks): (Pid, u64), name: &str, session: Pid) -> Option<Action> {
    let (name, who) = (Text::from(name), Who { pid, birth: born(start_ticks) });
    let verdict = ladder.meet(at(0), &sighting(who, Some(&name), session));
    verdict.step.iter().for_each(|step| ladder.record(step));
    action(verdict)
}

#[test]
fn a_new_session_with_the_number_of_a_spared_one_is_not_spared() {
    let mut ladder = stopping(Policy { spare: vec![Spare::Name("tmux".to_owned())], ..Policy::default() });
    assert_eq!(meet_in_session(&mut ladder, (20, 1), "tmux", 20), Some(Action::Spare { leads_session: true }));
    assert_eq!(meet_in_session(&mut ladder, (21, 1), "pane", 20), Some(Action::Spare { leads_session: false }));
    assert_eq!(meet_in_session(&mut ladder, (20, 2), "daemon", 20), Some(Action::Ask(Signal::TERM)));
    assert_eq!(meet_in_session(&mut ladder, (22, 2), "worker", 20), Some(Action::Ask(Signal::TERM)));
}

#[test]
fn the_session_of_a_new_leader_with_the_number_of_a_spared_one_is_not_spared() {
    let mut ladder = stopping(Policy { spare: vec![Spare::Sessions], ..Policy::default() });
    assert_eq!(meet_in_session(&mut ladder, (20, 1), "daemon", 20), Some(Action::Spare { leads_session: true }));
    ladder.leader_started(20);
    ladder.leader_exited(Exit::code(0));
    assert_eq!(meet_in_session(&mut ladder, (21, 2), "worker", 20), Some(Action::Ask(Signal::TERM)));
}

#[test]
fn a_new_session_with_the_number_of_the_callers_is_spared() {
    let mut ladder = stopping(Policy { spare: vec![Spare::Sessions], ..Policy::default() });
    assert_eq!(meet_in_session(&mut ladder, (20, 1), "worker", HOME), Some(Action::Ask(Signal::TERM)));
    assert_eq!(meet_in_session(&mut ladder, (HOME, 2), "daemon", HOME), Some(Action::Spare { leads_session: true }));
    assert_eq!(meet_in_session(&mut ladder, (21, 2), "worker", HOME), Some(Action::Spare { leads_session: false }));
}
