//! Tests the real state machine, ladder and round against a simulated kernel. `scripts/simulate` runs more cases.
//!
//! Each test case is a **story**: a random job, and what happens to it, generated from a seed. It is played once with
//! the keeper left alone, and once with the keeper killed just before one of its actions. For one story in a hundred,
//! the kill is tried before every action in turn.

mod driver;
mod fuse;
mod incidents;
mod judge;
mod kernel;
mod story;
mod walk;
mod world;

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};
use story::{Story, stories};
use strum::EnumCount;
use tenure_proto::record::Header;
use world::World;

use super::state::State;
use super::{Event, Machine};

const SWEEP_ONE_IN: u64 = 100;
/// Fewer rounds may miss a rare pair of state and event.
const ENOUGH_FOR_EVERY_PAIR: u64 = 100_000;

/// Which events have come in which states, with a sample of each state and event.
#[derive(Default)]
struct Coverage {
    pairs: BTreeSet<(&'static str, &'static str)>,
    states: BTreeMap<&'static str, Machine>,
    events: BTreeMap<&'static str, Event>,
    takeovers: u64,
}

impl Coverage {
    fn see(&mut self, machine: &Machine, event: &Event) {
        let (state, name) = ((&machine.state).into(), event.into());
        if self.pairs.insert((state, name)) {
            self.states.entry(state).or_insert_with(|| machine.clone());
            // The one event whose rows differ by its data: this form is possible wherever the other is.
            let sample = if let Event::Writers { .. } = event { &Event::Writers { are_left: false } } else { event };
            self.events.entry(name).or_insert_with(|| sample.clone());
        }
    }

    fn add(&mut self, other: Self) {
        self.pairs.extend(other.pairs);
        self.states.extend(other.states);
        self.events.extend(other.events);
        self.takeovers += other.takeovers;
    }

    /// The pairs that the table does not call impossible, and that have not come.
    fn missed(&self) -> Vec<(&'static str, &'static str)> {
        let mut missed = Vec::new();
        for (&state, machine) in &self.states {
            for (&name, event) in &self.events {
                if !self.pairs.contains(&(state, name)) && machine.clone().step(machine.cx.now, event.clone()).is_some()
                {
                    missed.push((state, name));
                }
            }
        }
        missed
    }
}

fn header() -> Header {
    let policy = tenure_proto::Policy::default();
    let header = serde_json::json!({
        "version": 1, "job": "k3f9x2ab", "workspace": "model", "directory": "/", "argv": [], "created_ms": 0,
        "machine": {"boot": "", "pid_namespace": 0}, "capabilities": [], "policy": policy, "cleanup": false,
    });
    serde_json::from_value(header).unwrap()
}

/// Gives the first promise that was broken, and what the machine heard until then.
fn play(story: &Story, header: &Header, sweeps: bool, coverage: &mut Coverage) -> Result<(), String> {
    let mut run = |takeover: Option<usize>| {
        coverage.takeovers += u64::from(takeover.is_some());
        let mut witness = |machine: &Machine, event: &Event| coverage.see(machine, event);
        let mut world = World::new(story, header, takeover, &mut witness);
        world.run();
        match world.judge.faults.first() {
            None => Ok(world.fuse.moments),
            Some(fault) => Err((fault.clone(), takeover)),
        }
    };
    let mut all = || {
        let moments = run(None)?;
        if sweeps {
            return (0..moments.len()).try_for_each(|moment| run(Some(moment)).map(drop));
        }
        // By kind, or nearly every takeover would come between two rounds of a ladder.
        let kinds: Vec<_> = moments.iter().collect::<BTreeSet<_>>().into_iter().collect();
        let kind = *story.takeover.0.get(&kinds);
        let places: Vec<usize> = (0..moments.len()).filter(|&place| moments[place] == *kind).collect();
        run(Some(*story.takeover.1.get(&places))).map(drop)
    };
    all().map_err(|(fault, takeover)| {
        let mut told = Vec::new();
        let mut witness = |machine: &Machine, event: &Event| {
            told.push(format!("{:>10}  {event:?}", <&str>::from(&machine.state)));
        };
        World::new(story, header, takeover, &mut witness).run();
        format!("{fault}\n{}", told[told.len().saturating_sub(60)..].join("\n"))
    })
}

fn play_seeds(seeds: impl Iterator<Item = u64>) -> Coverage {
    let (header, stories) = (header(), stories());
    let coverage = std::cell::RefCell::new(Coverage::default());
    for seed in seeds {
        let config = Config {
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            max_shrink_iters: 20_000,
            ..Config::default()
        };
        let mut runner = TestRunner::new(config);
        let story = stories.new_tree(&mut runner).unwrap();
        let test = |story: Story| {
            play(&story, &header, seed.is_multiple_of(SWEEP_ONE_IN), &mut coverage.borrow_mut())
                .map_err(TestCaseError::fail)
        };
        if let Err(TestError::Fail(why, smallest)) = runner.run_one(story, test) {
            panic!("seed {seed} broke a promise: {why}\nThe story, shrunk: {smallest:?}");
        }
    }
    coverage.into_inner()
}

#[test]
fn the_machine_keeps_its_promises() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().expect(name));
    let (first, rounds) = (number("TENURE_SIMULATION_SEED", 0), number("TENURE_SIMULATION_ROUNDS", 300));
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut coverage = Coverage::default();
    std::thread::scope(|scope| {
        // In blocks, so that each thread gets its share of the sweeps.
        let share =
            |thread| (first..first + rounds).filter(move |seed| (seed / SWEEP_ONE_IN) as usize % threads == thread);
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || play_seeds(share(thread)))).collect();
        running.into_iter().for_each(|thread| coverage.add(thread.join().unwrap()));
    });
    let missed = coverage.missed();
    let (pairs, takeovers) = (coverage.pairs.len(), coverage.takeovers);
    println!("{rounds} rounds, {takeovers} takeovers, {pairs} pairs of state and event hit, {} missed", missed.len());
    if rounds >= ENOUGH_FOR_EVERY_PAIR {
        assert_eq!(
            (coverage.states.len(), coverage.events.len()),
            (State::COUNT, Event::COUNT),
            "states and events met"
        );
        assert_eq!(missed, [], "these pairs never came");
    }
}
