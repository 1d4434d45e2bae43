//! The head and the tail of a command's output, in bounded memory.

/// What stands between the two.
pub fn gap_line(omitted: u64) -> String {
    format!("\n[... {omitted} bytes omitted ...]\n")
}

#[derive(Default)]
pub struct HeadAndTail {
    limit: usize,
    head: String,
    /// Up to twice what will be kept, so that it is not moved for each piece.
    tail: String,
    omitted: u64,
}

impl HeadAndTail {
    pub fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn push(&mut self, text: &str) {
        let room = if self.tail.is_empty() && self.omitted == 0 { self.limit / 2 - self.head.len() } else { 0 };
        let (head, tail) = text.split_at(text.floor_char_boundary(room));
        self.head.push_str(head);
        self.tail.push_str(tail);
        if self.tail.len() > self.limit * 2 {
            self.cut_tail(self.limit);
        }
    }

    /// Counts bytes that were lost before they could be read.
    pub fn skip(&mut self, bytes: u64) {
        self.cut_tail(0);
        self.omitted += bytes;
    }

    fn cut_tail(&mut self, length: usize) {
        let cut = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(length));
        self.tail.drain(..cut);
        self.omitted += cut as u64;
    }

    /// At most the limit, and how much is left out of it.
    pub fn text(&self) -> (String, u64) {
        let total = (self.head.len() + self.tail.len()) as u64 + self.omitted;
        if self.omitted == 0 && total <= self.limit as u64 {
            return ([&*self.head, &self.tail].concat(), 0);
        }
        // A limit that the line would mostly fill goes without it.
        let line_bytes = Some(gap_line(total).len()).filter(|bytes| bytes * 2 <= self.limit);
        let room = self.limit - line_bytes.unwrap_or(0);
        let head = &self.head[..self.head.floor_char_boundary(room / 2)];
        let tail = &self.tail[self.tail.ceil_char_boundary(self.tail.len().saturating_sub(room - head.len()))..];
        let omitted = total - (head.len() + tail.len()) as u64;
        ([head, &line_bytes.map(|_| gap_line(omitted)).unwrap_or_default(), tail].concat(), omitted)
    }

    /// As [`text`](Self::text), and begins anew.
    pub fn take(&mut self) -> (String, u64) {
        std::mem::replace(self, Self::new(self.limit)).text()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_kept_or_counted_whatever_the_pieces() {
        let whole: Vec<char> = "aé€😀\n".chars().cycle().take(150).collect();
        let text = String::from_iter(&whole);
        for (limit, piece) in (0..400).flat_map(|limit| [1, 7, 150].map(|piece| (limit, piece))) {
            let mut kept = HeadAndTail::new(limit);
            whole.chunks(piece).for_each(|piece| kept.push(&String::from_iter(piece)));
            let (shown, omitted) = kept.take();
            assert!(shown.len() <= limit && (omitted == 0) == (text.len() <= limit), "{limit}");
            match shown.split_once(&gap_line(omitted)) {
                Some((head, tail)) => {
                    assert!(text.starts_with(head) && text.ends_with(tail));
                    assert_eq!(head.len() + tail.len() + omitted as usize, text.len());
                }
                None => assert_eq!(shown.len() + omitted as usize, text.len()),
            }
        }
    }
}
