//! Ways to ask whether a server works.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// `port`, `port:N`, `http://...`, `log:REGEX` or `cmd:STRING`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Check {
    /// Without a number: the job's `--port`, or any port if it has none.
    Port(Option<u16>),
    Http(Url),
    Log(Pattern),
    Cmd(String),
}

impl Check {
    pub fn is_network(&self) -> bool {
        matches!(self, Self::Port(_) | Self::Http(_))
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            None if text == "port" => Ok(Self::Port(None)),
            Some(("port", number)) => Ok(Self::Port(Some(port(number)?))),
            Some(("http", _)) => Ok(Self::Http(text.parse()?)),
            Some(("https", _)) => Err("https is not supported; use port:N, or cmd: with a client such as curl".into()),
            Some(("log", pattern)) => Ok(Self::Log(pattern.parse()?)),
            Some(("cmd", command)) if command.trim().is_empty() => Err("expected a command after cmd:".into()),
            Some(("cmd", command)) if command.contains('\0') => Err("a command cannot hold a NUL".into()),
            Some(("cmd", command)) => Ok(Self::Cmd(command.to_owned())),
            _ => Err("expected a check: port, port:N, http://..., log:REGEX or cmd:STRING".into()),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(None) => out.write_str("port"),
            Self::Port(Some(number)) => write!(out, "port:{number}"),
            Self::Http(url) => url.fmt(out),
            Self::Log(pattern) => write!(out, "log:{pattern}"),
            Self::Cmd(command) => write!(out, "cmd:{command}"),
        }
    }
}

crate::spelled!(Check, "a check");

/// Digits and nothing else: `parse` alone takes a sign.
fn number_in(text: &str, range: RangeInclusive<u16>) -> Option<u16> {
    text.parse().ok().filter(|number| range.contains(number) && !text.starts_with('+'))
}

fn port(text: &str) -> Result<u16, &'static str> {
    number_in(text, 1..=u16::MAX).ok_or("expected a port from 1 to 65535")
}

/// A plain HTTP address on this machine. Names are not looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    /// `None` for `localhost`, which is both `127.0.0.1` and `::1`.
    pub address: Option<IpAddr>,
    /// Without one: the job's `--port`, or 80 if it has none.
    pub port: Option<u16>,
    /// The path and the query.
    pub target: String,
}

impl Url {
    const LONGEST: usize = 4096;

    pub fn host(&self) -> String {
        match self.address {
            None => "localhost".into(),
            Some(IpAddr::V4(address)) => address.to_string(),
            Some(IpAddr::V6(address)) => format!("[{address}]"),
        }
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HOST: &str = "the host of a URL must be localhost or an IP address, such as 127.0.0.1 or [::1]";
        let rest = text.strip_prefix("http://").ok_or("expected a URL such as http://localhost:8080/health")?;
        if text.len() > Self::LONGEST {
            return Err("a URL can be at most 4096 bytes");
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("spaces, control characters and non-ASCII text in a URL must be percent-encoded");
        }
        let rest = rest.split_once('#').map_or(rest, |(before, _)| before);
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("a URL cannot hold a user or password; accept 401 with --http-status instead");
        }
        let (host, digits) = match authority.rsplit_once(':') {
            Some((host, digits)) if !authority.ends_with(']') => (host, Some(digits)),
            _ => (authority, None),
        };
        let address = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inner) => Some(inner.parse::<Ipv6Addr>().map_err(|_| HOST)?.into()),
            None if host.eq_ignore_ascii_case("localhost") => None,
            None => Some(host.parse::<Ipv4Addr>().map_err(|_| HOST)?.into()),
        };
        let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
        let port =
            digits.map(port).transpose().map_err(|_| "expected a port from 1 to 65535, or none for the job's")?;
        Ok(Self { address, port, target })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(out, "http://{}{port}{}", self.host(), self.target)
    }
}

/// A regular expression. Matching takes time in proportion to the text, whatever the expression.
#[derive(Debug, Clone)]
pub struct Pattern(regex_lite::Regex);

impl Pattern {
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}

impl FromStr for Pattern {
    type Err = String;

    /// `^` and `$` match at the ends of each line.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() {
            return Err("expected a regular expression, and got nothing".into());
        }
        let built = regex_lite::RegexBuilder::new(text).multi_line(true).crlf(true).size_limit(1 << 20).build();
        built.map(Self).map_err(|error| format!("bad regular expression: {error}"))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.0.as_str())
    }
}

crate::spelled!(Pattern, "a regular expression");

/// The HTTP statuses that pass a check: `200,401` or `200-299`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpStatus(Vec<RangeInclusive<u16>>);

impl HttpStatus {
    pub fn accepts(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl Default for HttpStatus {
    fn default() -> Self {
        Self(vec![200..=399])
    }
}

impl FromStr for HttpStatus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let first = number_in(first.trim(), 200..=599)?;
            Some(first..=number_in(last.trim(), first..=599)?)
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or("expected HTTP statuses from 200 to 599, such as 200,401 or 200-299")
    }
}

impl fmt::Display for HttpStatus {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let item = |range: &RangeInclusive<u16>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        out.write_str(&self.0.iter().map(item).collect::<Vec<_>>().join(","))
    }
}

crate::spelled!(HttpStatus, "HTTP statuses");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_are_read_and_written_back() {
        for text in ["port", "port:80", "http://localhost/", "http://[::1]:8/a?b=c", "log:a:b+", "cmd:test -e a:b"] {
            assert_eq!(text.parse::<Check>().unwrap().to_string(), text);
        }
        assert_eq!("http://127.0.0.1:8?a#b".parse::<Check>().unwrap().to_string(), "http://127.0.0.1:8/?a");
        assert_eq!("http://[::1]".parse::<Url>().unwrap().port, None);
    }

    #[test]
    fn bad_checks_say_why() {
        for (text, why) in [
            ("", "expected a check"),
            ("8080", "expected a check"),
            ("port:", "expected a port"),
            ("port:0", "expected a port"),
            ("port:+1", "expected a port"),
            ("port:65536", "expected a port"),
            ("http:/x", "expected a URL"),
            ("http://", "localhost or an IP address"),
            ("http://example.com/", "localhost or an IP address"),
            ("http://::1/", "localhost or an IP address"),
            ("http://localhost:x/", "expected a port"),
            ("http://a:b@localhost/", "user or password"),
            ("http://localhost/a\r\nb: c", "percent-encoded"),
            ("https://localhost/", "https is not supported"),
            ("log:", "expected a regular expression"),
            ("log:(", "bad regular expression"),
            ("log:(a{1000}){1000}", "size limit"),
            ("cmd: ", "expected a command"),
        ] {
            let error = text.parse::<Check>().unwrap_err();
            assert!(error.contains(why), "{text}: {error}");
        }
    }

    #[test]
    fn statuses() {
        let listed: HttpStatus = "200-204, 401".parse().unwrap();
        assert_eq!([200, 204, 205, 401].map(|status| listed.accepts(status)), [true, true, false, true]);
        assert_eq!(listed.to_string(), "200-204,401");
        assert_eq!([200, 399, 400].map(|status| HttpStatus::default().accepts(status)), [true, true, false]);
        for text in ["", "ok", "200,", "99", "600", "299-200"] {
            assert!(text.parse::<HttpStatus>().unwrap_err().starts_with("expected HTTP statuses"), "{text}");
        }
    }
}
