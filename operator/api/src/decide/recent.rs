//! A cache that forgets whatever the last call of `decide` did not use.

use std::collections::HashMap;
use std::hash::Hash;

use kube::ResourceExt;

use crate::names::STAMP_ANNOTATION;

/// One spec and stamp of one object in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Revision(String, i64, Option<String>);

impl Revision {
    pub(super) fn of(object: &impl ResourceExt) -> Option<Self> {
        let stamp = object.annotations().get(STAMP_ANNOTATION).cloned();
        Some(Self(object.uid()?, object.meta().generation?, stamp))
    }
}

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

    pub(super) fn age(&mut self) {
        self.0.retain(|_, (_, used)| std::mem::take(used));
    }
}
