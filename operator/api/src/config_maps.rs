//! Helpers for the ConfigMaps that the operator reads and writes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use crate::names::{MANAGED_BY, ROLE_LABEL};

/// A ConfigMap's `data` and `binaryData` as files.
pub fn files(config_map: ConfigMap) -> BTreeMap<String, Vec<u8>> {
    let text = config_map.data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    text.chain(config_map.binary_data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)))
        .collect()
}

pub fn role_labels(role: &str) -> BTreeMap<String, String> {
    [MANAGED_BY, (ROLE_LABEL, role)].map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

pub fn has_role(config_map: &impl ResourceExt, role: &str) -> bool {
    config_map.labels().get(ROLE_LABEL).is_some_and(|found| found == role)
}
