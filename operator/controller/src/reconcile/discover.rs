//! One attempt to read a Source's description.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use countersign_api::config_maps;
use countersign_api::resources::{ConfigMapRef, Description, Source};
use countersign_contract::{Catalog, Digest, Words};
use countersign_discovery as discovery;
use countersign_upstream::{self as upstream, Backend};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, ResourceExt};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::operator::Context;

const CONCURRENT_DISCOVERIES: usize = 3;
const TURN: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("there is no {0}; create it, or correct the reference")]
    Find(String),
    #[error("cannot read from the API server: {}", super::explain(.0))]
    Read(Box<kube::Error>),
    #[error("spec.backend cannot be used: {}", .0.detail())]
    Connect(upstream::Error),
    #[error(transparent)]
    Discover(Box<discovery::Error>),
}

/// A large description takes hundreds of MiB while it is read, and a new leader reads them all.
pub(crate) struct Turns(Semaphore);

impl Default for Turns {
    fn default() -> Self {
        Self(Semaphore::new(CONCURRENT_DISCOVERIES))
    }
}

impl Turns {
    /// Work that outlasts its turn is waiting for a slow host, and goes on without one.
    async fn take<T>(&self, work: impl Future<Output = T>) -> T {
        let turn = self.0.acquire().await;
        let mut work = pin!(work);
        if let Ok(result) = tokio::time::timeout(TURN, &mut work).await {
            return result;
        }
        drop(turn);
        work.await
    }
}

pub(super) async fn discover(
    context: Arc<Context>,
    source: Arc<Source>,
    words: Words,
) -> Result<(Catalog, Digest), Error> {
    context.discoveries.take(read(&context.client, &source, words)).await
}

async fn read(client: &Client, source: &Source, words: Words) -> Result<(Catalog, Digest), Error> {
    let namespace = &source.namespace().unwrap_or_default();
    let options = discovery::Options { prefix: source.spec.prefix.clone(), words };
    let backend = || backend(client, namespace, source);
    let catalog = match source.spec.description() {
        Description::ConfigMap(reference) => {
            let files = files(client, namespace, reference).await?;
            block_in_place(|| discovery::from_files(&reference.key, &files, &options))
        }
        Description::Url(url) => discovery::from_url(url, Some(&backend().await?), &options).await,
        Description::McpBackend => discovery::from_mcp(&backend().await?, &options).await,
        Description::GraphqlBackend => discovery::from_graphql(&backend().await?, &options).await,
    };
    let catalog = catalog.map_err(|error| Error::Discover(error.into()))?;
    let fingerprint = block_in_place(|| catalog.fingerprint());
    Ok((catalog, fingerprint))
}

/// Every key of a ConfigMap that has the one referred to.
pub(super) async fn files(
    client: &Client,
    namespace: &str,
    reference: &ConfigMapRef,
) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let ConfigMapRef { name, key } = reference;
    let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(name).await?;
    let files = config_maps::files(found.ok_or_else(|| Error::Find(format!("ConfigMap {name}")))?);
    if files.contains_key(key) {
        Ok(files)
    } else {
        Err(Error::Find(format!("key {key} in ConfigMap {name}")))
    }
}

/// With no discovery credential it asks as nobody, whatever customers must send.
async fn backend(client: &Client, namespace: &str, source: &Source) -> Result<Backend, Error> {
    let mut spec = source.spec.backend.clone();
    spec.identity = None;
    let secret = match &source.spec.discovery_secret_ref {
        Some(reference) => {
            let found = Api::<Secret>::namespaced(client.clone(), namespace)
                .get_opt(&reference.name)
                .await?;
            let data = found.ok_or_else(|| Error::Find(format!("Secret {}", reference.name)))?.data;
            Some(upstream::Secret::fixed(
                data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect(),
            ))
        }
        None => {
            spec.auth = None;
            spec.tls.iter_mut().for_each(|tls| tls.client_certificate = false);
            None
        }
    };
    Backend::new(&spec, secret).map_err(Error::Connect)
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Read(error.into())
    }
}
