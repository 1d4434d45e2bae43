//! What the targets share.

use std::fmt::Debug;
use std::sync::LazyLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tenure_proto::{JobId, json_line};
use tenure_store::Store;

/// The id in the seeds.
pub static JOB: LazyLock<JobId> = LazyLock::new(|| "c0df9ufe".parse().unwrap());

/// A state directory of this process's own, under `$TMPDIR`.
pub fn store() -> Store {
    let store = Store::at(&tempfile::tempdir().unwrap().keep().join("state")).unwrap();
    for directory in ["live", "logs"] {
        std::fs::create_dir_all(store.path().join(directory)).unwrap();
    }
    store
}

/// What was read must be the same after it has been written and read again: that is how it gets to a keeper.
pub fn assert_survives_json<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    assert_eq!(&serde_json::from_slice::<T>(&json_line(value)).unwrap(), value);
}

pub fn assert_printable(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?} could drive a terminal");
}
