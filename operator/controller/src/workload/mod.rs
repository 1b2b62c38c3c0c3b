//! Makes each customer's pods, Service and keys match the plan.

mod children;
mod customer;
mod deployment;
mod diagnosis;
mod erase;
mod mounts;
mod network;
mod pod;
mod report;
mod secrets;
mod store_probe;
mod upgrades;

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_api::Outcome;
use countersign_api::decide::Runtime;
use countersign_api::resources::{Condition, InstallationStatus, Reason, some_of};
use kube::ResourceExt;
use tokio::time::Instant;

use self::children::Children;
use self::customer::{Customer, refused};
pub(crate) use self::erase::erase;
use self::mounts::Mounts;
use self::report::Reporter;
use self::upgrades::Slot;
use crate::pods;
use crate::requests::run_all;
use crate::scope::Scope;
use crate::stops::Stops;
use crate::view::View;

const RETRY: Duration = Duration::from_secs(5);

/// By the Installation's UID.
#[derive(Default)]
pub(crate) struct Workloads(BTreeMap<Option<String>, Workload>);

#[derive(Default)]
struct Workload {
    children: Children,
    mounts: Mounts,
    reporter: Reporter,
    upgrade: Option<Slot>,
}

impl Workloads {
    /// One customer's trouble is that customer's status, and holds back nobody else. The outcome's
    /// records must have been stored.
    pub(crate) async fn sync(
        &mut self,
        scope: &Scope,
        view: &View,
        outcome: &Outcome,
        stops: &Stops,
    ) -> BTreeMap<String, InstallationStatus> {
        let customers = outcome.installations.iter().map(|(name, plan)| Customer {
            scope,
            view,
            outcome,
            name,
            plan,
        });
        let living =
            customers.filter(|it| it.plan.installation.metadata.deletion_timestamp.is_none());
        let by_uid: BTreeMap<_, _> = living.map(|it| (it.plan.installation.uid(), it)).collect();
        self.0.retain(|uid, _| by_uid.contains_key(uid));
        for uid in by_uid.keys() {
            self.0.entry(uid.clone()).or_default();
        }
        let mut writes = Vec::new();
        for (customer, workload) in by_uid.into_values().zip(self.0.values_mut()) {
            writes.push(
                async move { (customer.name.to_owned(), workload.sync(customer, stops).await) },
            );
        }
        run_all(writes).await.into_iter().collect()
    }
}

impl Workload {
    async fn sync(&mut self, customer: Customer<'_>, stops: &Stops) -> InstallationStatus {
        let deployed = match &customer.plan.runtime {
            Some(runtime) => self.deploy(customer, runtime).await,
            None => self.mounts.update_if_deployed(customer).await,
        };
        let trouble = deployed.err();
        if trouble.as_ref().is_some_and(|trouble| trouble.reason != Reason::SecretNotFound) {
            customer.scope.wake_at(Instant::now() + RETRY);
        }
        // Past this reconcile's view, which is older than what was just applied.
        let Scope { context, namespace, .. } = customer.scope;
        let deployment =
            context.cache.read(namespace, |view| view.deployments.get(customer.name).cloned());
        let deployment =
            deployment.filter(|it| pods::is_owned_by(it.as_ref(), &customer.plan.installation));
        if deployment.as_deref().is_none_or(deployment::is_rolled_out) {
            self.upgrade = None;
        }
        let confirmation = stops.confirm([(customer.name, &customer.plan.restrictions)]);
        self.reporter.status(customer, deployment.as_deref(), trouble, &confirmation)
    }

    async fn deploy(&mut self, customer: Customer<'_>, runtime: &Runtime) -> Result<(), Condition> {
        let missing =
            some_of(runtime.secrets.iter().filter(|it| !customer.view.secrets.contains_key(*it)));
        if !missing.is_empty() {
            self.mounts.update_if_deployed(customer).await?;
            return Err(
                Reason::SecretNotFound.because(format!("there is no Secret {missing}; create it"))
            );
        }
        let mut generated = Ok(());
        for name in &runtime.generated_secrets {
            generated = generated
                .and(secrets::ensure(customer, name, &runtime.config.installation_id).await);
        }
        // Even so: a key that was deleted must leave the pods though no new one can be made.
        self.mounts.update(customer).await?;
        generated.map_err(|error| refused("Secret", &error))?;

        let Self { children, upgrade, .. } = self;
        children.ensure(customer, network::policy(customer)).await?;
        children.ensure(customer, Some(network::service(customer.name))).await?;
        if let Some(image) = upgrades::image(customer, runtime, upgrade) {
            children.ensure(customer, Some(deployment::of(customer, runtime, &image))).await?;
        }
        children.ensure(customer, Some(deployment::disruption_budget(customer.name))).await?;
        children.ensure(customer, network::ingress(customer)).await?;
        children.ensure(customer, network::http_route(customer)).await
    }
}
