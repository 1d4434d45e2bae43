//! A job's log: the newest bytes of its output, within a bound.
//!
//! The log is up to eight segment files that are only appended to, so readers need no lock and can never stall the job.
//! A segment is a run of frames, each with this header and then its bytes:
//!
//! ```text
//! u64  how many bytes the job had written before these    (little-endian)
//! u24  how many bytes follow
//! u8   1 for stdout, 2 for stderr
//! ```
//!
//! A frame that ends at the same position as the one before it holds no output. It is a [time stamp](crate::times).

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use tenure_os::{Open, portable};
use tenure_proto::answer::{Chunk, Output};
use tenure_proto::record::Stream;
use tenure_proto::{JobId, Text};

use crate::{Store, times};

pub(crate) const SEGMENTS: u64 = 8;
pub(crate) const HEADER_BYTES: usize = 12;
/// How long after its log was deleted a job makes no new one. That would make an `rm -r` that is under way fail.
const AFTER_DELETION_MS: u64 = 1000;
const MAX_FRAME_BYTES: usize = (1 << 24) - 1;

pub(crate) struct Frame {
    pub offset: u64,
    pub length: usize,
    pub stream: Stream,
}

impl Frame {
    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..8].copy_from_slice(&self.offset.to_le_bytes());
        header[8..].copy_from_slice(&(self.length as u32).to_le_bytes());
        header[11] = if self.stream == Stream::Stderr { 2 } else { 1 };
        header
    }

    /// `None` at the end of the segment, or of its sound part.
    pub fn read(mut from: impl Read) -> Option<Self> {
        let mut header = [0; HEADER_BYTES];
        from.read_exact(&mut header).ok()?;
        let [offset @ .., low, middle, high, stream] = header;
        let stream = *[Stream::Stdout, Stream::Stderr].get(usize::from(stream).checked_sub(1)?)?;
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let offset = u64::from_le_bytes(offset);
        (offset < 1 << 62 && length > 0).then_some(Self { offset, length, stream })
    }

    pub fn end(&self) -> u64 {
        self.offset + self.length as u64
    }
}

pub(crate) struct Segment {
    slot: u64,
    pub start: u64,
    pub file: File,
}

/// Oldest first.
pub(crate) fn segments(store: &Store, job: &JobId) -> Vec<Segment> {
    let open = |slot| {
        let file = store.dir.open(&format!("logs/{job}.{slot}"), Open::Read).ok()?;
        Some(Segment { slot, start: Frame::read(&file)?.offset, file })
    };
    let mut segments: Vec<_> = (0..SEGMENTS).filter_map(open).collect();
    if let Some(successor) = segments.is_empty().then(|| store.successor()).flatten() {
        return self::segments(&successor, job);
    }
    segments.sort_by_key(|segment| segment.start);
    segments
}

pub struct LogWriter {
    store: Store,
    job: JobId,
    segment_bytes: usize,
    /// How many bytes the job has written.
    offset: u64,
    next_slot: u64,
    /// The open segment and its length.
    current: Option<(File, usize)>,
    /// The time in the last stamp.
    stamped_at: u64,
    /// When the log was last deleted, in milliseconds since 1970.
    deleted_at: u64,
    /// How many of the last bytes could not be stored.
    unstored: u64,
    /// `offset` and `unstored`, as they were when they were last news.
    told: (u64, u64),
}

impl LogWriter {
    /// Goes on after whatever an earlier writer left. There must be only one at a time.
    pub fn resume(store: &Store, job: &JobId, bound: u64) -> Self {
        let newest = segments(store, job).pop();
        let (next_slot, offset) =
            newest.map_or((0, 0), |newest| ((newest.slot + 1) % SEGMENTS, LogReader::end(store, job)));
        // The end of the log may have been lost, and a reader may have been told so.
        let recorded = store.get(job).and_then(Result::ok).map_or(0, |record| record.status.output_bytes);
        Self {
            store: store.clone(),
            job: job.clone(),
            segment_bytes: (bound / SEGMENTS) as usize,
            offset: offset.max(recorded),
            next_slot,
            current: None,
            stamped_at: 0,
            deleted_at: 0,
            unstored: 0,
            told: (recorded, 0),
        }
    }

    /// [`written`](Self::written), when it is worth putting in the record: it has doubled, or a loss has. That is how a
    /// reader knows of a loss that no frame follows.
    pub fn take_news(&mut self) -> Option<u64> {
        let has_doubled = |now: u64, told: u64| now > 0 && now / 2 >= told;
        if !has_doubled(self.offset, self.told.0) && !has_doubled(self.unstored, self.told.1) {
            return None;
        }
        self.told = (self.offset, self.unstored);
        Some(self.offset)
    }

    /// How many bytes the job has written, with those that were lost.
    pub fn written(&self) -> u64 {
        self.offset
    }

    /// Never fails. What a full disk refuses is a gap, which readers count as dropped.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) {
        self.write_at(stream, bytes, tenure_os::wall_ms());
    }

    pub(crate) fn write_at(&mut self, stream: Stream, mut bytes: &[u8], time_ms: u64) {
        let end = self.offset + bytes.len() as u64;
        // What could only push itself out again is not written.
        let excess = bytes.len().saturating_sub(self.segment_bytes.saturating_mul(SEGMENTS as usize));
        bytes = &bytes[excess..];
        if let Some(at) = self.current.as_ref().and_then(|(file, _)| portable::deleted_at(file)) {
            (self.current, self.deleted_at) = (None, at);
        }
        while !bytes.is_empty() {
            let Ok(written) = self.frame(stream, end - bytes.len() as u64, bytes, time_ms) else { break };
            bytes = &bytes[written..];
            (self.unstored, self.told.1) = (0, 0);
        }
        self.unstored += bytes.len() as u64;
        self.offset = end;
    }

    fn new_segment(&mut self) -> io::Result<File> {
        // A new file, not a truncated one, so that a reader who has the old one open reads it whole.
        let name = format!("logs/{}.{}", self.job, self.next_slot);
        let make = |store: &Store| {
            let _ = store.dir.remove(&name);
            store.within("logs", |dir| dir.open(&name, Open::New))
        };
        let is_too_soon = tenure_os::wall_ms().abs_diff(self.deleted_at) < AFTER_DELETION_MS;
        let file = match if is_too_soon { Err(io::ErrorKind::NotFound.into()) } else { make(&self.store) } {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                (self.store, self.deleted_at) = (self.store.successor().ok_or(error)?, 0);
                make(&self.store)?
            }
            made => made?,
        };
        self.next_slot = (self.next_slot + 1) % SEGMENTS;
        Ok(file)
    }

    fn frame(&mut self, stream: Stream, offset: u64, bytes: &[u8], time_ms: u64) -> io::Result<usize> {
        let overhead = HEADER_BYTES + times::stamp_bytes(offset + 1);
        self.current.take_if(|(_, length)| *length + overhead >= self.segment_bytes);
        let (file, length) = match &mut self.current {
            Some(current) => current,
            None => {
                let file = self.new_segment()?;
                self.current.insert((file, 0))
            }
        };
        let bytes = &bytes[..bytes.len().min(self.segment_bytes - *length - overhead).min(MAX_FRAME_BYTES)];
        let header = Frame { offset, length: bytes.len(), stream }.encode();
        // Each segment has a stamp of its own, since those before it will go.
        let is_due = *length == 0 || time_ms != self.stamped_at;
        let mut buffer: times::StampBuffer = [0; _];
        let stamp = if is_due { times::stamp(offset + bytes.len() as u64, time_ms, &mut buffer) } else { &[] };
        let total = HEADER_BYTES + bytes.len() + stamp.len();
        if portable::write_together(file, [&header, bytes, stamp]).ok() != Some(total) {
            portable::cut(file, *length as u64)?;
            return Err(io::ErrorKind::StorageFull.into());
        }
        *length += total;
        self.stamped_at = time_ms;
        Ok(bytes.len())
    }
}

#[derive(Clone)]
pub struct LogReader {
    store: Store,
    job: JobId,
    cursor: u64,
    /// A segment's start and a frame's position in it, at or before the cursor, so that following does not rescan.
    bookmark: (u64, u64),
}

impl LogReader {
    pub fn new(store: &Store, job: &JobId, cursor: u64) -> Self {
        Self { store: store.clone(), job: job.clone(), cursor, bookmark: (0, 0) }
    }

    /// The next bytes, at most `limit` and with no gap among them. No chunks means that there are no more for now.
    /// `closed` is left to the caller, who knows the job.
    pub fn read(&mut self, limit: usize) -> Output {
        let before = self.clone();
        let output = self.read_once(limit);
        if output.dropped_bytes == 0 {
            return output;
        }
        // A segment that was made while we were opening the others looks like a gap, but not twice.
        *self = before;
        self.read_once(limit)
    }

    fn read_once(&mut self, limit: usize) -> Output {
        let mut segments = segments(&self.store, &self.job);
        let passed = segments.iter().rposition(|segment| segment.start <= self.cursor).unwrap_or(0);
        let (mut pieces, mut dropped_bytes, mut room) = (Vec::<(Stream, Vec<u8>)>::new(), 0, limit);
        'segments: for segment in segments.drain(passed..) {
            let mut position = if self.bookmark.0 == segment.start { self.bookmark.1 } else { 0 };
            let mut file = BufReader::with_capacity(64 << 10, segment.file);
            let _ = file.seek(SeekFrom::Start(position));
            let mut bytes = Vec::new();
            while let Some(frame) = Frame::read(&mut file) {
                bytes.resize(frame.length, 0);
                if file.read_exact(&mut bytes).is_err() {
                    break;
                }
                if room == 0 || (frame.offset > self.cursor && !pieces.is_empty()) {
                    break 'segments;
                }
                if frame.offset <= self.cursor {
                    self.bookmark = (segment.start, position);
                }
                position += (HEADER_BYTES + frame.length) as u64;
                if frame.end() <= self.cursor {
                    continue;
                }
                dropped_bytes += frame.offset.saturating_sub(self.cursor);
                let start = self.cursor.max(frame.offset);
                let fresh = &bytes[(start - frame.offset) as usize..];
                let fresh = &fresh[..fresh.len().min(room)];
                match pieces.last_mut() {
                    Some((stream, piece)) if *stream == frame.stream => piece.extend(fresh),
                    _ => pieces.push((frame.stream, fresh.to_vec())),
                }
                (self.cursor, room) = (start + fresh.len() as u64, room - fresh.len());
            }
        }
        // A limit that falls inside a character would turn a chunk of text into base64.
        if let (0, Some((_, last))) = (room, pieces.last_mut())
            && let Err(cut) = str::from_utf8(last)
            && cut.error_len().is_none()
            && cut.valid_up_to() > 0
        {
            self.cursor -= (last.len() - cut.valid_up_to()) as u64;
            self.bookmark = (0, 0);
            last.truncate(cut.valid_up_to());
        }
        let chunks =
            pieces.into_iter().map(|(stream, bytes)| Chunk { stream, data: Text::from_bytes(bytes) }).collect();
        Output { chunks, cursor: self.cursor, dropped_bytes, closed: false }
    }

    /// Moves forward to `cursor`, over bytes that are known to be lost.
    pub fn skip_to(&mut self, cursor: u64) {
        self.cursor = self.cursor.max(cursor);
    }

    /// Whether there are bytes after the cursor.
    pub fn has_more(&self) -> bool {
        !self.clone().read_once(1).chunks.is_empty()
    }

    /// The cursor after the last byte so far.
    pub fn end(store: &Store, job: &JobId) -> u64 {
        let Some(Segment { start, mut file, .. }) = segments(store, job).pop() else { return 0 };
        let length = file.rewind().and_then(|()| file.metadata()).map_or(0, |found| found.len());
        let (mut file, mut end) = (BufReader::new(file.take(length)), start);
        while let Some(frame) = Frame::read(&mut file)
            && io::copy(&mut (&mut file).take(frame.length as u64), &mut io::sink()).ok() == Some(frame.length as u64)
        {
            end = frame.end();
        }
        end
    }

    /// Moves forward to the start of the last `lines` lines.
    pub fn skip_to_last(&mut self, lines: usize) {
        let mut scout = self.clone();
        let mut starts = std::collections::VecDeque::from([self.cursor]);
        // A job that writes without pause has no last lines, so the end is fixed first.
        let end = Self::end(&self.store, &self.job);
        loop {
            let output = scout.read_once(1 << 20);
            let length: usize = output.chunks.iter().map(|chunk| chunk.data.as_bytes().len()).sum();
            let bytes = output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes());
            for (_, after) in bytes.zip(output.cursor - length as u64 + 1..).filter(|(byte, _)| **byte == b'\n') {
                starts.push_back(after);
                starts.drain(..starts.len().saturating_sub(lines.saturating_add(1)));
            }
            if length == 0 || scout.cursor >= end {
                break;
            }
        }
        starts.pop_back_if(|start| *start == scout.cursor);
        self.cursor = starts.get(starts.len().saturating_sub(lines)).copied().unwrap_or(scout.cursor);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(bound: u64) -> (tempfile::TempDir, LogWriter, LogReader) {
        let home = tempfile::tempdir().unwrap();
        let (store, job) = (Store::at(home.path()).unwrap(), "job".parse().unwrap());
        (home, LogWriter::resume(&store, &job, bound), LogReader::new(&store, &job, 0))
    }

    fn bytes(output: &Output) -> Vec<u8> {
        output.chunks.iter().flat_map(|chunk| chunk.data.as_bytes()).copied().collect()
    }

    #[test]
    fn the_oldest_bytes_go_first_and_are_counted() {
        let (home, mut writer, mut reader) = log(4096);
        let written: Vec<u8> = (0..50_000_u32).map(|number| (number % 251) as u8).collect();
        written.chunks(333).for_each(|piece| writer.write_at(Stream::Stdout, piece, 1));
        let output = reader.read(usize::MAX);
        assert_eq!(output.cursor, 50_000);
        assert_eq!(bytes(&output), written[output.dropped_bytes as usize..]);
        assert!(bytes(&output).len() > 3000);
        let files = std::fs::read_dir(home.path().join("logs")).unwrap();
        assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() <= 4096);
    }

    #[test]
    fn a_second_writer_goes_on_from_the_first() {
        let (_home, mut writer, mut reader) = log(4096);
        writer.write(Stream::Stdout, b"one ");
        assert_eq!(bytes(&reader.read(2)), b"on");
        LogWriter::resume(&writer.store, &writer.job, 4096).write(Stream::Stderr, b"two");
        let output = reader.read(100);
        let chunk = |stream, data: &str| Chunk { stream, data: data.into() };
        assert_eq!(output.chunks, [chunk(Stream::Stdout, "e "), chunk(Stream::Stderr, "two")]);
        assert_eq!((output.cursor, output.dropped_bytes, reader.has_more()), (7, 0, false));
    }

    #[test]
    fn a_limit_does_not_split_a_character() {
        let (_home, mut writer, mut reader) = log(4096);
        writer.write(Stream::Stdout, "aé".as_bytes());
        assert_eq!([bytes(&reader.read(2)), bytes(&reader.read(2))], ["a".as_bytes(), "é".as_bytes()]);
    }

    #[test]
    fn an_empty_frame_does_not_hide_what_follows_it() {
        let (home, _, mut reader) = log(4096);
        let frame = |offset, text: &str| {
            [&Frame { offset, length: text.len(), stream: Stream::Stdout }.encode(), text.as_bytes()].concat()
        };
        std::fs::create_dir_all(home.path().join("logs")).unwrap();
        std::fs::write(home.path().join("logs/job.0"), frame(5, "")).unwrap();
        std::fs::write(home.path().join("logs/job.1"), frame(9, "after")).unwrap();
        let output = reader.read(100);
        assert_eq!((bytes(&output), output.dropped_bytes), (b"after".to_vec(), 9));
    }

    #[test]
    fn last_lines() {
        for (text, lines, last) in
            [("a\nb\nc\n", 2, "b\nc\n"), ("a\nb\nc", 2, "b\nc"), ("a\n", 5, "a\n"), ("a\nb", 0, ""), ("", 1, "")]
        {
            let (_home, mut writer, mut reader) = log(4096);
            writer.write(Stream::Stdout, text.as_bytes());
            reader.skip_to_last(lines);
            assert_eq!(bytes(&reader.read(100)), last.as_bytes(), "{lines} of {text:?}");
        }
    }
}
