//! Discovery for a directory. As in a cluster, a failure leaves the last good catalog standing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use countersign_api::resources::{
    Action, Condition, ConfigMapRef, Description, Location, Reason, Source, SourceSpec,
};
use countersign_api::{Discovered, Freshness, ProductState, config_maps};
use countersign_contract::{Catalog, Digest, Words};
use countersign_discovery as discovery;
use countersign_upstream::{Backend, Secret};
use k8s_openapi::api::core::v1::{self as core, ConfigMap};
use kube::ResourceExt;

use super::Directory;
use crate::output::{count, explain};
use crate::workspace::readiness::Readiness;

pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// When to use the network. A description in a ConfigMap is read whenever it has changed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fetch {
    Always,
    IfMissing,
    Never,
}

impl Directory {
    pub(crate) async fn discover(
        &mut self,
        state: &mut ProductState,
        fetch: Fetch,
    ) -> BTreeMap<String, Readiness> {
        let words = state.objects.product().map(|product| product.words()).unwrap_or_default();
        let mut conditions = BTreeMap::new();
        for (name, source) in &state.objects.sources {
            let settings = source.spec.discovery_settings(&words);
            let refreshed = match source.spec.suspend {
                true => Ok(()),
                false => self.refresh(source, &words, fetch).await,
            };
            let discovered =
                self.state_dir.last_discovery(name).map(|(last, catalog)| Discovered {
                    catalog,
                    fingerprint: last.catalog,
                    freshness: match last.settings == settings {
                        true => Freshness::Current,
                        false => Freshness::Superseded,
                    },
                });
            let condition = condition(&source.spec, refreshed, discovered.as_ref());
            conditions.insert(name.clone(), (&condition).into());
            state.catalogs.extend(discovered.map(|discovered| (name.clone(), discovered)));
        }
        self.find_bundles(state, fetch).await;
        conditions
    }

    async fn refresh(&mut self, source: &Source, words: &Words, fetch: Fetch) -> Result<()> {
        let (name, spec) = (source.name_any(), &source.spec);
        let settings = spec.discovery_settings(words);
        let last = self.state_dir.last_discovery(&name).map(|(last, _)| last);
        let last = last.filter(|last| last.settings == settings);
        let options = discovery::Options { prefix: spec.prefix.clone(), words: words.clone() };
        let (input, catalog) = match (spec.description(), fetch) {
            (Description::ConfigMap(reference), _) => {
                let files = self.files(reference)?;
                let hashes: Vec<_> = files.iter().map(|(k, v)| (k, Digest::of_bytes(v))).collect();
                let input = Some(Digest::of(&(env!("CARGO_PKG_VERSION"), hashes)));
                if last.is_some_and(|last| last.input == input) {
                    return Ok(());
                }
                (input, discovery::from_files(&reference.key, &files, &options)?)
            }
            (_, Fetch::IfMissing | Fetch::Never) if last.is_some() => return Ok(()),
            (_, Fetch::Never) => bail!(
                "it has not been fetched with these settings; run `countersign status` and commit \
                 .countersign/, or give its description with --source {name}=FILE"
            ),
            _ => (None, self.fetch(spec, &options).await?),
        };
        self.state_dir.add_discovery(&name, settings, input, catalog);
        Ok(())
    }

    async fn fetch(&self, spec: &SourceSpec, options: &discovery::Options) -> Result<Catalog> {
        let secret = match &spec.discovery_secret_ref {
            Some(reference) => Some(self.secret(&reference.name)?.with_context(|| {
                format!(
                    "its Secret {} is not among the manifests; add it, in a file that Git ignores",
                    reference.name
                )
            })?),
            None => None,
        };
        let backend = Backend::new(&spec.backend, secret.map(Secret::fixed))?;
        Ok(match spec.description() {
            Description::Url(url) => discovery::from_url(url, Some(&backend), options).await?,
            Description::McpBackend => discovery::from_mcp(&backend, options).await?,
            _ => discovery::from_graphql(&backend, options).await?,
        })
    }

    /// The keys of a Secret among the manifests.
    pub(super) fn secret(&self, name: &str) -> Result<Option<Files>> {
        Ok(self.get(name)?.map(|secret: core::Secret| {
            let data = secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0));
            let text = secret.string_data.into_iter().flatten();
            data.chain(text.map(|(key, text)| (key, text.into_bytes()))).collect()
        }))
    }

    fn files(&self, ConfigMapRef { name, .. }: &ConfigMapRef) -> Result<Files> {
        let config_map = self.get::<ConfigMap>(name)?.with_context(|| {
            format!(
                "there is no ConfigMap {name} among the manifests; add it, or correct configMapRef"
            )
        })?;
        Ok(config_maps::files(config_map))
    }

    /// For each Package that has yet to freeze from one.
    async fn find_bundles(&self, state: &mut ProductState, fetch: Fetch) {
        for (name, package) in &state.objects.packages {
            let Some(location) = &package.spec.from else { continue };
            let mut entries = state.objects.records.values().map(|record| &record.spec.entry);
            let is_frozen = entries.any(|e| e.action == Action::Publication && e.subject == *name);
            if location.url.is_none() || !(is_frozen || fetch == Fetch::Never) {
                let bundle = self.bundle(location).await;
                state.bundles.insert(name.clone(), bundle.map(Into::into).map_err(|e| explain(&e)));
            }
        }
    }

    async fn bundle(&self, location: &Location) -> Result<Vec<u8>> {
        let Some(reference @ ConfigMapRef { name, key }) = &location.config_map_ref else {
            let url = location.url.as_deref().unwrap_or_default();
            return Ok(countersign_upstream::fetch(url, None, discovery::MAX_BYTES).await?.into());
        };
        self.files(reference)?
            .remove(key)
            .with_context(|| format!("ConfigMap {name} has no key {key}"))
    }
}

fn condition(
    spec: &SourceSpec,
    refreshed: Result<()>,
    discovered: Option<&Discovered>,
) -> Condition {
    let operations = discovered.map_or(0, |found| found.catalog.operations().len());
    match refreshed.map_err(|error| explain(&error)) {
        Ok(()) if spec.suspend => Reason::Suspended.because("discovery is suspended"),
        Ok(()) => Reason::Discovered.because(count(operations, "operation")),
        Err(cause) if discovered.is_none() => Reason::DiscoveryFailed.because(cause),
        Err(cause) => {
            Reason::DiscoveryFailed.because(format!("{cause}. The last good catalog stands"))
        }
    }
}
