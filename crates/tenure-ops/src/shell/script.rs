//! The script that restores a shell's state, runs one command, and saves the state again.

use std::path::{Path, PathBuf};

use tenure_proto::Text;

use super::state::{Changes, Kind, lines};

const PRELUDE: &str = include_str!("prelude.bash");
const AT_EXIT: &str = r"{ \__tenure_save after unless_saved && ((1)); } >/dev/null 2>&1";

#[derive(Debug, Clone)]
pub enum Interpreter {
    Bash(PathBuf),
    /// `/bin/sh`, which carries only the directory and the exports.
    Posix,
}

/// The numbers that the interpreter inherits these under.
#[derive(Clone, Copy)]
pub struct Descriptors {
    pub script: i32,
    pub saved: i32,
    /// `None` with a terminal.
    pub output: Option<i32>,
    /// The first of three free numbers, where the file of saved state is hidden.
    spare: i32,
}

impl Descriptors {
    /// `None` if the limit on descriptors leaves no room.
    pub fn new(script: i32, saved: i32, output: Option<i32>) -> Option<Self> {
        // Clear of those that scripts choose, and below any likely `ulimit -n`. bash has uses for 10 to 12.
        let end = tenure_os::me::descriptor_limit().map_or(60, |limit| limit.min(60) as i32);
        let is_free =
            |&first: &i32| [script, saved].iter().chain(&output).all(|used| !(first..first + 3).contains(used));
        (13..=end - 3).rev().find(is_free).map(|spare| Self { script, saved, output, spare })
    }
}

/// What the file of saved state begins with. A script writes to no file that lacks it.
pub fn first_line(word: &str) -> String {
    format!("<{word}>\n")
}

pub struct Script<'a> {
    pub command: &'a Text,
    pub changes: &'a Changes,
    pub directory: &'a Path,
    /// The directory has been deleted, and the job starts in what is left above it.
    pub is_directory_gone: bool,
    /// The `$?` to begin with.
    pub last_code: u8,
    pub descriptors: Descriptors,
    /// With `before` or `after`, it stands at both ends of a snapshot. It is random, so no stray write can pass for one.
    pub word: &'a str,
}

impl Interpreter {
    /// Looks in the shell's `PATH`, which the shell's commands cannot change, and then in the usual places.
    pub fn find(path: Option<&std::ffi::OsStr>) -> Self {
        let directories =
            std::env::split_paths(path.unwrap_or_default()).chain(["/bin", "/usr/bin"].map(PathBuf::from));
        let mut programs = directories.filter(|directory| directory.is_absolute()).map(|found| found.join("bash"));
        programs.find(|program| program.is_file()).map_or(Self::Posix, Self::Bash)
    }

    /// The command is not among these, since it may hold secrets and a record shows them.
    pub fn arguments(&self, descriptors: Descriptors) -> Vec<Text> {
        let Descriptors { script, saved, .. } = descriptors;
        let Self::Bash(bash) = self else {
            let run = format!(". /dev/fd/{script}; eval \"$__tenure_command\"; __tenure_save after");
            return ["/bin/sh", "-c", &run, "sh"].map(Text::from).into();
        };
        // bash cannot mark a descriptor close-on-exec, but does so with the copy that it keeps of a redirected one. It
        // puts that just above the descriptor that replaces it. So no program of the command's can write the state.
        //
        // It is one line, so that it is parsed before there are aliases. The `&&` keeps an ERR trap from firing for
        // `eval` itself, and after `builtin` it does not switch `set -e` off.
        let (shown, null) = (descriptors.spare, descriptors.spare + 1);
        let run = format!(
            "exec {shown}>&{saved} {saved}>&- {null}</dev/null; {{ . /dev/fd/{script}; \
             __tenure_return \"$__tenure_code\" && ((1)); builtin eval -- \"$__tenure_command\" && {{ ((1)); }} 2>/dev/null; \
             {{ __tenure_save after && ((1)); }} >/dev/null 2>&1; }} {shown}<&{null}"
        );
        vec![bash.as_path().into(), "--norc".into(), "-c".into(), run.into(), "bash".into()]
    }
}

fn quoted(text: &[u8]) -> Vec<u8> {
    [b"'", &text.split(|&byte| byte == b'\'').collect::<Vec<_>>().join(&b"'\\''"[..])[..], b"'"].concat()
}

/// From a line of `declare -p`. Attributes that would change or evaluate the value are given after it.
fn restoring(name: &[u8], declaration: &[u8]) -> Vec<u8> {
    let mut words = declaration.splitn(3, |&byte| byte == b' ');
    let (flags, assignment) = (words.nth(1).unwrap_or_default(), words.next().unwrap_or_default());
    if !flags.iter().any(|flag| b"cilu".contains(flag)) {
        return declaration.to_vec();
    }
    let (late, early): (Vec<u8>, Vec<u8>) = flags[1..].iter().partition(|flag| b"cilur".contains(flag));
    let early: &[u8] = if early.is_empty() { b"-" } else { &early };
    [b"declare -", early, b" ", assignment, b"; declare -", &late, b" ", name].concat()
}

#[derive(Default)]
struct Lines(Vec<u8>);

impl Lines {
    fn add(&mut self, line: &str) {
        self.join(&[line.as_bytes()]);
    }

    fn join(&mut self, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.0.extend(*part));
        self.0.push(b'\n');
    }
}

impl Script<'_> {
    pub fn text(&self, interpreter: &Interpreter) -> Vec<u8> {
        let mut text = Lines::default();
        // The environment may have turned these on, and the rest would then be copied to the log.
        text.add("set +euxv");
        match interpreter {
            Interpreter::Bash(_) => self.for_bash(&mut text),
            Interpreter::Posix => self.for_posix(&mut text),
        }
        text.0
    }

    fn enter_directory(&self, text: &mut Lines) {
        let entering = if self.is_directory_gone {
            // As in a live shell, relative paths lead nowhere. In the directory above, `rm -r *` would do harm.
            let stand_in = format!(".tenure-{}", self.word);
            format!("command -p mkdir {stand_in} && cd ./{stand_in} && command -p rmdir ../{stand_in}").into_bytes()
        } else {
            [b"cd ", &quoted(Text::from(self.directory).as_bytes())[..]].concat()
        };
        let refusal = b"command echo 'tenure: the command did not run: its directory cannot be entered' >&2; exit 125";
        text.join(&[&entering, b" || __tenure_command=", &quoted(refusal)]);
    }

    fn for_bash(&self, text: &mut Lines) {
        let (Descriptors { script, output, .. }, shown) = (self.descriptors, self.descriptors.spare);
        text.add(&format!("exec {script}<&- {shown}<&- {}<&-", shown + 1));
        if let Some(output) = output {
            text.add(&format!("exec >&{output} 2>&1 {output}>&-"));
        }
        let prelude: Vec<&str> = PRELUDE.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
        let prelude = prelude.join("\n").replace("@WORD@", self.word).replace("@AT_EXIT@", AT_EXIT);
        text.add(&prelude.replace("@SHOWN@", &shown.to_string()).replace("@HIDDEN@", &(shown + 2).to_string()));
        text.add(&format!("__tenure_code={}", self.last_code));
        text.join(&[b"__tenure_command=", &quoted(self.command.as_bytes())]);

        // An `eval` for each part, so that one which bash cannot read back costs only itself.
        let evaluate = |text: &mut Lines, part: &[u8]| text.join(&[b"\\builtin eval ", &quoted(part), b" 2>/dev/null"]);
        let oldpwd = "__tenure_old=${OLDPWD-}";
        text.add(&format!("{oldpwd}; {{"));
        self.enter_directory(text);
        text.add(
            "} 2>/dev/null; if [[ $__tenure_old ]]; then OLDPWD=$__tenure_old; else unset OLDPWD; export OLDPWD; fi",
        );
        if let Some((_, Some(surroundings))) = self.changes.of(Kind::Surroundings).next() {
            let mut parts = lines(surroundings);
            evaluate(text, &[b"umask ", parts.next().unwrap_or_default()].concat());
            parts.rev().for_each(|directory| evaluate(text, &[b"pushd -n -- ", directory, b" >/dev/null"].concat()));
        }
        for (name, declaration) in self.changes.of(Kind::Variable) {
            evaluate(
                text,
                &[b"unset -v ", name, b"; ", &declaration.map(|all| restoring(name, all)).unwrap_or_default()].concat(),
            );
        }
        // A function may have been written while this was on.
        text.add("shopt -s extglob");
        for (name, definition) in self.changes.of(Kind::Function) {
            evaluate(
                text,
                &definition.map_or_else(|| [b"builtin unset -f -- ", &quoted(name)[..]].concat(), Vec::from),
            );
        }
        // One command from here on, which is parsed before any alias or option can change how.
        text.add("{ builtin shopt -u extglob; builtin shopt -s expand_aliases");
        for (name, definition) in self.changes.of(Kind::Alias) {
            match definition {
                Some(definition) => text.join(&[b"builtin alias -- ", &quoted(name), &definition[name.len()..]]),
                None => text.join(&[b"builtin unalias -- ", &quoted(name)]),
            }
        }
        // `set -o posix` changes options of the other kind.
        for (kind, flag) in [(Kind::Option, "o"), (Kind::Shopt, "")] {
            for (name, is_on) in self.changes.of(kind) {
                let switch = format!("builtin shopt -{}{flag} ", if is_on.is_some() { 's' } else { 'u' });
                text.join(&[switch.as_bytes(), &quoted(name)]);
            }
        }
        text.add(&format!("__tenure_save before; builtin trap -- '{AT_EXIT}' EXIT"));
        text.add("[[ ! -o posix ]] || builtin enable -n trap; } >/dev/null 2>&1");
    }

    fn for_posix(&self, text: &mut Lines) {
        let Descriptors { script, saved, output, .. } = self.descriptors;
        let word = self.word;
        // dash takes only one digit for a descriptor.
        if let Some(output) = output {
            text.add(&format!("exec >/dev/fd/{output} 2>&1"));
        }
        let closable = [Some(script), output].into_iter().flatten().filter(|&number| number < 10);
        closable.for_each(|number| text.add(&format!("exec {number}>&-")));
        // As in the prelude for bash.
        text.add(&format!(
            "__tenure_is_state_file() {{ __tenure_mark=; command test -f /dev/fd/{saved} -a -s /dev/fd/{saved} && \
             {{ command read -r __tenure_mark; case $__tenure_mark in *{word}*) ;; \
             '') command test \"$__tenure_shares_offset\" ;; *) return 1 ;; esac; }} </dev/fd/{saved}; }}
             __tenure_is_state_file || __tenure_shares_offset=1"
        ));
        text.add(&format!(
            "__tenure_save() {{ __tenure_status=$?; set +eux; unset -f command; __tenure_is_state_file && \
             {{ command printf '\\0%s\\0' {word}$1; \
             command pwd; command printf '\\0'; command pwd -P; command printf '\\0\\0\\0\\0\\0\\0\\0'; export -p; \
             command printf '\\0%s\\0' {word}$1; }} >>/dev/fd/{saved}; return \"$__tenure_status\"; }} 2>/dev/null"
        ));
        text.join(&[b"__tenure_command=", &quoted(self.command.as_bytes())]);
        text.add("{");
        self.enter_directory(text);
        for (name, declaration) in self.changes.of(Kind::Variable) {
            let part = declaration.map_or_else(|| [b"unset ", name].concat(), Vec::from);
            text.join(&[b"command eval ", &quoted(&part)]);
        }
        text.add("} 2>/dev/null; __tenure_save before");
        // Unlike bash, it runs no EXIT trap when a signal kills it.
        text.add("trap '__tenure_save after' EXIT; trap 'exit 143' TERM; trap 'exit 129' HUP");
    }
}
