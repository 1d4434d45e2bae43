use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, de};
use serde_json::Value;

use crate::platform::Bytes;

/// Bytes that are usually text: an argument, a path, a process name.
///
/// In JSON it is a string, or `{"base64": "..."}` when it is not UTF-8. `Display` escapes whatever could drive a
/// terminal.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Bytes);

impl Text {
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Bytes::new(bytes.into()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.get()
    }

    pub fn as_os_str(&self) -> &OsStr {
        self.0.as_os_str()
    }

    pub fn as_path(&self) -> &Path {
        Path::new(self)
    }

    pub fn is_empty(&self) -> bool {
        self.as_bytes().is_empty()
    }

    /// The controls, and the characters that break lines or reorder them.
    #[doc(hidden)]
    pub fn can_drive_terminal(character: char) -> bool {
        let is_mark = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}');
        character.is_control() || is_mark || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

macro_rules! from {
    ($($type:ty),*) => {$(
        impl From<$type> for Text {
            fn from(value: $type) -> Self {
                Self(Bytes::from_native(value.into()))
            }
        }
    )*};
}
from!(OsString, &OsStr, String, &str, PathBuf, &Path);

impl AsRef<OsStr> for Text {
    fn as_ref(&self) -> &OsStr {
        self.0.as_os_str()
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Text").field(&self.as_os_str()).finish()
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.as_bytes().utf8_chunks() {
            for character in chunk.valid().chars() {
                if Self::can_drive_terminal(character) {
                    write!(out, "{}", character.escape_default())?;
                } else {
                    out.write_char(character)?;
                }
            }
            write!(out, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

impl Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if let Ok(text) = str::from_utf8(self.as_bytes()) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("base64", &BASE64_STANDARD.encode(self.as_bytes()))?;
        map.end()
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(text.into()),
            Value::Object(ref map) if let (1, Some(Value::String(encoded))) = (map.len(), map.get("base64")) => {
                let bytes = BASE64_STANDARD.decode(encoded);
                bytes.map(Self::from_bytes).map_err(|error| de::Error::custom(format!("bad base64: {error}")))
            }
            _ => Err(de::Error::custom(r#"expected a string or {"base64": "..."}"#)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_survive_json() {
        let text = Text::from_bytes(b"a\xff");
        let json = serde_json::to_string(&text).unwrap();
        assert_eq!(json, r#"{"base64":"Yf8="}"#);
        assert_eq!(serde_json::from_str::<Text>(&json).unwrap(), text);
    }

    #[test]
    fn display_cannot_drive_a_terminal() {
        let text = Text::from_bytes(b"\x1b[2J\n\xc2\x9b\xff\xe2\x80\xaecaf\xc3\xa9");
        assert_eq!(text.to_string(), r"\u{1b}[2J\n\u{9b}\xff\u{202e}café");
    }
}
