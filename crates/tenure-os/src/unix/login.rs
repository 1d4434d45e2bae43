//! What a server needs to run commands for a remote user.

use std::ffi::OsString;
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::OnceLock;

use rustix::net::{SocketType, sockopt};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex};
use tenure_proto::{Exit, Signal};

pub(super) static FIRST_LIMIT: OnceLock<Rlimit> = OnceLock::new();

/// Allows this process as many descriptors as it may have. [`start_afresh`] gives a child the limit from before.
pub fn raise_descriptor_limit() {
    let Some(limit) = super::me::limit(Resource::Nofile) else { return };
    let first = FIRST_LIMIT.get_or_init(|| limit);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: first.maximum, ..*first });
}

/// Keeps the server's raised limit and its ignored signals from the child. A shell ignores INT for what it starts with
/// `&`, and Ctrl-C would then do nothing in any session.
pub fn start_afresh(command: &mut Command) {
    let limit = FIRST_LIMIT.get().copied();
    // SAFETY: both calls are async-signal-safe, and the default action needs no handler.
    unsafe {
        command.pre_exec(move || {
            (1..32).for_each(|number| _ = libc::signal(number, libc::SIG_DFL));
            Ok(limit.map_or(Ok(()), |limit| setrlimit(Resource::Nofile, limit))?)
        })
    };
}

/// Takes over a listening TCP socket that the caller passed down, so that no command inherits it.
pub fn take_listener(number: RawFd) -> io::Result<TcpListener> {
    let listener = TcpListener::from(OwnedFd::from(super::fd::copy_inherited(number)?));
    if sockopt::socket_type(&listener) != Ok(SocketType::STREAM) || listener.local_addr().is_err() {
        return Err(io::Error::other("it is not a TCP socket"));
    }
    // Apple's systems cannot be asked.
    #[cfg(not(target_vendor = "apple"))]
    if sockopt::socket_acceptconn(&listener) == Ok(false) {
        return Err(io::Error::other("the socket is not listening"));
    }
    super::fd::release_inherited(number);
    Ok(listener)
}

/// The path of the command's side of a terminal.
pub fn terminal_name(master: impl AsFd) -> io::Result<OsString> {
    Ok(OsString::from_vec(rustix::pty::ptsname(master, Vec::new())?.into_bytes()))
}

/// The deadly signals that typing these bytes raises, as the terminal is set now.
pub fn signals_typed(terminal: impl AsFd, bytes: &[u8]) -> Vec<Signal> {
    let Ok(settings) = termios::tcgetattr(terminal) else { return Vec::new() };
    let is_typed = |key: u8| {
        settings.local_modes.contains(LocalModes::ISIG) && key != libc::_POSIX_VDISABLE && bytes.contains(&key)
    };
    let keys = [(SpecialCodeIndex::VINTR, Signal::INT), (SpecialCodeIndex::VQUIT, Signal::QUIT)];
    keys.into_iter().filter(|&(key, _)| is_typed(settings.special_codes[key])).map(|(_, signal)| signal).collect()
}

pub fn exit_of(status: ExitStatus) -> Exit {
    Exit {
        code: status.code().map(|code| code as u8),
        signal: status.signal().and_then(crate::os::own::signal_of),
        ..Exit::default()
    }
}

/// Applies terminal modes that are numbered as in RFC 4254, section 8. Those for serial lines are left out.
pub fn set_modes(terminal: impl AsFd, modes: impl IntoIterator<Item = (u8, u32)>) {
    let Ok(mut settings) = termios::tcgetattr(&terminal) else { return };
    for (mode, value) in modes {
        if let Some(key) = key(mode) {
            settings.special_codes[key] =
                u8::try_from(value).ok().filter(|&key| key != 255).unwrap_or(libc::_POSIX_VDISABLE);
        }
        settings.input_modes.set(input(mode), value != 0);
        settings.local_modes.set(local(mode), value != 0);
        settings.output_modes.set(output(mode), value != 0);
    }
    let _ = termios::tcsetattr(&terminal, OptionalActions::Now, &settings);
}

fn key(mode: u8) -> Option<SpecialCodeIndex> {
    Some(match mode {
        1 => SpecialCodeIndex::VINTR,
        2 => SpecialCodeIndex::VQUIT,
        3 => SpecialCodeIndex::VERASE,
        4 => SpecialCodeIndex::VKILL,
        5 => SpecialCodeIndex::VEOF,
        6 => SpecialCodeIndex::VEOL,
        7 => SpecialCodeIndex::VEOL2,
        8 => SpecialCodeIndex::VSTART,
        9 => SpecialCodeIndex::VSTOP,
        10 => SpecialCodeIndex::VSUSP,
        12 => SpecialCodeIndex::VREPRINT,
        13 => SpecialCodeIndex::VWERASE,
        14 => SpecialCodeIndex::VLNEXT,
        18 => SpecialCodeIndex::VDISCARD,
        _ => return None,
    })
}

fn input(mode: u8) -> InputModes {
    match mode {
        33 => InputModes::ISTRIP,
        34 => InputModes::INLCR,
        35 => InputModes::IGNCR,
        36 => InputModes::ICRNL,
        38 => InputModes::IXON,
        39 => InputModes::IXANY,
        40 => InputModes::IXOFF,
        41 => InputModes::IMAXBEL,
        42 => InputModes::IUTF8,
        _ => InputModes::empty(),
    }
}

fn local(mode: u8) -> LocalModes {
    match mode {
        50 => LocalModes::ISIG,
        51 => LocalModes::ICANON,
        53 => LocalModes::ECHO,
        54 => LocalModes::ECHOE,
        55 => LocalModes::ECHOK,
        56 => LocalModes::ECHONL,
        57 => LocalModes::NOFLSH,
        58 => LocalModes::TOSTOP,
        59 => LocalModes::IEXTEN,
        60 => LocalModes::ECHOCTL,
        61 => LocalModes::ECHOKE,
        _ => LocalModes::empty(),
    }
}

fn output(mode: u8) -> OutputModes {
    match mode {
        70 => OutputModes::OPOST,
        72 => OutputModes::ONLCR,
        73 => OutputModes::OCRNL,
        74 => OutputModes::ONOCR,
        75 => OutputModes::ONLRET,
        _ => OutputModes::empty(),
    }
}
