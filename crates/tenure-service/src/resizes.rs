//! A spec's `resizes`: how a caller that has no terminal sets the size of the one that `run --pty` made.

use std::fs::File;
use std::io::{self, Read};

use tenure_keeper::descriptor;
use tenure_os::pty::Pty;
use tenure_os::{Poll, Ready, Sink, fd};
use tenure_proto::{Code, Context, Result, Text};

/// Far more than a size takes.
const LONGEST_LINE: usize = 64;

pub struct Resizes {
    requests: File,
    answers: Sink,
    partial: Vec<u8>,
}

impl Resizes {
    pub fn open(place: &Text) -> Result<Self> {
        let open = || {
            let number = descriptor::number(place, 0).transpose()?.filter(|&number| number > 2);
            let requests = fd::copy_inherited(number.ok_or(io::Error::other("expected fd:N, with N above 2"))?)?;
            Ok(Self { answers: Sink::new(requests.try_clone()?), requests, partial: Vec::new() })
        };
        open().context(Code::BadPath, || format!("cannot open resizes {place}"))
    }

    pub fn descriptors(&self) -> [i32; 2] {
        [fd::number(&self.requests), fd::number(&self.answers)]
    }

    pub fn watch(&self, poll: &mut Poll) {
        poll.readable(&self.requests);
    }

    /// Answers each line with an empty one. False once the caller has gone, or has sent something that is no size.
    pub fn advance(&mut self, ready: &Ready, pty: &Pty) -> bool {
        if !ready.has(&self.requests) {
            return true;
        }
        let mut bytes = [0; 1024];
        match self.requests.read(&mut bytes) {
            Err(error) => return error.kind() == io::ErrorKind::WouldBlock,
            Ok(0) => return false,
            Ok(length) => self.partial.extend(&bytes[..length]),
        }
        while let Some(end) = self.partial.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = self.partial.drain(..=end).collect();
            let Ok(size) = String::from_utf8_lossy(&line).trim_end().parse() else { return false };
            pty.resize(size);
            if !matches!(self.answers.write(b"\n"), Ok(1)) {
                return false;
            }
        }
        self.partial.len() <= LONGEST_LINE
    }
}
