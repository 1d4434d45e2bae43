//! Reading `--spec`.

use std::fs::File;
use std::io::{self, Read};

use tenure_os::{Poll, fd};
use tenure_proto::{Code, Context, MAX_SPEC_BYTES, Result, Spec, Text};

use crate::descriptor::{number, withhold};
use crate::output::reports::ReportWriters;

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
