//! `tenure top`: one loop that refreshes once a second, draws what has changed, and reads keys.

mod actions;
mod board;
mod display;
mod jobs;
mod keys;
mod log;
mod trees;
mod view;

use std::time::Duration;

use board::{Board, Wish};
use display::Display;
use tenure_os::{Poll, Signals, now};
use tenure_proto::{Context, Label, Result, Signal, Text};

use crate::output;

const TICK: Duration = Duration::from_secs(1);
/// While a stop or a restart is under way.
const SHORT_TICK: Duration = Duration::from_millis(200);

/// Returns when the user quits, or with the signal that this process should die of. The terminal is then as it was.
pub fn run(workspace: Option<&Text>, labels: &[Label]) -> Result<Option<Signal>> {
    let mut board = Board::new(workspace, labels)?;
    // First, so that no signal can end us between changing the terminal and putting it back.
    let signals = Signals::capture().system("cannot receive signals")?;
    display::restore_on_panic();
    let ending = loop {
        match show(&mut board, &signals) {
            Err(error) => break Err(error),
            Ok(Leave::Quit) => break Ok(None),
            Ok(Leave::Die(signal)) => break Ok(Some(signal)),
            Ok(Leave::Suspend) => signals.suspend(Signal::TSTP, || false),
            Ok(Leave::Retake) => {}
        }
        // `kill %1` continues us in the background, where the terminal is not ours to take.
        if let Some(Leave::Die(signal)) = heed(&signals, &mut false) {
            break Ok(Some(signal));
        }
    };
    output::warn(&board.actions.abandon());
    ending
}

enum Leave {
    Quit,
    Suspend,
    /// After a stop that could not be caught, a shell has put its own settings on the terminal.
    Retake,
    Die(Signal),
}

fn heed(signals: &Signals, is_spoiled: &mut bool) -> Option<Leave> {
    let mut leave = None;
    for signal in signals.take().into_iter().map(|received| received.signal) {
        match signal {
            Signal::WINCH => *is_spoiled = true,
            Signal::CONT => leave = Some(Leave::Retake),
            _ if Signals::ignored(signal) => {}
            Signal::HUP | Signal::INT | Signal::QUIT | Signal::TERM => return Some(Leave::Die(signal)),
            Signal::TSTP => leave = Some(Leave::Suspend),
            _ => {}
        }
    }
    leave
}

fn show(board: &mut Board, signals: &Signals) -> Result<Leave> {
    let mut display = Display::open()?;
    let mut next_look = now();
    loop {
        if now() >= next_look {
            let began = now();
            board.look(display.size().1);
            // Jobs with thousands of processes are looked at less often, so that keys still get through.
            let tick = if board.actions.is_busy() { SHORT_TICK } else { TICK };
            next_look = now() + tick.max(began.until(now()) * 4).min(TICK * 5);
        }
        // Before any write, so that a quick answer is never taken for one that was typed ahead.
        let is_typed_ahead = display.has_input();
        // A terminal that is slow to take a frame gets no more until it has, and signals still work.
        let Ok(()) = display.flush() else { return Ok(Leave::Die(Signal::HUP)) };
        if display.is_idle() {
            let (columns, rows) = display.size();
            board.arrange(rows);
            display.draw(view::lines(board, columns, rows), columns, rows);
            let Ok(()) = display.flush() else { return Ok(Leave::Die(Signal::HUP)) };
            if display.is_idle() && !is_typed_ahead {
                board.mark_shown();
            }
        }
        let mut poll = Poll::default();
        display.watch(&mut poll);
        let ready = poll.readable(signals).until(next_look).wait();

        let mut is_spoiled = false;
        match heed(signals, &mut is_spoiled) {
            // A hang-up comes with a CONT, and its HUP may be ignored.
            Some(Leave::Retake) if display.has_hung_up() => return Ok(Leave::Die(Signal::HUP)),
            Some(leave) => return Ok(leave),
            None => {}
        }
        let Some(typed) = display.read(&ready) else { return Ok(Leave::Die(Signal::HUP)) };
        for key in keys::parse(&typed) {
            match board.press(key) {
                Wish::Nothing => {}
                Wish::Look => next_look = now(),
                Wish::Redraw => is_spoiled = true,
                Wish::Suspend => return Ok(Leave::Suspend),
                Wish::Quit => return Ok(Leave::Quit),
            }
        }
        if is_spoiled {
            display.forget();
        }
    }
}
