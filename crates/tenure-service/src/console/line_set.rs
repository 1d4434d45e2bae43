//! The DEC line set, with which curses draws boxes. vt100 has no character sets, so they are translated before it.

const ESCAPE: u8 = 0x1b;
const SHIFT_OUT: u8 = 0x0e;
const SHIFT_IN: u8 = 0x0f;
/// What the set has in place of `_` to `~`.
const GLYPHS: [char; 32] = [
    ' ', '◆', '▒', '␉', '␌', '␍', '␊', '°', '±', '␤', '␋', '┘', '┐', '┌', '└', '┼', '⎺', '⎻', '─', '⎼', '⎽', '├', '┤',
    '┴', '┬', '│', '≤', '≥', 'π', '≠', '£', '·',
];

/// Where in a sequence the stream is.
#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Text,
    Escape,
    /// After `ESC` and this byte.
    Intermediate(u8),
    Control,
    /// A title, which BEL ends too.
    Command,
    String,
}

#[derive(Clone, Copy, Default)]
struct Sets {
    /// Whether G0 and G1 are the line set.
    are_lines: [bool; 2],
    uses_second: bool,
}

#[derive(Default)]
pub struct LineSet {
    within: Within,
    sets: Sets,
    /// With the cursor.
    saved: Sets,
}

impl LineSet {
    pub fn translate(&mut self, output: &[u8], into: &mut Vec<u8>) {
        let is_switch = |byte: &u8| matches!(*byte, ESCAPE | SHIFT_OUT | SHIFT_IN);
        if matches!(self.within, Within::Text) && !self.is_active() && !output.iter().any(is_switch) {
            return into.extend(output);
        }
        for &byte in output {
            if matches!((self.within, byte), (Within::Text, b'_'..=b'~')) && self.is_active() {
                into.extend(GLYPHS[usize::from(byte - b'_')].encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                into.push(byte);
                self.within = self.step(byte);
            }
        }
    }

    fn is_active(&self) -> bool {
        self.sets.are_lines[usize::from(self.sets.uses_second)]
    }

    fn step(&mut self, byte: u8) -> Within {
        match (self.within, byte) {
            (_, ESCAPE) => return Within::Escape,
            (_, 0x18 | 0x1a) | (Within::Command, 0x07) | (Within::Control, b'@'..=b'~') => {}
            (Within::Command | Within::String, _) => return self.within,
            (_, SHIFT_OUT | SHIFT_IN) => {
                self.sets.uses_second = byte == SHIFT_OUT;
                return self.within;
            }
            (Within::Text | Within::Control, _) | (_, ..b' ' | 0x7f..) => return self.within,
            (Within::Escape, b'[') => return Within::Control,
            (Within::Escape, b']') => return Within::Command,
            (Within::Escape, b'P' | b'X' | b'^' | b'_') => return Within::String,
            (Within::Escape, b' '..=b'/') => return Within::Intermediate(byte),
            (Within::Escape, b'7') => self.saved = self.sets,
            (Within::Escape, b'8') => self.sets = self.saved,
            (Within::Escape, b'c') => *self = Self::default(),
            (Within::Intermediate(_), b' '..=b'/') => return self.within,
            (Within::Intermediate(set @ (b'(' | b')')), _) => {
                self.sets.are_lines[usize::from(set == b')')] = byte == b'0';
            }
            (Within::Escape | Within::Intermediate(_), _) => {}
        }
        Within::Text
    }

    /// The sequences that give a real terminal, in its usual state, the same sets.
    pub fn selection(&self) -> String {
        let Sets { are_lines: [first, second], uses_second } = self.sets;
        let parts = [(first, "\x1b(0"), (second, "\x1b)0"), (uses_second, "\x0e")];
        parts.into_iter().filter(|(is_set, _)| *is_set).map(|(_, sequence)| sequence).collect()
    }
}
