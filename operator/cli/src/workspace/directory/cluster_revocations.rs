//! Takes over the revocations of the cluster that a directory is synced to. Git cannot know of a
//! drift that only the cluster saw, as when a Source's URL changed and changed back.

use std::sync::Arc;

use anyhow::{Result, ensure};
use countersign_api::Objects;
use countersign_api::decide::revocation;
use countersign_api::ledger::Recorded;
use countersign_api::resources::{Applied, Entry, Kind, Reason};
use kube::ResourceExt;

use super::Directory;
use super::sources::Fetch;
use crate::workspace::loaded::LoadedProduct;

impl Directory {
    pub(in crate::workspace) async fn add_revocations_of(
        &mut self,
        cluster: &LoadedProduct,
    ) -> Result<()> {
        let own = self.preview(Fetch::Never).await?;
        let (here, there) = (own.product()?.name_any(), cluster.product()?.name_any());
        ensure!(
            here == there,
            "namespace {} has the Product {there}, not {here}; correct -n, or leave it out",
            cluster.state.namespace
        );
        for (name, evaluation) in &own.outcome.capabilities {
            let theirs = cluster.outcome.capabilities.get(name);
            let Some(theirs) = theirs.filter(|it| it.condition.reason == Reason::Revoked) else {
                continue;
            };
            let records = evaluation.approved.iter().flat_map(|approved| &approved.records);
            for approval in records.filter_map(Recorded::approval) {
                if is_synced(approval.entry(), &own.state.objects, &cluster.state.objects) {
                    let revocation = revocation(approval, &theirs.changes, own.state.now);
                    self.state_dir.add_record(approval.record.clone());
                    self.state_dir.add_record(Arc::new(revocation.into_record()));
                }
            }
        }
        Ok(())
    }
}

/// Whether the cluster has the very object that carries this approval. One that it has yet to get
/// may be the approval that mends it.
fn is_synced(approval: &Entry, directory: &Objects, cluster: &Objects) -> bool {
    let spec = |objects: &Objects| match approval.kind {
        Kind::Approval => objects.approvals.get(&approval.object).map(|it| it.canonical_spec()),
        _ => objects.capabilities.get(&approval.object).map(|it| it.canonical_spec()),
    };
    spec(directory) == spec(cluster)
}
