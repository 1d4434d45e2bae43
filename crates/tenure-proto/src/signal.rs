use std::fmt;
use std::str::FromStr;

/// A signal. In JSON it is its name without `SIG`, or its number when it has no name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Signal(u8);

macro_rules! signals {
    ($($name:ident = $number:literal),*) => {
        impl Signal {
            $(pub const $name: Self = Self($number);)*
        }
        // One string, not a table of pointers: each pointer costs a relocation at every launch.
        const NAMES: &str = concat!($(stringify!($name), " "),*);
    };
}
signals!(
    HUP = 1,
    INT = 2,
    QUIT = 3,
    ILL = 4,
    TRAP = 5,
    ABRT = 6,
    BUS = 7,
    FPE = 8,
    KILL = 9,
    USR1 = 10,
    SEGV = 11,
    USR2 = 12,
    PIPE = 13,
    ALRM = 14,
    TERM = 15,
    STKFLT = 16,
    CHLD = 17,
    CONT = 18,
    STOP = 19,
    TSTP = 20,
    TTIN = 21,
    TTOU = 22,
    URG = 23,
    XCPU = 24,
    XFSZ = 25,
    VTALRM = 26,
    PROF = 27,
    WINCH = 28,
    IO = 29,
    PWR = 30,
    SYS = 31
);

impl Signal {
    /// `None` outside 1 to 64.
    pub fn from_number(number: i32) -> Option<Self> {
        u8::try_from(number).ok().filter(|number| (1..=64).contains(number)).map(Self)
    }

    pub fn number(self) -> i32 {
        self.0.into()
    }

    /// Whether this is one of the stops of job control.
    pub fn suspends(self) -> bool {
        matches!(self, Self::TSTP | Self::TTIN | Self::TTOU)
    }

    /// Whether it ends a process that neither catches nor ignores it.
    #[doc(hidden)]
    pub fn is_fatal(self) -> bool {
        !(self.suspends() || matches!(self, Self::STOP | Self::CONT | Self::CHLD | Self::URG | Self::WINCH))
    }
}

impl FromStr for Signal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let upper = text.to_ascii_uppercase();
        let wanted = upper.strip_prefix("SIG").unwrap_or(&upper);
        let named = NAMES.split_whitespace().zip(1..).find_map(|(name, number)| (name == wanted).then_some(number));
        let number = named.or_else(|| text.parse().ok());
        number.and_then(Self::from_number).ok_or("expected a signal such as TERM, SIGINT, hup or 15")
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.split_whitespace().nth(usize::from(self.0) - 1) {
            Some(name) => out.write_str(name),
            None => self.0.fmt(out),
        }
    }
}

crate::spelled!(Signal, "a signal");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_the_same_signal() {
        for text in ["TERM", "SIGTERM", "term", "15"] {
            assert_eq!(text.parse(), Ok(Signal::TERM));
        }
        for signal in (1..=64).filter_map(Signal::from_number) {
            assert_eq!(signal.to_string().parse(), Ok(signal));
        }
        assert_eq!(Signal::SYS.to_string(), "SYS");
    }

    #[test]
    fn zero_and_negative_numbers_are_not_signals() {
        for text in ["0", "-1", "-15", "65", "", "SIG", "SIG15"] {
            assert!(text.parse::<Signal>().unwrap_err().starts_with("expected a signal"), "{text}");
        }
    }
}
