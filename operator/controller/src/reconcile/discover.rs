//! One attempt to read a Source's description: fetches what it names from the cluster, and asks
//! discovery.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_api::config_maps;
use countersign_api::resources::{Description, Source, some_of};
use countersign_contract::archive::Archive;
use countersign_contract::changes::CatalogDiff;
use countersign_contract::{Catalog, Digest, Words};
use countersign_discovery::{self as discovery, Previous, Request};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, ResourceExt};
use tokio::task::block_in_place;

use crate::requests::explain;

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("cannot read from the API server: {}", explain(.0))]
    Read(Box<kube::Error>),
    #[error(transparent)]
    Discover(Box<discovery::Error>),
}

pub(super) struct Reading {
    pub catalog: Arc<Catalog>,
    pub fingerprint: Digest,
    pub description: Archive,
    /// The hash of its contracts, if they are not those of the previous catalog.
    pub new_contracts: Option<Digest>,
    /// How it differs from the previous catalog, in a line.
    pub change: Option<String>,
}

/// `previous` is the adopted catalog, and its fingerprint.
pub(super) async fn discover(
    client: Client,
    source: Arc<Source>,
    words: Words,
    previous: Option<(Previous, Digest)>,
) -> Result<Reading, Error> {
    let (namespace, spec) = (&source.namespace().unwrap_or_default(), source.spec.clone());
    let files = match spec.description() {
        Description::ConfigMap(reference) => files(&client, namespace, &reference.name).await?,
        Description::Url(_) | Description::McpBackend | Description::GraphqlBackend => None,
    };
    let secret = match &spec.discovery_secret_ref {
        Some(reference) => {
            Api::<Secret>::namespaced(client, namespace).get_opt(&reference.name).await?
        }
        None => None,
    };
    let secret =
        secret.map(|it| it.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect());
    let before =
        previous.as_ref().map(|(it, fingerprint)| (it.catalog.clone(), fingerprint.clone()));
    let request = Request { spec, words, files, secret, previous: previous.map(|(it, _)| it) };
    let found =
        discovery::discover(request).await.map_err(|error| Error::Discover(error.into()))?;
    let changed = before.filter(|(_, fingerprint)| *fingerprint != found.fingerprint);
    // Both take seconds on the largest catalogs, which a reconcile must not wait for.
    let (new_contracts, change) = block_in_place(|| {
        let Some((before, _)) = changed else { return (None, None) };
        let [was, now] = [&*before, &found.catalog].map(Catalog::contract_fingerprint);
        ((now != was).then_some(now), Some(summary(&CatalogDiff::between(&before, &found.catalog))))
    });
    let (catalog, fingerprint) = (found.catalog.into(), found.fingerprint);
    Ok(Reading { catalog, fingerprint, description: found.description, new_contracts, change })
}

fn summary(diff: &CatalogDiff) -> String {
    let changed: Vec<_> = diff.changed.iter().map(|changed| changed.name.clone()).collect();
    let lists = [
        ("added", &diff.added),
        ("removed", &diff.removed),
        ("changed", &changed),
        ("reworded", &diff.reworded),
    ];
    let parts = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let parts: Vec<_> =
        parts.map(|(what, names)| format!("{} {what} ({})", names.len(), some_of(names))).collect();
    if parts.is_empty() { "no operation changed".to_owned() } else { parts.join("; ") }
}

pub(super) async fn files(
    client: &Client,
    namespace: &str,
    config_map: &str,
) -> Result<Option<Files>, Error> {
    let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(config_map).await?;
    Ok(found.map(config_maps::files))
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Read(error.into())
    }
}
