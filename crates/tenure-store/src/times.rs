//! When a log's bytes were written.
//!
//! A **stamp** is a frame of the log that holds a time. It follows a frame of output, in the same write, and dates that
//! frame and those after it. It is six bytes: the milliseconds since 1970.
//!
//! A stamp's position is set so that it ends where the output before it ended. A reader that knows nothing of stamps
//! therefore takes it for bytes that it has already read, and skips it. No frame can begin before the log does, so a
//! stamp in a log of fewer than six bytes is spread over several frames.

use std::io::{BufReader, Read, Seek, SeekFrom};

use tenure_proto::JobId;
use tenure_proto::record::Stream;

use crate::Store;
use crate::log::{Frame, HEADER_BYTES, segments};

const TIME_BYTES: usize = 6;

/// How many of a stamp's bytes fit in a frame that ends at `end`, which is not 0.
fn width(end: u64) -> usize {
    end.min(TIME_BYTES as u64) as usize
}

/// The size of a stamp that follows the byte before `end`. It never grows with `end`.
pub(crate) fn stamp_bytes(end: u64) -> usize {
    TIME_BYTES + TIME_BYTES.div_ceil(width(end)) * HEADER_BYTES
}

/// Room for the largest stamp.
pub(crate) type StampBuffer = [u8; TIME_BYTES * (1 + HEADER_BYTES)];

pub(crate) fn stamp(end: u64, time_ms: u64, buffer: &mut StampBuffer) -> &[u8] {
    let mut length = 0;
    for part in time_ms.to_le_bytes()[..TIME_BYTES].chunks(width(end)) {
        let frame = Frame { offset: end - part.len() as u64, length: part.len(), stream: Stream::Stdout };
        buffer[length..][..HEADER_BYTES].copy_from_slice(&frame.encode());
        buffer[length + HEADER_BYTES..][..part.len()].copy_from_slice(part);
        length += HEADER_BYTES + part.len();
    }
    &buffer[..length]
}

/// What a job wrote at one time.
#[derive(Debug, PartialEq, Eq)]
pub struct Piece {
    /// The cursor before its first byte.
    pub offset: u64,
    pub stream: Stream,
    /// `None` if the log was written by a version that kept no times.
    pub time_ms: Option<u64>,
    pub bytes: Vec<u8>,
}

/// Reads a log from its start, with times.
#[derive(Clone)]
pub struct TimedReader {
    store: Store,
    job: JobId,
    /// After the last byte that was given.
    cursor: u64,
    place: Place,
}

/// Where the reading goes on.
#[derive(Clone, Default)]
struct Place {
    /// The segment's start.
    segment: u64,
    position: u64,
    time_ms: Option<u64>,
    /// The bytes so far of a stamp that is in several frames.
    stamp: Vec<u8>,
}

impl TimedReader {
    pub fn new(store: &Store, job: &JobId) -> Self {
        Self { store: store.clone(), job: job.clone(), cursor: 0, place: Place::default() }
    }

    /// The next pieces, until they have `enough` bytes. There may be gaps among them. None means no more for now.
    pub fn read(&mut self, enough: usize) -> Vec<Piece> {
        let before = self.clone();
        let pieces = self.read_once(enough);
        if self.cursor - before.cursor == pieces.iter().map(|piece| piece.bytes.len() as u64).sum::<u64>() {
            return pieces;
        }
        // A segment that was made while we were opening the others looks like a gap, but not twice.
        *self = before;
        self.read_once(enough)
    }

    fn read_once(&mut self, enough: usize) -> Vec<Piece> {
        let (mut pieces, mut length) = (Vec::<Piece>::new(), 0);
        for segment in segments(&self.store, &self.job) {
            if segment.start < self.place.segment {
                continue;
            }
            if segment.start > self.place.segment {
                self.place = Place { segment: segment.start, ..Place::default() };
            }
            let (mut file, place) = (BufReader::with_capacity(64 << 10, segment.file), &mut self.place);
            let _ = file.seek(SeekFrom::Start(place.position));
            while let Some(frame) = Frame::read(&mut file) {
                let is_output = frame.offset >= self.cursor;
                if is_output && length >= enough {
                    return pieces;
                }
                let mut bytes = vec![0; frame.length];
                if file.read_exact(&mut bytes).is_err() {
                    break;
                }
                place.position += (HEADER_BYTES + frame.length) as u64;
                if is_output {
                    self.cursor = frame.end();
                    length += frame.length;
                    place.stamp.clear();
                    pieces.push(Piece { offset: frame.offset, stream: frame.stream, time_ms: place.time_ms, bytes });
                } else if frame.end() == self.cursor && place.stamp.len() + frame.length <= TIME_BYTES {
                    place.stamp.extend(bytes);
                    if place.stamp.len() == TIME_BYTES {
                        place.time_ms = Some(place.stamp.iter().rfold(0, |time, &byte| time << 8 | u64::from(byte)));
                        if let Some(last) = pieces.last_mut() {
                            last.time_ms = place.time_ms;
                        }
                    }
                }
            }
        }
        pieces
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{LogReader, LogWriter};

    const NOON: u64 = 1_798_718_400_123;

    /// Writes of every small size, with a new time for every other one.
    fn written(bound: u64, first: usize) -> (tempfile::TempDir, Store, JobId, Vec<(u8, u64)>) {
        let home = tempfile::tempdir().unwrap();
        let (store, job) = (Store::at(home.path()).unwrap(), "job".parse().unwrap());
        let (mut writer, mut all) = (LogWriter::resume(&store, &job, bound), Vec::new());
        for number in 0..200 {
            let (bytes, time) =
                (vec![b'a' + number % 26; first + usize::from(number / 8)], NOON + u64::from(number / 2));
            writer.write_at(Stream::Stderr, &bytes, time);
            all.extend(bytes.iter().map(|&byte| (byte, time)));
        }
        (home, store, job, all)
    }

    #[test]
    fn every_byte_that_is_kept_has_its_time() {
        for (bound, first, enough) in [(1 << 20, 1, 1), (1 << 20, 4, 999), (16 << 10, 5, 7), (1024, 150, 1)] {
            let (_home, store, job, all) = written(bound, first);
            let mut reader = TimedReader::new(&store, &job);
            let reads = std::iter::repeat_with(|| reader.read(enough)).take_while(|pieces| !pieces.is_empty());
            let pieces: Vec<Piece> = reads.flatten().collect();
            let timed =
                |piece: &Piece| piece.bytes.iter().map(|&byte| (byte, piece.time_ms.unwrap())).collect::<Vec<_>>();
            assert_eq!(pieces.iter().flat_map(timed).collect::<Vec<_>>(), all[pieces[0].offset as usize..]);
            assert_eq!(pieces[0].offset > 0, bound == 1024);
        }
    }

    #[test]
    fn a_reader_that_knows_no_stamps_sees_none_from_any_cursor() {
        let (_home, store, job, all) = written(16 << 10, 1);
        assert_eq!(LogReader::end(&store, &job), all.len() as u64);
        for (cursor, limit) in (0..all.len()).step_by(7).flat_map(|cursor| [(cursor, 1), (cursor, 5), (cursor, 99)]) {
            let mut reader = LogReader::new(&store, &job, cursor as u64);
            let chunks = [reader.read(limit).chunks, reader.read(limit).chunks].concat();
            let expected = all[cursor..].iter().take(2 * limit).map(|(byte, _)| byte);
            assert!(chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).eq(expected), "{limit} from {cursor}");
        }
    }
}
