//! What marks a customer's objects, and how to reach their running pods.

use std::collections::BTreeMap;

pub(crate) use countersign_api::names::PORT;
use countersign_api::names::{INSTALLATION_LABEL, MANAGED_BY};
use countersign_api::resources::Installation;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;

pub(crate) const METRICS_PORT: u16 = 9090;
const REFRESH_ANNOTATION: &str = "countersign.dev/refreshed";

pub(crate) fn labels(installation: &str) -> BTreeMap<String, String> {
    let labels = [
        ("app.kubernetes.io/name", "countersign-runtime"),
        ("app.kubernetes.io/instance", installation),
        MANAGED_BY,
        (INSTALLATION_LABEL, installation),
    ];
    labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// For an object that belongs to an Installation, and goes with it.
pub(crate) fn child_metadata(installation: &Installation, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some(labels(&installation.name_any())),
        owner_references: Some(Vec::from_iter(installation.controller_owner_ref(&()))),
        ..ObjectMeta::default()
    }
}

pub(crate) fn is_owned_by(child: &impl Resource, installation: &Installation) -> bool {
    child
        .owner_references()
        .iter()
        .any(|owner| Some(&owner.uid) == installation.metadata.uid.as_ref())
}

/// Lists a customer's pods that have not ended.
pub(crate) fn of(installation: &str) -> ListParams {
    ListParams::default()
        .labels(&format!("{INSTALLATION_LABEL}={installation}"))
        .fields("status.phase!=Failed,status.phase!=Succeeded")
}

/// The kubelet refreshes a pod's volumes about once a minute, but at once when the pod changes.
pub(crate) async fn refresh_volumes(pods: &Api<Pod>, name: &str) -> kube::Result<()> {
    let patch = json!({"metadata": {"annotations": {REFRESH_ANNOTATION: Timestamp::now()}}});
    match pods.patch_metadata(name, &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        patched => patched.map(drop),
    }
}
