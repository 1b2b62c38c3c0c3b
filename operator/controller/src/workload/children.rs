//! Applies a customer's objects, and only when they differ. What others add to them is left alone.

use std::collections::BTreeMap;

use countersign_api::names::{FIELD_MANAGER, INSTALLATION_LABEL};
use countersign_api::resources::{Condition, Installation, Reason};
use countersign_contract::Digest;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::{Customer, manifests, refused};
use crate::kinds::{self, Child};

/// Shows when a field has left the manifest, which comparing with the live object cannot.
const APPLIED_ANNOTATION: &str = "countersign.dev/applied";

/// For each kind, the manifest and the live version that are known to agree.
#[derive(Default)]
pub(super) struct Children(BTreeMap<Child, (Digest, Option<String>)>);

impl Children {
    /// Returns whether it changed an object that was already there.
    pub(super) async fn ensure(
        &mut self,
        customer: Customer<'_>,
        kind: Child,
        mut manifest: Value,
    ) -> Result<bool, Condition> {
        let installation = &customer.plan.installation;
        let hash = Digest::of(&manifest);
        let live = customer.view.child(kind, customer.name);
        if live
            .is_some_and(|live| self.0.get(&kind) == Some(&(hash.clone(), live.resource_version())))
        {
            return Ok(false);
        }
        let (name, resource) = (kind.name(customer.name), kind.resource());
        let metadata = &mut manifest["metadata"];
        metadata["name"] = json!(name);
        metadata["labels"] = manifests::labels(customer.name);
        metadata["annotations"][APPLIED_ANNOTATION] = json!(hash);
        metadata["ownerReferences"] = json!([installation.controller_owner_ref(&())]);
        if let Some(live) = live.filter(|live| is_within(&manifest, &json!(live))) {
            self.0.insert(kind, (hash, live.resource_version()));
            return Ok(false);
        }

        let context = &customer.scope.context;
        let api = kind.api(&context.client, &customer.scope.namespace);
        let refused = |error| refused(&resource.kind, &error);
        if live.is_none() {
            let existing = api.get_metadata_opt(&name).await.map_err(refused)?;
            if existing.is_some_and(|other| !other.labels().contains_key(INSTALLATION_LABEL)) {
                return Err(Reason::NameTaken.because(format!(
                    "the {} {name} is not Countersign's; delete it, or give the Installation another name",
                    resource.kind
                )));
            }
        }
        (manifest["apiVersion"], manifest["kind"]) =
            (json!(resource.api_version), json!(resource.kind));
        let parameters = PatchParams::apply(FIELD_MANAGER).force();
        let applied =
            api.patch(&name, &parameters, &Patch::Apply(manifest)).await.map_err(refused)?;
        self.0.insert(kind, (hash, applied.resource_version()));
        context.cache.put_on(applied, |view| view.children_mut(kind));
        Ok(live.is_some())
    }

    pub(super) async fn remove(
        &mut self,
        customer: Customer<'_>,
        kind: Child,
    ) -> Result<(), Condition> {
        let live = customer.view.child(kind, customer.name);
        if live.is_some_and(|live| is_owned_by(live, &customer.plan.installation)) {
            let api = kind.api(&customer.scope.context.client, &customer.scope.namespace);
            kinds::delete(&api, &kind.name(customer.name))
                .await
                .map_err(|error| refused(&kind.resource().kind, &error))?;
        }
        Ok(())
    }
}

pub(super) fn is_owned_by(child: &DynamicObject, installation: &Installation) -> bool {
    child
        .owner_references()
        .iter()
        .any(|owner| Some(&owner.uid) == installation.metadata.uid.as_ref())
}

/// Whether the live object has everything that the manifest asks for. It may have more.
fn is_within(wanted: &Value, live: &Value) -> bool {
    match (wanted, live) {
        (Value::Null, _) => true,
        (Value::Object(fields), _) => {
            fields.iter().all(|(name, value)| is_within(value, &live[name]))
        }
        (Value::Array(items), _) => items
            .iter()
            .all(|item| live.as_array().into_iter().flatten().any(|other| is_within(item, other))),
        _ => wanted == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_injected_sidecar_is_no_difference_but_an_edited_image_is() {
        let wanted = json!({"containers": [{"name": "runtime", "image": "a"}]});
        let injected = json!({"replicas": 3, "containers": [{"name": "proxy"}, {"name": "runtime", "image": "a"}]});
        assert!(is_within(&wanted, &injected));
        assert!(!is_within(&wanted, &json!({"containers": [{"name": "runtime", "image": "b"}]})));
    }
}
