//! A damaged log, as it is read, followed, tailed and then written on by a keeper's successor.
#![no_main]

use tenure_fuzz::JOB;
use tenure_proto::record::Stream;
use tenure_store::{LogReader, LogWriter, Store};

const SEGMENTS: usize = 8;
const SEPARATOR: u8 = b'|';

thread_local!(static STORE: Store = tenure_fuzz::store());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| STORE.with(|store| check(store, bytes)));

fn check(store: &Store, bytes: &[u8]) {
    let Some((&limit, bytes)) = bytes.split_first() else { return };
    let mut segments = bytes.splitn(SEGMENTS, |&byte| byte == SEPARATOR);
    for slot in 0..SEGMENTS {
        let path = store.path().join(format!("logs/{}.{slot}", *JOB));
        match segments.next() {
            Some(segment) => std::fs::write(path, segment).unwrap(),
            None => drop(std::fs::remove_file(path)),
        }
    }

    let (mut reader, mut cursor, mut total) = (LogReader::new(store, &JOB, 0), 0, 0);
    loop {
        let output = reader.read(usize::from(limit) + 1);
        let length: usize = output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum();
        assert!(length <= usize::from(limit) + 1);
        assert_eq!(output.cursor, cursor + output.dropped_bytes + length as u64, "every byte is read or counted");
        (cursor, total) = (output.cursor, total + length);
        assert!(total <= bytes.len(), "more came out than went in");
        if length == 0 {
            break;
        }
    }
    assert!(!reader.has_more());

    LogReader::new(store, &JOB, 0).skip_to_last(limit.into());
    LogWriter::resume(store, &JOB, 1024).write(Stream::Stdout, b"more");
}
