//! The catalogs of a product's Sources, and what their statuses say.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_api::resources::{Condition, Source, SourceStatus};
use countersign_api::{Discovered, Outcome, ProductState};
use countersign_contract::Digest;
use countersign_contract::archive::{Archive, Archived};
use kube::ResourceExt;

use super::Scope;
use super::tracker::Tracker;
use crate::cache::View;

#[derive(Default)]
pub(super) struct Sources(BTreeMap<String, Tracker>);

impl Sources {
    pub(super) fn catalogs(
        &mut self,
        scope: &Scope,
        view: &View,
        state: &ProductState,
    ) -> BTreeMap<String, Discovered> {
        let sources = &view.objects.sources;
        self.0.retain(|name, tracker| {
            sources.get(name).is_some_and(|source| source.uid() == tracker.uid)
        });
        let product = view
            .objects
            .product()
            .map(Arc::as_ref)
            .filter(|product| state.applied(*product, None).is_ok());
        let words = product.map(|product| product.words()).unwrap_or_default();
        let mut catalogs = BTreeMap::new();
        for (name, source) in sources {
            let tracker = self
                .0
                .entry(name.clone())
                .or_insert_with(|| Tracker::inherit(source, &state.archives));
            if !source.spec.suspend && state.applied(source.as_ref(), product).is_ok() {
                tracker.advance(scope, view, source, &words);
            } else {
                tracker.rest();
            }
            let discovered = tracker.discovered(source, &words);
            catalogs.extend(discovered.map(|discovered| (name.clone(), discovered)));
        }
        catalogs
    }

    /// The catalogs that are new, or whose stored copy has been lost or altered.
    pub(super) fn unstored(&self, outcome: &Outcome) -> Vec<Archive> {
        let adopted = self.0.values().flat_map(|tracker| &tracker.adopted);
        let missing =
            adopted.filter(|adopted| outcome.archives.check(&adopted.fingerprint).is_err());
        tokio::task::block_in_place(|| missing.map(|adopted| adopted.catalog.pack()).collect())
    }

    pub(super) fn fingerprints(&self) -> impl Iterator<Item = &Digest> {
        self.0.values().flat_map(|tracker| &tracker.adopted).map(|adopted| &adopted.fingerprint)
    }

    pub(super) fn adopting(&self, source: &Source) -> Option<SourceStatus> {
        self.0.get(&source.name_any())?.adopting(source)
    }

    pub(super) fn status(&self, source: &Source, honoured: &Condition) -> Option<SourceStatus> {
        Some(self.0.get(&source.name_any())?.status(source, honoured))
    }
}
