//! Makes each customer's pods, Service and keys match the plan.

mod children;
mod diagnosis;
mod erase;
mod manifests;
mod mounts;
mod pod;
mod report;
mod secrets;
mod store_probe;
mod upgrades;

use std::collections::BTreeMap;
use std::time::Duration;

use countersign_api::Outcome;
use countersign_api::decide::{Plan, Runtime};
use countersign_api::resources::{Condition, InstallationStatus, Reason, some_of};
pub(crate) use erase::erase;
use kube::ResourceExt;
use tokio::time::Instant;
use tracing::warn;
pub(crate) use upgrades::Upgrades;

use self::children::Children;
use self::report::Reporter;
use self::upgrades::Slot;
use crate::cache::View;
use crate::kinds::Child;
use crate::reconcile::{Scope, explain, run_all};

const RETRY: Duration = Duration::from_secs(5);

/// By the Installation's UID.
#[derive(Default)]
pub(crate) struct Workloads(BTreeMap<Option<String>, Workload>);

#[derive(Default)]
struct Workload {
    children: Children,
    reporter: Reporter,
    upgrade: Option<Slot>,
}

/// One customer, during one pass.
#[derive(Clone, Copy)]
struct Customer<'a> {
    scope: &'a Scope,
    view: &'a View,
    outcome: &'a Outcome,
    name: &'a str,
    plan: &'a Plan,
    /// Whether the decisions behind the plan are in the stored history.
    is_recorded: bool,
}

impl Workloads {
    /// One customer's trouble is that customer's status, and holds back nobody else.
    pub(crate) async fn sync(
        &mut self,
        scope: &Scope,
        view: &View,
        outcome: &Outcome,
    ) -> BTreeMap<String, InstallationStatus> {
        let mut writes = Vec::new();
        for (customer, workload) in self.pair(scope, view, outcome) {
            writes.push(async move { (customer.name.to_owned(), workload.sync(customer).await) });
        }
        run_all(writes).await.into_iter().collect()
    }

    /// A Block must work even while nothing can be recorded. Lifting one waits for its record.
    pub(crate) async fn restrict_only(&mut self, scope: &Scope, view: &View, outcome: &Outcome) {
        let mut writes = Vec::new();
        for (customer, workload) in self.pair(scope, view, outcome) {
            let customer = Customer { is_recorded: false, ..customer };
            writes.push(mounts::restrict_if_deployed(customer, &mut workload.children));
        }
        for error in run_all(writes).await.into_iter().filter_map(Result::err) {
            warn!(%error, "cannot restrict a customer");
        }
    }

    fn pair<'a>(
        &'a mut self,
        scope: &'a Scope,
        view: &'a View,
        outcome: &'a Outcome,
    ) -> Vec<(Customer<'a>, &'a mut Workload)> {
        let customers = outcome.installations.iter().map(|(name, plan)| Customer {
            scope,
            view,
            outcome,
            name,
            plan,
            is_recorded: true,
        });
        let living = customers
            .filter(|customer| customer.plan.installation.metadata.deletion_timestamp.is_none());
        let by_uid: BTreeMap<_, _> =
            living.map(|customer| (customer.plan.installation.uid(), customer)).collect();
        self.0.retain(|uid, _| by_uid.contains_key(uid));
        for uid in by_uid.keys() {
            self.0.entry(uid.clone()).or_default();
        }
        by_uid.into_values().zip(self.0.values_mut()).collect()
    }
}

impl Workload {
    async fn sync(&mut self, customer: Customer<'_>) -> InstallationStatus {
        let deployed = match &customer.plan.runtime {
            Some(runtime) => self.deploy(customer, runtime).await,
            None => mounts::restrict_if_deployed(customer, &mut self.children).await,
        };
        let trouble = deployed.err();
        if trouble.as_ref().is_some_and(|trouble| trouble.reason != Reason::SecretNotFound) {
            customer.scope.wake_at(Instant::now() + RETRY);
        }
        // Past this pass's view, which is older than what was just applied.
        let Scope { context, namespace, .. } = customer.scope;
        let deployment = context
            .cache
            .read(namespace, |view| view.child(Child::Deployment, customer.name).cloned());
        let deployment = deployment
            .filter(|deployment| children::is_owned_by(deployment, &customer.plan.installation));
        if deployment.as_deref().is_none_or(report::is_rolled_out) {
            self.upgrade = None;
        }
        self.reporter.status(customer, deployment.as_deref(), trouble)
    }

    async fn deploy(&mut self, customer: Customer<'_>, runtime: &Runtime) -> Result<(), Condition> {
        let missing: Vec<_> = runtime
            .secrets
            .iter()
            .filter(|name| !customer.view.secrets.contains_key(*name))
            .collect();
        if !missing.is_empty() {
            mounts::restrict_if_deployed(customer, &mut self.children).await?;
            return Err(Reason::SecretNotFound
                .because(format!("there is no Secret {}; create it", some_of(missing))));
        }
        for name in &runtime.generated_secrets {
            secrets::ensure(customer, name, &runtime.config.installation_id)
                .await
                .map_err(|error| refused("Secret", &error))?;
        }
        mounts::restrict(customer, &mut self.children).await?;
        let image = upgrades::image(customer, runtime, &mut self.upgrade);
        for (kind, manifest) in manifests::all(customer, runtime, image.as_deref()) {
            match manifest {
                Some(manifest) => self.children.ensure(customer, kind, manifest).await.map(drop)?,
                None => self.children.remove(customer, kind).await?,
            }
        }
        Ok(())
    }
}

fn refused(kind: &str, error: &kube::Error) -> Condition {
    let why = match error {
        kube::Error::Api(status) if status.code == 404 => {
            "the cluster does not have that kind; install its CRD".to_owned()
        }
        other => explain(other),
    };
    Reason::WorkloadRefused.because(format!("cannot write the customer's {kind}: {why}"))
}
