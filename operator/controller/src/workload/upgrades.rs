//! After an operator upgrade, runtimes move to the new image a few at a time. If it does not
//! start, those few keep their old pods and nobody else is touched.

use std::time::Duration;

use countersign_api::decide::Runtime;
use countersign_contract::Digest;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::customer::Customer;
use super::deployment::{self, PLAN_ANNOTATION, plan_hash};
use super::pod::CONTAINER;

const POLL: Duration = Duration::from_secs(1);

/// Held until the customer's Deployment has rolled out.
pub(super) type Slot = OwnedSemaphorePermit;

/// The image that a customer should run for now, or none if its Deployment is to be left as it is.
pub(super) fn image(
    customer: Customer,
    runtime: &Runtime,
    slot: &mut Option<Slot>,
) -> Option<String> {
    if let Some(pinned) = &customer.plan.settings.image {
        return Some(pinned.clone());
    }
    let context = &customer.scope.context;
    let newest = &context.options.runtime_image;
    let Some(deployment) = customer.view.deployments.get(customer.name) else {
        return Some(newest.clone());
    };
    if slot.is_none() && needs_a_slot(deployment, newest) {
        *slot = context.upgrade_slots.clone().try_acquire_owned().ok();
        if slot.is_none() {
            customer.scope.wake_at(Instant::now() + POLL);
            return meanwhile(deployment, &plan_hash(customer, runtime)).map(str::to_owned);
        }
    }
    Some(newest.clone())
}

/// One that serves nobody, or whose last roll has already failed, would hold its slot for ever.
fn needs_a_slot(deployment: &Deployment, newest: &str) -> bool {
    running(deployment).is_some_and(|running| running != newest)
        && deployment.status.as_ref().and_then(|status| status.available_replicas) > Some(0)
        && !deployment::conditions(deployment).any(deployment::is_past_its_deadline)
}

/// A new operator may lay out pods in a new way, and that must not roll every customer at once.
/// What people change does not wait.
fn meanwhile<'a>(deployment: &'a Deployment, plan: &Digest) -> Option<&'a str> {
    let deployed = deployment.annotations().get(PLAN_ANNOTATION).map(String::as_str);
    running(deployment).filter(|_| deployed != Some(plan.as_str()))
}

fn running(deployment: &Deployment) -> Option<&str> {
    let containers = &deployment::template(deployment)?.spec.as_ref()?.containers;
    containers.iter().find(|container| container.name == CONTAINER)?.image.as_deref()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn deployment(plan: &Digest, reason: &str) -> Deployment {
        let containers = json!([{"name": "proxy"}, {"name": CONTAINER, "image": "old"}]);
        serde_json::from_value(json!({
            "metadata": {"annotations": {PLAN_ANNOTATION: plan}},
            "spec": {"template": {"spec": {"containers": containers}}},
            "status": {"availableReplicas": 1, "conditions": [{"reason": reason}]},
        }))
        .unwrap()
    }

    #[test]
    fn a_customer_that_waits_for_its_slot_is_rolled_only_for_a_change_of_its_own() {
        let (plan, changed) = (Digest::of(&"v1.0.0"), Digest::of(&"v2.0.0"));
        let waiting = deployment(&plan, "NewReplicaSetAvailable");
        assert!(needs_a_slot(&waiting, "new"));
        assert_eq!(
            (meanwhile(&waiting, &plan), meanwhile(&waiting, &changed)),
            (None, Some("old"))
        );
    }

    #[test]
    fn a_customer_whose_roll_had_failed_keeps_nobody_else_waiting() {
        let stuck = deployment(&Digest::of(&"v1.0.0"), "ProgressDeadlineExceeded");
        assert!(!needs_a_slot(&stuck, "new"));
    }
}
