//! Tests of races that real processes cannot be made to run on cue. They use a simulated process tree.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::path::PathBuf;

use tenure_os::procfs::Stat;

use super::*;

#[derive(Clone)]
struct Made {
    stat: Stat,
    line: &'static str,
    /// Also tells it from another with its pid.
    inode: u64,
    uid: u32,
    /// Its program and its sockets cannot be read.
    is_private: bool,
    sockets: Vec<u64>,
}

fn made(pid: Pid, line: &'static str) -> Made {
    let mut stat = Stat::hidden(pid, 1, 1);
    (stat.state, stat.name) = (b'S', "made".into());
    Made { stat, line, inode: pid.into(), uid: 7, is_private: false, sockets: Vec::new() }
}

fn in_state(state: u8, threads: u64, mut made: Made) -> Made {
    (made.stat.state, made.stat.threads) = (state, threads);
    made
}

/// How far the search has come.
#[derive(Clone, Copy, Default)]
struct Clock {
    listings: u32,
    pauses: u32,
    pins: u32,
    opens: u32,
}

/// The processes are a function of the time.
struct Tree<F> {
    at: F,
    clock: Cell<Clock>,
    listeners: Vec<u64>,
    stats_read: RefCell<BTreeMap<Pid, u32>>,
}

impl<F: Fn(Clock) -> Vec<Made>> Tree<F> {
    fn new(at: F) -> Self {
        Self { at, clock: Cell::default(), listeners: Vec::new(), stats_read: RefCell::default() }
    }

    fn tick(&self, hand: impl FnOnce(&mut Clock) -> &mut u32) {
        let mut clock = self.clock.get();
        *hand(&mut clock) += 1;
        self.clock.set(clock);
    }

    fn first(&self, is_it: impl Fn(&Made) -> bool) -> io::Result<Made> {
        (self.at)(self.clock.get()).into_iter().find(is_it).ok_or(NotFound.into())
    }

    fn get(&self, inode: u64) -> io::Result<Made> {
        self.first(|one| one.inode == inode)
    }

    fn open_to_us(&self, inode: u64) -> io::Result<Made> {
        Some(self.get(inode)?).filter(|one| !one.is_private).ok_or(PermissionDenied.into())
    }

    /// The result, the reason and the inodes of the matches.
    fn answer(&self, query: &Query) -> String {
        let Conclusion { result, setback, matches } = search(self, query).unwrap();
        let words = [result.to_string()].into_iter().chain(setback.map(|setback| setback.why.to_string()));
        words.chain(matches.iter().map(|one| one.inode.unwrap().to_string())).collect::<Vec<_>>().join(" ")
    }
}

impl<F: Fn(Clock) -> Vec<Made>> View for Tree<F> {
    type Entry = u64;

    fn pids(&self) -> io::Result<Vec<Pid>> {
        self.tick(|clock| &mut clock.listings);
        Ok((self.at)(self.clock.get()).iter().map(|one| one.stat.pid).collect())
    }

    fn listeners(&self, _: u16) -> io::Result<Vec<u64>> {
        Ok(self.listeners.clone())
    }

    fn pause(&self, _: Duration) {
        self.tick(|clock| &mut clock.pauses);
    }

    fn open(&self, pid: Pid) -> io::Result<u64> {
        self.tick(|clock| &mut clock.opens);
        Ok(self.first(|one| one.stat.pid == pid)?.inode)
    }

    fn stat(&self, &entry: &u64) -> io::Result<Stat> {
        let stat = self.get(entry)?.stat;
        *self.stats_read.borrow_mut().entry(stat.pid).or_default() += 1;
        Ok(stat)
    }

    fn command_line(&self, &entry: &u64, stat: Option<&Stat>) -> io::Result<Vec<u8>> {
        let one = self.get(entry)?;
        Ok(if one.stat.state == b'Z' && stat.is_none() { Vec::new() } else { one.line.into() })
    }

    fn uid(&self, &entry: &u64) -> io::Result<u32> {
        Ok(self.get(entry)?.uid)
    }

    fn exe(&self, &entry: &u64, _: &Stat) -> io::Result<PathBuf> {
        Ok(format!("/bin/{}", self.open_to_us(entry)?.line).into())
    }

    fn sockets(&self, &entry: &u64, _: &Stat) -> io::Result<Vec<u64>> {
        Ok(self.open_to_us(entry)?.sockets)
    }

    fn pidfd_inode(&self, pid: Pid) -> io::Result<Option<u64>> {
        self.tick(|clock| &mut clock.pins);
        Ok(Some(self.first(|one| one.stat.pid == pid)?.inode))
    }
}

fn gateway() -> Query {
    Query { argv_contains: Some("gateway".into()), ..Query::default() }
}

fn answer(at: impl Fn(Clock) -> Vec<Made>) -> String {
    Tree::new(at).answer(&gateway())
}

#[test]
fn absent_takes_two_scans_and_reads_little_of_those_ruled_out() {
    let tree = Tree::new(|_| vec![made(2, "sleep")]);
    assert_eq!(tree.answer(&gateway()), "absent no_match");
    assert_eq!((tree.clock.get().listings, tree.stats_read.take().len()), (2, 0));
}

#[test]
fn zombies_and_kernel_threads_are_ignored_but_live_threads_are_not() {
    let mut kernel = made(3, "");
    kernel.stat.is_kernel_thread = true;
    assert_eq!(answer(|_| vec![in_state(b'Z', 1, made(2, "gateway")), kernel.clone()]), "absent no_match");
    assert_eq!(answer(|_| vec![in_state(b'Z', 2, made(2, "gateway"))]), "found 2");
}

#[test]
fn an_empty_command_line_is_a_doubt_unless_another_selector_settles_it() {
    assert_eq!(answer(|_| vec![made(2, "")]), "unknown empty_argv");
    assert_eq!(answer(|_| vec![made(2, "\0\0"), made(3, "gateway")]), "unknown empty_argv 3");
    assert_eq!(answer(|_| vec![made(2, ""), made(3, "gateway"), made(4, "gateway")]), "ambiguous several_matches 3 4");
    for query in [Query { uid: Some(8), ..gateway() }, Query { parent: Some(9), ..gateway() }] {
        assert_eq!(Tree::new(|_| vec![made(2, "")]).answer(&query), "absent no_match");
    }
}

#[test]
fn an_unreadable_program_is_a_doubt_unless_another_selector_settles_it() {
    let tree = Tree::new(|_| vec![Made { is_private: true, ..made(2, "sleep") }]);
    assert_eq!(tree.answer(&Query { exe: vec!["gateway".into()], ..Query::default() }), "unknown unreadable");
    assert_eq!(tree.answer(&Query { exe: vec!["gateway".into()], ..gateway() }), "absent no_match");
}

#[test]
fn a_match_that_appears_between_scans_is_seen() {
    let late = |clock: Clock| (clock.listings >= 2).then(|| made(3, "gateway"));
    assert_eq!(answer(|clock| late(clock).into_iter().collect()), "found 3");
    let both = answer(|clock| [made(2, "gateway")].into_iter().chain(late(clock)).collect());
    assert_eq!(both, "ambiguous several_matches 2 3");
}

#[test]
fn churn_that_settles_gives_an_answer() {
    assert_eq!(answer(|clock| vec![made(2, if clock.pauses < 5 { "" } else { "gateway" })]), "found 2");
    assert_eq!(answer(|clock| if clock.pauses < 5 { vec![made(2, "")] } else { Vec::new() }), "absent no_match");
    assert_eq!(answer(|clock| vec![made(10 + clock.listings.min(3), "gateway")]), "found 13");
}

#[test]
fn churn_that_does_not_settle_is_unknown() {
    // Another match at each listing; one that forks and exits before each read; one that changes between its two reads.
    assert_eq!(answer(|clock| vec![made(10 + clock.listings, "gateway")]), "unknown churn 16");
    assert_eq!(answer(|clock| vec![made(10 + clock.opens, "gateway")]), "unknown churn");
    let flickers = |clock: Clock| vec![made(2, if clock.pins == clock.opens { "sleep" } else { "gateway" })];
    assert_eq!(answer(flickers), "unknown churn");
}

#[test]
fn a_pid_that_is_reused_during_a_read_never_gets_the_strangers_token() {
    let reused = |line| {
        move |clock: Clock| vec![if clock.pins == 0 { made(2, "gateway") } else { Made { inode: 99, ..made(2, line) } }]
    };
    assert_eq!(answer(reused("sleep")), "absent no_match");
    assert_eq!(answer(reused("gateway")), "found 99");
}

#[test]
fn a_port_is_unknown_only_while_a_listener_has_no_readable_holder() {
    let port = || Query { port: Some(80), ..Query::default() };
    let private = Made { is_private: true, sockets: vec![60], ..made(2, "sleep") };
    let mut tree = Tree::new(|_| vec![private.clone(), Made { sockets: vec![50], ..made(3, "web") }]);
    assert_eq!(tree.answer(&port()), "absent no_listener");
    tree.listeners = vec![50];
    assert_eq!(tree.answer(&port()), "found 3");
    assert_eq!(tree.answer(&Query { port: Some(80), ..gateway() }), "absent no_match");
    tree.listeners = vec![50, 60];
    assert_eq!(tree.answer(&port()), "unknown holder_unreadable 3");
}
