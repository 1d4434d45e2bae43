//! The call behind [`Poll`](crate::Poll).

use std::io;
use std::time::Duration;

pub const HALF_CLOSED: i16 = libc::POLLRDHUP;

pub fn poll(fds: &mut [libc::pollfd], left: Option<Duration>) -> io::Result<()> {
    let left = left.map(|left| libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ });
    let timeout = left.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: the pointers are to live values, and the length is the slice's.
    super::check(unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, timeout, std::ptr::null()) }).map(drop)
}
