//! Discovery for a Source, the same in a cluster and in a directory.

use std::sync::Arc;

use countersign_api::resources::{ConfigMapRef, Description, SourceSpec};
use countersign_contract::archive::Archive;
use countersign_contract::{Catalog, Digest, READER, Words};
use countersign_upstream::{Backend, Secret};

use crate::fetched::{Reading, read_again};
use crate::files::open_config_map;
use crate::turns::in_turn;
use crate::{Error, Files, Options, network};

/// A Source, and what its host has looked up for it.
#[derive(Default)]
pub struct Request {
    pub spec: SourceSpec,
    /// The Product's.
    pub words: Words,
    /// The keys of the ConfigMap that holds the description, if the spec names one and it exists.
    pub files: Option<Files>,
    /// The keys of the discovery Secret, if the spec names one and it exists.
    pub secret: Option<Files>,
    pub previous: Option<Previous>,
}

/// The Source's last good discovery, whatever its settings were.
pub struct Previous {
    pub catalog: Arc<Catalog>,
    /// Needed only when the catalog's reader is not [`READER`]. 0.1.0 stored none.
    pub description: Option<Archive>,
}

#[derive(Debug)]
pub struct Discovery {
    pub catalog: Catalog,
    pub fingerprint: Digest,
    /// All the files that were read. A host stores it beside the catalog, so that a later release
    /// can tell a changed description from its own better reading.
    pub description: Archive,
}

/// Fetches and reads a Source's description. It never blocks the thread that awaits it.
pub async fn discover(request: Request) -> Result<Discovery, Error> {
    let Request { spec, words, files, secret, previous } = request;
    let options = Options { prefix: spec.prefix.clone(), words };
    // The Source is where a bad header can be mended, so it says so even if nothing is fetched.
    if !spec.backend.headers.is_empty() {
        Backend::new(&spec.backend, None).map_err(Error::Connect)?;
    }
    let backend = || backend(&spec, secret);
    let Reading { catalog, description } = match spec.description() {
        Description::ConfigMap(ConfigMapRef { name, key }) => {
            let files = files.ok_or_else(|| Error::Find(format!("ConfigMap {name}")))?;
            if !files.contains_key(key) {
                return Err(Error::Find(format!("key {key} in ConfigMap {name}")));
            }
            let key = key.clone();
            in_turn(move || open_config_map(&key, &files)?.read(&options)).await?
        }
        Description::Url(url) => network::read_url(url, Some(&backend()?), options).await?,
        Description::McpBackend => network::read_mcp(&backend()?, options).await?,
        Description::GraphqlBackend => network::read_graphql(&backend()?, options).await?,
    };
    in_turn(move || {
        let catalog = match previous {
            Some(previous) => previous.followed_by(catalog),
            None => catalog,
        };
        Ok(Discovery { fingerprint: catalog.fingerprint(), catalog, description })
    })
    .await
}

impl Previous {
    /// A description that is lost, or that this reader refuses, forgives nothing.
    fn followed_by(self, catalog: Catalog) -> Catalog {
        let description = self.description.filter(|_| self.catalog.reader() != READER);
        catalog.following(&self.catalog, description.and_then(|stored| read_again(&stored)))
    }
}

/// Discovery acts for no person. With no Secret it asks as nobody, whatever customers must send.
fn backend(spec: &SourceSpec, secret: Option<Files>) -> Result<Backend, Error> {
    let mut backend = spec.backend.clone();
    backend.identity = None;
    let secret = match &spec.discovery_secret_ref {
        Some(reference) => {
            Some(secret.ok_or_else(|| Error::Find(format!("Secret {}", reference.name)))?)
        }
        None => {
            backend.auth = None;
            backend.headers.retain(|_, header| header.secret_key.is_none());
            backend.tls.iter_mut().for_each(|tls| tls.client_certificate = false);
            None
        }
    };
    Backend::new(&backend, secret.map(Secret::fixed)).map_err(Error::Connect)
}
