use std::net::{Ipv4Addr, SocketAddr};

use serde::Serialize;
use tenure_proto::{Code, Error, Result, Span, Text};
use tenure_server::sshd::{HostKey, Listen, Options, Server};

use crate::output::{self, Out};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Leftovers {
    End,
    Keep,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("transport").required(true))]
pub struct Args {
    /// The workspace of every command; a directory is also where they start
    #[arg(short, long)]
    workspace: Text,
    /// Listen on IP:PORT, on a PORT of 127.0.0.1 (0 takes a free one), or on the socket fd:N
    #[arg(long, value_name = "ADDRESS", value_parser = address, group = "transport")]
    listen: Option<Listen>,
    /// Serve one client on stdin and stdout, as its ProxyCommand
    #[arg(long, group = "transport", conflicts_with = "json")]
    stdio: bool,
    /// The public keys that may log in
    #[arg(long, value_name = "FILE")]
    authorized_keys: Text,
    /// The server's private key [default: one that tenure makes and keeps]
    #[arg(long, value_name = "FILE")]
    host_key: Option<Text>,
    /// End each command after this long
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Time from the first signal to KILL [default: 5s]
    #[arg(long, value_name = "DURATION")]
    grace: Option<Span>,
    /// What to do with processes that outlive their command: end or keep
    #[arg(long, value_name = "POLICY", default_value = "end", hide_possible_values = true)]
    leftovers: Leftovers,
    /// Check on a silent client this often, and drop it after four times as long
    #[arg(long, value_name = "DURATION", default_value = "15s")]
    keepalive: Span,
    /// Also let clients set these variables (repeats)
    #[arg(long, value_name = "GLOB")]
    accept_env: Vec<String>,
    /// Let clients forward (ssh -L) to loopback ports on which the workspace's jobs listen
    #[arg(long)]
    allow_forwarding: bool,
    /// Offer SFTP, with this program
    #[arg(long, value_name = "PATH")]
    sftp_server: Option<Text>,
    #[command(flatten)]
    out: Out,
    /// A program and arguments to put before each command, such as a sandbox
    #[arg(last = true)]
    prefix: Vec<Text>,
}

fn address(text: &str) -> Result<Listen, &'static str> {
    if let Some(number) = text.strip_prefix("fd:") {
        let number = number.parse().ok().filter(|&number| number >= 0);
        return number.map(Listen::Inherited).ok_or("expected fd: and a number");
    }
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    let address = port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse());
    address.map(Listen::At).map_err(|_| "expected a port, an address such as 0.0.0.0:2222 or [::1]:2222, or fd:N")
}

#[derive(Serialize)]
struct Listening {
    address: SocketAddr,
    port: u16,
    host_key: String,
    fingerprint: String,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.keepalive.0.is_zero() {
            return Err(Error::usage("--keepalive cannot be 0: a lost client would keep its commands for ever"));
        }
        let options = Options {
            workspace: self.workspace,
            authorized_keys: self.authorized_keys,
            timeout: self.timeout.map(|span| span.0).filter(|timeout| !timeout.is_zero()),
            grace: self.grace.map(|span| span.0),
            keeps_leftovers: self.leftovers == Leftovers::Keep,
            allows_forwarding: self.allow_forwarding,
            keepalive: self.keepalive.0,
            accept_env: self.accept_env,
            sftp_server: self.sftp_server,
            prefix: self.prefix,
            complain: output::complain,
        };
        let key = HostKey::load(self.host_key.as_ref())?;
        let (server, fingerprint) = (Server::new(options, &key)?, key.fingerprint());
        let have_ended = if let Some(listen) = self.listen {
            server.serve_tcp(listen, |address| {
                let listening = Listening { address, port: address.port(), host_key: key.public(), fingerprint };
                self.out.show(&listening, |it| format!("listening on {address}\nhost key {}\n", it.fingerprint));
            })?
        } else {
            // Only once: this is the stderr of every `ssh`.
            if key.is_new {
                output::complain(&format!("generated the host key {fingerprint}"));
            }
            server.serve_stdio()?
        };
        if have_ended {
            Ok(0)
        } else {
            Err(Error::new(Code::NotStopped, "a job was not proved to have ended; see `tenure ls`"))
        }
    }
}
