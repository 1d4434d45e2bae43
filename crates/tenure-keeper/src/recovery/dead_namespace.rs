//! Proof that a crashed job's PID namespace has ended. No process can leave one, so its members have ended too.

use std::cell::OnceCell;

use tenure_os::{me, namespaces};
use tenure_proto::record::{Machine, Place};
use tenure_store::Record;

/// Looks at most once, so make one after reading the records: it would take a newer namespace for a dead one.
#[derive(Default)]
pub struct Namespaces {
    here: OnceCell<Option<Machine>>,
    inner_inits: OnceCell<Option<Vec<u64>>>,
}

impl Namespaces {
    pub(crate) fn has_ended(&self, record: &Record) -> bool {
        let Some(here) = self.here.get_or_init(|| me::check_proc().and_then(|_| me::machine()).ok()) else {
            return false;
        };
        let there = &record.header.machine;
        // Both proofs go by the start time of PID 1, which an unknown time namespace may have shifted.
        let (Some(born), Some(_), Some(_)) = (there.init_ticks, there.clock_offset_ns, here.clock_offset_ns) else {
            return false;
        };
        if record.held || !there.shares_boot(here) || there.place(here) != Place::OtherNamespace {
            return false;
        }
        // Ours has its number, with another PID 1. No two namespaces have one number at once.
        if there.pid_namespace == here.pid_namespace {
            return there.init_ticks != here.init_ticks;
        }
        // Only a namespace below ours is in sight. One beside or above it may well be alive.
        if !namespaces::is_outermost() && !is_inside_job_from(record, here) {
            return false;
        }
        let inits = self.inner_inits.get_or_init(|| namespaces::inner_inits().ok());
        inits.as_ref().is_some_and(|inits| !inits.iter().any(|&seen| there.is_same_moment(born, here, seen)))
    }
}

/// What descends from a process of ours is in our namespace, or in one below it.
fn is_inside_job_from(record: &Record, here: &Machine) -> bool {
    let outer = |inner: &Record| inner.store.get(inner.header.parent_job.as_ref()?)?.ok();
    let mut enclosing = std::iter::successors(outer(record), outer).take(64);
    enclosing.any(|job| job.header.machine.shares_boot(here) && job.is_from(here))
}
