//! Says in a person's words how two contracts differ. The hash decides; this only explains.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Catalog, Snapshot};

/// One difference between an approved contract and the present one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    /// What changed.
    pub message: String,
    /// Whether a call that worked before may now fail or be misread.
    pub breaking: bool,
    /// A short id, the same wherever the same thing changed in the same way.
    pub cause: String,
}

impl Change {
    /// A change whose cause is its message.
    pub fn new(message: impl Into<String>, breaking: bool) -> Self {
        let message = message.into();
        let cause = crate::Digest::of_bytes(message.as_bytes()).short(8).to_owned();
        Self { message, breaking, cause }
    }

    pub fn operation_removed() -> Self {
        Self::new("the operation was removed", true)
    }
}

/// Empty exactly when the contract hashes are equal.
pub fn between(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let differs = old.contract_hash() != new.contract_hash();
    differs.then(|| Change::new("the contract changed", true)).into_iter().collect()
}

/// How two catalogs differ, as `countersign diff -o json` prints it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CatalogDiff {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub reworded: Vec<String>,
    pub changed: Vec<Changed>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Changed {
    pub name: String,
    pub changes: Vec<Change>,
}

impl CatalogDiff {
    pub fn between(_old: &Catalog, _new: &Catalog) -> Self {
        Self::default()
    }
}
