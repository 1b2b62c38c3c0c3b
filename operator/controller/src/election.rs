//! Which replica reconciles.

use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube_lease_manager::{LeaseManagerBuilder, LeaseManagerError};
use tokio::sync::watch;
use tracing::info;

use crate::context::Context;

const LEASE_SECONDS: u64 = 10;
const LEASE_RENEWAL_MARGIN_SECONDS: u64 = 6;

/// Runs `lead` whenever this replica holds the Lease. Dropping the future releases it.
pub(crate) async fn while_elected<F: Future<Output = ()>>(
    context: &Context,
    lead: impl Fn() -> F,
) -> Result<(), LeaseManagerError> {
    let mut elected = join(context).await?;
    while elected.wait_for(|leads| *leads).await.is_ok() {
        info!("leading");
        context.metrics.leader.set(1);
        tokio::select! {
            () = lead() => {}
            _ = elected.wait_for(|leads| !leads) => {}
        }
        context.metrics.leader.set(0);
        info!("no longer leading");
    }
    Ok(())
}

/// A leader that was cut off from the API server can take half a minute to hear that it has lost.
pub(crate) async fn is_deposed(context: &Context) -> kube::Result<bool> {
    let leases = Api::<Lease>::default_namespaced(context.client.clone());
    let lease = leases.get_opt(&context.options.name).await?;
    let holder = lease.map(|lease| lease.spec.unwrap_or_default().holder_identity);
    Ok(holder.is_some_and(|holder| holder.as_ref() != Some(&context.identity)))
}

async fn join(context: &Context) -> Result<watch::Receiver<bool>, LeaseManagerError> {
    let manager = LeaseManagerBuilder::new(context.client.clone(), &context.options.name)
        .with_namespace(context.client.default_namespace())
        .with_identity(&context.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(LEASE_RENEWAL_MARGIN_SECONDS)
        .build()
        .await?;
    Ok(manager.watch().await.0)
}
