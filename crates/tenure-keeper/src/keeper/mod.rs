//! The process that holds one job: a subreaper with one thread and one poll loop.
//!
//! Its life is a straight line, in [`Keeper::see_through`]. Wherever it has to wait, it takes a [`turn`](Keeper::turn),
//! which sleeps until something happens and handles it.

mod again;
mod begin;
mod events;
mod finish;
mod hold;
mod hook;
mod limits;
mod members;

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::{Launched, Program, Stdio, me};
use tenure_proto::record::{State, Status};
use tenure_proto::{Cause, Error, Exit, Identity, Moment, Pid, Signal};

use crate::job::Job;
use crate::ladder::Rung;
use crate::messages::{Ending, News, Note, Uplink};
use crate::round::{Census, Pace};
use crate::ties::Ties;
use crate::tree::Tree;

/// Who stands above a keeper.
pub enum Company {
    GuardingFront(Uplink),
    Both {
        front: Uplink,
        guard: Uplink,
    },
    /// A guard that has taken over has no guard.
    Front(Uplink),
    /// `init`, or a front that has taken over.
    Alone,
}

/// The links that are still open.
struct Above {
    front: Option<Uplink>,
    guard: Option<Uplink>,
    front_is_guard: bool,
}

impl Above {
    fn new(company: Company) -> Self {
        let (front, guard, front_is_guard) = match company {
            Company::GuardingFront(front) => (Some(front), None, true),
            Company::Both { front, guard } => (Some(front), Some(guard), false),
            Company::Front(front) => (Some(front), None, false),
            Company::Alone => (None, None, false),
        };
        Self { front, guard, front_is_guard }
    }

    fn guard(&mut self) -> Option<&mut Uplink> {
        if self.front_is_guard { self.front.as_mut() } else { self.guard.as_mut() }
    }

    /// Call this before doing what a note announces and cannot be undone.
    fn flush_notes(&mut self) {
        self.guard().into_iter().for_each(Uplink::catch_up);
    }
}

pub struct Keeper {
    job: Job,
    above: Above,
    tree: Tree,
    ties: Ties,
    /// The caller's process group.
    group: Pid,
    /// As it is to be, and as the record last had it.
    status: Status,
    published: Status,

    /// Until it is known whether the command could be executed.
    launched: Option<Launched>,
    failure: Option<Error>,
    /// Whether the last wait gave `ECHILD`.
    is_childless: bool,
    timeout_at: Option<Moment>,
    linger_until: Option<Moment>,
    pace: Pace,
    census: Census,
    sampler: limits::Sampler,

    leader_is_stopped: bool,
    /// A stop of job control that the front has yet to mirror.
    suspension: Option<Signal>,
    front_is_suspended: bool,

    /// What it takes to run the command again, in a background job.
    again: Option<(&'static Program, Stdio)>,
    wants_restart: bool,
    /// The service process's [`Order::Again`](crate::Order::Again), once it has come.
    verdict: Option<Option<Duration>>,
    backoff_until: Option<Moment>,
    is_ready: bool,
    pause_ends_at: Option<Moment>,
    /// The members that were stopped before the pause.
    were_stopped: BTreeSet<Identity>,

    /// The first stop from outside, and how long it lets a stalled reader of relayed output hold the end up.
    urgency: Option<(Cause, Moment)>,
    /// When an outer job wants this one gone.
    outer_deadline: Option<Moment>,
    /// The last flush that the front was asked for, and the last that it has done.
    flushes: (u32, u32),
    /// The hook's front, while it runs; then how it ended.
    hook: Result<Pid, Exit>,
    /// Whether this process is the guard, and the keeper was killed.
    is_successor: bool,
    /// Whether the caller waits on this very process, which therefore cannot stay behind.
    is_awaited: bool,
}

impl Keeper {
    fn new(job: Job, company: Company) -> Self {
        Self {
            is_awaited: matches!(company, Company::Alone),
            above: Above::new(company),
            tree: Tree::new(&job),
            job,
            ties: Ties::default(),
            group: me::group(),
            status: Status::default(),
            published: Status::default(),
            launched: None,
            failure: None,
            is_childless: false,
            timeout_at: None,
            linger_until: None,
            pace: Pace::default(),
            census: Census::default(),
            sampler: limits::Sampler::default(),
            leader_is_stopped: false,
            suspension: None,
            front_is_suspended: false,
            again: None,
            wants_restart: false,
            verdict: None,
            backoff_until: None,
            is_ready: true,
            pause_ends_at: None,
            were_stopped: BTreeSet::new(),
            urgency: None,
            outer_deadline: None,
            flushes: (0, 0),
            hook: Err(Exit::default()),
            is_successor: false,
        }
    }

    /// Each stage is skipped if a keeper before this one got past it.
    fn see_through(mut self) -> Ending {
        let report = self.job.progress.report.clone().unwrap_or_else(|| {
            let mut outcome = self.hold();
            while self.go_again(outcome) {
                outcome = self.hold();
            }
            // Our copies of the command's pipes would keep them from ever ending.
            self.again = None;
            self.settle(outcome)
        });
        let mut complaints = self.deliver(&report);
        complaints.extend(self.run_hook());
        let ending = self.ending(&report, complaints);
        if report.is_clean() {
            self.retire(Some(&ending));
        } else {
            self.outlast_survivors(&ending);
        }
        ending
    }

    /// Changes the job, and has the guard change its copy alike.
    fn note(&mut self, note: Note) {
        let news = News::Note(note);
        match self.above.guard() {
            // These close descriptors, which somebody is waiting to see closed.
            Some(guard) if matches!(news, News::Note(Note::Unrelayed(_) | Note::Reported | Note::Answered)) => {
                guard.rouse(&news);
            }
            Some(guard) => guard.news.post(&news),
            None => {}
        }
        if let News::Note(note) = news {
            self.job.apply(note);
        }
    }

    /// Only a new root is news: one that has exited misleads nobody.
    fn note_roots(&mut self) {
        let roots = self.tree.tracked_roots();
        if roots.iter().any(|root| !self.job.progress.roots.contains(root)) {
            self.note(Note::Rooted(roots));
            if let Some(guard) = self.above.guard() {
                guard.news.flush();
                guard.bell.knock();
            }
        }
    }

    fn tell_front(&mut self, news: &News) {
        self.above.front.iter_mut().for_each(|front| front.news.post(news));
    }

    fn tell_service(&mut self, news: &News) {
        if let Some(service) = self.above.front.as_mut().filter(|_| self.job.mode == crate::Mode::Service) {
            service.rouse(news);
        }
    }

    fn is_stopping(&self) -> bool {
        self.job.ladder.rung(tenure_os::now()) != Rung::Idle
    }

    fn leader_has_exited(&self) -> bool {
        self.job.ladder.live_leader().is_none()
    }

    fn refresh_status(&mut self) {
        let progress = &self.job.progress;
        self.status.state = match self.status.state {
            last @ (State::Draining | State::Ended) => last,
            _ if progress.report.is_some() || self.is_stopping() => State::Stopping,
            _ if progress.is_paused => State::Paused,
            _ if self.backoff_until.is_some() => State::Backoff,
            _ if !self.is_ready => State::Starting,
            _ if self.leader_has_exited() && self.job.spec.keeps() => State::Kept,
            _ => State::Running,
        };
        (self.status.leader, self.status.exit) = (progress.leader, progress.exit);
        self.status.generation = progress.generation;
        self.status.roots.clone_from(&progress.roots);
        self.status.cgroup_id = self.job.limits.cgroup.as_ref().map(tenure_os::Cgroup::id);
        self.status.report.clone_from(&progress.report);
    }

    /// Brings the record up to date, if anything has changed.
    fn publish(&mut self) {
        self.note_roots();
        self.refresh_status();
        if let Some(recorder) = self.job.recorder.as_mut().filter(|_| self.status != self.published) {
            recorder.update(&self.status);
            self.published = self.status.clone();
        }
    }
}
