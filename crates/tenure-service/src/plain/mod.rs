//! A program's output as plain text: valid UTF-8 whose only controls are tabs and newlines.
//!
//! The filter takes a stream in pieces of any size, and what it gives does not depend on where they were cut.

mod line;
#[cfg(test)]
mod tests;

use line::Line;

/// A longer line is given in parts, and only the last can still be redrawn.
const MAX_LINE_BYTES: usize = 16 << 10;
/// How much of a line is repeated with each of its states, when only its end is redrawn.
const MAX_KEPT_BYTES: usize = 200;
/// Ends whichever sequence is open.
const CANCEL: u8 = 0x18;

/// The filter for one stream. Its memory is bounded, whatever the stream holds.
#[derive(Default)]
pub struct PlainText {
    parser: vte::Parser,
    page: Page,
}

#[derive(Default)]
struct Page {
    keeps_every_state: bool,
    line: Line,
    /// What has been given of the line so far.
    given: String,
    text: String,
}

/// The length of the bytes at the start that complete an earlier character.
///
/// vte 0.15 can lose the character after them, unless it is given them by themselves.
pub(crate) fn continuation(bytes: &[u8]) -> usize {
    bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()
}

/// `None` if the filter might change these bytes. 0xc2 begins the controls that are above ASCII.
fn as_plain(bytes: &[u8]) -> Option<&str> {
    let may_change = |byte| matches!(byte, ..b'\t' | 0x0b..b' ' | 0x7f | 0xc2);
    if bytes.iter().any(|&byte| may_change(byte)) { None } else { str::from_utf8(bytes).ok() }
}

impl PlainText {
    /// A filter that gives each state of a redrawn line as a line. The default gives only the last.
    pub fn with_every_state() -> Self {
        Self { page: Page { keeps_every_state: true, ..Page::default() }, ..Self::default() }
    }

    /// Gives the lines that these bytes finish.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        // A newline leaves nothing open. So after the first, whole lines that are plain already can be copied.
        let is_newline = |&byte: &u8| byte == b'\n';
        let start = bytes.iter().position(is_newline).map_or(0, |at| at + 1);
        let end = bytes.iter().rposition(is_newline).map_or(0, |at| at + 1);
        match as_plain(&bytes[start..end]).filter(|lines| !lines.is_empty()) {
            Some(lines) => {
                self.parse(&bytes[..start]);
                self.page.text.push_str(lines);
                self.parse(&bytes[end..]);
            }
            None => self.parse(bytes),
        }
        std::mem::take(&mut self.page.text)
    }

    fn parse(&mut self, bytes: &[u8]) {
        let (rest_of_character, bytes) = bytes.split_at(continuation(bytes));
        self.parser.advance(&mut self.page, rest_of_character);
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = piece.strip_suffix(b"\n");
            self.parser.advance(&mut self.page, line.unwrap_or(piece));
            if line.is_some() {
                // A sequence that never ends must not hide all that follows.
                self.parser.advance(&mut self.page, &[CANCEL, b'\n']);
            }
        }
    }

    /// Gives the unfinished line as it stands, such as a prompt. Call it at the end, or when the reader should not wait.
    ///
    /// The stream may go on. If the line is then redrawn, its new state is given as a new line.
    pub fn flush(&mut self) -> String {
        self.page.give();
        std::mem::take(&mut self.page.text)
    }

    /// The size of the unfinished line.
    pub fn held_bytes(&self) -> usize {
        self.page.line.bytes()
    }

    /// Whether the unfinished line is one that the program draws again and again.
    pub fn is_redrawing(&self) -> bool {
        self.page.line.is_redrawn || !self.page.line.is_at_end()
    }
}

impl Page {
    fn give(&mut self) {
        let start = self.text.len();
        self.line.write_to(&mut self.text);
        if self.text.len() == start {
            return;
        }
        let given = std::mem::replace(&mut self.given, self.text[start..].to_owned());
        if self.text[start..].starts_with(&given) {
            self.text.drain(start..start + given.len());
        } else {
            self.text.insert(start, '\n');
        }
    }

    /// What the line holds can no longer change.
    fn leave_line(&mut self) {
        if self.given.is_empty() {
            self.line.write_to(&mut self.text);
        } else {
            self.give();
        }
        self.line.clear();
        self.given.clear();
    }

    fn change(&mut self, change: impl FnOnce(&mut Line)) {
        if self.line.bytes() >= MAX_LINE_BYTES {
            self.leave_line();
        }
        change(&mut self.line);
    }

    /// Called before a change. `is_lost` says whether that change will overwrite or erase some text.
    fn save_state(&mut self, is_lost: bool) {
        if self.keeps_every_state && is_lost && self.line.bytes() > 0 {
            let kept = self.line.before_cursor(MAX_KEPT_BYTES).to_owned();
            self.leave_line();
            self.text.push('\n');
            kept.chars().for_each(|character| self.line.put(character));
        }
    }
}

impl vte::Perform for Page {
    fn print(&mut self, character: char) {
        if character != '\x7f' {
            self.save_state(!self.line.is_at_end());
            self.change(|line| line.put(if character.is_control() { '\u{fffd}' } else { character }));
        }
    }

    fn execute(&mut self, control: u8) {
        match control {
            b'\n' => {
                self.leave_line();
                self.text.push('\n');
            }
            b'\t' => self.change(Line::tab),
            b'\r' => self.line.go_to_start(),
            0x08 => self.line.back(1),
            0x80.. => self.print('\u{fffd}'),
            _ => {}
        }
    }

    fn csi_dispatch(&mut self, params: &vte::Params, intermediates: &[u8], _: bool, action: char) {
        let first = usize::from(params.iter().next().and_then(|param| param.first().copied()).unwrap_or(0));
        match (action, first) {
            _ if !intermediates.is_empty() => {}
            ('C', _) => self.change(|line| line.forward(first.max(1))),
            ('D', _) => self.line.back(first.max(1)),
            ('G' | '`', _) => self.change(|line| {
                line.go_to_start();
                line.forward(first.saturating_sub(1));
            }),
            ('K' | 'J', 0) => {
                self.save_state(!self.line.is_at_end());
                self.line.erase_after();
            }
            ('K', 1 | 2) => {
                self.save_state(true);
                self.line.erase_before();
                if first == 2 {
                    self.line.erase_after();
                }
            }
            // To another row, which is not followed.
            ('A' | 'B' | 'E' | 'F' | 'H' | 'd' | 'f', _) => self.leave_line(),
            _ => {}
        }
    }
}
