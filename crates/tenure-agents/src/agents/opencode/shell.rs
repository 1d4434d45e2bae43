//! The link that stands in for the user's shell.
//!
//! The setting is one path, with no arguments. OpenCode tells the model that path's file name, and picks a parser and
//! flags by it, so the link is named after the real shell. The name of the link's directory records the earlier
//! setting: `shells/opencode/was-%2Fbin%2Fzsh/zsh`. Users' settings hold these paths, so their form can never change.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use tenure_proto::Text;

use crate::plan::variable;
use crate::program;
use crate::wrapper::{Call, Role, become_command};

/// OpenCode gives the model bash in place of these.
const REFUSED: [&str; 2] = ["fish", "nu"];
const MAX_FILE_NAME: usize = 255;

/// Where the real shell comes from.
pub enum Choice {
    /// There was no setting, so `$SHELL`.
    Default,
    /// The setting that the link took the place of, which `--undo` puts back.
    Replaced(String),
    /// The user's setting, which a link in a project's file overrides.
    Inherited(String),
}

fn encode(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") })
        .collect()
}

fn decode(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(part.get(..2)?, 16).ok()?);
        bytes.extend(part.get(2..)?.bytes());
    }
    String::from_utf8(bytes).ok()
}

fn name_of(shell: &Path) -> Option<&str> {
    shell.file_name()?.to_str()
}

impl Choice {
    /// `None` if the path is not one of these links.
    pub fn of_link(path: &str) -> Option<Self> {
        program::shell_of(path.as_bytes()).filter(|agent| *agent == super::AGENT.name.as_bytes())?;
        Some(match path.rsplit('/').nth(1)?.split_once('-') {
            Some(("was", setting)) => Self::Replaced(decode(setting)?),
            Some(("from", setting)) => Self::Inherited(decode(setting)?),
            _ => Self::Default,
        })
    }

    fn setting(&self) -> Option<&str> {
        match self {
            Self::Default => None,
            Self::Replaced(setting) | Self::Inherited(setting) => {
                Some(setting.as_str()).filter(|text| !text.is_empty())
            }
        }
    }

    /// The shell that OpenCode would take without the link, if there is such a file.
    fn wanted(&self) -> Option<PathBuf> {
        let named = PathBuf::from(self.setting().map(OsString::from).or_else(|| variable("SHELL"))?);
        let found = if named.is_absolute() { Some(named) } else { program::find(named.to_str()?) };
        found.filter(|path| path.is_file() && program::shell_of(path.as_os_str().as_encoded_bytes()).is_none())
    }

    pub fn refused_shell(&self) -> Option<PathBuf> {
        self.wanted().filter(|shell| name_of(shell).is_some_and(|name| REFUSED.contains(&name)))
    }

    fn for_commands(&self) -> PathBuf {
        let accepted = self.wanted().filter(|shell| name_of(shell).is_some_and(|name| !REFUSED.contains(&name)));
        accepted.or_else(|| program::find("bash")).unwrap_or_else(|| "/bin/sh".into())
    }

    /// Its path in the agent's directory of links. `None` if that cannot stand for the setting.
    pub fn link(&self, name: Option<&str>) -> Option<String> {
        let shell = self.for_commands();
        let name = name.or(name_of(&shell))?;
        let directory = match self {
            Self::Default => return Some(name.to_owned()),
            Self::Replaced(setting) => format!("was-{}", encode(setting)),
            Self::Inherited(setting) => format!("from-{}", encode(setting)),
        };
        let is_expanded = self.setting().is_some_and(|text| text.contains("{env:") || text.contains("{file:"));
        (!is_expanded && directory.len() <= MAX_FILE_NAME).then(|| format!("{directory}/{name}"))
    }
}

/// The command in OpenCode's script for one that the user typed after `!`, whose last line is `eval "COMMAND"`.
fn typed_command(script: &OsStr) -> Option<Text> {
    let quoted = script.to_str()?.trim_end().lines().last()?.trim_start().strip_prefix("eval ")?;
    serde_json::from_str::<String>(quoted).ok().map(Text::from)
}

pub fn call(arguments: &[OsString]) -> Call {
    let link = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let choice = link.to_str().and_then(Choice::of_link).unwrap_or(Choice::Default);
    let argv =
        |shell: &Path| [Text::from(shell)].into_iter().chain(arguments.iter().cloned().map(Text::from)).collect();
    let meant = match arguments {
        [flag, command] if flag == "-c" => Some(command.clone().into()),
        [login, flag, script, ..] if login == "-l" && flag == "-c" => typed_command(script),
        [_, flag, command] if flag == "-Command" => Some(command.clone().into()),
        // The user's own terminal, in OpenCode's window. What they start there is not the agent's.
        _ => {
            let shell = choice.wanted().unwrap_or_else(|| choice.for_commands());
            let argv: Vec<Text> = argv(&shell);
            become_command(&argv, Command::new(&shell));
        }
    };
    // OpenCode wrote the command for the shell that the link is named after, even if `$SHELL` is another by now.
    let mut shell = choice.for_commands();
    if let Some(named) = name_of(&link).filter(|name| name_of(&shell) != Some(name)).and_then(program::find) {
        shell = named;
    }
    Call { meant, ..Call::new(Role::Command, argv(&shell)) }
}
