//! What runs as Claude Code's shell prefix. It gets one string, and must work out whether that is a command, a hook or
//! an MCP server.

use std::ffi::OsString;

use tenure_os::{me, procfs};
use tenure_proto::{Pid, Text};

use super::{INNER, is_ours};
use crate::plan::variable;
use crate::wrapper::{Call, Role, words};

pub fn call(arguments: &[OsString]) -> Call {
    let string = arguments.last().cloned().map(Text::from).unwrap_or_default();
    let claude = std::env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok());
    let mut call = match before_epilogue(string.as_bytes()) {
        Some(script) => Call {
            meant: evaluated(script),
            owner: claude,
            ..Call::new(Role::Command, vec![shell_for(script), "-c".into(), string.clone()])
        },
        None => hook_or_server(&string, claude),
    };
    if let Some(inner) = std::env::var(INNER).ok().filter(|inner| !inner.is_empty() && !is_ours(inner)) {
        call.meant.get_or_insert_with(|| string.clone());
        call.argv = through(&inner, string);
    }
    call
}

/// Each command ends by saving its directory.
fn before_epilogue(string: &[u8]) -> Option<&[u8]> {
    Some(&string[..last(string, b" && pwd -P >")?])
}

fn last(bytes: &[u8], part: &[u8]) -> Option<usize> {
    (0..bytes.len()).rev().find(|&at| bytes[at] == part[0] && bytes[at..].starts_with(part))
}

/// The model's own text: the word after the last `eval` that is outside quotes.
fn evaluated(script: &[u8]) -> Option<Text> {
    let script = script.strip_suffix(b" < /dev/null").unwrap_or(script);
    let mut end = script.len();
    // The text may itself have this in it. Then the rest is not one whole word. Each try may read all of it.
    for _ in 0..16 {
        end = last(&script[..end], b"&& eval ")?;
        if let Some([command]) = words(&script[end + b"&& eval ".len()..]).as_deref() {
            return Some(command.clone());
        }
    }
    None
}

/// The shell that the script was written for. Its first step reads a snapshot that is named after that shell.
fn shell_for(script: &[u8]) -> Text {
    let first_step = script.split(|&byte| byte == b'|').next().unwrap_or_default();
    let kinds: &[&str] = match (last(first_step, b"/snapshot-zsh-"), last(first_step, b"/snapshot-bash-")) {
        (Some(_), _) => &["zsh"],
        (_, Some(_)) => &["bash"],
        _ => &["bash", "zsh"],
    };
    let fits = |shell: &Text| {
        let name = shell.as_path().file_name().unwrap_or_default().to_string_lossy();
        kinds.iter().any(|kind| name.contains(kind)) && shell.as_path().is_file()
    };
    let chosen = ["CLAUDE_CODE_SHELL", "SHELL"].into_iter().filter_map(variable).map(Text::from).find(fits);
    chosen.unwrap_or_else(|| kinds[0].into())
}

/// A hook is run through `sh`, and is told Claude Code's pid. A server is its own child, and may have inherited the pid of
/// an outer Claude Code.
fn hook_or_server(string: &Text, claude: Option<Pid>) -> Call {
    let by_sh = || vec!["/bin/sh".into(), "-c".into(), string.clone()];
    let parent = me::parent().and_then(|pid| procfs::stat(pid).ok());
    let shell = parent.filter(|parent| matches!(parent.name.as_bytes(), b"sh" | b"dash" | b"bash"));
    if shell.is_some() || (claude.is_some() && claude == me::parent()) {
        let owner = claude.or(shell.map(|shell| shell.parent));
        return Call { meant: Some(string.clone()), owner, ..Call::new(Role::Hook, by_sh()) };
    }
    // With no shell in between, since one would drop the variables whose names it cannot spell.
    let is_program = |argv: &Vec<Text>| argv.first().is_some_and(|first| !first.as_bytes().contains(&b'='));
    Call::new(Role::Server, words(string.as_bytes()).filter(is_program).unwrap_or_else(by_sh))
}

/// As Claude Code would have run the user's prefix: what follows its last ` -` is shell text.
fn through(prefix: &str, string: Text) -> Vec<Text> {
    match prefix.rsplit_once(" -") {
        Some((program, flags)) => {
            vec!["/bin/sh".into(), "-c".into(), format!(r#"exec "$0" -{flags} "$1""#).into(), program.into(), string]
        }
        None => vec![prefix.into(), string],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meant(tail: &str) -> Option<String> {
        let string = format!("source /s.sh || true && {{ 'eval' 'x' || :; }} && eval {tail} && pwd -P >| /tmp/cwd");
        evaluated(before_epilogue(string.as_bytes())?).map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned())
    }

    #[test]
    fn the_command_is_found_behind_the_preamble() {
        assert_eq!(meant("true < /dev/null").as_deref(), Some("true"));
        assert_eq!(meant(r#"'echo "it'"'"'s" | cat' < /dev/null"#).as_deref(), Some(r#"echo "it's" | cat"#));
        assert_eq!(meant("'cat <<E\nx\nE'").as_deref(), Some("cat <<E\nx\nE"));
        assert_eq!(meant("'a && eval b && pwd -P > c'").as_deref(), Some("a && eval b && pwd -P > c"));
        assert_eq!(meant(r#"'a && eval '"'"'b'"'"''"#).as_deref(), Some("a && eval 'b'"));
        assert_eq!(meant("$(what)"), None);
    }
}
