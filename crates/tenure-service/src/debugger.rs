//! Whether a debugger has suspended a job's server. A check that fails for that reason does not count.

use std::collections::BTreeSet;
use std::time::Duration;

use tenure_os::ports;
use tenure_os::procfs::{self, Stat};
use tenure_proto::Text;

/// The variables that can name a debugger's port.
pub const VARIABLES: [&str; 3] = ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"];
/// Where Node listens for a debugger after `--inspect` with no port, or a USR1.
const NODE_PORT: u16 = 9229;
/// A tracer such as strace stops its process at each system call, but only for a moment.
const MOMENT: Duration = Duration::from_millis(20);

/// `environment` has the job's [`VARIABLES`]. `own_ports` are those that the job serves on.
pub fn holds(members: &[Stat], environment: &[Text], own_ports: &[u16]) -> bool {
    members.iter().any(is_at_breakpoint) || has_client(members, environment, own_ports)
}

fn is_at_breakpoint(member: &Stat) -> bool {
    let stays = |_| {
        std::thread::sleep(MOMENT);
        procfs::stat(member.pid).is_ok_and(|now| now.state == b't' && now.cpu_ticks == member.cpu_ticks)
    };
    member.state == b't' && (0..3).all(stays)
}

/// These debuggers stop a program from inside it. All that shows is their connection.
fn has_client(members: &[Stat], environment: &[Text], own_ports: &[u16]) -> bool {
    let commands: Vec<Vec<Text>> = members.iter().map(procfs::argv).collect();
    let mut named: BTreeSet<u16> =
        commands.iter().map(Vec::as_slice).chain([environment]).flat_map(debug_ports).chain([NODE_PORT]).collect();
    named.retain(|port| !own_ports.contains(port));
    let sockets: BTreeSet<u64> = members.iter().flat_map(procfs::sockets).flatten().collect();
    let mut networks = BTreeSet::new();
    let is_new = |member: &&Stat| ports::namespace(member.pid).is_ok_and(|network| networks.insert(network));
    let mut connections = members.iter().filter(is_new).flat_map(|member| ports::connections(member.pid)).flatten();
    !sockets.is_empty() && connections.any(|(port, inode)| named.contains(&port) && sockets.contains(&inode))
}

/// The ports on which these arguments, or variables, have Node, debugpy or a JVM listen for a debugger.
fn debug_ports(arguments: &[Text]) -> Vec<u16> {
    let arguments: Vec<_> = arguments.iter().map(|argument| String::from_utf8_lossy(argument.as_bytes())).collect();
    // A shell's string and `NODE_OPTIONS` hold several.
    let words: Vec<&str> = arguments.iter().flat_map(|argument| argument.split([' ', '\'', '"'])).collect();
    let is_adapter = words.iter().any(|word| word.ends_with("debugpy/adapter"));
    let port = |(at, word): (usize, &&str)| {
        let next = words.get(at + 1).copied();
        let address = match word.split_once("--inspect") {
            Some((_, "-port")) => next?,
            Some((_, option)) => option.split_once('=')?.1,
            None if word.contains("jdwp") => word.split_once("address=")?.1.split(',').next()?,
            None if is_adapter && *word == "--port" => next?,
            None => return None,
        };
        address.rsplit(':').next()?.parse().ok()
    };
    words.iter().enumerate().filter_map(port).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_read_from_each_spelling() {
        for (command, expected) in [
            ("node|--inspect=9300|a.js", &[9300][..]),
            ("node|--inspect-brk=[::1]:9301", &[9301]),
            ("node|--inspect|--inspect-port|9302", &[9302]),
            ("sh|-c|NODE_OPTIONS='--inspect=0.0.0.0:9303 --trace-warnings' next dev", &[9303]),
            ("NODE_OPTIONS=--inspect=9304", &[9304]),
            ("java|-agentlib:jdwp=transport=dt_socket,address=*:5005,server=y", &[5005]),
            ("python3|/lib/debugpy/adapter|--for-server|4000|--host|127.0.0.1|--port|5678", &[5678]),
            ("node|--inspect|server.js|--port|3000", &[]),
        ] {
            assert_eq!(debug_ports(&command.split('|').map(Text::from).collect::<Vec<_>>()), expected, "{command}");
        }
    }
}
