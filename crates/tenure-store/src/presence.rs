//! Detecting that a record or a barrier has been deleted, without examining any process.
//!
//! A process that holds one also holds a [number](tenure_os::HeldNumbers) in the kernel, which cannot be deleted. A
//! number with no matching file is only a reason to [search](crate::lost), and proves nothing: anyone can hold any
//! number, and two state directories can use the same ones. A number has these parts:
//!
//! ```text
//! 16 bits  a hash of the state directory's path and the user
//!  2 bits  the kind: a job whose id includes a hash of its workspace, any other job, or a barrier
//! 14 bits  that hash of the workspace
//! 30 bits  a hash of the job's id, or of the barrier's name
//! ```
//!
//! Later versions read these numbers, so the layout may not change.

use std::io;
use std::ops::Range;
use std::path::Path;

use tenure_os::{HeldNumbers, deleted, me};
use tenure_proto::record::stable_hash;
use tenure_proto::{JobId, Workspace};

const ID_BITS: u32 = 30;
const KIND_AT: u32 = ID_BITS + JobId::WORKSPACE_BITS;
const UNTOLD: u64 = 1 << KIND_AT;
const BARRIERS: u64 = 2 << KIND_AT;

/// The numbers of one state directory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Numbering(u64);

fn of_name(name: &str) -> u64 {
    stable_hash(name.as_bytes()) >> (64 - ID_BITS)
}

impl Numbering {
    pub fn of(canonical: &Path) -> Self {
        let hash = stable_hash(&[canonical.as_os_str().as_encoded_bytes(), &me::uid().to_le_bytes()].concat());
        Self(hash >> 48 << (KIND_AT + 2))
    }

    pub fn job(self, job: &JobId) -> u64 {
        self.0 | job.workspace_hash().map_or(UNTOLD, |hash| u64::from(hash) << ID_BITS) | of_name(job.as_str())
    }

    pub fn barrier(self, name: &str) -> u64 {
        self.0 | BARRIERS | of_name(name)
    }

    pub fn jobs(self) -> Range<u64> {
        self.0..self.0 | BARRIERS
    }

    pub fn jobs_in(self, workspaces: &[Workspace]) -> Vec<Range<u64>> {
        let starts = workspaces.iter().map(|workspace| u64::from(workspace.short_hash()) << ID_BITS).chain([UNTOLD]);
        starts.map(|start| self.0 | start).map(|start| start..start + (1 << ID_BITS)).collect()
    }

    pub fn barriers(self) -> Range<u64> {
        self.0 | BARRIERS..(self.0 | BARRIERS) + (1 << ID_BITS)
    }
}

/// A number that is held for as long as any process has this, or until it is withdrawn.
pub(crate) struct Presence(Option<(HeldNumbers, u64)>);

impl Presence {
    /// Never fails: without it, all goes on as long as nothing is deleted.
    pub fn announce(number: u64) -> Self {
        Self(deleted::lasting_numbers().ok().filter(|numbers| numbers.hold(number).is_ok()).map(|held| (held, number)))
    }

    /// Before the file goes, so that nobody searches for it.
    pub fn withdraw(&mut self) {
        if let Some((numbers, number)) = self.0.take() {
            numbers.release(number);
        }
    }
}

pub(crate) fn is_any_held(range: Range<u64>) -> io::Result<bool> {
    Ok(deleted::lasting_numbers()?.find(range)?.is_some())
}

/// Whether a sandbox refused a question about numbers, on a platform that has them. Only a search can answer it then.
pub(crate) fn is_refused(answer: &io::Result<bool>) -> bool {
    answer.as_ref().is_err_and(|error| error.raw_os_error().is_some())
}

/// Whether a number in `ranges` is held, and is not among those of the files that were `listed`.
///
/// A number is taken after its file has appeared and given back before that goes. So if it is held both before and
/// after a second listing, which `list_again` makes, and that lacks the file too, the file is missing.
pub(crate) fn is_any_missing(
    ranges: &[Range<u64>],
    mut listed: Vec<u64>,
    list_again: impl FnOnce() -> io::Result<Vec<u64>>,
) -> io::Result<bool> {
    /// Past this many, a search is cheaper than telling them apart.
    const MOST_STRANGERS: usize = 256;
    let numbers = deleted::lasting_numbers()?;
    listed.sort_unstable();
    let mut gaps = Vec::new();
    for range in ranges {
        let mut start = range.start;
        for &known in listed.iter().filter(|known| range.contains(known)) {
            gaps.push(start..known);
            start = known + 1;
        }
        gaps.push(start..range.end);
    }
    let mut strangers = Vec::new();
    while let Some(gap) = gaps.pop() {
        let Some(run) = numbers.find(gap.clone())? else { continue };
        if run.end - run.start > 1 || strangers.len() == MOST_STRANGERS {
            return Ok(true);
        }
        strangers.push(run.start);
        gaps.extend([gap.start..run.start, run.end..gap.end]);
    }
    if strangers.is_empty() {
        return Ok(false);
    }
    let listed = list_again()?;
    strangers.retain(|stranger| !listed.contains(stranger));
    Ok(strangers.into_iter().any(|number| !matches!(numbers.find(number..number + 1), Ok(None))))
}
