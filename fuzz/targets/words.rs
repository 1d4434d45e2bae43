//! Every value that has a spelling: tokens, durations, sizes, signals, owners, checks and the rest.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tenure_proto::{
    Awaited, Check, HttpStatus, JobId, Key, Owner, Parent, Port, Restart, Signal, Size, Span, Spare, Token, WindowSize,
};

/// A value is passed on as it prints, so that has to mean the same.
fn round_trip<T: FromStr<Err: Debug> + Display + PartialEq + Debug>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse::<T>().unwrap(), value, "{text:?}");
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    round_trip::<Awaited>(text);
    round_trip::<Check>(text);
    round_trip::<HttpStatus>(text);
    round_trip::<JobId>(text);
    round_trip::<Key>(text);
    round_trip::<Owner>(text);
    round_trip::<Parent>(text);
    round_trip::<Port>(text);
    round_trip::<Restart>(text);
    round_trip::<Signal>(text);
    round_trip::<Size>(text);
    round_trip::<Span>(text);
    round_trip::<Spare>(text);
    round_trip::<Token>(text);
    round_trip::<WindowSize>(text);
});
