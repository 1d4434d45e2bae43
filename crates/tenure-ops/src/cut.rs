//! Keeping the first and the last bytes of one of a command's output streams, in bounded memory.

use std::collections::VecDeque;

pub struct Cut {
    head_room: usize,
    max_tail: usize,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl Cut {
    pub fn new(max_head: usize, max_tail: usize) -> Self {
        Self { head_room: max_head, max_tail, tail: VecDeque::new(), omitted: 0 }
    }

    /// Takes the stream's next bytes, and gives back those that belong to its head.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let (head, rest) = bytes.split_at(bytes.len().min(self.head_room));
        self.head_room -= head.len();
        let excess = (self.tail.len() + rest.len()).saturating_sub(self.max_tail);
        let from_tail = excess.min(self.tail.len());
        self.tail.drain(..from_tail);
        self.tail.extend(&rest[excess - from_tail..]);
        self.omitted += excess as u64;
        head
    }

    /// The last bytes, and how many were left out before them. If none were, they go on where the head stops.
    pub fn finish(&mut self) -> (Vec<u8>, u64) {
        (std::mem::take(&mut self.tail).into(), self.omitted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_in_the_head_or_the_tail_or_is_counted() {
        let whole: Vec<u8> = (0..20).collect();
        for (max_head, max_tail, piece) in (0..24 * 24 * 21).map(|n| (n % 24, n / 24 % 24, n / 576 + 1)) {
            let mut cut = Cut::new(max_head, max_tail);
            let head: Vec<u8> = whole.chunks(piece).flat_map(|bytes| cut.push(bytes)).copied().collect();
            let (tail, omitted) = cut.finish();
            assert_eq!(head, whole[..max_head.min(20)]);
            assert_eq!(omitted as usize, 20usize.saturating_sub(max_head + max_tail));
            assert_eq!(tail, whole[head.len() + omitted as usize..]);
        }
    }
}
