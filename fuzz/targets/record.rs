//! A job's record, through the reader that `ls`, `stop` and recovery use.
#![no_main]

use tenure_fuzz::{JOB, assert_printable, assert_survives_json};
use tenure_store::Store;

thread_local!(static STORE: Store = tenure_fuzz::store());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| STORE.with(|store| check(store, bytes)));

fn check(store: &Store, bytes: &[u8]) {
    std::fs::write(store.path().join(format!("live/{}", *JOB)), bytes).unwrap();
    match store.get(&JOB).unwrap() {
        Ok(record) => {
            assert!(bytes.ends_with(b"\n"), "a record that was cut short could lead to signals");
            assert_eq!((record.job(), record.header.version, record.is_live()), (&*JOB, 1, false));
            assert_survives_json(&record.header);
            assert_survives_json(&record.status);
            record.answer(1);
        }
        Err(damage) => assert_printable(&damage.to_string()),
    }
}
