//! A view is what the watches have seen of one namespace. A shelf is one kind's place in it.

use std::sync::Arc;

use countersign_api::archives::chunk_of;
use countersign_api::names::{DIGEST_ANNOTATION, INSTALLATION_ID_ANNOTATION, ROLE_LABEL};
use countersign_api::resources::{
    Applied, Approval, AuditRecord, Block, Capability, Description, Installation, Package, Product,
    Source,
};
use countersign_api::{Named, Objects, tombstone};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::networking::v1::{Ingress, NetworkPolicy};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::Value;

use crate::http_route::HttpRoute;

#[derive(Clone, Default)]
pub(crate) struct View {
    pub objects: Objects,
    pub tombstones: Named<ConfigMap>,
    /// Of every one in the namespace. An archive's bytes are read only when they are needed.
    pub config_maps: Named<PartialObjectMeta<ConfigMap>>,
    /// Of every one in the namespace.
    pub secrets: Named<PartialObjectMeta<Secret>>,
    /// The ConfigMaps that hold customers' restrictions, and the sign-in server's customers.
    pub restrictions: Named<ConfigMap>,
    pub deployments: Named<Deployment>,
    pub services: Named<Service>,
    pub disruption_budgets: Named<PodDisruptionBudget>,
    pub network_policies: Named<NetworkPolicy>,
    pub ingresses: Named<Ingress>,
    pub http_routes: Named<HttpRoute>,
}

impl View {
    /// Whether there is anything here to reconcile.
    pub(crate) fn is_product(&self) -> bool {
        self.objects.applied().next().is_some()
            || !self.tombstones.is_empty()
            || self.config_maps.values().any(|map| chunk_of(map.as_ref()).is_some())
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Self { objects, config_maps, secrets, restrictions, deployments, services, .. } = self;
        config_maps.is_empty()
            && !self.is_product()
            && objects.records.is_empty()
            && objects.unreadable.is_empty()
            && secrets.is_empty()
            && restrictions.is_empty()
            && deployments.is_empty()
            && services.is_empty()
            && self.disruption_budgets.is_empty()
            && self.network_policies.is_empty()
            && self.ingresses.is_empty()
            && self.http_routes.is_empty()
    }

    /// Whether a Source or a Package reads this ConfigMap.
    fn reads(&self, config_map: &str) -> bool {
        let descriptions = self.objects.sources.values().map(|source| source.spec.description());
        let mut bundles = self.objects.packages.values().flat_map(|package| &package.spec.from);
        descriptions
            .into_iter()
            .any(|it| matches!(it, Description::ConfigMap(map) if map.name == config_map))
            || bundles
                .any(|it| it.config_map_ref.as_ref().is_some_and(|map| map.name == config_map))
    }
}

pub(crate) struct Shelf<K> {
    pub get: fn(&View) -> &Named<K>,
    pub get_mut: fn(&mut View) -> &mut Named<K>,
    pub parse: fn(&Value) -> serde_json::Result<K>,
    /// Whether this object coming or changing, or else going, calls for a reconcile.
    pub matters: fn(&View, &K, Change) -> bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Applied,
    Removed,
}

/// A kind with one shelf.
pub(crate) trait Cached:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Sized + 'static
{
    const SHELF: &Shelf<Self>;
}

macro_rules! shelf {
    ($($field:ident).+, $parse:expr) => {
        Shelf {
            get: |view| &view.$($field).+,
            get_mut: |view| &mut view.$($field).+,
            parse: $parse,
            matters: |_, _, _| true,
        }
    };
    ($($field:ident).+) => {
        shelf!($($field).+, |manifest| Deserialize::deserialize(manifest))
    };
}

macro_rules! cached {
    ($($kind:ty => $shelf:expr,)+) => {$(
        impl Cached for $kind {
            const SHELF: &Shelf<Self> = &$shelf;
        }
    )+};
}

cached! {
    Product => shelf!(objects.products, Product::from_stored),
    Source => shelf!(objects.sources, Source::from_stored),
    Capability => shelf!(objects.capabilities, Capability::from_stored),
    Approval => shelf!(objects.approvals, Approval::from_stored),
    Package => shelf!(objects.packages, Package::from_stored),
    Installation => shelf!(objects.installations, Installation::from_stored),
    Block => shelf!(objects.blocks, Block::from_stored),
    // A record goes when a checkpoint covers it, which changes no outcome.
    AuditRecord => Shelf {
        matters: |_, _, change| change == Change::Applied,
        ..shelf!(objects.records, AuditRecord::from_stored)
    },
    Deployment => shelf!(deployments),
    ConfigMap => shelf!(restrictions),
    Service => shelf!(services),
    PodDisruptionBudget => shelf!(disruption_budgets),
    NetworkPolicy => shelf!(network_policies),
    Ingress => shelf!(ingresses),
    HttpRoute => shelf!(http_routes),
}

pub(crate) const TOMBSTONES: &Shelf<ConfigMap> = &shelf!(tombstones);
pub(crate) const RESTRICTIONS: &Shelf<ConfigMap> = ConfigMap::SHELF;
pub(crate) const SECRETS: &Shelf<PartialObjectMeta<Secret>> = &shelf!(secrets, parse_metadata);
pub(crate) const CONFIG_MAPS: &Shelf<PartialObjectMeta<ConfigMap>> = &Shelf {
    matters: |view, map, _| map.labels().contains_key(ROLE_LABEL) || view.reads(&map.name_any()),
    ..shelf!(config_maps, parse_metadata)
};

/// The label selector for the [`TOMBSTONES`] shelf.
pub(crate) fn tombstone_selector() -> String {
    format!("{ROLE_LABEL}={}", tombstone::ROLE)
}

fn parse_metadata<K>(manifest: &Value) -> serde_json::Result<PartialObjectMeta<K>> {
    ObjectMeta::deserialize(&manifest["metadata"]).map(metadata_only)
}

/// `kubectl apply` copies a Secret's data into an annotation, so only our own are kept.
pub(crate) fn metadata_only<K>(mut metadata: ObjectMeta) -> PartialObjectMeta<K> {
    let is_ours = |key: &str| [INSTALLATION_ID_ANNOTATION, DIGEST_ANNOTATION].contains(&key);
    metadata.annotations.get_or_insert_default().retain(|key, _| is_ours(key));
    metadata.managed_fields = None;
    PartialObjectMeta { types: None, metadata, _phantom: Default::default() }
}

pub(crate) fn by_name<K: Resource>(objects: impl IntoIterator<Item = K>) -> Named<K> {
    objects.into_iter().map(|object| (object.name_any(), Arc::new(object))).collect()
}
