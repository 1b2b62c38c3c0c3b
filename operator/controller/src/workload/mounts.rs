//! What changes under running pods: restrictions and Secrets.

use std::time::Duration;

use countersign_api::names::INSTALLATION_LABEL;
use countersign_api::resources::Verdict;
use countersign_contract::Digest;
use countersign_contract::config::Restrictions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;
use tracing::warn;

use super::Customer;
use super::children::Children;
use super::pod::RESTRICTIONS_KEY;
use crate::kinds::Child;

const SECRETS_ANNOTATION: &str = "countersign.dev/secret-versions";
const NUDGE_ANNOTATION: &str = "countersign.dev/refreshed";
/// The second nudge is for a kubelet that had not yet seen the change at the first.
const NUDGE_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(3)];

/// For a customer whose pods are left as they are.
pub(super) async fn tighten(
    customer: Customer<'_>,
    children: &mut Children,
) -> Result<(), Verdict> {
    if customer.view.child(Child::Deployment, customer.name).is_none() {
        return Ok(());
    }
    restrict(customer, children).await
}

pub(super) async fn restrict(
    customer: Customer<'_>,
    children: &mut Children,
) -> Result<(), Verdict> {
    let manifest = json!({
        "metadata": {"annotations": {SECRETS_ANNOTATION: secret_versions(customer)}},
        "data": {RESTRICTIONS_KEY: json!(restrictions(customer)).to_string()},
    });
    if children.ensure(customer, Child::ConfigMap, manifest).await? {
        tokio::spawn(nudge(customer.scope.api(), customer.name.to_owned()));
    }
    Ok(())
}

/// A spec that is not honoured can take more away, but give nothing back.
fn restrictions(Customer { view, name, plan, .. }: Customer) -> Restrictions {
    let mut wanted = plan.restrictions.clone();
    let stored = view.child(Child::ConfigMap, name).filter(|_| plan.decision.is_none());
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
    let names: std::collections::BTreeSet<_> = planned.map(String::as_str).chain(mounted).collect();
    // Past this pass's view, which lacks a Secret that was just generated.
    scope.context.cache.read(&scope.namespace, |now| {
        Digest::of(
            &names
                .iter()
                .map(|name| now.secrets.get(*name)?.resource_version())
                .collect::<Vec<_>>(),
        )
    })
}

/// The kubelet refreshes a pod's volumes about once a minute, but at once when the pod changes.
async fn nudge(pods: Api<Pod>, installation: String) {
    let selector = ListParams::default().labels(&format!("{INSTALLATION_LABEL}={installation}"));
    let annotate = async || -> kube::Result<()> {
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {NUDGE_ANNOTATION: Timestamp::now()}}}),
        );
        for pod in pods.list_metadata(&selector).await? {
            if pod.metadata.deletion_timestamp.is_none() {
                pods.patch_metadata(&pod.name_any(), &PatchParams::default(), &patch).await?;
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
