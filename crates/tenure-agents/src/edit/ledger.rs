//! Remembers what `--undo` cannot work out from a settings file: its exact bytes before `setup`, and which files,
//! tables and directories `setup` created. If this is lost, `--undo` still removes every setting that `setup` added.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use similar::{DiffTag, TextDiff};
use tenure_proto::{Code, Context, Result, Text};

use super::{Document, Staged, read, refusal};

const FORMAT: u32 = 1;
/// `setup` replaces only a few words. More means that the comparison gave up, and took in text that it never touched.
const MOST_REPLACED_BYTES: usize = 1024;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    /// Each agent that is set up, with its project if it has one. While there is any, the copy of tenure is needed.
    pub setups: BTreeSet<(String, Option<PathBuf>)>,
    files: BTreeMap<PathBuf, Entry>,
    /// Those that were made.
    directories: BTreeSet<PathBuf>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    was_made: bool,
    added_keys: BTreeSet<Vec<String>>,
    /// Of the file as it was last written.
    sha256: String,
    /// The way back from that: ranges of [`words`], and what was there. A copy of even one line could hold a secret.
    hunks: Vec<(usize, usize, String)>,
}

fn digest(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Each ends with one character of punctuation or space.
fn words(text: &str) -> Vec<&str> {
    text.split_inclusive(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric()).collect()
}

impl Entry {
    /// The file before `setup` first edited it, unless somebody else has edited it since.
    fn original(&self, text: &str) -> Option<String> {
        (digest(text) == self.sha256).then_some(())?;
        let mut words = words(text);
        for (start, end, old) in self.hunks.iter().rev() {
            words.get(*start..*end)?;
            words.splice(*start..*end, [old.as_str()]);
        }
        Some(words.concat())
    }
}

impl Ledger {
    /// `None` if there is none.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = read(path).map_err(|error| refusal(path, &error.to_string()))? else { return Ok(None) };
        match serde_json::from_str::<Self>(&text) {
            Ok(ledger) if ledger.format == FORMAT => Ok(Some(ledger)),
            _ => Err(refusal(
                path,
                "it is damaged, or from a newer tenure; --undo works without it, so you may delete it",
            )),
        }
    }

    pub fn write(&mut self, path: &Path) -> Result<()> {
        self.format = FORMAT;
        let write = || Staged::with_mode(path, &mut &serde_json::to_vec_pretty(self)?[..], 0o600)?.commit();
        write().context(Code::BadPath, || format!("cannot write {}", Text::from(path)))
    }

    pub fn forget(&mut self, document: &Document) {
        self.files.remove(document.path());
    }

    pub fn record(&mut self, document: &Document) {
        let Some(after) = document.after() else { return self.forget(document) };
        let entry = self.files.entry(document.path().to_owned()).or_default();
        let before = document.before().unwrap_or_default();
        let original = entry.original(before).unwrap_or_else(|| before.to_owned());
        if original == after {
            return self.forget(document);
        }
        let (new, old) = (words(&after), words(&original));
        let steps = TextDiff::from_slices(&new, &old).ops().iter().map(|step| step.as_tag_tuple()).collect::<Vec<_>>();
        let changes = steps.into_iter().filter(|(tag, ..)| *tag != DiffTag::Equal);
        entry.hunks = changes.map(|(_, range, was)| (range.start, range.end, old[was].concat())).collect();
        entry.sha256 = digest(&after);
        if entry.hunks.iter().map(|(_, _, old)| old.len()).sum::<usize>() > MOST_REPLACED_BYTES {
            entry.hunks.clear();
            entry.sha256.clear();
        }
        entry.was_made |= document.before().is_none();
        entry.added_keys.extend(document.0.now.borrow().added.iter().cloned());
    }

    /// Whether a setting is known to be the user's own, since `setup` edited its file and did not add it.
    pub fn was_there(&self, document: &Document, path: &[&str]) -> bool {
        self.files.get(document.path()).is_some_and(|entry| !entry.added_keys.iter().any(|keys| keys == path))
    }

    /// The text of each file that `setup` has edited, as it will be once `planned` are written.
    pub fn texts(&self, planned: &[Document]) -> BTreeMap<PathBuf, String> {
        let stored = self.files.keys().map(|path| (path.clone(), read(path).ok().flatten().unwrap_or_default()));
        let planned = planned.iter().map(|file| (file.path().to_owned(), file.after().unwrap_or_default()));
        stored.chain(planned).collect()
    }

    /// After the settings have been taken out of a document, takes out what was made to hold them.
    pub fn tidy(&mut self, document: &Document) -> Result<()> {
        let Some(entry) = self.files.get_mut(document.path()) else { return Ok(()) };
        for keys in entry.added_keys.iter().rev() {
            let path: Vec<&str> = keys.iter().map(String::as_str).collect();
            if document.get(&path).is_some_and(|value| value == json!({}) || value == json!([])) {
                document.remove(&path)?;
            }
        }
        entry.added_keys.retain(|keys| document.get(&keys.iter().map(String::as_str).collect::<Vec<_>>()).is_some());
        let now = &mut *document.0.now.borrow_mut();
        // Only if it means the same: the file may have another setup's settings too.
        let means_the_same = |text: &String| document.0.format.parse(text).is_ok_and(|value| value == now.value);
        if let Some(original) = document.before().and_then(|text| entry.original(text)).filter(means_the_same) {
            now.text = Some(original);
        }
        now.text.take_if(|text| entry.was_made && text.chars().all(|c| c.is_whitespace() || "{}".contains(c)));
        Ok(())
    }

    /// Makes the directory that a file is to be in.
    pub fn make_room_for(&mut self, file: &Path) -> Result<()> {
        let missing: Vec<&Path> = file.ancestors().skip(1).take_while(|directory| !directory.exists()).collect();
        for directory in missing.into_iter().rev() {
            fs::create_dir(directory).context(Code::BadPath, || format!("cannot make {}", Text::from(directory)))?;
            self.directories.insert(directory.to_owned());
        }
        Ok(())
    }

    /// Removes the directories that were made, and are empty now.
    pub fn remove_directories(&mut self) {
        let removed: Vec<PathBuf> =
            self.directories.iter().rev().filter(|path| fs::remove_dir(path).is_ok()).cloned().collect();
        self.directories.retain(|path| !removed.contains(path));
    }
}
