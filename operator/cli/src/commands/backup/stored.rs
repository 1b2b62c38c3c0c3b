//! Objects as the API server stores them. A backup never parses them into this release's types,
//! which would lose a newer release's fields, and with them the seals that cover those fields.

use std::collections::BTreeMap;

use anyhow::Result;
use countersign_api::actions::Object;
use countersign_api::names::PAUSED_ANNOTATION;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta, TypeMeta};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::workspace::Cluster;

/// Kept as text, since a product may have tens of thousands.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct StoredObject(Box<RawValue>);

impl StoredObject {
    /// Without its status, and all else that only its present cluster would understand.
    pub(super) fn portable<K: Object>(mut object: DynamicObject) -> Result<Self> {
        let ObjectMeta { name, labels, mut annotations, .. } = object.metadata;
        annotations.as_mut().map(|annotations| annotations.remove(PAUSED_ANNOTATION));
        object.metadata = ObjectMeta { name, labels, annotations, ..ObjectMeta::default() };
        object.types = Some(TypeMeta::resource::<K>());
        object.data.as_object_mut().map(|fields| fields.remove("status"));
        Ok(Self(to_raw_value(&object)?))
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.0.get())
    }

    pub(super) fn metadata(&self) -> ObjectMeta {
        #[derive(Deserialize)]
        struct WithMetadata {
            metadata: ObjectMeta,
        }
        self.parse().map(|WithMetadata { metadata }| metadata).unwrap_or_default()
    }

    pub(super) fn name(&self) -> String {
        self.metadata().name.unwrap_or_default()
    }
}

/// Those that this release can read.
pub(super) fn parsed<K: Object>(objects: &[StoredObject]) -> impl Iterator<Item = K> {
    objects.iter().filter_map(|object| object.parse().ok())
}

/// Every object of a kind that `is_wanted`, by name.
pub(super) async fn list<K: Object>(
    cluster: &Cluster,
    labels: Option<&str>,
    is_wanted: fn(&DynamicObject) -> bool,
) -> Result<BTreeMap<String, StoredObject>> {
    let mut objects = BTreeMap::new();
    let keep = |object: DynamicObject| {
        if is_wanted(&object) {
            objects.insert(object.name_any(), StoredObject::portable::<K>(object)?);
        }
        Ok(())
    };
    cluster.each_stored::<K>(labels, keep).await?;
    Ok(objects)
}
