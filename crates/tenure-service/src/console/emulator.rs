//! What a job's terminal shows, and the answers that a real terminal would give.

use tenure_proto::WindowSize;
use tenure_proto::answer::{Cursor, Screen};

pub struct Emulator(vt100::Parser<Answers>);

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
        Self(vt100::Parser::new_with_callbacks(size.rows(), size.columns(), 0, Answers::default()))
    }

    /// Gives what the terminal would type in answer.
    pub fn feed(&mut self, output: &[u8]) -> Vec<u8> {
        let (first, last) = without_middle(output, self.0.screen().size().0.get().into());
        self.0.process(first);
        self.0.process(last);
        std::mem::take(&mut self.0.callbacks_mut().0)
    }

    pub fn resize(&mut self, size: WindowSize) {
        self.0.set_size(size.rows(), size.columns());
    }

    pub fn application_cursor(&self) -> bool {
        self.0.screen().application_cursor()
    }

    pub fn screen(&self) -> Screen {
        let screen = self.0.screen();
        let ((rows, columns), (row, column)) = (screen.size(), screen.cursor_position());
        let lines: Vec<String> = screen.rows(0, columns.get()).map(|line| line.trim_end().to_owned()).collect();
        let size = WindowSize::fitting(columns.get(), rows.get());
        Screen::new(lines.join("\n").trim_end().to_owned(), size, Cursor { row, column })
    }

    /// The sequences that make a real terminal show the same.
    pub fn drawing(&self) -> Vec<u8> {
        let screen = self.0.screen();
        let alternate = if screen.alternate_screen() { "\x1b[?1049h" } else { "\x1b[?1049l" };
        format!("{alternate}{}", screen.state_formatted()).into_bytes()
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
    fn queries_are_answered() {
        let mut emulator = Emulator::new(WindowSize::default());
        assert_eq!(emulator.feed(b"a\r\nbc\x1b[6n"), b"\x1b[2;3R");
        assert_eq!(emulator.feed(b"\x1b[c\x1b[18t"), b"\x1b[?62;22c\x1b[8;24;80t");
        assert_eq!(emulator.feed(b"\x1b]11;?\x07"), b"\x1b]11;rgb:0000/0000/0000\x1b\\");
        assert_eq!(emulator.screen().text, "a\nbc");
    }
}
