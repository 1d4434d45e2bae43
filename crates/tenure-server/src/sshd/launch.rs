//! What a request runs, and with which streams.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;

use tenure::tokio::{Command, Job, Workspace};
use tenure::{Leftovers, Signal};
use tenure_ops::{Registry, workspace};
use tenure_os::pty::Pty;
use tenure_os::{login, me};
use tenure_proto::{Code, Context, Error, Result, Text};
use tenure_store::Store;
use tokio::net::unix::pipe::{self, Receiver, Sender};
use wildmatch::WildMatch;

use super::Options;
use super::output::Outputs;

/// None of these can make a program run other code.
const USUAL_VARIABLES: [&str; 7] = ["LANG", "LC_*", "TZ", "TERM", "COLORTERM", "NO_COLOR", "GIT_PROTOCOL"];

pub enum Task<'a> {
    Command(&'a [u8]),
    Shell,
    Subsystem(&'a str),
}

pub struct Launcher {
    pub workspace: tenure_proto::Workspace,
    shell: OsString,
    variables: Vec<WildMatch>,
}

pub struct Terminal {
    pub pty: Arc<Pty>,
    /// The command's side. While we hold it too, the terminal does not hang up between two programs.
    pub device: File,
}

impl Launcher {
    pub fn new(options: &Options) -> Result<Self> {
        let workspace = workspace::parse(&options.workspace)?;
        if let Some(directory) = workspace.directory() {
            let usable = directory.read_dir().and_then(|_| me::may_enter(directory));
            usable.context(Code::BadPath, || format!("cannot start commands in {workspace}"))?;
        } else if let Err(slip) = Registry::read()?.check_for_slip(&workspace) {
            // Only a warning, since the name may be meant.
            (options.complain)(&slip.message);
        }
        // Behind a prefix, the path may be one in a sandbox.
        if let Some(path) = options.sftp_server.as_ref().filter(|_| options.prefix.is_empty())
            && !(path.as_path().is_absolute() && path.as_path().is_file())
        {
            return Err(Error::new(Code::BadPath, format!("--sftp-server {path} is not the absolute path of a file")));
        }
        Store::for_writing()?;
        let patterns = USUAL_VARIABLES.into_iter().chain(options.accept_env.iter().map(String::as_str));
        Ok(Self {
            workspace,
            shell: std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into()),
            variables: patterns.map(WildMatch::new).collect(),
        })
    }

    pub fn accepts(&self, name: &str) -> bool {
        !name.is_empty() && !name.contains('=') && self.variables.iter().any(|pattern| pattern.matches(name))
    }

    /// `None` for a task that is not on offer.
    pub fn command(&self, options: &Options, task: Task<'_>) -> Option<Command> {
        let shell = Text::from(self.shell.as_os_str());
        let words = match task {
            Task::Command(line) => vec![shell, "-c".into(), Text::from_bytes(line)],
            Task::Shell => vec![shell],
            Task::Subsystem(name) => vec![options.sftp_server.clone().filter(|_| name == "sftp")?],
        };
        let argv: Vec<&OsStr> = options.prefix.iter().chain(&words).map(Text::as_os_str).collect();
        let workspace = match self.workspace.directory() {
            Some(directory) => Workspace::at(directory),
            None => Workspace::named(self.workspace.as_text().as_os_str()),
        };
        let mut command = workspace.ok()?.command(argv[0]);
        command.args(&argv[1..]).leftovers(if options.keeps_leftovers { Leftovers::Keep } else { Leftovers::End });
        self.workspace.directory().into_iter().for_each(|directory| _ = command.current_dir(directory));
        options.timeout.into_iter().for_each(|timeout| _ = command.timeout(timeout));
        options.grace.into_iter().for_each(|grace| _ = command.grace(grace));
        Some(command)
    }
}

/// Sets the variables that describe the session. `ends` are the client's address and ours.
pub fn describe_session(command: &mut Command, ends: Option<[SocketAddr; 2]>, terminal: Option<&Terminal>) {
    match terminal.and_then(|terminal| login::terminal_name(&*terminal.pty).ok()) {
        Some(name) => command.env("SSH_TTY", name),
        // The server's own would be a terminal that the command does not have.
        None => command.env_remove("SSH_TTY"),
    };
    let Some([client, server]) = ends else { return };
    let client = format!("{} {}", client.ip(), client.port());
    command.env("SSH_CONNECTION", format!("{client} {} {}", server.ip(), server.port()));
    command.env("SSH_CLIENT", format!("{client} {}", server.port()));
    // An outermost `bash -c` that sees SSH_CLIENT reads ~/.bashrc. Commands must not depend on how the server was started.
    if !std::env::var("SHLVL").is_ok_and(|level| level.parse::<u32>().is_ok_and(|level| level > 0)) {
        command.env("SHLVL", "1");
    }
}

/// Gives the job, its stdin and its outputs.
pub async fn spawn(mut command: Command, terminal: Option<&Terminal>) -> tenure::Result<(Job, Sender, Outputs)> {
    let connected = match terminal {
        Some(terminal) => connect_terminal(&mut command, terminal),
        None => connect_pipes(&mut command),
    };
    let (stdin, outputs) = connected.system("cannot make the command's streams")?;
    Ok((command.spawn().await?, stdin, outputs))
}

fn connect_pipes(command: &mut Command) -> io::Result<(Sender, Outputs)> {
    let ((stdin, its_stdin), (its_stdout, stdout), (its_stderr, stderr)) =
        (pipe::pipe()?, pipe::pipe()?, pipe::pipe()?);
    command.stdin(its_stdin.into_blocking_fd()?).stdout(its_stdout.into_blocking_fd()?);
    command.stderr(its_stderr.into_blocking_fd()?).prepare_helper(login::start_afresh);
    Ok((stdin, Outputs([Some(stdout), Some(stderr)])))
}

fn connect_terminal(command: &mut Command, terminal: &Terminal) -> io::Result<(Sender, Outputs)> {
    let device = tenure::Stdio::from(terminal.device.try_clone()?);
    command.stdin(device.clone()).stdout(device.clone()).stderr(device).stop_signal(Signal::HUP);
    command.prepare_helper(|helper| login::start_afresh(helper.arg("--take-terminal")));
    // It is not a pipe, but it is waited for, read and written as one.
    let master = || terminal.pty.as_fd().try_clone_to_owned();
    let output = Receiver::from_owned_fd_unchecked(master()?)?;
    Ok((Sender::from_owned_fd_unchecked(master()?)?, Outputs([Some(output), None])))
}
