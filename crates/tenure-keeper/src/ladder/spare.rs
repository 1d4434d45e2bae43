//! The `--spare` rules.

use tenure_proto::{Pid, Spare, Text};
use wildmatch::WildMatch;

use crate::role;

const LINUX_NAME_BYTES: usize = 15;

#[derive(Debug, Clone)]
pub struct SpareRules {
    sessions: bool,
    names: Vec<WildMatch>,
    /// The session that the leader started in, unless it was given its own.
    home: Option<Pid>,
}

impl SpareRules {
    pub fn new(rules: &[Spare], home: Option<Pid>) -> Self {
        let glob = |rule: &Spare| if let Spare::Name(glob) = rule { Some(WildMatch::new(glob)) } else { None };
        Self { sessions: rules.contains(&Spare::Sessions), names: rules.iter().filter_map(glob).collect(), home }
    }

    pub fn is_empty(&self) -> bool {
        !self.sessions && self.names.is_empty()
    }

    pub(super) fn needs_names(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether a member other than the leader matches. A session that the leader leads has the leader's pid.
    pub fn matches(&self, name: &Text, pid: Pid, session: Pid, leader: Option<Pid>) -> bool {
        // A session that it leads is its own, whichever session had that number before.
        let detached = self.sessions && (session == pid || ![self.home, leader].contains(&Some(session)));
        let is_named = |name: &[u8]| self.names.iter().any(|glob| glob.matches(&String::from_utf8_lossy(name)));
        // A rule that was written for Linux must spare the same program where names are longer.
        let named = || is_named(name.as_bytes()) || name.as_bytes().get(..LINUX_NAME_BYTES).is_some_and(is_named);
        !role::is_tenure(name) && (detached || named())
    }
}
