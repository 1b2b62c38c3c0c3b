//! What a backup holds.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use countersign_api::names::{MANAGED_SELECTOR, PAUSED_ANNOTATION, ROLE_LABEL};
use countersign_api::resources::{
    Approval, AuditRecord, Block, Capability, Description, Installation, Package, Product, Source,
};
use countersign_api::{Named, Objects};
use countersign_cluster as cluster;
use countersign_contract::archive::{Archived, Format};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::PartialObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::output::{count, note};
use crate::workspace::{Cluster, Key, Object};

/// Each object keeps its stamp or seal, and nothing that only its old cluster would understand.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Contents {
    format: Format<1>,
    pub(super) namespace: String,
    pub(super) time: Timestamp,
    /// The public key of the operator that sealed the stamps and records.
    pub(super) operator_key: String,
    pub(super) product: Product,
    pub(super) records: Vec<AuditRecord>,
    /// The archives, the notes of deletions not yet recorded, and what Sources and Packages name.
    pub(super) config_maps: Vec<ConfigMap>,
    /// Only those that the operator generated.
    pub(super) secrets: Vec<Secret>,
    pub(super) sources: Vec<Source>,
    pub(super) capabilities: Vec<Capability>,
    pub(super) approvals: Vec<Approval>,
    pub(super) packages: Vec<Package>,
    pub(super) blocks: Vec<Block>,
    pub(super) installations: Vec<Installation>,
}

impl Archived for Contents {}

impl Contents {
    /// Reads in the order that makes it whole while the operator works on: a deleted object leaves
    /// a note until it has a record, and an archive is stored before the record that names it.
    pub(super) async fn collect(cluster: &Cluster) -> Result<Self> {
        let (client, namespace) = (&cluster.client, &cluster.namespace);
        cluster.list::<Product>(None).await?;
        let objects = cluster::objects(client, namespace).await?;
        let product =
            objects.product().ok_or_else(|| cluster::Error::FindProduct(namespace.clone()))?;
        let operator_key = product.status.as_ref().and_then(|status| status.operator_key.clone());
        let operator_key =
            operator_key.ok_or_else(|| cluster::Error::FindOperator(namespace.clone()))?;
        let mut config_maps = cluster.list::<ConfigMap>(Some(ROLE_LABEL)).await?;
        let records = cluster.list::<AuditRecord>(None).await?;
        config_maps.extend(cluster.list(Some(ROLE_LABEL)).await?);
        // The operator writes a customer's own ConfigMaps again.
        config_maps.retain(|_, config_map| config_map.owner_references().is_empty());
        for name in named_config_maps(&objects) {
            match cluster.get::<ConfigMap>(name).await? {
                Some(named) => drop(config_maps.insert(name.to_owned(), named.into())),
                None => note!("warning: ConfigMap {name} is named, but is not there to back up"),
            }
        }
        futures::try_join!(
            warn_of_unreadable(cluster, &records),
            warn_of_unreadable(cluster, &objects.sources),
            warn_of_unreadable(cluster, &objects.capabilities),
            warn_of_unreadable(cluster, &objects.approvals),
            warn_of_unreadable(cluster, &objects.packages),
            warn_of_unreadable(cluster, &objects.blocks),
            warn_of_unreadable(cluster, &objects.installations),
        )?;
        let secrets = cluster.list::<Secret>(Some(MANAGED_SELECTOR)).await?;
        Ok(Self {
            format: Format,
            namespace: namespace.clone(),
            time: Timestamp::now(),
            operator_key,
            product: portable(product)?,
            records: all_portable(&records)?,
            config_maps: all_portable(&config_maps)?,
            secrets: all_portable(&secrets)?,
            sources: all_portable(&objects.sources)?,
            capabilities: all_portable(&objects.capabilities)?,
            approvals: all_portable(&objects.approvals)?,
            packages: all_portable(&objects.packages)?,
            blocks: all_portable(&objects.blocks)?,
            installations: all_portable(&objects.installations)?,
        })
    }

    /// The Secrets that people made, which a backup does not hold.
    pub(super) fn secrets_of_people(&self) -> BTreeSet<String> {
        let discovery = self.sources.iter().flat_map(|source| &source.spec.discovery_secret_ref);
        let mut names: BTreeSet<_> = discovery.map(|secret| secret.name.clone()).collect();
        for installation in &self.installations {
            let settings = installation.settings(Some(&self.product));
            let backends = installation.spec.backends.values().flat_map(|own| &own.secret_ref);
            let keys = settings.auth.iter().flat_map(|auth| auth.secret_names());
            let store = settings.serving.store.iter().flat_map(|store| store.secret_names());
            names.extend(
                backends.map(|s| s.name.as_str()).chain(keys).chain(store).map(str::to_owned),
            );
        }
        names
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} as of {:.0}: {}, {}, {} and {}",
            self.namespace,
            self.time,
            count(self.capabilities.len(), "capability"),
            count(self.packages.len(), "package"),
            count(self.installations.len(), "customer"),
            count(self.records.len(), "record")
        )
    }
}

/// A listing leaves out what does not parse, and a backup must not do that in silence.
async fn warn_of_unreadable<K: Object>(cluster: &Cluster, read: &Named<K>) -> Result<()> {
    let all = cluster.list::<PartialObjectMeta<K>>(None).await?;
    for name in all.keys().filter(|name| !read.contains_key(*name)) {
        if cluster.get::<K>(name).await.is_err() {
            let key = Key::of::<K>(name);
            note!("warning: {key} is left out: it is malformed, or from a newer release than this");
        }
    }
    Ok(())
}

fn named_config_maps(objects: &Objects) -> BTreeSet<&str> {
    let described = objects.sources.values().filter_map(|source| match source.spec.description() {
        Description::ConfigMap(reference) => Some(reference),
        _ => None,
    });
    let bundled =
        objects.packages.values().filter_map(|p| p.spec.from.as_ref()?.config_map_ref.as_ref());
    described.chain(bundled).map(|reference| reference.name.as_str()).collect()
}

fn all_portable<K: Object>(objects: &Named<K>) -> Result<Vec<K>> {
    objects.values().map(portable).collect()
}

fn portable<K: Object>(object: &Arc<K>) -> Result<K> {
    let mut annotations = object.annotations().clone();
    annotations.remove(PAUSED_ANNOTATION);
    let mut manifest = json!(object);
    manifest["metadata"] =
        json!({"name": object.name_any(), "labels": object.labels(), "annotations": annotations});
    manifest.as_object_mut().and_then(|fields| fields.remove("status"));
    serde_json::from_value(manifest).with_context(|| format!("cannot copy {}", object.name_any()))
}
