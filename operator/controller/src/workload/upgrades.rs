//! After an operator upgrade, runtimes move to the new image a few at a time. If it does not
//! start, those few keep their old pods and nobody else is touched.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use super::Customer;
use super::pod::CONTAINER;
use crate::kinds::Child;

const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Upgrades(Arc<Semaphore>);

/// Held until the customer's Deployment has rolled out.
pub(super) type Slot = OwnedSemaphorePermit;

impl Upgrades {
    pub(crate) fn new(batch: usize) -> Self {
        Self(Arc::new(Semaphore::new(batch.max(1))))
    }
}

/// The image that a customer should run for now.
pub(super) fn image(customer: Customer, slot: &mut Option<Slot>) -> String {
    if let Some(pinned) = &customer.plan.settings.image {
        return pinned.clone();
    }
    let context = &customer.scope.context;
    let newest = &context.options.runtime_image;
    let deployment = customer.view.child(Child::Deployment, customer.name);
    let mut containers = deployment
        .iter()
        .flat_map(|d| d.data["spec"]["template"]["spec"]["containers"].as_array())
        .flatten();
    let running = containers
        .find(|container| container["name"] == CONTAINER)
        .and_then(|c| c["image"].as_str());
    let Some(running) = running.filter(|running| running != newest) else { return newest.clone() };
    // One that serves nobody has nothing to lose, and would hold its slot for ever.
    let is_serving =
        deployment.is_some_and(|d| d.data["status"]["availableReplicas"].as_u64() > Some(0));
    if is_serving && slot.is_none() {
        *slot = context.upgrades.0.clone().try_acquire_owned().ok();
        if slot.is_none() {
            customer.scope.wake_at(Instant::now() + POLL);
            return running.to_owned();
        }
    }
    newest.clone()
}
