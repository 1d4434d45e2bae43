//! Decides when the relay should let its pipe fill for a moment, instead of waking for each write.
//!
//! Otherwise each of a flood of small writes would wake the writer, the relay and the reader. Output that comes more
//! slowly is passed on at once.

use std::time::Duration;

use tenure_proto::Moment;

/// So many bytes within the window begin a flood.
const BEGINS_AT: usize = 64 << 10;
const WINDOW: Duration = Duration::from_millis(1);
/// It goes on while each rest gathers this much.
const GOES_ON_AT: usize = 16 << 10;
/// The kernel adds its own slack of 50 µs.
const REST: Duration = Duration::from_micros(20);

#[derive(Default)]
pub struct Flood {
    since: Moment,
    bytes: usize,
    has_rested: bool,
}

impl Flood {
    pub fn add(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes);
    }

    /// The pipe has been emptied. Gives when to look again, or `None` for as soon as there is anything.
    pub fn emptied(&mut self, now: Moment) -> Option<Moment> {
        let is_in_window = self.since.until(now) <= WINDOW;
        let rests = if self.has_rested { self.bytes >= GOES_ON_AT } else { is_in_window && self.bytes >= BEGINS_AT };
        if rests || self.has_rested || !is_in_window {
            *self = Self { since: now, bytes: 0, has_rested: rests };
        }
        rests.then(|| now + REST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it rests after each of these reads, which come so many microseconds apart.
    fn rests(apart: u64, reads: &[usize]) -> Vec<bool> {
        let (mut flood, mut now) = (Flood::default(), Moment::default());
        let mut read = |bytes| {
            now = now + Duration::from_micros(apart);
            flood.add(bytes);
            flood.emptied(now).is_some()
        };
        reads.iter().map(|&bytes| read(bytes)).collect()
    }

    #[test]
    fn a_conversation_is_never_held_back() {
        assert!(!rests(50, &[200; 10_000]).contains(&true));
        assert!(!rests(2000, &[60_000; 100]).contains(&true));
    }

    #[test]
    fn a_flood_is_gathered_until_it_ebbs() {
        let reads = [32 << 10, 32 << 10, 100_000, 100_000, 100, 32 << 10];
        assert_eq!(rests(10, &reads), [false, true, true, true, false, false]);
    }
}
