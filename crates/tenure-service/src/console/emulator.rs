//! What a job's terminal shows, and the answers that a real terminal would give.

use std::collections::VecDeque;

use tenure_os::now;
use tenure_proto::answer::{Cursor, Screen};
use tenure_proto::{Moment, WindowSize};

use super::line_set::LineSet;
use crate::plain::continuation;

/// How much is emulated between two looks at the clock. Four bytes can clear a million cells.
const PIECE_BYTES: usize = 64;

/// Output can cost far more to draw than to write, so it is queued, and drawn as time allows.
pub struct Emulator {
    parser: vt100::Parser<Answers>,
    line_set: LineSet,
    undrawn: VecDeque<Undrawn>,
    /// The line set's translation of one piece.
    translated: Vec<u8>,
}

struct Undrawn {
    output: Vec<u8>,
    drawn: usize,
    wants_answers: bool,
}

/// Full-screen programs ask about their terminal, and some wait for ever if it does not say.
#[derive(Default)]
struct Answers(Vec<u8>);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        infix: Option<u8>,
        params: &[&[u16]],
        end: char,
    ) {
        let first = params.first().and_then(|param| param.first()).copied().unwrap_or(0);
        let ((rows, columns), (row, column)) = (screen.size(), screen.cursor_position());
        let position = format!("{};{}", row + 1, (column + 1).min(columns.get()));
        let answer = match (prefix, infix, end, first) {
            (None, _, 'n', 5) => "0n".to_owned(),
            (None, _, 'n', 6) => format!("{position}R"),
            (Some(b'?'), _, 'n', 6) => format!("?{position}R"),
            // A VT220 with colours.
            (None, _, 'c', 0) => "?62;22c".to_owned(),
            (Some(b'>'), _, 'c', 0) => ">1;10;0c".to_owned(),
            (None, _, 't', 18) => format!("8;{rows};{columns}t"),
            (None, _, 't', 14) => format!("4;{};{}t", u32::from(rows.get()) * 16, u32::from(columns.get()) * 8),
            // "Not recognised", for whichever mode is asked about.
            (Some(b'?'), Some(b'$'), 'p', mode) => format!("?{mode};0$y"),
            _ => return,
        };
        self.0.extend(format!("\x1b[{answer}").as_bytes());
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        match params {
            [b"10", b"?"] => self.0.extend(b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\"),
            [b"11", b"?"] => self.0.extend(b"\x1b]11;rgb:0000/0000/0000\x1b\\"),
            _ => {}
        }
    }
}

/// Leaves out the plain lines of a flood that could only scroll by: emulating them is most of the cost of a terminal.
///
/// The first screenful takes the cursor to where lines scroll, and the last is what stays in sight.
fn without_middle(output: &[u8], rows: usize) -> (&[u8], &[u8]) {
    let line_ends = || output.windows(2).enumerate().filter(|(_, pair)| pair == b"\r\n").map(|(at, _)| at + 2);
    let has_controls = output.iter().fold(false, |found, &byte| found | (byte < b' ' && !b"\r\n\t".contains(&byte)));
    match (line_ends().nth(rows), line_ends().nth_back(rows + 1)) {
        (Some(first), Some(last)) if first < last && !has_controls => (&output[..first], &output[last..]),
        _ => (output, &[]),
    }
}

impl Emulator {
    pub fn new(size: WindowSize) -> Self {
        let parser = vt100::Parser::new_with_callbacks(size.rows(), size.columns(), 0, Answers::default());
        Self { parser, line_set: LineSet::default(), undrawn: VecDeque::new(), translated: Vec::new() }
    }

    /// Draws all of it now. Gives what the terminal would type in answer.
    pub fn feed(&mut self, output: &[u8]) -> Vec<u8> {
        self.queue(output, true);
        self.draw(None)
    }

    pub fn queue(&mut self, output: &[u8], wants_answers: bool) {
        let (first, last) = without_middle(output, self.parser.screen().size().0.get().into());
        self.undrawn.push_back(Undrawn { output: [first, last].concat(), drawn: 0, wants_answers });
    }

    /// How many bytes wait to be drawn.
    pub fn backlog(&self) -> usize {
        self.undrawn.iter().map(|undrawn| undrawn.output.len() - undrawn.drawn).sum()
    }

    /// Draws what is queued, until the deadline. Gives what the terminal would type in answer.
    pub fn draw(&mut self, deadline: Option<Moment>) -> Vec<u8> {
        let mut answers = Vec::new();
        while let Some(undrawn) = self.undrawn.front_mut() {
            let rest = &undrawn.output[undrawn.drawn..];
            let length = Some(continuation(rest)).filter(|&length| length > 0).unwrap_or(PIECE_BYTES.min(rest.len()));
            self.translated.clear();
            self.line_set.translate(&rest[..length], &mut self.translated);
            self.parser.process(&self.translated);
            let fresh = std::mem::take(&mut self.parser.callbacks_mut().0);
            if undrawn.wants_answers {
                answers.extend(fresh);
            }
            undrawn.drawn += length;
            self.undrawn.pop_front_if(|undrawn| undrawn.drawn == undrawn.output.len());
            if deadline.is_some_and(|deadline| now() >= deadline) {
                break;
            }
        }
        answers
    }

    /// The program has gone. What is not drawn yet never will be, and the next one has not asked for its modes.
    pub fn forget_program(&mut self) {
        self.undrawn.clear();
        self.line_set = LineSet::default();
        self.parser.process(b"\x18\x1b[?2004l");
    }

    pub fn brackets_pastes(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    pub fn resize(&mut self, size: WindowSize) {
        self.parser.set_size(size.rows(), size.columns());
    }

    pub fn application_cursor(&self) -> bool {
        self.parser.screen().application_cursor()
    }

    pub fn screen(&self) -> Screen {
        let screen = self.parser.screen();
        let ((rows, columns), (row, column)) = (screen.size(), screen.cursor_position());
        let lines: Vec<String> = screen.rows(0, columns.get()).map(|line| line.trim_end().to_owned()).collect();
        let size = WindowSize::fitting(columns.get(), rows.get());
        Screen::new(lines.join("\n").trim_end().to_owned(), size, Cursor { row, column })
    }

    /// The sequences that make a real terminal show the same.
    pub fn drawing(&self) -> Vec<u8> {
        let screen = self.parser.screen();
        let alternate = if screen.alternate_screen() { "\x1b[?1049h" } else { "\x1b[?1049l" };
        let mut drawing = format!("{alternate}{}{}", screen.state_formatted(), self.line_set.selection()).into_bytes();
        drawing.extend(self.undrawn.iter().flat_map(|undrawn| &undrawn.output[undrawn.drawn..]));
        drawing
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_leaves_the_screen_that_every_line_would() {
        let lines: Vec<String> =
            (0..500).map(|number| format!("{}\té{number}\r\n", "x".repeat(number % 170))).collect();
        assert!(without_middle(lines.concat().as_bytes(), 24).1.len() > 1);
        for before in ["", "old\r\ntext\x1b[H", "\x1b[5;9r\x1b[H", "\x1b[31m\x1b[20;70H"] {
            let [mut whole, mut by_line] = [(); 2].map(|()| Emulator::new(WindowSize::default()));
            whole.feed(before.as_bytes());
            whole.feed(lines.concat().as_bytes());
            for piece in [before].into_iter().chain(lines.iter().map(String::as_str)) {
                by_line.feed(piece.as_bytes());
            }
            assert_eq!(whole.drawing(), by_line.drawing(), "after {before:?}");
        }
    }

    #[test]
    fn the_line_set_and_split_characters_are_drawn_wherever_the_output_is_cut() {
        for (output, text) in [
            ("\x1b(0lq\x1b[1mq\x1b]0;title\x07k\x1b(Blqk", "┌──┐lqk"),
            ("\x1b)0x\x0exAé\x0fx", "x│Aéx"),
            ("\x1b(0q\x1b[3b\x1b7\x1b(B\r\nq\x1b8j", "────┘\nq"),
            ("\x1b(0\x1bcq", "q"),
            ("éaéaé", "éaéaé"),
        ] {
            for cut in 0..output.len() {
                let mut emulator = Emulator::new(WindowSize::default());
                emulator.feed(&output.as_bytes()[..cut]);
                emulator.feed(&output.as_bytes()[cut..]);
                assert_eq!(emulator.screen().text, text, "cut at {cut}");
            }
        }
    }

    #[test]
    fn queries_are_answered() {
        let mut emulator = Emulator::new(WindowSize::default());
        assert_eq!(emulator.feed(b"a\r\nbc\x1b[6n"), b"\x1b[2;3R");
        assert_eq!(emulator.feed(b"\x1b[c\x1b[18t"), b"\x1b[?62;22c\x1b[8;24;80t");
        assert_eq!(emulator.feed(b"\x1b]11;?\x07"), b"\x1b]11;rgb:0000/0000/0000\x1b\\");
        assert_eq!(emulator.screen().text, "a\nbc");
    }
}
