//! Decoding the bytes that a terminal sends into key presses.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Key {
    Byte(u8),
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
    Other,
}

const ESCAPE: u8 = 0x1b;

/// A sequence is always one key, so that its letters are never taken for commands.
pub fn parse(mut bytes: &[u8]) -> Vec<Key> {
    let mut keys = Vec::new();
    while let Some(&first) = bytes.first() {
        let length = match bytes {
            [ESCAPE, b'[' | b'O', rest @ ..] => {
                rest.iter().position(|byte| (b'@'..=b'~').contains(byte)).map_or(bytes.len(), |last| last + 3)
            }
            // A terminal's answer to a question that an earlier program asked.
            [ESCAPE, b']' | b'P' | b'_', ..] => bytes.len(),
            [ESCAPE, next, ..] if *next != ESCAPE => 2,
            _ => 1,
        };
        keys.push(match &bytes[1..length] {
            b"" => Key::Byte(first),
            b"[A" | b"OA" => Key::Up,
            b"[B" | b"OB" => Key::Down,
            b"[5~" => Key::PageUp,
            b"[6~" => Key::PageDown,
            b"[H" | b"OH" | b"[1~" | b"[7~" => Key::Home,
            b"[F" | b"OF" | b"[4~" | b"[8~" => Key::End,
            _ => Key::Other,
        });
        bytes = &bytes[length..];
    }
    keys
}
