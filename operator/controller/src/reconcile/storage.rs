//! The ConfigMaps that hold catalogs and packages.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use countersign_api::Outcome;
use countersign_api::archives::{Archives, chunk_of, chunks};
use countersign_api::resources::Action;
use countersign_contract::archive::Archive;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::PostParams;
use tokio::time::Instant;

use super::sources::Sources;
use super::{Error, Scope, during};
use crate::cache::View;
use crate::kinds::{self, Child};

/// Covers a restore that brings the bytes before the objects that name them.
const GARBAGE_GRACE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Storage {
    /// The versions of the chunks that `archives` was joined from.
    versions: Vec<Option<String>>,
    archives: Archives,
    unreferenced_since: HashMap<String, Instant>,
}

impl Storage {
    /// Any change to any chunk has everything checked again.
    pub(super) fn archives(&mut self, view: &View) -> Archives {
        let stored = || view.stored.values().map(Arc::as_ref).filter(|map| chunk_of(map).is_some());
        let versions: Vec<_> = stored().map(ConfigMap::resource_version).collect();
        if versions != self.versions {
            (self.versions, self.archives) = (versions, Archives::from_chunks(stored()));
        }
        self.archives.clone()
    }

    pub(super) async fn collect_garbage(
        &mut self,
        scope: &Scope,
        view: &View,
        outcome: &Outcome,
        sources: &Sources,
    ) -> Result<(), Error> {
        // What records that cannot be read refer to is unknown.
        if outcome.product.is_err() || outcome.ledger.untrusted() > 0 {
            self.unreferenced_since.clear();
            return Ok(());
        }
        let in_use = view.objects.installations.values().flat_map(|customer| customer.packages());
        let packages: HashSet<_> =
            view.objects.packages.keys().map(String::as_str).chain(in_use).collect();
        let entries = packages.into_iter().flat_map(|package| outcome.ledger.about(package));
        let published = entries.filter(|entry| entry.action == Action::Publication);
        let frozen = outcome
            .packages
            .values()
            .flat_map(|package| &package.frozen)
            .map(|f| &f.record.spec.entry);
        let digests = published
            .chain(frozen)
            .flat_map(|entry| entry.details.digest.iter().chain(&entry.details.provenance));
        let referenced: HashSet<_> = digests.chain(sources.fingerprints()).collect();

        let garbage = view
            .stored
            .iter()
            .filter(|(_, map)| chunk_of(map).is_some_and(|d| !referenced.contains(&d)));
        let since =
            |name: &String| self.unreferenced_since.get(name).copied().unwrap_or_else(Instant::now);
        self.unreferenced_since = garbage.map(|(name, _)| (name.clone(), since(name))).collect();
        let config_maps = Child::ConfigMap.api(&scope.context.client, &scope.namespace);
        for (name, since) in &self.unreferenced_since {
            if scope.is_due(*since + GARBAGE_GRACE) {
                kinds::delete(&config_maps, name)
                    .await
                    .map_err(during("delete an unused archive"))?;
            }
        }
        Ok(())
    }
}

/// Whatever else has a chunk's name is replaced: the name is a hash, and the bytes are right.
pub(super) async fn store(scope: &Scope, view: &View, archive: &Archive) -> kube::Result<()> {
    let config_maps = scope.api::<ConfigMap>();
    for chunk in chunks(archive) {
        let name = chunk.name_any();
        let is_right = |stored: &ConfigMap| {
            stored.binary_data == chunk.binary_data && chunk_of(stored) == chunk_of(&chunk)
        };
        if view.stored.get(&name).is_some_and(|stored| is_right(stored)) {
            continue;
        }
        let stored = match config_maps.get_opt(&name).await? {
            Some(stored) if is_right(&stored) => stored,
            wrong => {
                if wrong.is_some() {
                    kinds::delete(
                        &Child::ConfigMap.api(&scope.context.client, &scope.namespace),
                        &name,
                    )
                    .await?;
                }
                config_maps.create(&PostParams::default(), &chunk).await?
            }
        };
        scope.context.cache.put(stored);
    }
    Ok(())
}
