//! Identifying a boot and a PID namespace, since a pid has a meaning only within those, and comparing two of them.

use serde::{Deserialize, Serialize};

use crate::Identity;

/// Linux shows start times in hundredths of a second, whatever its own timer's rate.
const TICK_NS: u64 = 10_000_000;

/// A boot and a PID namespace, as one process saw them. Compare two with [`Machine::place`], never with `==`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// Empty where a sandbox hides it.
    pub boot: String,
    pub pid_namespace: u64,
    /// The start time of PID 1, since a namespace's number is used again after it has gone.
    pub init_ticks: Option<u64>,
    /// What this process's time namespace adds to every start time that it reads. Tokens and older records do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock_offset_ns: Option<i64>,
}

/// Where a [`Machine`] is, seen from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// Nothing tells the two apart. Unless both know their boot, a restart may lie between them.
    Here,
    OtherNamespace,
    OtherBoot,
}

impl Machine {
    /// What either side could not find out counts as no difference.
    pub fn place(&self, here: &Self) -> Place {
        if self.knows_boot() && here.knows_boot() && self.boot != here.boot {
            return Place::OtherBoot;
        }
        let inits = self.init_ticks.zip(here.init_ticks);
        let has_same_init = inits.is_none_or(|(there, seen)| self.is_same_moment(there, here, seen));
        if self.pid_namespace == here.pid_namespace && has_same_init { Place::Here } else { Place::OtherNamespace }
    }

    pub fn is_here(&self, here: &Self) -> bool {
        self.place(here) == Place::Here
    }

    pub fn knows_boot(&self) -> bool {
        !self.boot.is_empty()
    }

    /// Whether both are known to be of one boot. Only then does a pid with its start time name one process.
    pub fn shares_boot(&self, here: &Self) -> bool {
        self.knows_boot() && self.boot == here.boot
    }

    /// Whether `recorded`, as it was read on this machine, is the process that is `seen` from `here`.
    pub fn is_same_process(&self, recorded: Identity, here: &Self, seen: Identity) -> bool {
        recorded.pid == seen.pid
            && self.is_here(here)
            && self.is_same_moment(recorded.start_ticks, here, seen.start_ticks)
    }

    /// Whether a start time that was read on this machine is the one that is `seen` from `here`.
    pub fn is_same_moment(&self, ticks: u64, here: &Self, seen: u64) -> bool {
        match self.clock_offset_ns.zip(here.clock_offset_ns) {
            Some((there, ours)) if there != ours => {
                // The kernel adds the offset, wrapping, and then rounds down to a tick.
                let unshifted = |ticks: u64, offset: i64| ticks.wrapping_mul(TICK_NS).wrapping_sub_signed(offset);
                unshifted(ticks, there).wrapping_sub(unshifted(seen, ours)).cast_signed().unsigned_abs() < TICK_NS
            }
            _ => ticks == seen,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INIT_NS: u64 = 257_000_000;

    fn seen_with(offset: i64, init_ns: u64) -> Machine {
        let init_ticks = Some(init_ns.wrapping_add_signed(offset) / TICK_NS);
        Machine { boot: "b".into(), pid_namespace: 7, init_ticks, clock_offset_ns: Some(offset) }
    }

    #[test]
    fn a_time_namespace_neither_hides_nor_fakes_the_same_pid_namespace() {
        let offsets = [0, 1_000_000_000_000, -100_000_000_000, 4_999_999, -7_000_001];
        for (there, here) in offsets.into_iter().flat_map(|one| offsets.map(|other| (one, other))) {
            let recorded = seen_with(there, INIT_NS);
            assert_eq!(recorded.place(&seen_with(here, INIT_NS)), Place::Here, "{there} {here}");
            assert_eq!(recorded.place(&seen_with(here, INIT_NS + 2 * TICK_NS)), Place::OtherNamespace);
        }
        assert!(!seen_with(1_000_000_000, INIT_NS).is_here(&seen_with(0, INIT_NS + TICK_NS)));
    }

    #[test]
    fn a_record_with_no_offset_is_compared_as_it_is() {
        let here = seen_with(5_000_000_000, INIT_NS);
        assert!(Machine { clock_offset_ns: None, ..here.clone() }.is_here(&here));
    }

    #[test]
    fn a_hidden_boot_is_neither_another_boot_nor_a_shared_one() {
        let here = seen_with(0, INIT_NS);
        let hidden = Machine { boot: String::new(), ..here.clone() };
        for (one, other) in [(&hidden, &here), (&here, &hidden), (&hidden, &hidden)] {
            assert_eq!((one.place(other), one.shares_boot(other)), (Place::Here, false));
        }
        assert_eq!(Machine { boot: "c".into(), ..here.clone() }.place(&here), Place::OtherBoot);
    }
}
