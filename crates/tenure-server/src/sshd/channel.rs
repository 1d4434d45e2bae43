//! One channel, which is one job or one forwarded connection.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use russh::server::{ChannelOpenHandle, Handle, Msg};
use tenure::tokio::{Command, Job};
use tenure::{Cause, Outcome, Reason, Report};
use tenure_os::login;
use tenure_os::pty::Pty;
use tenure_proto::{Code, Exit, Signal, Span, WindowSize};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};

use super::Server;
use super::forward::{self, Destination};
use super::input::{self, Feeder, Input};
use super::launch::{self, Task, Terminal};
use super::output::Wire;

const MAX_VARIABLES: usize = 128;
const MAX_VARIABLE_BYTES: usize = 32 << 10;
/// How long the output of a job that has ended may hold back its status.
const DRAIN: Duration = Duration::from_secs(2);

/// The connection's side. Dropping it ends the job.
pub struct Channel {
    pub input: Input,
    /// Until the job is started.
    runner: Option<Runner>,
    variables: BTreeMap<String, String>,
    ends: Option<[SocketAddr; 2]>,
    pty: Weak<Pty>,
    signals: mpsc::Sender<Signal>,
    sent: watch::Sender<Vec<Signal>>,
    _open: watch::Sender<()>,
}

/// The job's side.
struct Runner {
    server: Arc<Server>,
    wire: Wire,
    feeder: Feeder,
    terminal: Option<Terminal>,
    signals: Signals,
    _permits: [OwnedSemaphorePermit; 2],
}

/// The client's signals.
struct Signals {
    to_pass_on: mpsc::Receiver<Signal>,
    /// Each kind that it has sent so far, by request or as a key such as Ctrl-C.
    sent: watch::Receiver<Vec<Signal>>,
}

impl Signals {
    fn killed_leader(&self, report: &Report) -> bool {
        let signal = report.status.and_then(|status| login::exit_of(status).signal);
        signal.is_some_and(|signal| self.sent.borrow().contains(&signal))
    }
}

/// A side of zero is one that the client does not know.
fn window_size(columns: u32, rows: u32) -> Option<WindowSize> {
    let side = |length: u32| (length > 0).then(|| length.try_into().unwrap_or(u16::MAX));
    Some(WindowSize::fitting(side(columns)?, side(rows)?))
}

impl Channel {
    pub fn new(
        server: Arc<Server>,
        ends: Option<[SocketAddr; 2]>,
        channel: russh::Channel<Msg>,
        handle: Handle,
        permits: [OwnedSemaphorePermit; 2],
    ) -> Self {
        let ((input, feeder), (signals, received), open) = (input::queue(), mpsc::channel(32), watch::Sender::new(()));
        // The reading half is dropped: the handler hears the same, and a full half would hold up the connection.
        let wire = Wire { half: channel.split().1, handle, open: open.subscribe() };
        let sent = watch::Sender::default();
        let received = Signals { to_pass_on: received, sent: sent.subscribe() };
        Self {
            input,
            runner: Some(Runner { server, wire, feeder, terminal: None, signals: received, _permits: permits }),
            variables: BTreeMap::new(),
            ends,
            pty: Weak::new(),
            signals,
            sent,
            _open: open,
        }
    }

    pub fn is_over(&self) -> bool {
        self.signals.is_closed()
    }

    pub fn set_variable(&mut self, name: &str, value: &str) -> Option<()> {
        let fits = self.variables.len() < MAX_VARIABLES && name.len() + value.len() <= MAX_VARIABLE_BYTES;
        let is_text = !name.contains('\0') && !value.contains('\0');
        let is_allowed = fits && is_text && self.runner.as_ref()?.server.launcher.accepts(name);
        is_allowed.then(|| _ = self.variables.insert(name.to_owned(), value.to_owned()))
    }

    pub fn open_terminal(&mut self, term: &str, columns: u32, rows: u32, modes: &[(russh::Pty, u32)]) -> Option<()> {
        let runner = self.runner.as_mut().filter(|runner| runner.terminal.is_none())?;
        let (pty, stdio) = Pty::open(window_size(columns, rows).unwrap_or_default(), None).ok()?;
        let [device, ..] = stdio.files;
        let terminal = runner.terminal.insert(Terminal { pty: Arc::new(pty), device: device? });
        login::set_modes(&terminal.device, modes.iter().map(|&(mode, value)| (mode as u8, value)));
        self.pty = Arc::downgrade(&terminal.pty);
        self.set_variable("TERM", if term.is_empty() { "dumb" } else { term });
        Some(())
    }

    pub fn resize(&self, columns: u32, rows: u32) -> Option<()> {
        self.pty.upgrade()?.resize(window_size(columns, rows)?);
        Some(())
    }

    pub fn signal(&self, signal: Signal) -> Option<()> {
        self.runner.is_none().then(|| self.signals.try_send(signal).ok())??;
        self.note_sent(signal);
        Some(())
    }

    pub async fn take_in(&mut self, data: &[u8]) {
        let typed = self.pty.upgrade().map(|pty| login::signals_typed(&*pty, data));
        for signal in typed.unwrap_or_default() {
            self.note_sent(signal);
        }
        self.input.take_in(data).await;
    }

    fn note_sent(&self, signal: Signal) {
        if !self.sent.borrow().contains(&signal) {
            self.sent.send_modify(|sent| sent.push(signal));
        }
    }

    /// Makes it a connection instead of a job.
    pub fn forward(&mut self, to: Destination, reply: ChannelOpenHandle) {
        let Some(runner) = self.runner.take() else { return };
        tokio::spawn(async move {
            forward::run(&runner.server, to, reply, &runner.wire, &runner.feeder).await;
            drop(runner);
        });
    }

    /// `running` is kept until the channel is over.
    pub fn start(&mut self, task: Task<'_>, running: watch::Receiver<()>) -> Option<()> {
        let server = &self.runner.as_ref().filter(|runner| !*runner.server.is_signalled.borrow())?.server;
        let mut command = server.launcher.command(&server.options, task)?;
        command.envs(std::mem::take(&mut self.variables));
        let runner = self.runner.take()?;
        launch::describe_session(&mut command, self.ends, runner.terminal.as_ref());
        tokio::spawn(runner.run(command, running));
        Some(())
    }
}

/// What the client is told.
struct Verdict {
    exit: Exit,
    complaint: Option<String>,
}

impl Verdict {
    fn failure(code: u8, complaint: String) -> Self {
        Self { exit: Exit::code(code), complaint: Some(complaint) }
    }

    /// As `tenure run` would exit.
    fn of(server: &Server, result: &tenure::Result<Report>) -> Self {
        let report = match result {
            Ok(report) => report,
            Err(error) if error.code() == Code::NotFound => return Self::failure(127, error.to_string()),
            Err(error) if error.code() == Code::NotExecutable => return Self::failure(126, error.to_string()),
            Err(error) => return Self::failure(125, error.to_string()),
        };
        let job = &report.job;
        let is_doubtful = !report.outcome.is_as_asked(report.reason);
        let complaint = is_doubtful.then(|| format!("job {job} was not proved to have ended"));
        match report.status.map(login::exit_of) {
            _ if report.timed_out() => {
                let limit = Span(server.options.timeout.unwrap_or_default());
                Self::failure(124, complaint.unwrap_or_else(|| format!("the command timed out after {limit}")))
            }
            Some(exit) if exit.success() && complaint.is_some() => Self { exit: Exit::code(125), complaint },
            Some(exit) if report.cause != Cause::Crash => Self { exit, complaint },
            _ => Self::failure(125, format!("a process of tenure's that held job {job} was killed")),
        }
    }
}

impl Runner {
    async fn run(self, command: Command, _running: watch::Receiver<()>) {
        let Self { server, wire, feeder, terminal, mut signals, _permits } = self;
        let (tell_end, has_ended) = oneshot::channel::<()>();
        let (mut tell_drained, is_drained) = oneshot::channel::<()>();
        let (job, outputs) = match launch::spawn(command, terminal.as_ref()).await {
            Ok((job, stdin, outputs)) => (Ok((job, stdin)), Some(outputs)),
            Err(error) => (Err(error), None),
        };
        let carry = async {
            if let Some(outputs) = outputs {
                tokio::select! {
                    biased;
                    // The channel is about to close, and clients hang up on output that follows its end of file.
                    () = tell_drained.closed() => {}
                    () = outputs.carry(&wire, has_ended) => {}
                }
            }
            drop(tell_drained);
            std::future::pending::<()>().await;
        };
        let attend = async {
            let mut has_overflowed = false;
            let result = async {
                let (job, stdin) = job?;
                let must_stop = async {
                    tokio::select! {
                        () = wire.closed() => {}
                        () = server.signalled() => {}
                        () = feeder.overflowed() => has_overflowed = true,
                    }
                };
                let feed = async {
                    feeder.feed(stdin, terminal.as_ref().map(|terminal| &*terminal.pty)).await;
                    std::future::pending().await
                };
                tokio::select! {
                    result = supervise(&server, job, &mut signals, must_stop) => result,
                    never = feed => never,
                }
            };
            let result = result.await;
            drop((tell_end, feeder));
            let mut verdict = Verdict::of(&server, &result);
            if has_overflowed {
                let limit = input::MAX_BACKLOG >> 20;
                verdict = Verdict::failure(125, format!("the command left more than {limit} MiB of input unread"));
            }
            let rest = async {
                let _ = is_drained.await;
                if let Some(complaint) = &verdict.complaint {
                    wire.complain(complaint, terminal.is_some()).await;
                }
            };
            let was_stopped = result.is_ok_and(|report| report.cause != Cause::Exit);
            conclude(&server, &wire, rest, verdict.exit, was_stopped).await;
        };
        tokio::select! {
            () = carry => {}
            () = attend => {}
        }
    }
}

/// Sees the job to its end.
async fn supervise(
    server: &Server,
    mut job: Job,
    signals: &mut Signals,
    must_stop: impl Future,
) -> tenure::Result<Report> {
    let mut must_stop = std::pin::pin!(must_stop);
    let result = loop {
        tokio::select! {
            biased;
            result = job.finish() => break match result {
                // Guard and keeper were both killed. Its members run on until a stop recovers them.
                Ok(report) if report.reason == Some(Reason::NoAnswer) => job.stop().await,
                // The client has called the command off, so what it left is not meant to stay.
                Ok(report) if report.outcome == Outcome::Kept && signals.killed_leader(&report) => {
                    stop_under_signals(&mut job, signals).await
                }
                result => result,
            },
            // All of them, since a shell or a prefix in front of the command would not pass it on.
            Some(signal) = signals.to_pass_on.recv() => drop(job.signal_members(signal).await),
            _ = &mut must_stop => break job.stop().await,
        }
    };
    if !result.as_ref().is_ok_and(|report| report.outcome == Outcome::Empty) {
        server.remember(job.id());
    }
    if result.as_ref().is_ok_and(|report| report.outcome == Outcome::Kept) {
        job.detach();
    }
    result
}

/// A client that will not wait out the grace can still send KILL.
async fn stop_under_signals(job: &mut Job, signals: &mut Signals) -> tenure::Result<Report> {
    let same_job = Job::find(job.id());
    let mut stop = std::pin::pin!(job.stop());
    loop {
        tokio::select! {
            result = &mut stop => return result,
            Some(signal) = signals.to_pass_on.recv() => {
                if let Ok(job) = &same_job {
                    drop(job.signal_members(signal).await);
                }
            }
        }
    }
}

/// Sends the `rest` of the output and the status, and closes the channel.
///
/// A command that ended by itself loses no output to a slow reader, who then holds up nothing but this channel.
async fn conclude(server: &Server, wire: &Wire, rest: impl Future<Output = ()>, exit: Exit, was_stopped: bool) {
    let finish = async {
        let mut is_told = false;
        let give_up = async {
            sleep(DRAIN).await;
            if !was_stopped && !*server.is_signalled.borrow() {
                wire.tell(exit).await;
                is_told = true;
                server.signalled().await;
            }
        };
        let last_word = tokio::select! {
            biased;
            () = rest => exit,
            // Output that was cut must not pass for whole.
            () = give_up => if exit.success() { Exit::code(125) } else { exit },
        };
        // asyncssh hangs up on a second status.
        if !is_told {
            wire.tell(last_word).await;
        }
        wire.close().await;
    };
    // A client that does not read its socket cannot keep the server from exiting.
    let too_late = async {
        server.signalled().await;
        let _ = timeout(DRAIN * 2, wire.closed()).await;
    };
    tokio::select! {
        () = finish => {}
        () = too_late => {}
    }
}
