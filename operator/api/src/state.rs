//! Everything that is known about one product.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::{Catalog, Digest};
use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::archives::Archives;
use crate::departure::Departure;
use crate::resources::{
    Approval, AuditRecord, Block, Capability, Installation, Kind, Package, Product, Source,
};

/// Objects of one kind, by name.
pub type Named<K> = BTreeMap<String, Arc<K>>;

#[derive(Clone, Debug)]
pub struct ProductState {
    pub namespace: String,
    pub authority: Authority,
    pub now: Timestamp,
    pub objects: Objects,
    /// By Source. One that has never been discovered is absent.
    pub catalogs: BTreeMap<String, Discovered>,
    pub archives: Archives,
    /// By Package: the file that its `from` names, or why it could not be had.
    pub bundles: BTreeMap<String, Result<Arc<[u8]>, String>>,
    /// Specs that are known to have been replaced, and objects known to be gone.
    pub departures: Vec<Departure>,
}

impl ProductState {
    pub fn new(namespace: &str, authority: Authority, objects: Objects) -> Self {
        Self {
            namespace: namespace.to_owned(),
            authority,
            now: Timestamp::now(),
            objects,
            catalogs: BTreeMap::new(),
            archives: Archives::default(),
            bundles: BTreeMap::new(),
            departures: Vec::new(),
        }
    }
}

/// What makes an object count.
#[derive(Clone, Debug, PartialEq)]
pub enum Authority {
    /// A cluster: a seal by the operator with this public key, or by one that the Product trusts.
    Operator { key: String },
    /// A directory: being there. Decisions are recorded in this name, as unauthenticated.
    Directory { user: String },
}

#[derive(Clone, Debug)]
pub struct Discovered {
    pub catalog: Arc<Catalog>,
    pub fingerprint: Digest,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Current,
    /// A changed description may be about to be adopted. Nothing freezes, or is pinned at first
    /// sight, meanwhile.
    Changing,
    /// Discovered under settings that have since changed, so it cannot revoke anything either.
    Superseded,
}

#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub products: Named<Product>,
    pub sources: Named<Source>,
    pub capabilities: Named<Capability>,
    pub approvals: Named<Approval>,
    pub packages: Named<Package>,
    pub installations: Named<Installation>,
    pub blocks: Named<Block>,
    pub records: Named<AuditRecord>,
}

impl Objects {
    /// Adds a manifest by its `kind`. Returns false for a kind that is not Countersign's.
    pub fn insert(&mut self, manifest: Value) -> serde_json::Result<bool> {
        fn add<K: ResourceExt + DeserializeOwned>(
            to: &mut Named<K>,
            manifest: Value,
        ) -> serde_json::Result<bool> {
            let object: K = serde_json::from_value(manifest)?;
            to.insert(object.name_any(), Arc::new(object));
            Ok(true)
        }
        match manifest["kind"].as_str() {
            Some("Product") => add(&mut self.products, manifest),
            Some("Source") => add(&mut self.sources, manifest),
            Some("Capability") => add(&mut self.capabilities, manifest),
            Some("Approval") => add(&mut self.approvals, manifest),
            Some("Package") => add(&mut self.packages, manifest),
            Some("Installation") => add(&mut self.installations, manifest),
            Some("Block") => add(&mut self.blocks, manifest),
            Some("AuditRecord") => add(&mut self.records, manifest),
            _ => Ok(false),
        }
    }

    pub fn metadata(&self, kind: Kind, name: &str) -> Option<&ObjectMeta> {
        match kind {
            Kind::Product => self.products.get(name).map(|object| &object.metadata),
            Kind::Source => self.sources.get(name).map(|object| &object.metadata),
            Kind::Capability => self.capabilities.get(name).map(|object| &object.metadata),
            Kind::Approval => self.approvals.get(name).map(|object| &object.metadata),
            Kind::Package => self.packages.get(name).map(|object| &object.metadata),
            Kind::Installation => self.installations.get(name).map(|object| &object.metadata),
            Kind::Block => self.blocks.get(name).map(|object| &object.metadata),
        }
    }

    /// The metadata of everything that people apply.
    pub fn applied(&self) -> impl Iterator<Item = &ObjectMeta> {
        fn of<K: Resource>(objects: &Named<K>) -> impl Iterator<Item = &ObjectMeta> {
            objects.values().map(|object| object.meta())
        }
        of(&self.products)
            .chain(of(&self.sources))
            .chain(of(&self.capabilities))
            .chain(of(&self.approvals))
            .chain(of(&self.packages))
            .chain(of(&self.installations))
            .chain(of(&self.blocks))
    }

    /// The Product that rules the namespace: the oldest, where somebody has added a second.
    pub fn product(&self) -> Option<&Arc<Product>> {
        self.products.values().min_by_key(|product| product.metadata.creation_timestamp.as_ref())
    }
}
