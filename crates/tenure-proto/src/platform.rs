//! The little that differs in the data on Windows. Every other difference is in `tenure-os`.

use std::ffi::{OsStr, OsString};

pub const IS_WINDOWS: bool = cfg!(windows);

/// What goes before a shell string.
pub const SHELL: [&str; 2] = if IS_WINDOWS { ["cmd.exe", "/c"] } else { ["/bin/sh", "-c"] };

/// Any bytes, and the native string that they spell.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes {
    native: OsString,
    /// Those that are not UTF-8, which a Windows string cannot hold.
    #[cfg(windows)]
    raw: Option<Vec<u8>>,
}

impl Bytes {
    pub fn as_os_str(&self) -> &OsStr {
        &self.native
    }
}

#[cfg(unix)]
impl Bytes {
    pub fn from_native(native: OsString) -> Self {
        Self { native }
    }

    pub fn new(bytes: Vec<u8>) -> Self {
        Self { native: std::os::unix::ffi::OsStringExt::from_vec(bytes) }
    }

    pub fn get(&self) -> &[u8] {
        self.native.as_encoded_bytes()
    }
}

#[cfg(windows)]
impl Bytes {
    pub fn from_native(native: OsString) -> Self {
        Self { native, raw: None }
    }

    pub fn new(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map(|text| Self::from_native(text.into())).unwrap_or_else(|error| Self {
            native: String::from_utf8_lossy(error.as_bytes()).as_ref().into(),
            raw: Some(error.into_bytes()),
        })
    }

    pub fn get(&self) -> &[u8] {
        self.raw.as_deref().unwrap_or(self.native.as_encoded_bytes())
    }
}
