//! Durations, sizes and points in time.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A point on the monotonic clock. Unlike `Instant`, it can be handed to another process and made up in a test.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub Duration);

impl Moment {
    /// Zero if `later` is not later.
    pub fn until(self, later: Self) -> Duration {
        later.0.saturating_sub(self.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span))
    }
}

/// Splits `1.5m30s` into `1.5`, `m` and `30s`.
fn quantity(text: &str) -> Option<(f64, &str, &str)> {
    let numeric = |character: char| character.is_ascii_digit() || character == '.';
    let (number, rest) = text.split_at(text.find(|character| !numeric(character)).unwrap_or(text.len()));
    let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
    Some((number.parse().ok()?, unit, rest))
}

/// A duration as people write it: `250ms`, `1.5m`, `1h30m`, or bare seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    const LONGEST_DAYS: f64 = 36_500.0;

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a duration such as 250ms, 5s, 1.5m or 1h30m";
        let (mut seconds, mut rest) = (0.0, text);
        loop {
            let (number, unit, after) = quantity(rest).ok_or(EXPECTED)?;
            seconds += match unit {
                "ms" => number / 1000.0,
                "s" => number,
                "" if rest == text => number,
                "m" => number * 60.0,
                "h" => number * 3600.0,
                "d" => number * 86_400.0,
                _ => return Err(EXPECTED),
            };
            rest = after;
            if seconds > Self::LONGEST_DAYS * 86_400.0 {
                return Err("a duration can be at most 100 years");
            }
            if rest.is_empty() {
                return Ok(Self(Duration::from_secs_f64(seconds)));
            }
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:09}", self.0.subsec_nanos());
        match fraction.trim_end_matches('0') {
            "" => write!(out, "{}s", self.0.as_secs()),
            digits if self.0.as_secs() == 0 && digits.len() <= 3 => write!(out, "{}ms", self.0.as_millis()),
            digits => write!(out, "{}.{digits}s", self.0.as_secs()),
        }
    }
}

crate::spelled!(Span, "a duration");

/// A number of bytes as people write it: `64M`, `64MiB`, `1.5g`. Every unit is a power of 1,024.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a size such as 4096, 64K, 64MiB or 1.5G";
        let Some((number, unit, "")) = quantity(text) else { return Err(EXPECTED) };
        let power = match unit.to_ascii_lowercase().as_str() {
            "" | "b" if number.fract() == 0.0 => 0,
            "k" | "kb" | "kib" => 1,
            "m" | "mb" | "mib" => 2,
            "g" | "gb" | "gib" => 3,
            "t" | "tb" | "tib" => 4,
            _ => return Err(EXPECTED),
        };
        let bytes = number * (1_u64 << (10 * power)) as f64;
        if bytes > (1_u64 << 50) as f64 { Err("a size can be at most 1024T") } else { Ok(Self(bytes as u64)) }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

crate::spelled!(Size, "a size");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_and_written_back() {
        for (text, millis) in [("250ms", 250), ("5", 5000), (".5", 500), ("1.5m", 90_000), ("1h30m", 5_400_000)] {
            let span: Span = text.parse().unwrap();
            assert_eq!(span.0, Duration::from_millis(millis), "{text}");
            assert_eq!(span.to_string().parse(), Ok(span));
        }
    }

    #[test]
    fn bad_durations_say_why() {
        for text in ["", "soon", "-1", "1h30", "5 s", "1e3", "inf", "1..2", "s"] {
            assert!(text.parse::<Span>().unwrap_err().starts_with("expected a duration"), "{text}");
        }
        assert_eq!("9".repeat(400).parse::<Span>(), Err("a duration can be at most 100 years"));
    }

    #[test]
    fn sizes() {
        for (text, bytes) in [("4096", 4096), ("64M", 64 << 20), ("64MiB", 64 << 20), ("1.5g", 3 << 29)] {
            assert_eq!(text.parse(), Ok(Size(bytes)));
        }
        for text in ["", "M", "1.5", "1M1", "-1", "1x"] {
            assert!(text.parse::<Size>().unwrap_err().starts_with("expected a size"), "{text}");
        }
    }
}
