//! Writes statuses. One that has not changed is not written.

use countersign_api::names::FIELD_MANAGER;
use countersign_api::resources::{
    Applied, ApprovalStatus, BlockStatus, CapabilityStatus, InstallationStatus, Observed,
    PackageStatus, ProductStatus, SourceStatus,
};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::object::HasStatus;
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::json;

use crate::requests::{Error, during};
use crate::scope::Scope;
use crate::view::Cached;

pub(crate) trait Status: Clone + PartialEq + Serialize + Send + Sync {
    fn observed(&self) -> &Observed;
    fn observed_mut(&mut self) -> &mut Observed;
}

macro_rules! statuses {
    ($($status:ty),+) => {$(
        impl Status for $status {
            fn observed(&self) -> &Observed {
                &self.observed
            }

            fn observed_mut(&mut self) -> &mut Observed {
                &mut self.observed
            }
        }
    )+};
}

statuses!(
    ProductStatus,
    SourceStatus,
    CapabilityStatus,
    ApprovalStatus,
    PackageStatus,
    InstallationStatus,
    BlockStatus
);

/// The stored status, if it describes the present spec.
pub(crate) fn current<K: Applied + HasStatus<Status: Status>>(object: &K) -> Option<&K::Status> {
    object
        .status()
        .filter(|status| Some(status.observed().observed_generation) == object.meta().generation)
}

/// The write that would give an object this status, unless it has it.
pub(crate) fn update<'a, K: Applied + Cached + HasStatus<Status: Status>>(
    scope: &'a Scope,
    object: &'a K,
    mut status: K::Status,
) -> Option<impl Future<Output = Result<(), Error>> + Send + use<'a, K>> {
    status.observed_mut().date(object.status().map(Status::observed), Timestamp::now());
    (object.status() != Some(&status)).then(|| write(scope, object, json!(status)))
}

async fn write<K: Applied + Cached>(
    scope: &Scope,
    object: &K,
    status: serde_json::Value,
) -> Result<(), Error> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch =
        Patch::<()>::Json(serde_json::from_value(patch).expect("two operations are a patch"));
    let parameters =
        PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    let api =
        Api::namespaced_with(scope.context.client.clone(), &scope.namespace, &K::KIND.resource());
    match api.patch_status(&object.name_any(), &parameters, &patch).await {
        Ok(written) => scope.context.cache.refresh::<K>(written),
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
        Err(error) => return Err(during("write a status")(error)),
    }
    Ok(())
}
