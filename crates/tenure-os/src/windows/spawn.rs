//! Starting the leader: suspended, in the job, and at the head of a process group of its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::os::windows::io::{BorrowedHandle, OwnedHandle};
use std::path::PathBuf;
use std::sync::Arc;

use tenure_proto::{Exit, Mark, Pid, Signal, Text};
use windows_sys::Win32::System::JobObjects::AssignProcessToJobObject;
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_SUSPENDED, INFINITE, ResumeThread, TerminateProcess,
};

use super::command_line::invocation;
use super::create::{Created, Setting, create};
use super::handle::{AsFd, Event, is_signalled, raw, wide};
use super::job::{Job, Leader, console};
use super::signals::{Origin, Queue};
use super::task::{self, OWN};
use super::{SignalState, Signals, children, fd, now, poll};

/// Replacements for stdin, stdout and stderr. The leader inherits those that are `None`.
#[derive(Debug, Default)]
pub struct Stdio {
    pub files: [Option<File>; 3],
    /// Never.
    pub is_terminal: bool,
}

/// A command, ready to be executed any number of times, one after the other.
pub struct Program {
    argv: Vec<Text>,
    /// Each name as it is spelled and its value, by the name in capitals: Windows wants them in that order.
    environment: BTreeMap<OsString, (OsString, OsString)>,
    directory: PathBuf,
}

/// Why the command never ran.
#[derive(Debug)]
pub enum Failure {
    NotFound(io::Error),
    NotExecutable(io::Error),
    Setup(io::Error),
}

/// A leader that has not run anything yet. If this is dropped, or its holder dies, it never will.
pub struct Gate {
    /// 0 for a command that could not be executed.
    pub pid: Pid,
    latch: Latch,
    launched: Launched,
}

struct Latch {
    job: Arc<Job>,
    /// Until it is resumed.
    thread: Option<OwnedHandle>,
}

/// Whether the command could be executed, which is known from the start.
pub struct Launched {
    failure: Option<Failure>,
    always: Event,
}

impl Program {
    /// `argv` is not empty. The program is looked for in the `PATH` that the command gets.
    pub fn new(
        argv: &[Text],
        _argv0: Option<&Text>,
        (clear, changes): (bool, &[Text]),
        directory: Option<&Text>,
        _new_session: bool,
        _: Option<Mark>,
        _: SignalState,
    ) -> io::Result<&'static Self> {
        // Without that one, a program cannot even open a socket.
        let kept = std::env::vars_os().filter(|(name, _)| !clear || name.eq_ignore_ascii_case("SystemRoot"));
        let mut environment: BTreeMap<_, _> =
            kept.map(|(name, value)| (name.to_ascii_uppercase(), (name, value))).collect();
        for change in changes {
            let units: Vec<u16> = change.as_os_str().encode_wide().collect();
            let mut parts = units.splitn(2, |&unit| unit == u16::from(b'=')).map(OsString::from_wide);
            let name = parts.next().unwrap_or_default();
            match parts.next() {
                Some(value) => environment.insert(name.to_ascii_uppercase(), (name, value)),
                None => environment.remove(&name.to_ascii_uppercase()),
            };
        }
        // Fixed now, because the working directory is the whole process's and is soon left.
        let directory = directory.map_or_else(std::env::current_dir, |directory| Ok(directory.as_path().to_owned()))?;
        Ok(Box::leak(Box::new(Self { argv: argv.to_vec(), environment, directory })))
    }

    fn create(&self, stdio: &Stdio, job: &Job) -> io::Result<Created> {
        let variable = |name: &str| self.environment.get(&OsString::from(name)).map(|(_, value)| value.clone());
        let entry = |(name, value): &(OsString, OsString)| wide([name.clone(), value.clone()].join(OsStr::new("=")));
        let environment: Vec<u16> = self.environment.values().flat_map(entry).chain([0, 0]).collect();
        let setting = Setting {
            environment: Some(&environment),
            directory: Some(&self.directory),
            stdio: [0, 1, 2]
                .map(|number| stdio.files[number].as_ref().map(raw).or_else(|| fd::inherited(number as i32))),
            job: Some(raw(&job.view.0)),
            // With no console to inherit, it would open a window.
            flags: CREATE_SUSPENDED
                | CREATE_NEW_PROCESS_GROUP
                | if console().is_empty() { CREATE_NO_WINDOW } else { 0 },
            ..Setting::default()
        };
        let invocation = invocation(&self.argv, &self.directory, &variable)?;
        create(&invocation, &setting).or_else(|_| {
            // A packaged program, such as the Store's Python, may refuse to be made inside a job. Ours is then added to
            // the one that Windows gave it. It has not run yet, but it would stay suspended if we died just now.
            let created = create(&invocation, &Setting { job: None, ..setting })?;
            // SAFETY: both handles are open. The caller checks whether it has worked.
            unsafe { AssignProcessToJobObject(raw(&job.view.0), raw(&created.process)) };
            Ok(created)
        })
    }

    /// The previous leader of this program must have been reaped.
    pub fn spawn(&'static self, stdio: &Stdio) -> io::Result<Gate> {
        let job = match children::job() {
            Some(job) => job,
            None => Arc::new(Job::new(OWN.with_borrow(|own| own.may_break_away))?),
        };
        OWN.with_borrow_mut(|own| own.job = Some(job.clone()));
        let (keeper, mut latch) = (task::queue()?, Latch { job: job.clone(), thread: None });
        let mut launched = Launched { failure: None, always: Event::new()? };
        launched.always.set();
        let leader = job.lead(match self.create(stdio, &job) {
            Ok(Created { pid, process, thread }) => {
                latch.thread = Some(thread);
                if !job.view.has(raw(&process)) {
                    // SAFETY: it is the process that was just made, and the job would not end it.
                    unsafe { TerminateProcess(raw(&process), 1) };
                    return Err(io::Error::other("it could not be put in a Job Object"));
                }
                Leader { pid, process: Some(process), ..Leader::default() }
            }
            Err(error) => {
                let is_missing = error.kind() == io::ErrorKind::NotFound;
                launched.failure =
                    Some(if is_missing { Failure::NotFound(error) } else { Failure::NotExecutable(error) });
                Leader { failure: Some(Exit::code(if is_missing { 127 } else { 126 })), ..Leader::default() }
            }
        });
        let pid = leader.pid;
        std::thread::Builder::new().spawn(move || announce(&job, &leader, &keeper))?;
        Ok(Gate { pid, latch, launched })
    }
}

/// Tells the keeper of the leader's exit, and then of the last member's. The kernel's own messages may be lost.
fn announce(job: &Job, leader: &Leader, keeper: &Queue) {
    leader.process.iter().for_each(|process| _ = is_signalled(process, INFINITE));
    keeper.push(Signal::CHLD, Origin::Internal);
    let began = now();
    while !job.is_empty() && std::ptr::eq(&*job.leader(), leader) {
        std::thread::sleep(poll::tick(began.until(now()) / 4));
    }
    keeper.push(Signal::CHLD, Origin::Internal);
}

impl Gate {
    pub fn open(mut self) -> Launched {
        // SAFETY: the handle is open.
        if self.latch.thread.take_if(|thread| unsafe { ResumeThread(raw(&*thread)) } != u32::MAX).is_none() {
            self.launched.failure.get_or_insert_with(|| Failure::Setup(io::Error::last_os_error()));
        }
        // A command that could not be executed was announced long ago, and the keeper drops what comes before this.
        Signals::raise(Signal::CHLD);
        self.launched
    }
}

impl Drop for Latch {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.job.kill_all();
        }
    }
}

impl Launched {
    pub fn verdict(&mut self) -> Option<Result<(), Failure>> {
        Some(self.failure.take().map_or(Ok(()), Err))
    }
}

impl AsFd for Launched {
    fn as_fd(&self) -> BorrowedHandle<'_> {
        self.always.as_fd()
    }
}
