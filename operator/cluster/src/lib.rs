//! Reads a product from a cluster, with the rights of whoever holds the client.

mod write;

use std::sync::Arc;

use countersign_contract::{Catalog, Digest};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use kube::core::{ListMeta, Request};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use countersign_api::archives::Archives;
use countersign_api::names::{FIELD_MANAGER, ROLE_LABEL};
use countersign_api::resources::{AuditRecord, READY, Reason, Source};
use countersign_api::{Authority, Discovered, Freshness, Named, Objects, ProductState};

pub use write::{batches, write_edit};

const PAGE_SIZE: u32 = 1000;

/// Its items are parsed one by one.
#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<Box<RawValue>>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the product in namespace {namespace}: {source}")]
    List { namespace: String, source: Box<kube::Error> },
    #[error(
        "namespace {0} has no Product; choose another with -n, or create one with countersign init"
    )]
    FindProduct(String),
    #[error("the operator has not seen the Product in namespace {0} yet; check that it is running")]
    FindOperator(String),
}

/// The product as the operator last saw its sources. [`countersign_api::decide`] then gives the same answers
/// as the operator does, or is about to.
pub async fn load(client: &Client, namespace: &str) -> Result<ProductState, Error> {
    let (objects, config_maps) =
        futures::try_join!(objects(client, namespace), config_maps(client, namespace)).map_err(
            |source| Error::List { namespace: namespace.to_owned(), source: source.into() },
        )?;
    let archives = Archives::from_chunks(config_maps.values().map(Arc::as_ref));
    assemble(namespace, objects, archives, |archives, fingerprint| {
        archives.read(fingerprint).ok().map(Arc::new)
    })
}

/// As [`load`], for a caller that keeps its own objects and parsed catalogs.
pub fn assemble(
    namespace: &str,
    objects: Objects,
    archives: Archives,
    mut catalog: impl FnMut(&Archives, &Digest) -> Option<Arc<Catalog>>,
) -> Result<ProductState, Error> {
    let product =
        objects.product().ok_or_else(|| Error::FindProduct(namespace.to_owned()))?.clone();
    let key = product.status.as_ref().and_then(|status| status.operator_key.clone());
    let key = key.ok_or_else(|| Error::FindOperator(namespace.to_owned()))?;

    let mut state = ProductState::new(namespace, Authority::Operator { key }, objects);
    state.archives = archives;
    let mut discovered = |source: &Source| {
        let status = source.status.as_ref()?;
        let fingerprint = status.latest_fingerprint()?.clone();
        let catalog = catalog(&state.archives, &fingerprint)?;
        let settings = source.spec.discovery_settings(&product.words());
        let freshness = if status.discovered_with != Some(settings) {
            Freshness::Superseded
        } else if status.observed.condition(READY)?.reason == Reason::Settling.to_string() {
            Freshness::Changing
        } else {
            Freshness::Current
        };
        Some(Discovered { catalog, fingerprint, freshness })
    };
    let sources = state.objects.sources.iter();
    state.catalogs =
        sources.filter_map(|(name, source)| Some((name.clone(), discovered(source)?))).collect();
    Ok(state)
}

/// Every Countersign object in a namespace, read past any cache.
pub async fn objects(client: &Client, namespace: &str) -> kube::Result<Objects> {
    let (products, sources, capabilities, approvals, packages, installations, blocks, records) = futures::try_join!(
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
        list(client, namespace, None),
    )?;
    Ok(Objects {
        products,
        sources,
        capabilities,
        approvals,
        packages,
        installations,
        blocks,
        records,
    })
}

/// The operator's archives and notes.
pub async fn config_maps(client: &Client, namespace: &str) -> kube::Result<Named<ConfigMap>> {
    list(client, namespace, Some(ROLE_LABEL)).await
}

/// Leaves out an object that does not parse, as the operator's watches do: one that came in past
/// the webhook must not hold up the others.
pub async fn list<K>(
    client: &Client,
    namespace: &str,
    labels: Option<&str>,
) -> kube::Result<Named<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
{
    let collection = Request::new(K::url_path(&(), Some(namespace)));
    let mut parameters =
        ListParams { label_selector: labels.map(str::to_owned), ..ListParams::default() }
            .limit(PAGE_SIZE);
    let mut objects = Named::new();
    loop {
        let request = collection.list(&parameters).map_err(kube::Error::BuildRequest)?;
        let page: Page = client.request(request).await?;
        let parsed =
            page.items.iter().filter_map(|item| serde_json::from_str::<K>(item.get()).ok());
        objects.extend(parsed.map(|object| (object.name_any(), Arc::new(object))));
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => parameters = parameters.continue_token(&token),
            None => return Ok(objects),
        }
    }
}

/// Stores a sealed record. Returns the stored one, and whether it is new: where two write the same
/// decision, the first stands.
pub async fn write_record(
    client: &Client,
    namespace: &str,
    record: &AuditRecord,
) -> kube::Result<(AuditRecord, bool)> {
    let api = Api::<AuditRecord>::namespaced(client.clone(), namespace);
    let parameters =
        PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    match api.create(&parameters, record).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            Ok((api.get(&record.name_any()).await?, false))
        }
        created => Ok((created?, true)),
    }
}
