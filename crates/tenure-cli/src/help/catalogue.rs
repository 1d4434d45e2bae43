//! Reads `help.txt`. It is text, and not a table, because a table's pointers would cost every job memory.

const TEXT: &str = include_str!("help.txt");

pub struct Entry {
    pub group: &'static str,
    /// Without `tenure`: `run`, or `shell run`.
    pub command: &'static str,
    pub examples: Vec<Example>,
}

pub struct Example {
    pub line: &'static str,
    pub comment: Option<&'static str>,
}

/// In the order of the overview.
pub fn entries() -> Vec<Entry> {
    let (mut entries, mut group) = (Vec::<Entry>::new(), "");
    for line in TEXT.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(title) = line.strip_prefix('[') {
            group = title.trim_end_matches(']');
        } else if let (Some(example), Some(entry)) = (line.strip_prefix("  "), entries.last_mut()) {
            let (line, comment) = example.split_once("  # ").map_or((example, None), |(line, it)| (line, Some(it)));
            entry.examples.push(Example { line, comment });
        } else {
            entries.push(Entry { group, command: line, examples: Vec::new() });
        }
    }
    entries
}

/// None, for a command that the file does not have.
pub fn examples(command: &str) -> Vec<Example> {
    entries().into_iter().find(|entry| entry.command == command).map(|entry| entry.examples).unwrap_or_default()
}

/// As lines for a shell, with their comments aligned.
pub fn aligned(examples: &[Example]) -> Vec<String> {
    let width = examples.iter().map(|example| example.line.len()).max().unwrap_or_default();
    let line = |example: &Example| match example.comment {
        Some(comment) => format!("{:width$}  # {comment}", example.line),
        None => example.line.to_owned(),
    };
    examples.iter().map(line).collect()
}

impl Example {
    /// As a shell would split it.
    pub fn words(&self) -> Vec<String> {
        let mut is_quoted = false;
        let is_gap = |character: char| {
            is_quoted ^= character == '\'';
            character == ' ' && !is_quoted
        };
        self.line.split(is_gap).map(|word| word.replace('\'', "")).collect()
    }
}
