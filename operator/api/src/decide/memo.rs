use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use countersign_contract::Digest;
use countersign_contract::changes::Change;
use kube::ResourceExt;

use super::{Current, Needs};
use crate::decision::Decision;
use crate::names::STAMP_ANNOTATION;
use crate::provenance::Provenance;
use crate::resources::Condition;

/// The selection, the catalog, and the key of the operation that is followed.
type SnapshotKey = (Digest, Digest, Option<String>);
type Contents = (Arc<Needs>, Arc<Provenance>);
type Judgement<T> = Result<T, Condition>;

/// Results of the costly steps of earlier passes: checking seals, hashing snapshots, comparing
/// contracts. With or without it, the outcome is the same.
#[derive(Debug, Default)]
pub struct Memo {
    product: Option<Revision>,
    pub(super) decisions: Recent<Revision, Judgement<Arc<Decision>>>,
    pub(super) sealed_records: Recent<Revision, bool>,
    pub(super) snapshots: Recent<SnapshotKey, Judgement<Arc<Current>>>,
    /// By the approved and the present fingerprint.
    pub(super) changes: Recent<(Digest, Digest), Arc<[Change]>>,
    /// By the hash of what goes in.
    pub(super) package_digests: Recent<Digest, Judgement<Digest>>,
    pub(super) provenance: Recent<Digest, Judgement<Contents>>,
    /// By the hash of the package's provenance and its sources' catalogs.
    pub(super) outdated: Recent<Digest, Arc<[String]>>,
}

impl Memo {
    /// Forgets what the last pass did not use, and everything if the keys or policy may differ.
    pub(super) fn begin_pass(&mut self, product: Option<Revision>) {
        if product != self.product || product.is_none() {
            *self = Self { product, ..Self::default() };
        }
        self.decisions.age();
        self.sealed_records.age();
        self.snapshots.age();
        self.changes.age();
        self.package_digests.age();
        self.provenance.age();
        self.outdated.age();
    }
}

/// One spec and stamp of one object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Revision(String, i64, Option<String>);

impl Revision {
    pub(super) fn of(object: &impl ResourceExt) -> Option<Self> {
        let stamp = object.annotations().get(STAMP_ANNOTATION).cloned();
        Some(Self(object.uid()?, object.meta().generation?, stamp))
    }
}

/// A cache of what this pass or the one before it used.
#[derive(Debug)]
pub(super) struct Recent<K, V>(HashMap<K, (V, bool)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    pub(super) fn get_or(&mut self, key: impl Into<Option<K>>, compute: impl FnOnce() -> V) -> V {
        let Some(key) = key.into() else { return compute() };
        let (value, used) = self.0.entry(key).or_insert_with(|| (compute(), true));
        *used = true;
        value.clone()
    }

    fn age(&mut self) {
        self.0.retain(|_, (_, used)| std::mem::take(used));
    }
}
