use std::fmt;
use std::str::FromStr;

/// Each key's name and what xterm sends for it. One string, since a table of pointers costs relocations.
const NAMED: &str = "enter \r,tab \t,shift-tab \x1b[Z,escape \x1b,esc \x1b,space  ,backspace \x7f,up \x1b[A,down \x1b[B,\
    right \x1b[C,left \x1b[D,home \x1b[H,end \x1b[F,insert \x1b[2~,delete \x1b[3~,page-up \x1b[5~,page-down \x1b[6~,\
    f1 \x1bOP,f2 \x1bOQ,f3 \x1bOR,f4 \x1bOS,f5 \x1b[15~,f6 \x1b[17~,f7 \x1b[18~,f8 \x1b[19~,f9 \x1b[20~,f10 \x1b[21~,\
    f11 \x1b[23~,f12 \x1b[24~";

/// A key press: `enter`, `up`, `f5`, `ctrl-c`, `alt-x`, or one character.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Key {
    name: String,
    bytes: Vec<u8>,
}

impl Key {
    pub fn enter() -> Self {
        "enter".parse().expect("enter is a key")
    }

    /// What a terminal sends. A program can ask for another form of the cursor keys.
    pub fn bytes(&self, application_cursor: bool) -> Vec<u8> {
        match self.bytes[..] {
            [0x1b, b'[', last @ (b'A'..=b'D' | b'H' | b'F')] if application_cursor => vec![0x1b, b'O', last],
            _ => self.bytes.clone(),
        }
    }
}

fn encode(name: &str) -> Option<Vec<u8>> {
    let lower = name.to_ascii_lowercase();
    let named = NAMED.split(',').filter_map(|entry| entry.split_once(' ')).find(|(known, _)| *known == lower);
    match (named, lower.strip_prefix("ctrl-").map(str::as_bytes)) {
        (Some((_, bytes)), _) => Some(bytes.into()),
        (_, Some(b"space")) => Some(vec![0]),
        (_, Some(&[letter @ (b'a'..=b'z' | b'@' | b'['..=b'_')])) => Some(vec![letter & 0x1f]),
        _ => (name.chars().count() == 1).then(|| name.into()),
    }
}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let (escape, key) = name.strip_prefix("alt-").map_or((None, name), |key| (Some(0x1b), key));
        let bytes =
            encode(key).ok_or("expected a key such as enter, tab, escape, up, page-down, f5, ctrl-c or alt-x")?;
        Ok(Self { name: name.to_owned(), bytes: escape.into_iter().chain(bytes).collect() })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(out)
    }
}

crate::spelled!(Key, "a key");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_what_xterm_sends() {
        for (name, bytes) in
            [("ctrl-c", "\x03"), ("Ctrl-]", "\x1d"), ("space", " "), ("alt-X", "\x1bX"), ("right", "\x1b[C")]
        {
            assert_eq!(name.parse::<Key>().unwrap().bytes(false), bytes.as_bytes(), "{name}");
        }
        assert_eq!("up".parse::<Key>().unwrap().bytes(true), b"\x1bOA");
        assert!("ctrl-".parse::<Key>().unwrap_err().starts_with("expected a key"));
    }
}
