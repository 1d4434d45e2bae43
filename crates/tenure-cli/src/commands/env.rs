use tenure_ops::stack::{self, Caller};
use tenure_proto::{Result, Text};

use super::StackFile;
use crate::output::{self, Out};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    file: StackFile,
    #[command(flatten)]
    out: Out,
}

/// Variables that bash, zsh or ksh evaluates: as a prompt, as the name of a file to read, or as arithmetic.
const EVALUATED: &str = "BASH_ENV BASHPID COLUMNS EGID ENV ERRNO EUID FUNCNEST GID HISTCMD HISTSIZE JOBMAX KEYTIMEOUT \
    LINENO LINES LISTMAX MAILCHECK MAILPATH OPTIND PROMPT PROMPT2 PROMPT3 PROMPT4 PS0 PS1 PS2 PS3 PS4 RANDOM RPROMPT \
    RPROMPT2 RPS1 RPS2 SAVEHIST SECONDS SHLVL SPROMPT SRANDOM TMOUT TRY_BLOCK_ERROR TRY_BLOCK_INTERRUPT UID prompt";

/// Why a shell cannot be given this variable.
fn objection(name: &str, value: &Text) -> Option<&'static str> {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || name.starts_with(|first: char| first.is_ascii_digit()) {
        return Some("a shell variable cannot have that name");
    }
    // Arithmetic follows a name to another variable, so there only a plain number is safe.
    let is_inert = match name {
        "ENV" | "BASH_ENV" | "PROMPT" => !value.as_bytes().iter().any(|byte| b"$`".contains(byte)),
        _ => value.as_bytes().iter().all(u8::is_ascii_digit),
    };
    let is_run = name == "PROMPT_COMMAND" || (!is_inert && EVALUATED.split(' ').any(|special| special == name));
    is_run.then_some("a shell could run its value")
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let found = stack::env(&self.file.search(), Caller::default())?;
        if self.out.json {
            self.out.show(&found, |_| String::new());
            return Ok(0);
        }
        let (mut script, (marker, marks)) = (Vec::new(), stack::marker(&found));
        for (name, value) in found.env.iter().chain([(&marker, &marks)]) {
            if let Some(why) = objection(name, value) {
                output::complain(&format!("{name} is left out: {why}; --json has it"));
                continue;
            }
            let quoted = value.as_bytes().split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&br"'\''"[..]);
            script.extend([b"export ", name.as_bytes(), b"='", &quoted, b"'\n"].concat());
        }
        output::print(&script);
        Ok(0)
    }
}
