//! The `PATH` or `fd:N` of `--spec`, `--report` and `--events`.

use std::fs::File;
use std::io::{self, Read};

use tenure_os::{Poll, fd};
use tenure_proto::{Code, Context, MAX_SPEC_BYTES, Owner, Result, Spec, Text};

use crate::output::reports::ReportWriters;

/// `None` for a path. `dash` is the descriptor that `-` means.
pub fn number(place: &Text, dash: i32) -> Option<io::Result<i32>> {
    // Opened anew, these would have an offset of their own, and what the caller writes next would overwrite ours.
    let digits = match place.as_bytes() {
        b"-" => return Some(Ok(dash)),
        _ if let Some(Ok(Owner::Fd(handle @ ..0))) = place.as_os_str().to_str().map(str::parse) => {
            return Some(Ok(handle));
        }
        b"/dev/stdout" => b"1",
        b"/dev/stderr" => b"2",
        place => place.strip_prefix(b"fd:").or(place.strip_prefix(b"/dev/fd/"))?,
    };
    let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
    Some(number.ok_or_else(|| io::Error::other("expected fd: and a number")))
}

/// Keeps a descriptor that was meant for tenure from the command. Its stdout and stderr stay its own.
pub(crate) fn withhold(number: i32) {
    if !matches!(number, 1 | 2) {
        fd::release_inherited(number);
    }
}

pub fn read_spec(place: &Text) -> Result<Spec> {
    let read = || {
        let file = match number(place, 0).transpose()? {
            Some(number) => fd::copy_inherited(number).inspect(|_| withhold(number))?,
            None => File::open(place.as_path())?,
        };
        let mut bytes = Vec::new();
        let mut bounded = (&file).take(MAX_SPEC_BYTES as u64 + 1);
        // The caller may have made the descriptor non-blocking.
        while let Err(error) = bounded.read_to_end(&mut bytes) {
            if error.kind() != io::ErrorKind::WouldBlock {
                return Err(error);
            }
            Poll::default().readable(&file).wait();
        }
        Ok(bytes)
    };
    let bytes = read().context(Code::BadSpec, || format!("cannot read --spec {place}"))?;
    Spec::from_json(&bytes).inspect_err(|error| {
        #[derive(serde::Deserialize)]
        struct Listener {
            events: Text,
        }
        // A library learns of failures only from its events, also of a spec that this version does not understand.
        let mut reports = ReportWriters::default();
        if let Ok(Listener { events }) = serde_json::from_slice(&bytes)
            && number(&events, 1).is_some()
            && reports.open_events(Some(&events)).is_ok()
        {
            reports.fail(error);
        }
    })
}
