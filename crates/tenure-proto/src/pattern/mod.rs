//! Regular expressions that are matched against text as it arrives.
//!
//! The automaton's states are built when the text first needs them. A byte that leads to a known state costs one
//! look-up, however large the expression is. The work for other bytes is counted, so that a caller can stop after a set
//! amount and go on later.

mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

/// The most memory for known states, which are forgotten when it is full. Usual expressions need a few KiB.
const CACHE_BYTES: usize = 16 << 20;
/// What a new state costs however small it is, in the units of [`Matcher::feed`].
const STATE_WORK: usize = 64;
const NEVER_FAILS: &str = "the automaton has no byte to quit on, and no limit on forgetting";

/// A regular expression. `^` and `$` match at the ends of each line.
#[derive(Clone)]
pub struct Pattern {
    text: String,
    automaton: Arc<DFA>,
}

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        self.is_match_unless(text, || false)
    }

    /// False also if it `is_late` to go on, which is asked after each [step](Matcher::STEP) of a costly search.
    pub fn is_match_unless(&self, text: &str, is_late: impl Fn() -> bool) -> bool {
        let (mut matcher, mut rest) = (self.matcher(), text.as_bytes());
        loop {
            rest = &rest[matcher.feed(rest, &mut { Matcher::STEP })..];
            if rest.is_empty() || is_late() {
                return rest.is_empty() && matcher.matches_if_ended();
            }
        }
    }

    /// At the start of a text.
    pub fn matcher(&self) -> Matcher {
        let mut cache = self.automaton.create_cache();
        let from = start::Config::new().anchored(Anchored::Yes);
        let state = self.automaton.start_state(&mut cache, &from).expect(NEVER_FAILS);
        Matcher { automaton: self.automaton.clone(), cache: Box::new(cache), state }
    }
}

/// How far a pattern has got in one text.
pub struct Matcher {
    automaton: Arc<DFA>,
    cache: Box<Cache>,
    state: LazyStateID,
}

impl Matcher {
    /// A few milliseconds of work. It is not measured by the clock, so that a busy machine gets as far as an idle one.
    pub const STEP: usize = 1 << 20;

    /// Takes the next bytes of UTF-8 text until they or `work` run out, and returns how many it is done with. A unit of
    /// work is a few nanoseconds. None is used for a state that is known.
    pub fn feed(&mut self, bytes: &[u8], work: &mut usize) -> usize {
        let (automaton, cache) = (&*self.automaton, &mut *self.cache);
        for (at, &byte) in bytes.iter().enumerate() {
            // It has matched, or never can.
            if self.state.is_tagged() {
                break;
            }
            let known = automaton.next_state_untagged(cache, self.state, byte);
            if !known.is_unknown() {
                self.state = known;
            } else if *work == 0 {
                return at;
            } else {
                *work = work.saturating_sub(STATE_WORK + automaton.get_nfa().states().len());
                self.state = automaton.next_state(cache, self.state, byte).expect(NEVER_FAILS);
            }
        }
        bytes.len()
    }

    /// Whether there is a match that no later text can undo. That is known one byte after its end.
    pub fn has_matched(&self) -> bool {
        self.state.is_match()
    }

    /// Whether there is a match, were the text to end here. More can still be fed.
    pub fn matches_if_ended(&mut self) -> bool {
        if self.state.is_tagged() {
            return self.has_matched();
        }
        // A full cache is emptied to make room for the last state, and ours would go with the rest.
        let is_filling = self.cache.memory_usage() > self.automaton.get_config().get_cache_capacity() / 2;
        let mut copy = is_filling.then(|| self.cache.clone());
        let cache = copy.as_mut().unwrap_or(&mut self.cache);
        self.automaton.next_eoi_state(cache, self.state).expect(NEVER_FAILS).is_match()
    }
}

fn compile(text: &str, cache_bytes: usize) -> Result<DFA, String> {
    let steps = thompson::Compiler::new()
        .configure(thompson::Config::new().which_captures(WhichCaptures::None).utf8(false))
        .build_from_hir(&syntax::parse(text)?)
        .map_err(|error| error.to_string())?;
    let config = DFA::config().match_kind(MatchKind::All);
    // The least has room for several of the largest states, so a cache that is half empty has room for one.
    let least = config.get_minimum_cache_capacity(&steps).map_err(|error| error.to_string())?;
    let config = config.cache_capacity(cache_bytes.max(2 * least));
    DFA::builder().configure(config).build_from_nfa(steps).map_err(|error| error.to_string())
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Err("expected a regular expression, and got nothing".into());
        }
        let automaton = compile(text, CACHE_BYTES).map_err(|why| format!("bad regular expression: {why}"))?;
        Ok(Self { text: text.to_owned(), automaton: Arc::new(automaton) })
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Pattern {}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(out)
    }
}

crate::spelled!(Pattern, "a regular expression");
