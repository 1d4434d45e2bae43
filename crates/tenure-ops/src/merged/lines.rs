//! Cutting one stream into lines.

use tenure_proto::Text;
use tenure_service::plain::PlainText;

/// A longer line is given in parts.
const MAX_LINE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
    /// Present for plain text. It then holds the unfinished line.
    plain: Option<Box<PlainText>>,
    /// Whether there may be an unfinished line that has not been given.
    pub is_waiting: bool,
    /// Of the last bytes.
    pub time_ms: Option<u64>,
}

impl Lines {
    pub fn new(is_plain: bool) -> Self {
        Self { plain: is_plain.then(Box::default), ..Self::default() }
    }

    /// Gives the lines that these bytes finish.
    pub fn push(&mut self, bytes: &[u8], time_ms: Option<u64>) -> Vec<Text> {
        self.time_ms = time_ms;
        self.is_waiting = !bytes.ends_with(b"\n");
        let text = self.plain.as_mut().map(|plain| plain.push(bytes));
        self.cut(text.as_ref().map_or(bytes, String::as_bytes))
    }

    /// Gives the unfinished line as it stands.
    pub fn flush(&mut self) -> Vec<Text> {
        self.is_waiting = false;
        let text = self.plain.as_mut().map(|plain| plain.flush()).unwrap_or_default();
        let mut lines = self.cut(text.as_bytes());
        if !self.unfinished.is_empty() {
            lines.push(Text::from_bytes(std::mem::take(&mut self.unfinished)));
        }
        lines
    }

    fn cut(&mut self, bytes: &[u8]) -> Vec<Text> {
        let mut lines = Vec::new();
        for part in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(MAX_LINE_BYTES)) {
            self.unfinished.extend_from_slice(part);
            if self.unfinished.len() > MAX_LINE_BYTES {
                // Not inside a character.
                let begins_character = |&at: &usize| self.unfinished[at] & 0xc0 != 0x80;
                let at = (MAX_LINE_BYTES - 3..=MAX_LINE_BYTES).rfind(begins_character).unwrap_or(MAX_LINE_BYTES);
                lines.push(Text::from_bytes(self.unfinished.drain(..at).as_slice()));
            }
            if part.ends_with(b"\n") {
                lines.push(Text::from_bytes(std::mem::take(&mut self.unfinished)));
            }
        }
        lines
    }
}
