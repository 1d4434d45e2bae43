//! Changing some settings in a file, and leaving the rest of its text as it is.

mod json;
mod ledger;
mod lines;
mod staged;
mod toml;

use std::cell::RefCell;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use ledger::Ledger;
use serde_json::{Value, json};
pub use staged::Staged;
use tenure_proto::{Code, Error, Result, Text};

const MAX_BYTES: u64 = 64 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub enum Format {
    Json,
    Toml,
    Lines,
}

/// What is done to the value at a path.
enum Edit {
    Set(Value),
    Remove,
    Splice(Range<usize>, Vec<Value>),
}

impl Format {
    fn parse(self, text: &str) -> Result<Value, String> {
        let text = text.trim_start_matches(BYTE_ORDER_MARK);
        match self {
            Self::Json => json::parse(text),
            Self::Toml => toml::parse(text),
            Self::Lines => Ok(lines::parse(text)),
        }
    }

    fn edit(self, text: &str, path: &[&str], edit: &Edit) -> Option<String> {
        let body = text.trim_start_matches(BYTE_ORDER_MARK);
        let edited = match self {
            Self::Json => json::edit(body, path, edit),
            Self::Toml => toml::edit(body, path, edit),
            Self::Lines => lines::edit(body, path, edit),
        };
        Some([&text[..text.len() - body.len()], &edited?].concat())
    }
}

/// A settings file, edited in memory. Its clones are the same document.
#[derive(Clone)]
pub struct Document(Rc<Inner>);

struct Inner {
    path: PathBuf,
    format: Format,
    /// `None` if there is no file.
    before: Option<String>,
    now: RefCell<State>,
}

struct State {
    text: Option<String>,
    value: Value,
    /// The keys that edits have added.
    added: Vec<Vec<String>>,
}

/// `None` if there is no such file.
fn read(path: &Path) -> io::Result<Option<String>> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(found) if !found.is_file() => return Err(io::Error::other("it is not a regular file")),
        Ok(found) if found.len() > MAX_BYTES => return Err(io::Error::other("it is larger than 64 MiB")),
        _ => {}
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path)?.read_to_end(&mut bytes)?;
    String::from_utf8(bytes).map(Some).map_err(|_| io::Error::other("it is not UTF-8"))
}

fn refusal(path: &Path, why: &str) -> Error {
    Error::new(Code::BadPath, format!("{} is left alone: {why}", Text::from(path)))
}

fn lookup<'a>(value: &'a Value, path: &[&str]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, key| value.get(key))
}

impl Document {
    pub fn open(path: PathBuf, format: Format) -> Result<Self> {
        let before = read(&path).map_err(|error| refusal(&path, &error.to_string()))?;
        let value = format.parse(before.as_deref().unwrap_or_default());
        let value = value.map_err(|why| refusal(&path, &format!("it cannot be parsed: {why}")))?;
        let now = RefCell::new(State { text: before.clone(), value, added: Vec::new() });
        Ok(Self(Rc::new(Inner { path, format, before, now })))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn refusal(&self, why: &str) -> Error {
        refusal(self.path(), why)
    }

    /// For an agent that ignores a file with a comment or a trailing comma in it.
    pub fn require_plain_json(&self) -> Result<()> {
        let text = self.before().unwrap_or_default().trim_start_matches(BYTE_ORDER_MARK);
        match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Err(error) if !text.trim().is_empty() => {
                Err(self.refusal(&format!("its agent reads only plain JSON, with no comments: {error}")))
            }
            _ => Ok(()),
        }
    }

    pub fn get(&self, path: &[&str]) -> Option<Value> {
        lookup(&self.0.now.borrow().value, path).cloned()
    }

    pub fn keys(&self, path: &[&str]) -> Vec<String> {
        let now = self.0.now.borrow();
        lookup(&now.value, path).and_then(Value::as_object).into_iter().flat_map(|map| map.keys().cloned()).collect()
    }

    /// Makes the tables above it, if need be.
    pub fn set(&self, path: &[&str], value: Value) -> Result<()> {
        if self.get(path).as_ref() == Some(&value) { Ok(()) } else { self.apply(path, Edit::Set(value)) }
    }

    pub fn remove(&self, path: &[&str]) -> Result<()> {
        if self.get(path).is_none() { Ok(()) } else { self.apply(path, Edit::Remove) }
    }

    /// Replaces a part of a list.
    pub fn splice(&self, path: &[&str], range: Range<usize>, values: Vec<Value>) -> Result<()> {
        if range.is_empty() && values.is_empty() { Ok(()) } else { self.apply(path, Edit::Splice(range, values)) }
    }

    /// The edit is made to the text and to the values, and counts only if the two still agree.
    fn apply(&self, path: &[&str], edit: Edit) -> Result<()> {
        let now = &mut *self.0.now.borrow_mut();
        let name = |depth: usize| Text::from(path[..depth].join(".")).to_string();
        let unsafe_edit = || {
            self.refusal(&format!("changing {} would change other settings; is a key there twice?", name(path.len())))
        };
        let missing = (1..=path.len()).map(|depth| &path[..depth]).filter(|path| lookup(&now.value, path).is_none());
        now.added.extend(missing.map(|path| path.iter().map(|&key| key.to_owned()).collect()));

        let (last, above) = path.split_last().expect("the root is never edited");
        let mut table = now.value.as_object_mut().expect("only a table is parsed");
        for (depth, key) in above.iter().enumerate() {
            let inner = table.entry(*key).or_insert(json!({})).as_object_mut();
            table = inner.ok_or_else(|| self.refusal(&format!("{} is not a table of settings", name(depth + 1))))?;
        }
        match &edit {
            Edit::Set(value) => drop(table.insert((*last).to_owned(), value.clone())),
            Edit::Remove => drop(table.remove(*last)),
            Edit::Splice(range, values) => {
                let list = table.get_mut(*last).and_then(Value::as_array_mut).filter(|list| range.end <= list.len());
                list.ok_or_else(unsafe_edit)?.splice(range.clone(), values.clone());
            }
        }
        let text = self.0.format.edit(now.text.as_deref().unwrap_or_default(), path, &edit).ok_or_else(unsafe_edit)?;
        let value = self.0.format.parse(&text).map_err(|_| unsafe_edit())?;
        // A TOML table that has no heading goes with its last key.
        let emptied = (1..path.len()).rev().map(|depth| &path[..depth]).filter(|path| lookup(&value, path).is_none());
        for path in emptied {
            let (last, above) = path.split_last().expect("it has a key");
            let table = above.iter().try_fold(&mut now.value, |value, key| value.get_mut(key));
            if let Some(table) = table.and_then(Value::as_object_mut) {
                table.retain(|key, value| key != last || *value != json!({}));
            }
        }
        if value != now.value {
            return Err(unsafe_edit());
        }
        now.text = Some(text);
        Ok(())
    }

    pub fn before(&self) -> Option<&str> {
        self.0.before.as_deref()
    }

    /// `None` if there is to be no file.
    pub fn after(&self) -> Option<String> {
        self.0.now.borrow().text.clone()
    }

    pub fn is_changed(&self) -> bool {
        self.0.now.borrow().text != self.0.before
    }

    pub fn diff(&self) -> String {
        let name = |exists: bool| if exists { self.path().to_string_lossy() } else { "/dev/null".into() };
        let after = self.after();
        let lines =
            similar::TextDiff::from_lines(self.before().unwrap_or_default(), after.as_deref().unwrap_or_default());
        lines.unified_diff().header(&name(self.before().is_some()), &name(after.is_some())).to_string()
    }

    /// Everything that can fail before the file is replaced. `None` if it is to be removed.
    pub fn stage(&self) -> Result<Option<Staged>> {
        let staged = self.after().map(|text| Staged::like_original(self.path(), &text)).transpose();
        staged.map_err(|error| self.refusal(&format!("it cannot be written: {error}")))
    }

    pub fn commit(&self, staged: Option<Staged>) -> Result<()> {
        // An agent that is running may write its own settings.
        if read(self.path()).ok().as_ref() != Some(&self.0.before) {
            return Err(self.refusal("something else has just changed it; run this again"));
        }
        let done = staged.map_or_else(|| std::fs::remove_file(self.path()), Staged::commit);
        done.map_err(|error| self.refusal(&format!("it cannot be written: {error}")))
    }
}
