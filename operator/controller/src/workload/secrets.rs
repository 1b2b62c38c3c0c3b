//! A customer's generated keys. Once made, one is never read and never changes.

use countersign_api::names::{FIELD_MANAGER, INSTALLATION_ID_ANNOTATION, TOKEN_KEY, random_token};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams, PostParams};

use super::customer::Customer;
use crate::pods;
use crate::view::{self, metadata_only};

/// A Secret of that name that somebody else made is used as it is.
pub(super) async fn ensure(
    customer: Customer<'_>,
    name: &str,
    installation_id: &str,
) -> kube::Result<()> {
    let (installation, existing) = (&customer.plan.installation, customer.view.secrets.get(name));
    let needs_a_key =
        match existing.map(|it| (it, it.annotations().get(INSTALLATION_ID_ANNOTATION))) {
            None => true,
            // An earlier Installation of this name left it: its key must not open this one.
            Some((_, Some(id))) if id != installation_id => true,
            // A restore brought it back.
            Some((secret, Some(_))) if !pods::is_owned_by(secret.as_ref(), installation) => false,
            Some(_) => return Ok(()),
        };
    let mut metadata = pods::child_metadata(installation, name);
    metadata.annotations =
        Some([(INSTALLATION_ID_ANNOTATION.into(), installation_id.into())].into());
    metadata.resource_version = existing.and_then(|secret| secret.resource_version());
    let string_data = needs_a_key.then(|| [(TOKEN_KEY.into(), random_token())].into());
    let (secret, secrets) =
        (Secret { metadata, string_data, ..Secret::default() }, customer.scope.api());
    let written = if existing.is_some() {
        secrets.patch_metadata(name, &PatchParams::default(), &Patch::Merge(secret)).await?.metadata
    } else {
        let parameters =
            PostParams { field_manager: Some(FIELD_MANAGER.into()), ..PostParams::default() };
        match secrets.create(&parameters, &secret).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => return Ok(()),
            created => created?.metadata,
        }
    };
    customer.scope.context.cache.put_on(metadata_only(written), view::SECRETS);
    Ok(())
}
