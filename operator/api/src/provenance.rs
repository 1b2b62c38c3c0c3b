//! Where each tool of a package came from, and who let it in. It is frozen beside the package and
//! stays outside its digest.

use countersign_contract::archive::{Archived, Format};
use countersign_contract::{Catalog, Curation, Digest, Risk};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::resources::Actor;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub format: Format<1>,
    pub tools: Vec<ToolProvenance>,
}

impl Archived for Provenance {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolProvenance {
    pub tool: String,
    pub capability: String,
    pub source: String,
    pub operation: String,
    pub operation_key: String,
    pub curation: Curation,
    pub risk: Risk,
    pub needs_store: bool,
    pub fingerprint: Digest,
    pub contract_hash: Digest,
    pub selected: Attribution,
    pub approved: Vec<Attribution>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub actor: Actor,
    pub time: Timestamp,
}

impl ToolProvenance {
    /// Whether its source has changed or lost the operation since the package froze.
    pub fn is_outdated(&self, catalog: &Catalog) -> bool {
        let Some(operation) = catalog.by_key(&self.operation_key) else { return true };
        match catalog.snapshot(&self.source, &self.operation, operation, &self.curation) {
            Ok(now) => {
                now.fingerprint() != self.fingerprint && now.contract_hash() != self.contract_hash
            }
            Err(_) => true,
        }
    }
}
