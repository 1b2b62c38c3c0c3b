use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::archive::{Archived, Format};
use crate::graph::Graph;
use crate::{Digest, Operation, RiskCounts};

/// Every operation of one source, sorted by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    format: Format<1>,
    operations: Vec<Operation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    graph: Option<Graph>,
    #[serde(skip)]
    key_order: KeyOrder,
}

/// Positions in `operations`, sorted by key. It follows from them, so it never makes a difference.
#[derive(Clone, Debug, Default)]
struct KeyOrder(OnceLock<Vec<usize>>);

impl PartialEq for KeyOrder {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Archived for Catalog {}

impl Catalog {
    pub fn new(mut operations: Vec<Operation>) -> Self {
        operations.sort_by(|a, b| a.name.cmp(&b.name));
        Self { format: Format, operations, graph: None, key_order: KeyOrder::default() }
    }

    /// For a GraphQL source: the types that `response.fields` selects from.
    pub fn with_graph(self, graph: Graph) -> Self {
        Self { graph: Some(graph), ..self }
    }

    pub(crate) fn graph(&self) -> Option<&Graph> {
        self.graph.as_ref()
    }

    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub fn by_name(&self, name: &str) -> Option<&Operation> {
        let found = self.operations.binary_search_by(|operation| operation.name.as_str().cmp(name));
        found.ok().map(|index| &self.operations[index])
    }

    pub fn by_key(&self, key: &str) -> Option<&Operation> {
        let key_at = |position: &usize| self.operations[*position].key.as_str();
        let order = self.key_order.0.get_or_init(|| {
            let mut positions: Vec<_> = (0..self.operations.len()).collect();
            positions.sort_by_key(key_at);
            positions
        });
        let found = order.binary_search_by_key(&key, key_at).ok()?;
        Some(&self.operations[order[found]])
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
