//! What changes under running pods: restrictions and Secrets.

use std::collections::BTreeSet;
use std::time::Duration;

use countersign_api::resources::Condition;
use countersign_contract::Digest;
use countersign_contract::config::Restrictions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tracing::warn;

use super::Customer;
use super::children::Children;
use super::pod::{self, RESTRICTIONS_KEY};
use crate::kinds::Child;

const SECRETS_ANNOTATION: &str = "countersign.dev/secret-versions";
const NUDGE_ANNOTATION: &str = "countersign.dev/refreshed";
/// The second nudge is for a kubelet that had not yet seen the change at the first.
const NUDGE_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(3)];

/// For a customer whose pods are left as they are.
pub(super) async fn restrict_if_deployed(
    customer: Customer<'_>,
    children: &mut Children,
) -> Result<(), Condition> {
    if customer.view.child(Child::Deployment, customer.name).is_none() {
        return Ok(());
    }
    restrict(customer, children).await
}

pub(super) async fn restrict(
    customer: Customer<'_>,
    children: &mut Children,
) -> Result<(), Condition> {
    let manifest = json!({
        "metadata": {"annotations": {SECRETS_ANNOTATION: secret_versions(customer)}},
        "data": {RESTRICTIONS_KEY: json!(restrictions(customer)).to_string()},
    });
    if children.ensure(customer, Child::ConfigMap, manifest).await? {
        tokio::spawn(nudge(customer.scope.api(), customer.name.to_owned()));
    }
    Ok(())
}

/// Whether the plan may give back what is now denied. It may not if it is unsealed or unrecorded,
/// or if the package cannot be read, since that is what ties a Capability's name to its tools.
fn may_lift(Customer { outcome, plan, is_recorded, .. }: Customer) -> bool {
    let served = plan.installation.status.as_ref().and_then(|status| status.package.as_ref());
    let served = served.and_then(|name| outcome.packages.get(name));
    is_recorded && plan.decision.is_some() && served.is_none_or(|package| package.frozen.is_some())
}

fn restrictions(customer @ Customer { view, name, plan, .. }: Customer) -> Restrictions {
    let mut wanted = plan.restrictions.clone();
    let stored = view.child(Child::ConfigMap, name).filter(|_| !may_lift(customer));
    let in_force = stored.and_then(|map| {
        serde_json::from_str::<Restrictions>(map.data["data"][RESTRICTIONS_KEY].as_str()?).ok()
    });
    if let Some(in_force) = in_force {
        wanted.suspended |= in_force.suspended;
        wanted.max_risk = wanted.max_risk.into_iter().chain(in_force.max_risk).min();
        wanted.denied.extend(in_force.denied);
    }
    wanted
}

/// Of the Secrets that the pods mount, or are about to.
fn secret_versions(Customer { scope, view, name, plan, .. }: Customer) -> Digest {
    let planned = plan
        .runtime
        .iter()
        .flat_map(|runtime| runtime.secrets.iter().chain(&runtime.generated_secrets));
    let deployment = view.child(Child::Deployment, name);
    let volumes = deployment
        .iter()
        .flat_map(|d| d.data["spec"]["template"]["spec"]["volumes"].as_array())
        .flatten();
    let mounted = volumes.filter_map(|volume| volume["secret"]["secretName"].as_str());
    let names: BTreeSet<_> = planned.map(String::as_str).chain(mounted).collect();
    // Past this pass's view, which lacks a Secret that was just generated.
    scope.context.cache.read(&scope.namespace, |now| {
        let version = |name: &&str| now.secrets.get(*name)?.resource_version();
        Digest::of(&Vec::from_iter(names.iter().map(version)))
    })
}

/// The kubelet refreshes a pod's volumes about once a minute, but at once when the pod changes.
async fn nudge(pods: Api<Pod>, installation: String) {
    let annotate = async || -> kube::Result<()> {
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {NUDGE_ANNOTATION: Timestamp::now()}}}),
        );
        for pod in pods.list_metadata(&pod::of(&installation)).await? {
            // One that is stopping still takes calls for a few seconds, and may be gone by now.
            match pods.patch_metadata(&pod.name_any(), &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                patched => drop(patched?),
            }
        }
        Ok(())
    };
    for delay in NUDGE_DELAYS {
        tokio::time::sleep(delay).await;
        if let Err(error) = annotate().await {
            warn!(%error, installation, "cannot hurry a change to the pods");
        }
    }
}
