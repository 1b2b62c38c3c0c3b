use serde::{Deserialize, Serialize};

use crate::archive::{Archived, Format};
use crate::{Digest, Operation, RiskCounts};

/// Every operation of one source, sorted by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    format: Format<1>,
    operations: Vec<Operation>,
}

impl Archived for Catalog {}

impl Catalog {
    pub fn new(mut operations: Vec<Operation>) -> Self {
        operations.sort_by(|a, b| a.name.cmp(&b.name));
        Self { format: Format, operations }
    }

    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub fn by_name(&self, name: &str) -> Option<&Operation> {
        let found = self.operations.binary_search_by(|operation| operation.name.as_str().cmp(name));
        found.ok().map(|index| &self.operations[index])
    }

    pub fn by_key(&self, key: &str) -> Option<&Operation> {
        self.operations.iter().find(|operation| operation.key == key)
    }

    /// The discovery fingerprint, which is also the catalog's address in storage.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self)
    }

    /// Of the operations that can be selected.
    pub fn risks(&self) -> RiskCounts {
        let usable = self.operations.iter().filter(|operation| operation.binding.is_ok());
        usable.map(|operation| operation.risk).collect()
    }
}
