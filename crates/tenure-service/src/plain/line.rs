//! One line of a terminal that has no right margin.

use unicode_width::UnicodeWidthChar;

/// No terminal is wider. It bounds the work of one sequence.
const MAX_COLUMNS: usize = 1000;

#[derive(Default)]
pub struct Line {
    before: String,
    /// What is under the cursor and after it, last character first.
    after: String,
    /// Whether some of its text has been overwritten or erased.
    pub is_redrawn: bool,
    /// Whether the text before the cursor has just been erased.
    is_wiped: bool,
}

fn width(character: char) -> usize {
    character.width().unwrap_or(1)
}

/// Takes `columns` of text from the end of `from`, and gives how many were missing.
fn take(from: &mut String, mut columns: usize, mut each: impl FnMut(char)) -> usize {
    while columns > 0
        && let Some(character) = from.pop()
    {
        columns = columns.saturating_sub(width(character));
        each(character);
    }
    columns
}

impl Line {
    pub fn bytes(&self) -> usize {
        self.before.len() + self.after.len()
    }

    pub fn is_at_end(&self) -> bool {
        self.after.is_empty()
    }

    /// At most the last `bytes` of it.
    pub fn before_cursor(&self, bytes: usize) -> &str {
        &self.before[self.before.ceil_char_boundary(self.before.len().saturating_sub(bytes))..]
    }

    /// Text at the start begins a new state, so the end of a longer one does not trail behind it.
    pub fn put(&mut self, character: char) {
        self.is_wiped = false;
        if self.before.is_empty() {
            self.erase_after();
        }
        if !self.after.is_empty() {
            self.is_redrawn = true;
            take(&mut self.after, width(character), drop);
            // An accent goes with its letter.
            self.after.truncate(self.after.trim_end_matches(|mark| width(mark) == 0).len());
        }
        self.before.push(character);
    }

    /// Unlike a character, it steps over what is there.
    pub fn tab(&mut self) {
        if self.after.is_empty() { self.before.push('\t') } else { self.forward(1) }
    }

    pub fn go_to_start(&mut self) {
        if std::mem::take(&mut self.is_wiped) {
            self.is_redrawn |= !self.before.is_empty();
            self.before.clear();
        }
        self.after.extend(self.before.drain(..).rev());
    }

    pub fn back(&mut self, columns: usize) {
        take(&mut self.before, columns.min(MAX_COLUMNS), |character| self.after.push(character));
    }

    /// A gap beyond the text is one space, so that a short sequence cannot make a long line.
    pub fn forward(&mut self, columns: usize) {
        if take(&mut self.after, columns.min(MAX_COLUMNS), |character| self.before.push(character)) > 0 {
            self.before.push(' ');
        }
    }

    pub fn erase_after(&mut self) {
        self.is_redrawn |= !self.after.is_empty();
        self.after.clear();
    }

    /// It counts only if the cursor goes back next. Text that is simply continued was not redrawn, and is kept.
    pub fn erase_before(&mut self) {
        self.is_wiped = true;
    }

    /// Without the spaces that wiped out an earlier state.
    pub fn write_to(&self, text: &mut String) {
        let start = text.len();
        text.push_str(&self.before);
        text.extend(self.after.chars().rev());
        if self.is_redrawn {
            text.truncate(start + text[start..].trim_end_matches(' ').len());
        }
    }

    pub fn clear(&mut self) {
        self.before.clear();
        self.after.clear();
        self.is_redrawn = false;
        self.is_wiped = false;
    }
}
