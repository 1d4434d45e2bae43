//! What a program asks of tenure: a line of JSON-RPC, a spec, or a line on a keeper's FIFO.
#![no_main]

use tenure_fuzz::assert_survives_json;
use tenure_proto::{Spec, record};
use tenure_server::rpc::wire::{self, Id, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let answer = match Request::parse(bytes) {
        Err((id, failure)) => wire::failure(&id, &failure),
        Ok(Request { id, params, .. }) => match params.read::<Spec>() {
            Ok(spec) => wire::success(&id.unwrap_or(Id::Null), &spec),
            Err(error) => wire::failure(&id.unwrap_or(Id::Null), &error.into()),
        },
    };
    assert_eq!(answer.iter().position(|&byte| byte == b'\n'), Some(answer.len() - 1), "an answer is one line");
    serde_json::from_slice::<serde::de::IgnoredAny>(&answer).unwrap();

    if let Ok(spec) = Spec::from_json(bytes) {
        assert_survives_json(&spec);
        assert_eq!(Spec::default().overlaid(spec.clone()), spec);
        if spec.validate().is_ok() {
            assert!(!spec.command().is_empty());
        }
    }

    if let Ok(request) = serde_json::from_slice::<record::Request>(bytes) {
        assert_survives_json(&request);
    }
});
