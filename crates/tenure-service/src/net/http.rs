//! One GET, with a deadline and bounded memory. The body is read to its end and thrown away.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use tenure_os::portable::bound_waits;
use tenure_proto::Url;

use super::{Failure, say, tls};

const LONGEST_HEAD: usize = 64 << 10;
const MOST_HEADERS: usize = 256;
const LONGEST_CHUNK_LINE: u64 = 1024;

struct Timed<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Timed<'_> {
    fn left(&self) -> io::Result<Duration> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() { Err(io::ErrorKind::TimedOut.into()) } else { Ok(left) }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        bound_waits(self.stream, self.left()?)?;
        self.stream.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        bound_waits(self.stream, self.left()?)?;
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// How the end of a body is known.
enum Body {
    Length(u64),
    Chunked,
    UntilClosed,
}

/// The status of a complete answer.
pub(super) fn get(stream: &TcpStream, url: &Url, port: u16, deadline: Instant) -> Result<u16, Failure> {
    let timed = Timed { stream, deadline };
    let status = if url.is_tls {
        tls::wrap(timed, url).and_then(|secure| exchange(secure, url, port))
    } else {
        exchange(timed, url, port)
    };
    status.map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock => Failure::Timeout,
        io::ErrorKind::UnexpectedEof => Failure::BadAnswer(say("bad HTTP answer", &cut_short())),
        io::ErrorKind::InvalidData if url.is_tls => Failure::BadAnswer(say("TLS failed", &error)),
        _ => Failure::BadAnswer(say("bad HTTP answer", &error)),
    })
}

fn exchange(mut stream: impl Read + Write, url: &Url, port: u16) -> io::Result<u16> {
    let (target, host) = (&url.target, url.host());
    let request = format!(
        "GET {target} HTTP/1.1\r\nHost: {host}:{port}\r\nUser-Agent: tenure\r\nAccept: */*\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes()).and_then(|()| stream.flush())?;
    let mut answer = BufReader::new(stream);
    loop {
        match head(&mut answer)? {
            // The real answer follows.
            (..200, _) => continue,
            (status @ (204 | 304), _) => return Ok(status),
            (status, Body::Length(length)) => return skip(&mut answer, length).map(|()| status),
            (status, Body::Chunked) => return skip_chunks(&mut answer).map(|()| status),
            (status, Body::UntilClosed) => {
                return match io::copy(&mut answer, &mut io::sink()) {
                    // A server that closes without having read the request sends a reset. Many say no goodbye in TLS.
                    Err(error)
                        if !matches!(error.kind(), io::ErrorKind::ConnectionReset | io::ErrorKind::UnexpectedEof) =>
                    {
                        Err(error)
                    }
                    _ => Ok(status),
                };
            }
        }
    }
}

fn cut_short() -> io::Error {
    io::Error::other("the connection closed before the answer was complete")
}

fn head(answer: &mut impl BufRead) -> io::Result<(u16, Body)> {
    let mut bytes = Vec::new();
    loop {
        let room = (LONGEST_HEAD - bytes.len()) as u64;
        if answer.take(room).read_until(b'\n', &mut bytes)? == 0 {
            return Err(if room == 0 { io::Error::other("its headers are longer than 64 KiB") } else { cut_short() });
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        if response.parse(&bytes).map_err(|error| io::Error::other(error.to_string()))?.is_partial() {
            continue;
        }
        let value = |name: &str| {
            let header = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            Some(String::from_utf8_lossy(header.value).trim().to_ascii_lowercase())
        };
        let body = match (value("transfer-encoding"), value("content-length")) {
            (Some(coding), _) if coding.ends_with("chunked") => Body::Chunked,
            (None, Some(length)) => Body::Length(length.parse().map_err(|_| io::Error::other("invalid length"))?),
            _ => Body::UntilClosed,
        };
        return Ok((response.code.unwrap_or_default(), body));
    }
}

fn skip(answer: &mut impl BufRead, length: u64) -> io::Result<()> {
    if io::copy(&mut answer.take(length), &mut io::sink())? == length { Ok(()) } else { Err(cut_short()) }
}

fn skip_chunks(answer: &mut impl BufRead) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        answer.take(LONGEST_CHUNK_LINE).read_until(b'\n', &mut line)?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, 0))) => return Ok(()),
            // A line end follows the data.
            Ok(httparse::Status::Complete((_, size))) => skip(answer, size.saturating_add(2))?,
            _ if line.is_empty() => return Err(cut_short()),
            _ => return Err(io::Error::other("invalid chunk size")),
        }
    }
}
