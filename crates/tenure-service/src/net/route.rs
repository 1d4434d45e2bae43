//! Which listeners a connection would reach. No I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tenure_os::ports::Listener;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// What a check is about.
#[derive(Debug, Clone, Copy)]
pub(super) enum Aim {
    /// This port, or any, at whichever address the candidates chose.
    Port(Option<u16>),
    /// This address, or `localhost`.
    Host(Option<IpAddr>, u16),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Every listener that could take a connection is ours.
    Ours {
        destination: SocketAddr,
        /// The other address of `localhost`, if that leads to us too.
        spare: Option<SocketAddr>,
        inodes: Vec<u64>,
    },
    /// This one could, and is not.
    Foreign(Listener),
    Nowhere,
}

impl Aim {
    pub fn covers(self, listener: &Listener) -> bool {
        match self {
            Self::Port(None) => true,
            Self::Port(Some(port)) | Self::Host(_, port) => listener.address.port() == port,
        }
    }

    /// `listeners` are those that the aim covers.
    pub fn route(self, listeners: &[Listener], is_ours: impl Fn(&Listener) -> bool) -> Route {
        let port = match self {
            Self::Host(None, port) => return route(&LOCALHOST, port, listeners, &is_ours),
            Self::Host(Some(host), port) => return route(&[dialled(host)], port, listeners, &is_ours),
            Self::Port(port) => port,
        };
        let mut fallback =
            listeners.first().filter(|_| port.is_some()).map_or(Route::Nowhere, |&one| Route::Foreign(one));
        for ours in listeners.iter().filter(|one| is_ours(one)) {
            // People will type `localhost`, so neither of its addresses may lead to a stranger.
            let host = [dialled(ours.address.ip())];
            let hosts = if LOCALHOST.contains(&host[0]) { &LOCALHOST[..] } else { &host };
            match route(hosts, ours.address.port(), listeners, &is_ours) {
                found @ Route::Ours { .. } => return found,
                other => fallback = other,
            }
        }
        fallback
    }
}

/// Where a connection to this address goes.
fn dialled(host: IpAddr) -> IpAddr {
    let host = host.to_canonical();
    if host.is_unspecified() { LOCALHOST[usize::from(host.is_ipv6())] } else { host }
}

fn route(hosts: &[IpAddr], port: u16, listeners: &[Listener], is_ours: &impl Fn(&Listener) -> bool) -> Route {
    let mut ranked = Vec::new();
    let mut inodes = Vec::new();
    for destination in hosts.iter().map(|&host| SocketAddr::new(host, port)) {
        let Some(first) = listeners.iter().filter_map(|one| rank(one, destination)).min() else { continue };
        // Listeners of equal rank share the connections, through SO_REUSEPORT.
        for reached in listeners.iter().filter(|one| rank(one, destination) == Some(first)) {
            if !is_ours(reached) {
                return Route::Foreign(*reached);
            }
            inodes.push(reached.inode);
        }
        ranked.push((first, destination));
    }
    ranked.sort();
    let spare = ranked.get(1).map(|&(_, spare)| spare);
    ranked.first().map_or(Route::Nowhere, |&(_, destination)| Route::Ours { destination, spare, inodes })
}

/// The kernel's order of preference, lowest first: an exact address before a wildcard, then the same family.
fn rank(listener: &Listener, destination: SocketAddr) -> Option<(bool, bool)> {
    let (bound, wanted) = (listener.address.ip().to_canonical(), destination.ip());
    let takes_family = bound.is_ipv4() == wanted.is_ipv4() || (bound.is_ipv6() && !listener.is_v6_only);
    let fits = listener.address.port() == destination.port() && (bound == wanted || bound.is_unspecified());
    (fits && takes_family).then_some((bound != wanted, listener.address.is_ipv4() != wanted.is_ipv4()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A listener is an address, after `!` if it is a stranger's and before ` only` if it takes only IPv6.
    fn follow(aim: Aim, table: &[&str]) -> String {
        let listener = |text: &&str| Listener {
            address: text.trim_start_matches('!').trim_end_matches(" only").parse().unwrap(),
            inode: text.starts_with('!').into(),
            is_v6_only: text.ends_with(" only"),
        };
        let listeners: Vec<_> = table.iter().map(listener).filter(|one| aim.covers(one)).collect();
        match aim.route(&listeners, |one| one.inode == 0) {
            Route::Ours { destination, .. } => destination.to_string(),
            Route::Foreign(listener) => format!("!{}", listener.address),
            Route::Nowhere => "nowhere".into(),
        }
    }

    #[test]
    fn a_connection_goes_where_the_kernel_would_send_it() {
        let [four, six] = LOCALHOST.map(|host| Aim::Host(Some(host), 80));
        let (localhost, port, any) = (Aim::Host(None, 80), Aim::Port(Some(80)), Aim::Port(None));
        for (aim, table, expected) in [
            (four, &["0.0.0.0:80"][..], "127.0.0.1:80"),
            (four, &["[::]:80"], "127.0.0.1:80"),
            (four, &["[::ffff:127.0.0.1]:80"], "127.0.0.1:80"),
            (four, &["![::]:80 only", "[::1]:80", "127.0.0.2:80", "127.0.0.1:81"], "nowhere"),
            (four, &["0.0.0.0:80", "![::]:80"], "127.0.0.1:80"),
            (four, &["0.0.0.0:80", "!127.0.0.1:80"], "!127.0.0.1:80"),
            (four, &["!0.0.0.0:80", "127.0.0.1:80"], "127.0.0.1:80"),
            (four, &["127.0.0.1:80", "!127.0.0.1:80"], "!127.0.0.1:80"),
            (six, &["0.0.0.0:80", "[::ffff:0.0.0.0]:80"], "nowhere"),
            (localhost, &["[::1]:80"], "[::1]:80"),
            (localhost, &["[::]:80"], "[::1]:80"),
            (localhost, &["127.0.0.1:80", "![::1]:80"], "![::1]:80"),
            (port, &["[::1]:80", "!127.0.0.1:80"], "!127.0.0.1:80"),
            (port, &["127.0.0.2:80", "!127.0.0.1:80"], "127.0.0.2:80"),
            (port, &["!127.0.0.2:80"], "!127.0.0.2:80"),
            (any, &["!127.0.0.1:80"], "nowhere"),
            (any, &["!127.0.0.1:80", "0.0.0.0:81"], "127.0.0.1:81"),
        ] {
            assert_eq!(follow(aim, table), expected, "{aim:?} {table:?}");
        }
    }
}
