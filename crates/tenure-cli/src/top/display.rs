//! The terminal: taking it, drawing the cells that changed, and giving it back.
//!
//! ratatui makes the bytes, and they are written here without blocking. crossterm's input is not used: it needs a
//! socket pair, which sandboxes deny.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use tenure_os::pty::Raw;
use tenure_os::terminal::{self, Terminal};
use tenure_os::{Poll, Ready, Sink, fd, now};
use tenure_proto::{Error, Result};

/// The alternate screen, no cursor, and no wrapping: a terminal may take a character for wider than we do.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &[u8] = b"\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";
const CLEAR: &[u8] = b"\x1b[0m\x1b[2J";
/// Ends a sequence that has been written in part.
const CANCEL: &[u8] = b"\x18";
const LONGEST_SIDE: u16 = 1000;

pub struct Display {
    keyboard: File,
    screen: Sink,
    unwritten: Vec<u8>,
    /// What the screen will show once that has been written, and the lines that it was made from.
    cells: Buffer,
    lines: Vec<Line<'static>>,
    has_colour: bool,
    _raw: Raw,
}

/// A panic aborts, and so drops nothing.
pub fn restore_on_panic() {
    let (terminal, report) = (Terminal::controlling(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        if let Some(terminal) = &terminal {
            terminal.write(LEAVE);
            terminal.restore();
        }
        report(panic);
    }));
}

impl Display {
    pub fn open() -> Result<Self> {
        let refuse = |what: &str| Error::usage(format!("top needs {what}; `tenure ls` does not"));
        let open = |number| fd::copy_inherited(number).ok().filter(File::is_terminal);
        let (keyboard, screen) = open(0).zip(open(1)).ok_or_else(|| refuse("a terminal on stdin and stdout"))?;
        if std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
            return Err(refuse("a terminal that can move its cursor, and TERM is dumb"));
        }
        Ok(Self {
            _raw: Raw::enter(&keyboard).ok_or_else(|| refuse("to be in the foreground"))?,
            keyboard,
            screen: Sink::new(screen),
            unwritten: ENTER.to_vec(),
            cells: Buffer::default(),
            lines: Vec::new(),
            has_colour: std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        })
    }

    /// Columns and rows.
    pub fn size(&self) -> (u16, u16) {
        let (columns, rows) = terminal::size(&self.screen).unwrap_or((80, 24));
        (columns.min(LONGEST_SIDE), rows.min(LONGEST_SIDE))
    }

    /// The next frame is drawn whole.
    pub fn forget(&mut self) {
        self.cells = Buffer::default();
    }

    pub fn draw(&mut self, lines: Vec<Line<'static>>, columns: u16, rows: u16) {
        let area = Rect::new(0, 0, columns, rows);
        if self.cells.area != area {
            self.cells = Buffer::empty(area);
            self.unwritten.extend(CLEAR);
            self.lines.clear();
        }
        // Row by row, since most frames change a few rows or none.
        let mut backend = CrosstermBackend::new(&mut self.unwritten);
        for (index, (line, row)) in lines.iter().zip(area.rows()).enumerate() {
            if self.lines.get(index) == Some(line) {
                continue;
            }
            let mut fresh = Buffer::empty(row);
            line.render(row, &mut fresh);
            if !self.has_colour {
                fresh.content.iter_mut().for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
            }
            let shown = &mut self.cells.content[index * usize::from(columns)..][..usize::from(columns)];
            let old = Buffer { area: row, content: shown.to_vec() };
            backend.draw(old.diff(&fresh).into_iter()).expect("a vector takes every write");
            shown.clone_from_slice(&fresh.content);
        }
        self.lines = lines;
    }

    pub fn is_idle(&self) -> bool {
        self.unwritten.is_empty()
    }

    /// Writes what the terminal takes now.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut written = 0;
        while written < self.unwritten.len()
            && let length @ 1.. = self.screen.write(&self.unwritten[written..])?
        {
            written += length;
        }
        self.unwritten.drain(..written);
        Ok(())
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.readable(&self.keyboard);
        if !self.is_idle() {
            poll.writable(&self.screen);
        }
    }

    pub fn has_hung_up(&self) -> bool {
        !self.keyboard.is_terminal()
    }

    pub fn has_input(&self) -> bool {
        Poll::default().readable(&self.keyboard).peek().has(&self.keyboard)
    }

    /// What has been typed. `None` once the terminal has hung up.
    pub fn read(&mut self, ready: &Ready) -> Option<Vec<u8>> {
        let mut typed = [0; 4096];
        match ready.has(&self.keyboard).then(|| self.keyboard.read(&mut typed)) {
            None => Some(Vec::new()),
            Some(Ok(length @ 1..)) => Some(typed[..length].to_vec()),
            Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => Some(Vec::new()),
            Some(_) => None,
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        let cancel = if self.is_idle() { b"" } else { CANCEL };
        let _ = self.screen.write_by(&[cancel, LEAVE].concat(), now() + Duration::from_secs(2));
    }
}
