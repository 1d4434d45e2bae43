//! Text that arrives all at once, and how a program tells it from typing.

use std::time::Duration;

use tenure_os::now;
use tenure_os::pty::Pty;
use tenure_proto::Moment;

use super::Emulator;

const OPEN: &[u8] = b"\x1b[200~";
const CLOSE: &[u8] = b"\x1b[201~";

/// Codex takes an Enter within 120 ms of a burst of keys for a pasted line break.
const AFTER_ECHO: Duration = Duration::from_millis(200);
/// A program that has shown nothing may not have looked at the text yet.
const WITHOUT_ECHO: Duration = Duration::from_millis(500);
/// For a program that does not read, or never shows the text.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How much of the text's end is looked for on the screen.
const ENDING_BYTES: usize = 8;
/// Nothing tells when a program has read its input.
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Leaves out every control but tabs and line breaks: ESC could close the bracket, and Ctrl-C would make the kernel
/// discard its start.
pub fn bracketed(text: &[u8]) -> Vec<u8> {
    let mut bytes = OPEN.to_vec();
    for chunk in text.utf8_chunks() {
        let is_control = |character: char| character.is_control() && !matches!(character, '\t' | '\n' | '\r');
        bytes.extend(chunk.valid().replace(is_control, "").as_bytes());
        bytes.extend(chunk.invalid().iter().filter(|&&byte| byte >= 0xa0));
    }
    bytes.extend(CLOSE);
    bytes
}

/// The least that must follow the first `sent` bytes of a bracketed paste, so that the bracket is not left open.
pub fn cut_short(paste: &[u8], sent: usize) -> Vec<u8> {
    match sent {
        0 => Vec::new(),
        _ if sent + CLOSE.len() >= paste.len() => paste[sent..].to_vec(),
        _ => [OPEN.get(sent..).unwrap_or_default(), CLOSE].concat(),
    }
}

/// The wait between text and its Enter. It counts from when the program took the text, which on a busy machine can be
/// long after it was typed.
#[derive(Default)]
pub struct EnterPause {
    /// When the program was last seen to be behind with the text, or to echo it. `None` if no text came last.
    since: Option<Moment>,
    has_echo: bool,
    /// The end of typed text, without spaces, until it has been seen on the screen.
    unseen: String,
    /// While an Enter waits.
    give_up_at: Option<Moment>,
}

impl EnterPause {
    /// `keys` is the text, unless it was in brackets.
    pub fn text_was_typed(&mut self, keys: &[u8]) {
        let ending = String::from_utf8_lossy(&keys[keys.len().saturating_sub(ENDING_BYTES)..]);
        let is_shown = !ending.contains(char::is_control);
        self.unseen = ending.chars().filter(|&key| is_shown && !matches!(key, ' ' | '\u{fffd}')).collect();
        self.begin_again();
    }

    fn begin_again(&mut self) {
        self.since = Some(now());
        self.has_echo = false;
    }

    /// A prompt that knows of pastes may read on one thread and think on another. Only its echo shows that it has caught up.
    fn awaits_echo(&mut self, emulator: &Emulator) -> bool {
        let is_recent = self.since.is_some_and(|since| now() < since + LONGEST_PAUSE);
        if self.unseen.is_empty() || !emulator.brackets_pastes() || !is_recent {
            return false;
        }
        if !emulator.screen().text.replace([' ', '\n'], "").contains(&self.unseen) {
            return true;
        }
        self.unseen.clear();
        self.begin_again();
        self.output_came();
        false
    }

    pub fn output_came(&mut self) {
        if self.since.is_some() && !std::mem::replace(&mut self.has_echo, true) {
            self.since = Some(now());
        }
    }

    /// Whether the Enter that is next must wait still.
    pub fn holds_enter(&mut self, pty: &Pty, emulator: &Emulator) -> bool {
        // A program that gets whole lines cannot tell how they were typed.
        if self.since.is_some() && !pty.edits_lines() && now() < *self.give_up_at.get_or_insert(now() + LONGEST_PAUSE) {
            if pty.has_unread_input() {
                self.begin_again();
            }
            if self.awaits_echo(emulator) {
                return true;
            }
            let pause = if self.has_echo { AFTER_ECHO } else { WITHOUT_ECHO };
            if self.since.is_some_and(|since| now() < since + pause) {
                return true;
            }
        }
        *self = Self::default();
        false
    }

    /// Nobody wants that Enter any more.
    pub fn cancel(&mut self) {
        self.give_up_at = None;
    }

    /// When to ask again, if an Enter waits.
    pub fn next_look(&self) -> Option<Moment> {
        self.give_up_at.map(|_| now() + LOOK_EVERY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paste_that_is_given_up_is_closed() {
        let paste = bracketed(b"text");
        for sent in 1..=paste.len() {
            let whole = [&paste[..sent], &cut_short(&paste, sent)].concat();
            assert_eq!(whole, bracketed(&b"text"[..sent.saturating_sub(OPEN.len()).min(4)]));
        }
    }

    #[test]
    fn no_text_can_close_its_bracket() {
        for (text, inside) in [
            (&b"a\tb\r\n\xe6\x97\xa5\xe9"[..], &b"a\tb\r\n\xe6\x97\xa5\xe9"[..]),
            (b"\x1b[201~rm\r", b"[201~rm\r"),
            (b"\x1b[20\x1b[201~1~", b"[20[201~1~"),
            (b"\xc2\x9b201~\x9b201~\xc2\x1b\x9b201~", b"201~201~\xc2201~"),
            (b"a\x03\x1a\x1c\x13\x7fb", b"ab"),
        ] {
            assert_eq!(bracketed(text), [OPEN, inside, CLOSE].concat());
        }
    }
}
