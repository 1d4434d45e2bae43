//! Everything that can fail before a process is made. When it does, the command never ran.

use std::path::PathBuf;

use tenure_os::user::{self, User};
use tenure_os::{Program, SignalState, Signals, Stdio, fd, mark, me, now, portable, random};
use tenure_proto::record::Header;
use tenure_proto::{
    AgentJob, Code, Context, Error, IfRunning, JobId, Label, Mark, Owner, Result, Service, Signal, Spec, Text, VERSION,
};
use tenure_store::{Recorder, Store, workspace};

use super::admission;
use super::seating::Seating;
use crate::descriptor;
use crate::job::Job;
use crate::limits::Limits;
use crate::mode::Mode;
use crate::output::relay::Relay;
use crate::output::reports::ReportWriters;
use crate::owners::OwnerWatch;

/// How much of a command its record shows.
const SHOWN_BYTES: usize = 1024;

#[derive(Default)]
pub struct Options {
    pub mode: Mode,
    /// The job is the work of a stop, and passes barriers.
    pub cleanup: bool,
    pub job: Option<JobId>,
    pub parent_job: Option<JobId>,
    /// For a check: the mark of the job that it checks, whose recovery is to end it too.
    pub checked_mark: Option<Mark>,
    /// The state directory, where it is not the usual one.
    pub home: Option<PathBuf>,
    pub stdio: Stdio,
    /// The caller's stdin becomes the command's controlling terminal. The caller carries its bytes.
    pub takes_terminal: bool,
}

/// What only the keeper needs.
pub(crate) struct Start {
    pub program: &'static Program,
    pub stdio: Stdio,
    pub owners: OwnerWatch,
    /// The caller's process group.
    pub group: tenure_proto::Pid,
    /// Signals that came before there was a leader to get them.
    pub early: Vec<Signal>,
}

/// A job that has its record, and no process yet. All signals are blocked from here on.
pub struct Prepared {
    /// Boxed, because each copy of it on the way to the keeper would cost a launch a page of stack.
    pub(crate) job: Box<Job>,
    pub(crate) start: Start,
    /// The front's relay.
    pub(crate) relay: Relay,
    pub(crate) fronts_own: Vec<i32>,
}

impl Prepared {
    pub fn new(spec: Spec, options: Options) -> Result<Self> {
        let expects_namesake = spec.service.if_running.is_some_and(|policy| policy != IfRunning::Fail);
        // Events come first, so that a program that reads them learns why a start failed.
        let mut reports = ReportWriters::default();
        reports.open_events(spec.events.as_ref().filter(|place| !place.is_empty()))?;
        let mut recorder = None;
        match Self::assemble(spec, options, &mut reports, &mut recorder) {
            Ok(mut prepared) => {
                reports.clear();
                (prepared.job.reports, prepared.job.recorder) = (reports, recorder);
                Ok(prepared)
            }
            Err(error) => {
                if !(expects_namesake && error.code == Code::NameTaken) {
                    reports.fail(&error);
                }
                recorder.into_iter().for_each(Recorder::withdraw);
                Err(error)
            }
        }
    }

    pub fn header(&self) -> &Header {
        &self.job.header
    }

    pub fn store(&self) -> Option<&Store> {
        self.job.recorder.as_ref().map(Recorder::store)
    }

    pub fn entry_signals(&self) -> tenure_os::SignalState {
        self.job.signals.entry_state()
    }

    /// Has guard and keeper close these descriptors of the front's, which they would inherit.
    pub fn without(self, fronts_own: Vec<i32>) -> Self {
        Self { fronts_own, ..self }
    }

    /// For a start that fails between here and the launch.
    pub fn abandon(mut self, error: Error) -> Error {
        self.job.abandon(&error);
        error
    }

    fn assemble(
        mut spec: Spec,
        options: Options,
        reports: &mut ReportWriters,
        recorder: &mut Option<Recorder>,
    ) -> Result<Self> {
        let mode = options.mode;
        spec.validate()?;
        portable::check_spec(&spec, mode.is_background())?;
        let for_run = Service { pty: options.stdio.is_terminal, size: spec.service.size, ..Service::default() };
        if !mode.is_background() && spec.service != for_run {
            return Err(Error::usage("checks, restarts, a port and an open stdin are for `start`; `init` has no pty"));
        }
        if spec.resizes.is_some() && (mode.is_background() || !spec.service.pty) {
            return Err(Error::usage("resizes is for `run` with a pty"));
        }
        let descriptors = me::check_proc()
            .context(Code::Unsupported, || "cannot hold a job without /proc (see `tenure doctor`)".to_owned())?;
        check_signal(spec.policy().stop_signal)?;
        let owners = OwnerWatch::new(&spec, matches!(mode, Mode::Foreground | Mode::Hook | Mode::Check))?;
        if mode.is_background() {
            owners.check_for_background(&spec)?;
        }
        let new_session = spec.new_session || mode.is_detached() || options.stdio.is_terminal;
        let mut header = header(&spec, &options, new_session)?;
        header.owners = spec.name.as_ref().and_then(|_| owners.describe());
        let limits = Limits::plan(&spec, &mut header)?;
        reports.open_report(spec.report.as_ref())?;
        let signals = Signals::capture().system("cannot receive signals")?;

        // A start whose name is taken may be tried again, and must then find the caller's signal state.
        *recorder = enter(&spec, &options, &mut header).inspect_err(|_| signals.entry_state().restore())?;
        // A tracker needs a mark of its own. Elsewhere one is of use only if a record leads to it.
        if recorder.is_none() && !tenure_os::capabilities::ORPHANS_LEAVE_KEEPER {
            header.mark = header.mark.and(options.checked_mark).map(Mark::of_checks);
        }
        if spec.keeps() && mode == Mode::Foreground && owners.would_strand_leftovers(&spec, recorder.is_some()) {
            spec.leftovers = None;
        }

        let leases =
            spec.owner.iter().filter_map(|owner| if let Owner::Fd(number) = owner { Some(*number) } else { None });
        let places = spec
            .report
            .iter()
            .chain(&spec.events)
            .chain(&spec.resizes)
            .filter_map(|place| descriptor::number(place, 1)?.ok());
        leases.chain(places).for_each(descriptor::withhold);

        let mut stdio = options.stdio;
        stdio.is_terminal |= options.takes_terminal;
        let (relay, keepers_relay) = relays(&spec, mode, &mut stdio).system("cannot make the command's pipes")?;
        // Only `run --pty` stands in for the caller. In other terminals Ctrl-C must work, whatever the caller ignored.
        let is_fresh = options.takes_terminal || (stdio.is_terminal && mode.is_background());
        let signal_state = if is_fresh { SignalState::defaults() } else { signals.entry_state() };
        let seating = Seating::choose(&spec, mode, &mut stdio).system("cannot use the terminal")?;
        let new_session = new_session && !seating.is_led_by_keeper();
        if let Some(user) = limits.user.filter(|_| seating.has_own_terminal()) {
            let terminal = stdio.files[0].as_ref().map_or_else(|| fd::copy_inherited(0), |file| file.try_clone());
            terminal.and_then(|terminal| user.give(&terminal)).system("cannot give the terminal to the user")?;
        } else if mode.is_detached() {
            user::share_pipes(&stdio);
        }
        // By the time of a restart, the keeper has left the directory.
        let directory = (spec.cwd.is_some() || (mode.is_background() && header.directory.as_path().is_dir()))
            .then_some(&header.directory);
        let environment = (spec.env_clear, &variables(&spec, &header, limits.user)[..]);
        let program = Program::new(
            &spec.command(),
            spec.argv0.as_ref(),
            environment,
            directory,
            new_session,
            header.mark,
            signal_state,
        );
        let program = program.system("cannot prepare the command")?;

        let began = now();
        let job = Box::new(Job {
            machine: crate::job::machine(&spec, mode, &header, began),
            holders: spec.name.as_ref().map(|_| Vec::new()),
            // Nothing can fail after this.
            limits: limits.make(&header.job)?,
            spec,
            mode,
            header,
            began,
            signals,
            inherited: fd::all_inherited(descriptors),
            recorder: None,
            reports: ReportWriters::default(),
            relay: keepers_relay,
            seating,
        });
        Ok(Self {
            job,
            start: Start { program, stdio, owners, group: me::group(), early: Vec::new() },
            relay,
            fronts_own: Vec::new(),
        })
    }
}

/// Refuses a signal that only Linux has, where this is not Linux.
pub fn check_signal(signal: Signal) -> Result<()> {
    let is_linuxs = signal > Signal::SYS || matches!(signal, Signal::STKFLT | Signal::PWR);
    if is_linuxs {
        tenure_os::capabilities::LINUX_SIGNALS.require(&format!("the signal {signal}"))?;
    }
    Ok(())
}

fn starting_directory(spec: &Spec) -> Result<PathBuf> {
    let Some(chosen) = &spec.cwd else { return workspace::current_directory() };
    let found =
        chosen.as_path().canonicalize().and_then(|path| me::may_enter(&path).map(|()| portable::spelling(path)));
    found.context(Code::BadPath, || format!("cannot start in the directory {chosen}"))
}

/// As much of a command as a record shows.
fn shown(words: impl IntoIterator<Item = Text>) -> Vec<Text> {
    let mut room = SHOWN_BYTES;
    let cut = |argument: Text| {
        let bytes = argument.as_bytes();
        let fits = room.checked_sub(1)?.min(bytes.len());
        room -= fits + 1;
        Some(if fits == bytes.len() {
            argument
        } else {
            format!("{}...", String::from_utf8_lossy(&bytes[..fits])).into()
        })
    };
    words.into_iter().map_while(cut).collect()
}

pub(super) fn header(spec: &Spec, options: &Options, new_session: bool) -> Result<Header> {
    let directory = starting_directory(spec)?;
    let machine = me::machine().ok();
    // Recovery must know in which PID namespace to look. It needs no boot id: a mark is random, so no other boot has it.
    let is_marked = options.mode != Mode::Init && machine.is_some() && mark::is_possible();
    let capabilities = [
        ("stop", true),
        ("signal", true),
        // The kernel hangs up on an orphaned process group that holds a stopped process. A frozen one is not stopped.
        ("pause", new_session || spec.needs_cgroup()),
        ("restart", options.mode.is_background()),
        ("paste", options.mode == Mode::Service && spec.service.takes_input()),
        ("input", options.mode == Mode::Service && spec.service.takes_input()),
    ];
    let workspace = workspace::choose(spec.workspace.as_ref(), &directory)?;
    let mut policy = spec.policy();
    // sshd's HUP is a terminal's default and nobody's choice. To a server behind the shell it would mean "reload".
    policy.passes_stop_signal &= !options.takes_terminal;
    Ok(Header {
        version: VERSION,
        job: options.job.clone().unwrap_or_else(|| JobId::new(random(), &workspace, spec.name.is_some())),
        name: spec.name.clone(),
        workspace,
        directory: directory.into(),
        argv: shown(spec.command()),
        created_ms: tenure_os::wall_ms(),
        machine: machine.unwrap_or_default(),
        mark: is_marked.then(|| Mark::from_random(random())),
        parent_job: options.parent_job.clone(),
        capabilities: capabilities.into_iter().filter(|&(_, can)| can).map(|(name, _)| name.to_owned()).collect(),
        policy,
        session: (!new_session).then(me::session),
        on_end_timeout: spec.on_end_timeout(),
        cleanup: options.cleanup,
        port: spec.service.port(),
        window: spec.service.window().filter(|_| options.mode == Mode::Service),
        cgroup: None,
        user: spec.user.clone(),
        stack: spec.stack.as_ref().map(|launch| Box::new(launch.membership.clone())),
        owners: None,
        labels: Label::collect(&spec.label)?,
        agent: spec.agent.clone().map(|agent| Box::new(AgentJob { command: shown(agent.command).pop(), ..*agent })),
    })
}

/// A job that nobody has asked to find again goes on without a record if it must.
fn enter(spec: &Spec, options: &Options, header: &mut Header) -> Result<Option<Recorder>> {
    let is_named = spec.workspace.is_some() || spec.name.is_some();
    let is_needed = match options.mode {
        Mode::Background | Mode::Service => true,
        Mode::Check => return Ok(None),
        Mode::Foreground => (is_named && !options.cleanup) || spec.keeps(),
        Mode::Hook => false,
        // `stop --all` in a container must not take the container down.
        Mode::Init if !is_named => return Ok(None),
        Mode::Init => true,
    };
    let store = options.home.as_deref().map_or_else(Store::for_writing, Store::at);
    match store.and_then(|store| admission::admit(&store, header)) {
        Err(Error { code: Code::StateUnusable, .. }) if spec.best_effort && !options.mode.is_background() => {
            admission::admit_unrecorded(header).map(|()| None)
        }
        Err(Error { code: Code::StateUnusable, .. }) if !is_needed => Ok(None),
        admitted => admitted.map(Some),
    }
}

/// The front's relay and the keeper's.
fn relays(spec: &Spec, mode: Mode, stdio: &mut Stdio) -> std::io::Result<(Relay, Relay)> {
    if mode.is_detached() {
        if stdio.files[0].is_none() {
            stdio.files[0] = Some(fd::null()?);
        }
        return Ok((Relay::default(), Relay::to_log(spec, stdio)?));
    }
    let relay = Relay::to_caller(spec, stdio)?;
    Ok(if mode == Mode::Init { (Relay::default(), relay) } else { relay.standby().map(|standby| (relay, standby))? })
}

/// `K=V` to set and `K` to remove.
fn variables(spec: &Spec, header: &Header, user: Option<&User>) -> Vec<Text> {
    let workspace = match header.workspace.directory() {
        None => Text::from_bytes([b"TENURE_WORKSPACE=", header.workspace.as_text().as_bytes()].concat()),
        Some(_) => "TENURE_WORKSPACE".into(),
    };
    let terminal = header.window.map(|_| "TERM=xterm-256color".into());
    let own = header.port.map(|port| format!("PORT={port}")).into_iter().chain([format!("TENURE_JOB={}", header.job)]);
    let defaults = [workspace].into_iter().chain(terminal).chain(user.into_iter().flat_map(User::variables));
    defaults.chain(spec.env.iter().cloned()).chain(own.map(Text::from)).collect()
}
