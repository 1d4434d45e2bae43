//! A shell's state: reading what bash saved, and keeping what commands have changed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use tenure_proto::Text;

/// Variables that bash keeps up itself, or that are carried in another way.
const NOT_CARRIED: &str = "_ BASHOPTS BASHPID BASH_ALIASES BASH_ARGC BASH_ARGV BASH_ARGV0 BASH_CMDS BASH_COMMAND \
    BASH_EXECUTION_STRING BASH_LINENO BASH_MONOSECONDS BASH_REMATCH BASH_SOURCE BASH_SUBSHELL BASH_TRAPSIG \
    BASH_VERSINFO BASH_XTRACEFD COMP_WORDBREAKS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GROUPS HISTCMD \
    LINENO PIPESTATUS POSIXLY_CORRECT PPID PWD RANDOM SECONDS SHELLOPTS SRANDOM TENURE_JOB UID";
/// Options that last for one command. With `noexec` or `onecmd`, no later one would run.
const PASSING_OPTIONS: [&str; 6] = ["errexit", "nounset", "xtrace", "verbose", "noexec", "onecmd"];
const OWN_PREFIX: &[u8] = b"__tenure_";

/// In the order in which they are restored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// The umask, and the directory stack below its top, a line each.
    Surroundings,
    Variable,
    Function,
    Alias,
    /// Of `shopt`.
    Shopt,
    /// Of `set -o`.
    Option,
}

type Key = (Kind, Vec<u8>);

/// A whole shell at one moment. Each value is the text that declares the thing.
#[derive(Debug, Default)]
pub struct Snapshot {
    /// As the user spelled it, and then as it is really called.
    pub directories: [PathBuf; 2],
    entries: BTreeMap<Key, Vec<u8>>,
    /// Variables that a function's locals hid.
    hidden: BTreeSet<Key>,
}

/// How a shell differs from a fresh one. `None` is a thing that was removed.
#[derive(Debug, Clone, Default)]
pub struct Changes(BTreeMap<Key, Option<Vec<u8>>>);

impl Changes {
    /// Takes on what one command changed, and so keeps what others changed while it ran.
    pub fn add(&mut self, before: &Snapshot, after: &Snapshot) {
        for key in before.entries.keys().chain(after.entries.keys()) {
            let value = after.entries.get(key);
            if before.entries.get(key) != value && !after.hidden.contains(key) {
                self.0.insert(key.clone(), value.cloned());
            }
        }
    }

    /// The names of this kind, each with its declaration unless it was removed.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.0.iter().filter(move |(key, _)| key.0 == kind).map(|(key, value)| (&key.1[..], value.as_deref()))
    }
}

/// The last whole snapshot that has this word at both ends.
pub fn find(saved: &[u8], word: &str) -> Option<Snapshot> {
    let fields: Vec<&[u8]> = saved.split(|&byte| byte == 0).collect();
    // A word is whole only if a NUL follows it.
    fields[..fields.len() - 1].windows(11).rev().find_map(|fields| {
        let [first, logical, real, surroundings, options, shopts, aliases, names, functions, variables, last] = *fields
        else {
            return None;
        };
        if first != word.as_bytes() || last != word.as_bytes() {
            return None;
        }
        let path = |line: &[u8]| Text::from_bytes(line.strip_suffix(b"\n").unwrap_or(line)).as_path().to_owned();
        let mut snapshot = Snapshot { directories: [path(logical), path(real)], ..Snapshot::default() };
        snapshot.insert(Kind::Surroundings, b"", surroundings);
        snapshot.read_options(Kind::Option, options);
        snapshot.read_options(Kind::Shopt, shopts);
        snapshot.read_aliases(aliases);
        snapshot.read_functions(names, functions);
        snapshot.read_variables(variables);
        Some(snapshot)
    })
}

impl Snapshot {
    fn insert(&mut self, kind: Kind, name: &[u8], declaration: &[u8]) {
        if !name.starts_with(OWN_PREFIX) {
            self.entries.insert((kind, name.to_vec()), declaration.to_vec());
        }
    }

    /// Names between colons, or from an old bash, lines of a name and "on".
    fn read_options(&mut self, kind: Kind, list: &[u8]) {
        for name in String::from_utf8_lossy(list).split([':', ' ', '\t', '\n']) {
            if !["", "on"].contains(&name) && !PASSING_OPTIONS.contains(&name) {
                self.insert(kind, name.as_bytes(), b"");
            }
        }
    }

    fn read_aliases(&mut self, listing: &[u8]) {
        for statement in statements(listing) {
            let definition = statement.strip_prefix(b"alias ").unwrap_or(statement);
            let definition = definition.strip_prefix(b"-- ").unwrap_or(definition);
            // The EXIT trap could not be read with these.
            if !matches!(name_in(definition), b"{" | b"}") {
                self.insert(Kind::Alias, name_in(definition), definition);
            }
        }
    }

    /// `names` has a line `declare -f NAME` for each function of `listing`, in the same order.
    fn read_functions(&mut self, names: &[u8], listing: &[u8]) {
        let names: Vec<&[u8]> = lines(names).filter_map(|line| line.splitn(3, |&byte| byte == b' ').nth(2)).collect();
        let mut headings = BTreeMap::<&[u8], Vec<usize>>::new();
        let (mut at, mut documents) = (0, Vec::<Range<usize>>::new());
        for line in listing.split_inclusive(|&byte| byte == b'\n') {
            if documents.last().is_none_or(|document| document.end <= at) {
                let start = at + line.len();
                documents.extend(here_documents(line, &listing[start..]).map(|length| start..start + length));
            }
            if let Some(name) = line.strip_suffix(b" () \n") {
                headings.entry(name.strip_prefix(b"function ").unwrap_or(name)).or_default().push(at);
            }
            at += line.len();
        }
        // A here-document can hold a line just like a heading. bash prints one that follows a function's last line,
        // which is a brace, or the mark of an exported function.
        let follows_function = |&&at: &&usize| {
            let last = lines(&listing[..at]).next_back().unwrap_or(b"}");
            last == b"}" || last.starts_with(b"} ") || last.starts_with(b"declare -f")
        };
        let mut end = listing.len();
        for name in names.into_iter().rev() {
            let mut starts = headings.get(name).into_iter().flatten().filter(|&&at| at < end);
            let is_code = |at: &&usize| !documents.iter().any(|document| document.contains(at));
            let likely = starts.clone().filter(follows_function);
            let found = likely.clone().rfind(is_code).or(likely.clone().next_back()).or(starts.next_back());
            let Some(&start) = found else { continue };
            // With the first, nothing could be restored. The second is the prelude's.
            if name != b"builtin" && name != b"trap" {
                self.insert(Kind::Function, name, &listing[start..end]);
            }
            end = start;
        }
    }

    /// The output of `declare -p`, or of dash's `export -p`.
    fn read_variables(&mut self, listing: &[u8]) {
        let scopes = listing.strip_prefix(b"scopes\n");
        let mut settled = BTreeSet::new();
        for statement in statements(scopes.unwrap_or(listing)) {
            let mut words =
                statement.splitn(if statement.starts_with(b"declare ") { 3 } else { 2 }, |&byte| byte == b' ');
            let (flags, assignment) = match (words.nth(1), words.next()) {
                (Some(flags), Some(assignment)) => (flags, assignment),
                (Some(assignment), None) => (&b""[..], assignment),
                (None, _) => continue,
            };
            let name = name_in(assignment);
            if NOT_CARRIED.split(' ').any(|other| other.as_bytes() == name) || settled.contains(name) {
                continue;
            }
            if scopes.is_none() {
                self.insert(Kind::Variable, name, statement);
            } else if flags.contains(&b't') {
                // A global. With neither a value nor another flag, it was made by the tagging.
                let flags: Vec<u8> = flags.iter().copied().filter(|&flag| flag != b't').collect();
                if flags != b"-" || assignment != name {
                    let flags: &[u8] = if flags == b"-" { b"--" } else { &flags };
                    self.insert(Kind::Variable, name, &[b"declare ", flags, b" ", assignment].concat());
                }
                self.hidden.remove(&(Kind::Variable, name.to_vec()));
                settled.insert(name);
            } else {
                self.hidden.insert((Kind::Variable, name.to_vec()));
            }
        }
    }
}

/// How much of `rest` belongs to the here-documents that `line` seems to open.
fn here_documents(line: &[u8], rest: &[u8]) -> Option<usize> {
    let mut length = 0;
    // bash prints a space or a descriptor before the operator, and the word right after it.
    for at in (1..line.len()).filter(|&at| line[at..].starts_with(b"<<") && line[at - 1] != b'<') {
        let after = line[at + 2..].strip_prefix(b"-").unwrap_or(&line[at + 2..]);
        let word = match after.strip_prefix(b"'") {
            Some(quoted) => quoted.split(|&byte| byte == b'\'').next(),
            None => after.split(|byte| b" \n;<)".contains(byte)).next(),
        };
        let Some(word) = word.filter(|word| !word.is_empty()) else { continue };
        let mut end = length;
        let is_closed = rest[length..].split_inclusive(|&byte| byte == b'\n').any(|line| {
            end += line.len();
            line.strip_suffix(b"\n") == Some(word)
        });
        if is_closed {
            length = end;
        }
    }
    (length > 0).then_some(length)
}

pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

fn name_in(assignment: &[u8]) -> &[u8] {
    assignment.split(|&byte| byte == b'=').next().unwrap_or_default()
}

/// Splits at the newlines that are outside quotes.
fn statements(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        // The quote that is open, and whether a backslash escapes inside it.
        let (mut quote, mut at) = (None, 0);
        loop {
            match (*text.get(at)?, quote) {
                (b'\n', None) => break,
                (b'\\', None | Some((_, true))) => at += 1,
                (b'"', None) => quote = Some((b'"', true)),
                (b'\'', None) => quote = Some((b'\'', text[..at].ends_with(b"$"))),
                (byte, Some((open, _))) if byte == open => quote = None,
                _ => {}
            }
            at += 1;
        }
        let statement = &text[..at];
        text = &text[at + 1..];
        Some(statement)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn saved(variables: &str) -> Vec<u8> {
        format!("\0w\0/a\n\0/a\n\00022\n\0hashall\0\0\0\0\0{variables}\0w\0").into_bytes()
    }

    #[test]
    fn an_old_bash_prints_newlines_inside_values() {
        let after = find(&saved("declare -- a=\"1\ndeclare -- b=\\\"2\"\ndeclare -a c='([0]=\"\n\")'\n"), "w").unwrap();
        let mut changes = Changes::default();
        changes.add(&find(&saved(""), "w").unwrap(), &after);
        assert_eq!(changes.of(Kind::Variable).map(|(name, _)| name).collect::<Vec<_>>(), [b"a", b"c"]);
    }

    #[test]
    fn a_snapshot_that_was_cut_anywhere_gives_way_to_the_one_before() {
        let (first, second) = (saved("declare -- a=\"1\"\n"), saved("declare -- b=\"2\"\n"));
        for length in 0..second.len() {
            let found = find(&[&first, &second[..length]].concat(), "w").unwrap();
            assert!(found.entries.contains_key(&(Kind::Variable, b"a".to_vec())), "{length}");
        }
    }
}
