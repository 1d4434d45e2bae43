//! The `tenure` binary. Each command has a file in `commands`, which parses its flags, calls `tenure-ops` or
//! `tenure-server`, and prints the result.
#![no_main]

mod commands;
mod help;
mod lines;
mod listing;
mod output;
mod progress;
mod show;
#[cfg(all(feature = "top", unix))]
mod top;

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, Subcommand};
use commands::{
    attach, completions, doctor, find, gc, logs, ls, man, pause, probe, replace, restart, run, screen, send, serve,
    signal, start, stop, sweep, wait, worktree,
};
use output::Out;
use tenure_proto::{Code, Error, Result};

tenure_os::main!(main);

/// Everything a command starts ends with it. Nothing else is touched.
#[derive(Parser)]
#[command(name = "tenure", bin_name = "tenure", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// `help/help.txt` gives each a group and examples. Deferred, so that a launch builds the flags of one command and not of all.
#[derive(Subcommand)]
#[command(defer = true)]
#[expect(clippy::large_enum_variant, reason = "there is only ever one")]
enum Command {
    /// Run a command, then end all that it started
    Run(run::Args),
    /// Run a command as a container's first process
    Init(run::Args),
    /// Start a job in the background, and print its id
    Start(start::Args),
    /// Start this worktree's stack
    Up(commands::up::Args),
    /// Stop this worktree's stack
    Down(commands::down::Args),
    /// Print the stack's environment variables
    Env(commands::env::Args),
    /// Run commands in a shell that keeps its state
    #[command(subcommand)]
    Shell(commands::shell::Command),
    /// List jobs and their processes
    Ls(ls::Args),
    /// Watch jobs live, and stop or restart them
    #[cfg(feature = "top")]
    Top(commands::top::Args),
    /// End jobs, and prove that they are gone
    Stop(stop::Args),
    /// Wait for a job to end, or to be ready
    Wait(wait::Args),
    /// Print the output of one job, or of several
    Logs(logs::Args),
    /// Send a signal to a job
    Signal(signal::Args),
    /// End a background job, and run it again
    Restart(restart::Args),
    /// Freeze jobs
    Pause(pause::Args),
    /// Let paused jobs go on
    Resume(pause::Jobs),
    /// Connect your terminal to a job's
    Attach(attach::Args),
    /// Type into a job's terminal or stdin
    Send(send::Args),
    /// Print what a job's terminal shows
    Screen(screen::Args),
    /// List or end what else runs in a directory
    Sweep(sweep::Args),
    /// Find a process, and print its token
    Find(find::Args),
    /// Show what was left running, and whose it was
    Leaks(commands::leaks::Args),
    /// Check that a job or a process itself answers
    Probe(probe::Args),
    /// End a server, and wait for its replacement
    Replace(replace::Args),
    /// End a git worktree's jobs, and remove it
    #[command(subcommand)]
    Worktree(worktree::Command),
    /// Let other programs use tenure, over JSON-RPC
    Serve(serve::Args),
    /// Give an agent tools for its jobs, over MCP
    #[cfg(feature = "mcp")]
    Mcp(commands::mcp::Args),
    /// Serve SSH, and run each command as a job
    #[cfg(feature = "sshd")]
    Sshd(commands::sshd::Args),
    /// Clean up after crashes, and forget old jobs
    Gc(gc::Args),
    /// Make a coding agent's processes end with it
    Setup(commands::setup::Args),
    /// Check what works on this machine
    Doctor(doctor::Args),
    /// Print a shell's tab-completion script
    Completions(completions::Args),
    /// Write the man pages into a directory
    Man(man::Args),
}

impl Command {
    fn run(self) -> Result<u8> {
        match self {
            Self::Run(args) => args.run(),
            other => other.dispatch(),
        }
    }

    /// Not inlined: it has the locals of every command, and a job would keep those pages of stack for its whole life.
    #[inline(never)]
    fn dispatch(self) -> Result<u8> {
        if !matches!(self, Self::Run(_) | Self::Init(_) | Self::Start(_)) {
            // Only those three hand their own signal state and limits to a command.
            tenure_os::Signals::ignore_sigpipe();
        }
        match self {
            Self::Run(args) => args.run(),
            Self::Init(args) => args.init(),
            Self::Start(args) => args.run(),
            Self::Up(args) => args.run(),
            Self::Down(args) => args.run(),
            Self::Env(args) => args.run(),
            Self::Shell(command) => command.run(),
            Self::Ls(args) => args.run(),
            #[cfg(feature = "top")]
            Self::Top(args) => args.run(),
            Self::Stop(args) => args.run(),
            Self::Wait(args) => args.run(),
            Self::Logs(args) => args.run(),
            Self::Signal(args) => args.run(),
            Self::Restart(args) => args.run(),
            Self::Pause(args) => args.run(),
            Self::Resume(jobs) => jobs.resume(),
            Self::Attach(args) => args.run(),
            Self::Send(args) => args.run(),
            Self::Screen(args) => args.run(),
            Self::Leaks(args) => args.run(),
            Self::Sweep(args) => args.run(),
            Self::Find(args) => args.run(),
            Self::Probe(args) => args.run(),
            Self::Replace(args) => args.run(),
            Self::Worktree(command) => command.run(),
            Self::Serve(args) => args.run(),
            #[cfg(feature = "mcp")]
            Self::Mcp(args) => args.run(),
            #[cfg(feature = "sshd")]
            Self::Sshd(args) => args.run(),
            Self::Gc(args) => args.run(),
            Self::Setup(args) => args.run(),
            Self::Doctor(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Man(args) => args.run(),
        }
    }
}

fn main() -> u8 {
    tenure_ops::helper::be_tenure();
    let arguments: Vec<OsString> = std::env::args_os().collect();
    tenure_agents::wrapper::intercept(&arguments);
    // These exit as their command does, so their own failures need codes that commands do not use.
    let name = arguments.get(1).and_then(|name| name.to_str()).unwrap_or_default();
    let is_shell_command = name == "shell" && arguments.get(2).is_some_and(|verb| verb == "run" || verb == "wait");
    let stands_in = matches!(name, "run" | "init" | "wait") || is_shell_command;
    let flags = || arguments.iter().take_while(|argument| *argument != "--");
    let out = Out { json: !matches!(name, "run" | "init") && flags().any(|flag| flag == "--json") };

    let error = match parse(&arguments).map(Command::run) {
        Ok(Ok(code)) => return code,
        Ok(Err(error)) => error,
        Err(asked) if !asked.use_stderr() || asked.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            let _ = help::command().try_get_matches_from(&arguments).err().as_ref().unwrap_or(&asked).print();
            output::print(b"");
            return asked.exit_code() as u8;
        }
        Err(error) => refusal(name, &error),
    };
    out.fail(&error);
    match error.code {
        Code::Timeout if name == "wait" => 124,
        Code::NotReady => 1,
        Code::BadUser => 125,
        _ if stands_in => 125,
        Code::Usage | Code::BadSpec => 2,
        _ => 1,
    }
}

/// Building every command and flag is a measurable part of a launch, so `run` builds only what its arguments can need.
fn parse(arguments: &[OsString]) -> Result<Command, clap::Error> {
    match arguments {
        [_, run, dashes, argv @ ..] if run == "run" && dashes == "--" => Ok(Command::Run(run::Args::plain(argv))),
        // As the libraries start a job.
        [_, run, flag, place] if run == "run" && flag == "--spec" && place.as_encoded_bytes().starts_with(b"fd:") => {
            Ok(Command::Run(run::Args::from_spec(place)))
        }
        _ => parse_flags(arguments),
    }
}

/// Not inlined, for the same reason as [`Command::dispatch`].
#[inline(never)]
fn parse_flags(arguments: &[OsString]) -> Result<Command, clap::Error> {
    match arguments {
        // Help and errors come from the whole definition.
        [_, run, ..]
            if run == "run"
                && let Ok(args) = run::Args::try_parse_from(&arguments[1..]) =>
        {
            Ok(Command::Run(args))
        }
        _ => Cli::try_parse_from(arguments).map(|cli| cli.command),
    }
}

/// `name` is the first argument.
fn refusal(name: &str, error: &clap::Error) -> Error {
    if error.kind() != ErrorKind::InvalidSubcommand || Command::has_subcommand(name) || name == "help" {
        return one_line(error);
    }
    let hint = match help::hints::instead_of(name) {
        Some(hint) => hint,
        None if error.get(ContextKind::SuggestedSubcommand).is_some() => return one_line(error),
        None => "`tenure --help` lists the commands, and `tenure run -- COMMAND` runs one of yours",
    };
    Error::usage(format!("unrecognized subcommand '{name}'; {hint}"))
}

/// clap's message and its suggestion, without the usage that follows them.
fn one_line(error: &clap::Error) -> Error {
    let text = error.render().to_string();
    let parts = text.trim_start_matches("error: ").split("\n\n").map(str::trim);
    let parts = parts.filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more information"));
    let lines = parts.map(|part| {
        part.lines().map(str::trim).filter(|line| !line.starts_with("tip: to pass")).collect::<Vec<_>>().join(" ")
    });
    Error::usage(lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("; "))
}
