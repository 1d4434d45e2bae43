//! Ways to ask whether a server works.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::Pattern;

/// In bytes, of a URL or a path.
const LONGEST: usize = 4096;

/// `port`, `port:N`, `unix:PATH`, `http://...`, `https://...`, `log:REGEX` or `cmd:STRING`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Check {
    /// Without a number: the job's `--port`, or any port if it has none.
    Port(Option<u16>),
    /// A path, or an abstract name after `@`.
    Unix(PathBuf),
    Http(Url),
    Log(Pattern),
    Cmd(String),
}

impl Check {
    pub fn is_network(&self) -> bool {
        matches!(self, Self::Port(_) | Self::Unix(_) | Self::Http(_))
    }

    /// The same check, with a relative path taken from `directory`.
    pub fn from_directory(&self, directory: &Path) -> Self {
        match self {
            Self::Unix(path) if !path.as_os_str().as_encoded_bytes().starts_with(b"@") => {
                Self::Unix(directory.join(path))
            }
            other => other.clone(),
        }
    }
}

impl FromStr for Check {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once(':') {
            None if text == "port" => Ok(Self::Port(None)),
            Some(("port", number)) => Ok(Self::Port(Some(port(number)?))),
            Some(("http" | "https", _)) => Ok(Self::Http(text.parse()?)),
            Some(("unix", "" | "@")) => Err("expected the path of a socket after unix:".into()),
            Some(("unix", path)) if path.len() > LONGEST || path.contains('\0') => {
                Err("the path of a socket can be at most 4096 bytes, and cannot hold a NUL".into())
            }
            Some(("unix", path)) => Ok(Self::Unix(path.into())),
            Some(("log", pattern)) => Ok(Self::Log(pattern.parse()?)),
            Some(("cmd", command)) if command.trim().is_empty() => Err("expected a command after cmd:".into()),
            Some(("cmd", command)) if command.contains('\0') => Err("a command cannot hold a NUL".into()),
            Some(("cmd", command)) => Ok(Self::Cmd(command.to_owned())),
            _ => {
                Err("expected a check: port, port:N, unix:PATH, http://..., https://..., log:REGEX or cmd:STRING"
                    .into())
            }
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Port(None) => out.write_str("port"),
            Self::Port(Some(number)) => write!(out, "port:{number}"),
            Self::Unix(path) => write!(out, "unix:{}", path.display()),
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

/// An HTTP or HTTPS address on this machine. Names are not looked up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    pub is_tls: bool,
    /// What comes before `localhost`: nothing, or `NAME.`.
    pub subdomain: String,
    /// `None` for `localhost` and the names below it, which are both `127.0.0.1` and `::1`.
    pub address: Option<IpAddr>,
    /// Without one: the job's `--port`, or the scheme's if it has none.
    pub port: Option<u16>,
    /// The path and the query.
    pub target: String,
}

impl Url {
    pub fn default_port(&self) -> u16 {
        if self.is_tls { 443 } else { 80 }
    }

    pub fn host(&self) -> String {
        match self.address {
            None => format!("{}localhost", self.subdomain),
            Some(IpAddr::V4(address)) => address.to_string(),
            Some(IpAddr::V6(address)) => format!("[{address}]"),
        }
    }
}

fn scheme(is_tls: bool) -> &'static str {
    if is_tls { "https://" } else { "http://" }
}

/// `None` unless the host is `localhost` or a name below it, all of which mean this machine (RFC 6761).
fn subdomain(host: &str) -> Option<String> {
    let is_label = |label: &str| {
        let is_plain = label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        is_plain && (1..=63).contains(&label.len()) && label.trim_matches('-') == label
    };
    let host = host.to_ascii_lowercase();
    let before = host.strip_suffix("localhost").filter(|_| host.len() <= 253)?;
    (before.is_empty() || before.strip_suffix('.')?.split('.').all(is_label)).then(|| before.to_owned())
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const HOST: &str =
            "the host of a URL must be localhost, NAME.localhost or an IP address, such as 127.0.0.1 or [::1]";
        let is_tls = text.starts_with("https");
        let rest = text.strip_prefix(scheme(is_tls)).ok_or("expected a URL such as http://localhost:8080/health")?;
        if text.len() > LONGEST {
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
        let subdomain = subdomain(host);
        let address = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(inner) => Some(inner.parse::<Ipv6Addr>().map_err(|_| HOST)?.into()),
            None if subdomain.is_some() => None,
            None => Some(host.parse::<Ipv4Addr>().map_err(|_| HOST)?.into()),
        };
        let target = format!("/{}", target.strip_prefix('/').unwrap_or(target));
        let port =
            digits.map(port).transpose().map_err(|_| "expected a port from 1 to 65535, or none for the job's")?;
        Ok(Self { is_tls, subdomain: subdomain.unwrap_or_default(), address, port, target })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        write!(out, "{}{}{port}{}", scheme(self.is_tls), self.host(), self.target)
    }
}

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
        for text in ["https://a.b-c.localhost:8/", "https://[::1]/", "unix:a:b", "unix:@name"] {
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
            ("https://notlocalhost/", "NAME.localhost"),
            ("http://.localhost/", "NAME.localhost"),
            ("http://a..localhost/", "NAME.localhost"),
            ("http://localhost.example.com/", "NAME.localhost"),
            ("unix:", "expected the path"),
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
