//! `run --pty`: a front that carries keys to a new terminal, and its output back.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::time::Duration;

use tenure_keeper::front::Front;
use tenure_keeper::{Command, Ending, IdleTimer, Message, Options, Prepared};
use tenure_os::pty::{Pty, Raw};
use tenure_os::{Poll, Ready, Sink, fd, now, terminal};
use tenure_proto::{Context, Error, Moment, Result, Spec, WindowSize};

use crate::console::LAST_READS;
use crate::resizes::Resizes;

/// End of file that arrives while the kernel edits lines is lost when a program turns that off, as a shell or REPL does
/// for each prompt. So it is typed again when output stops with editing off. Not without end: an editor answers each one.
const SPARE_EOFS: u8 = 4;
const PROMPT_QUIET: Duration = Duration::from_millis(50);

struct Bridge {
    /// Dropped to hang up, when nobody reads the output any more.
    pty: Option<Pty>,
    /// Whether nobody holds the command's side just now.
    is_deserted: bool,
    stdin: Option<File>,
    stdout: Sink,
    /// The terminal whose size is followed, and that size.
    window: Option<(File, WindowSize)>,
    resizes: Option<Resizes>,
    typed: Vec<u8>,
    last_typed: Option<u8>,
    /// How often end of file may yet be typed again, and when.
    spare_eofs: u8,
    prompted_at: Option<Moment>,
    shown: Vec<u8>,
    idle: IdleTimer,
    /// The flush that the keeper waits for, and how many reads it may still take.
    flush: Option<(u32, usize)>,
}

pub(crate) fn window_size(terminal: &File) -> Option<WindowSize> {
    terminal::size(terminal).map(|(columns, rows)| WindowSize::fitting(columns, rows))
}

pub fn run_on_pty(spec: Spec, options: Options) -> Ending {
    attend(spec, options).unwrap_or_else(Ending::from)
}

fn attend(spec: Spec, options: Options) -> Result<Ending> {
    tenure_os::portable::check_spec(&spec, false)?;
    if spec.keeps() {
        return Err(Error::usage(
            "the terminal of `run --pty` ends with it, so nothing can be kept; use `start --pty`",
        ));
    }
    let is_taken = |place: &Option<tenure_proto::Text>| place.as_ref().is_some_and(|place| place.as_bytes() == b"fd:0");
    let is_ours = spec.owner.contains(&tenure_proto::Owner::Fd(0)) || is_taken(&spec.report) || is_taken(&spec.events);
    let stdin = fd::copy_inherited(0).ok().filter(|_| !is_ours);
    let stdout = fd::copy_inherited(1).or_else(|_| fd::null()).system("cannot use stdout")?;
    let followed = stdin.iter().chain([&stdout]).filter(|_| spec.service.size.is_none());
    let window = followed.filter_map(|file| Some((file.try_clone().ok()?, window_size(file)?))).next();
    let size = window.as_ref().map(|(_, size)| *size).or(spec.service.size).unwrap_or_default();
    let (pty, stdio) =
        Pty::open(size, stdin.as_ref().filter(|stdin| stdin.is_terminal())).system("cannot make a terminal")?;

    let resizes = spec.resizes.as_ref().map(Resizes::open).transpose()?;
    let idle_timeout = spec.idle_timeout();
    let files = stdin.iter().chain([&stdout]).chain(window.iter().map(|(file, _)| file));
    let own =
        files.map(fd::number).chain([fd::number(&pty)]).chain(resizes.iter().flat_map(Resizes::descriptors)).collect();
    let mut front = Front::launch(Prepared::new(spec, Options { stdio, ..options })?.without(own))?;
    let raw = stdin.as_ref().and_then(Raw::enter);
    let mut bridge = Bridge {
        typed: if stdin.is_none() { pty.end_of_file(None) } else { Vec::new() },
        spare_eofs: if stdin.is_none() { SPARE_EOFS } else { 0 },
        prompted_at: None,
        pty: Some(pty),
        is_deserted: false,
        // In the background, the keyboard is somebody else's.
        stdin: stdin.filter(|stdin| raw.is_some() || !stdin.is_terminal()),
        stdout: Sink::new(stdout),
        window,
        resizes,
        last_typed: None,
        shown: Vec::new(),
        idle: IdleTimer::new(idle_timeout),
        flush: None,
    };
    loop {
        let mut poll = Poll::default();
        front.watch(&mut poll);
        bridge.watch(&mut poll);
        let ready = poll.until(bridge.idle.deadline(!bridge.shown.is_empty())).wait();
        bridge.follow_window();
        if let Some(pty) = &bridge.pty {
            bridge.resizes.take_if(|resizes| !resizes.advance(&ready, pty));
        }
        if let Some(ending) = front.advance(&ready) {
            drop((bridge, raw));
            front.leave(&ending);
            return Ok(ending);
        }
        for message in front.take_messages() {
            if let Message::Flush { serial } = message {
                bridge.flush = Some((serial, LAST_READS));
            }
        }
        bridge.carry_input(&ready);
        if let Some(serial) = bridge.carry_output() {
            front.send(&Command::Flushed { serial, truncated: false });
        }
        if bridge.idle.take_overdue(!bridge.shown.is_empty()) {
            front.send(&Command::Idle);
        }
    }
}

impl Bridge {
    fn watch(&self, poll: &mut Poll) {
        if !self.shown.is_empty() {
            poll.writable(&self.stdout);
        } else if self.flush.is_some() {
            poll.until(now());
        }
        let Some(pty) = &self.pty else { return };
        if let Some(resizes) = &self.resizes {
            resizes.watch(poll);
        }
        poll.until(self.prompted_at.map(|at| at + PROMPT_QUIET));
        // A deserted terminal is always ready. A member may yet open it again as `/dev/tty`.
        if self.is_deserted || Poll::default().broken(pty).peek().has(pty) && !self.shown.is_empty() {
            poll.until(now() + Duration::from_millis(100));
            return;
        }
        if self.shown.is_empty() {
            poll.readable(pty);
        }
        match &self.stdin {
            _ if !self.typed.is_empty() => _ = poll.writable(pty),
            Some(stdin) => _ = poll.readable(stdin),
            None => {}
        }
    }

    fn follow_window(&mut self) {
        if let (Some(pty), Some((terminal, size))) = (&self.pty, &mut self.window)
            && let Some(new) = window_size(terminal).filter(|new| new != size)
        {
            *size = new;
            pty.resize(new);
        }
    }

    fn carry_input(&mut self, ready: &Ready) {
        let Some(pty) = &self.pty else { return };
        if let Some(mut stdin) = self.stdin.as_ref().filter(|stdin| ready.has(stdin)) {
            let mut keys = [0; 4096];
            match stdin.read(&mut keys) {
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => {
                    self.typed.extend(pty.end_of_file(self.last_typed));
                    (self.stdin, self.spare_eofs) = (None, SPARE_EOFS);
                }
                Ok(length) => {
                    self.typed.extend(&keys[..length]);
                    self.last_typed = Some(keys[length - 1]);
                }
            }
        }
        if self.prompted_at.take_if(|at| now() >= *at + PROMPT_QUIET).is_some() && !pty.edits_lines() {
            self.spare_eofs -= 1;
            self.typed.extend(pty.end_of_file(None));
        }
        if !self.typed.is_empty() {
            self.typed.drain(..pty.write(&self.typed));
        }
    }

    /// Gives the flush that this has completed, if any.
    fn carry_output(&mut self) -> Option<u32> {
        let mut is_dry = self.pty.is_none();
        if let Some(pty) = self.pty.as_ref().filter(|_| self.shown.is_empty()) {
            let mut buffer = [0; 32 << 10];
            let length = pty.read(&mut buffer);
            self.shown.extend(&buffer[..length.unwrap_or(0)]);
            (self.is_deserted, is_dry) = (length.is_none(), self.shown.is_empty());
            if self.spare_eofs > 0 && !is_dry {
                self.prompted_at = Some(now());
            }
            if let Some((_, reads)) = &mut self.flush {
                *reads = reads.saturating_sub(1);
            }
        }
        while !self.shown.is_empty() {
            self.idle.reset();
            match self.stdout.write(&self.shown) {
                Ok(0) => return None,
                Ok(length) => drop(self.shown.drain(..length)),
                Err(_) => (self.pty, self.shown) = Default::default(),
            }
        }
        self.flush.take_if(|(_, reads)| is_dry || *reads == 0).map(|(serial, _)| serial)
    }
}
