//! Shows an outcome in the objects' statuses. A status that has not changed is not written.

use std::collections::{BTreeMap, HashMap};

use countersign_api::decide::{CapabilityEvaluation, Evaluation, Publication};
use countersign_api::names::FIELD_MANAGER;
use countersign_api::resources::{
    Applied, CapabilityStatus, DecidedStatus, InstallationStatus, Observed, PackageStatus,
    ProductStatus, READY, Reason, SourceStatus, abridged,
};
use countersign_api::{Objects, Outcome};
use futures::FutureExt;
use futures::future::BoxFuture;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::core::object::HasStatus;
use serde::Serialize;
use serde_json::json;

use super::sources::Sources;
use super::{Error, Scope, during, write_all};
use crate::cache::Cached;
use crate::metrics::{Census, ObjectLabels};

const MAX_CHANGES: usize = 50;

pub(super) async fn publish(
    scope: &Scope,
    objects: &Objects,
    outcome: &Outcome,
    sources: &Sources,
    installations: BTreeMap<String, InstallationStatus>,
    census: &mut Census,
) -> Result<(), Error> {
    let mut batch =
        Batch { scope, now: Timestamp::now(), writes: Vec::new(), counts: HashMap::new() };
    for (name, status) in installations {
        batch.show(objects.installations[&name].as_ref(), status);
    }
    for evaluation in outcome.capabilities.values() {
        batch.show(evaluation.capability.as_ref(), capability(evaluation));
    }
    for (name, block) in &objects.blocks {
        batch.show(block.as_ref(), decided(block.metadata.generation, &outcome.blocks[name]));
    }
    for (name, approval) in &objects.approvals {
        batch.show(
            approval.as_ref(),
            decided(approval.metadata.generation, &outcome.approvals[name]),
        );
    }
    batch.flush().await?;

    // These sum up the others, so whoever waits on one finds the others already there.
    for (name, source) in &objects.sources {
        if let Some(status) = sources.status(source, &outcome.sources[name].condition) {
            batch.show(source.as_ref(), status);
        }
    }
    for publication in outcome.packages.values() {
        batch.show(publication.package.as_ref(), package(publication, objects));
    }
    for (name, product) in &objects.products {
        let observed =
            Observed::new(product.metadata.generation, &outcome.products[name].condition);
        batch.show(product.as_ref(), ProductStatus { observed, ..totals(scope, outcome) });
    }
    census.show(std::mem::take(&mut batch.counts));
    batch.flush().await
}

/// While nothing can be stored no other status moves, so the Product says why.
pub(super) async fn publish_refusal(
    scope: &Scope,
    outcome: &Outcome,
    error: &Error,
) -> Result<(), Error> {
    let Some(product) = outcome.product.as_deref().ok().filter(|_| error.is_a_refusal()) else {
        return Ok(());
    };
    let stored = product.status.clone().unwrap_or_default();
    let condition = Reason::StorageRefused.because(format!(
        "{error}; nothing is decided until the namespace's quota or policy allows it"
    ));
    let mut observed = Observed::new(product.metadata.generation, &condition);
    // The message names one object, and another on the next try.
    let gist = |observed: &Observed| {
        observed.condition(READY).map(|ready| (ready.reason.clone(), ready.observed_generation))
    };
    if gist(&observed) == gist(&stored.observed) {
        return Ok(());
    }
    observed.date(Some(&stored.observed), Timestamp::now());
    let operator_key = Some(scope.context.sealer.public_key().to_owned());
    write(scope, product, &ProductStatus { observed, operator_key, ..stored }).await
}

fn totals(scope: &Scope, outcome: &Outcome) -> ProductStatus {
    let approved = outcome.capabilities.values().filter(|evaluation| evaluation.approved.is_some());
    ProductStatus {
        observed: Observed::default(),
        operator_key: Some(scope.context.sealer.public_key().to_owned()),
        portal_url: scope.context.options.portal_url.clone(),
        capabilities: Some(outcome.capabilities.len() as u32),
        approved: Some(approved.count() as u32),
        customers: Some(outcome.installations.len() as u32),
    }
}

fn capability(evaluation: &CapabilityEvaluation) -> CapabilityStatus {
    let (current, approved) = (evaluation.current.as_deref(), evaluation.approved.as_ref());
    let snapshot = current.map(|current| &current.snapshot);
    CapabilityStatus {
        observed: Observed::new(evaluation.capability.metadata.generation, &evaluation.condition),
        fingerprint: current.map(|current| current.fingerprint.clone()),
        approved_fingerprint: approved.map(|approved| approved.fingerprint.clone()),
        tool: snapshot.map(|snapshot| snapshot.name.clone()),
        risk: snapshot.map(|snapshot| snapshot.risk),
        reasons: current.map(|current| current.reasons.clone()).unwrap_or_default(),
        requires_user_identity: snapshot.map(|snapshot| snapshot.requires_user_identity),
        root: snapshot.map(|snapshot| snapshot.root),
        selected_by: evaluation.selection.as_ref().map(|selection| selection.actor.name.clone()),
        approved_by: approved.map(|approved| approved.by()),
        changes: abridged(&evaluation.changes, MAX_CHANGES),
    }
}

fn decided(generation: Option<i64>, evaluated: &Evaluation) -> DecidedStatus {
    let by = evaluated.decision.as_ref().map(|decision| decision.actor.name.clone());
    DecidedStatus { observed: Observed::new(generation, &evaluated.condition), by }
}

fn package(
    Publication { package, condition, frozen }: &Publication,
    objects: &Objects,
) -> PackageStatus {
    let name = package.name_any();
    let customers = objects
        .installations
        .values()
        .filter(|customer| customer.packages().any(|held| held == name));
    let frozen = frozen.as_ref();
    // What it froze as is still true while its bytes are missing.
    let earlier = package.status.as_ref().and_then(|status| status.digest.clone());
    PackageStatus {
        observed: Observed::new(package.metadata.generation, condition),
        digest: frozen.map(|frozen| frozen.digest.clone()).or(earlier),
        tools: frozen.map(|frozen| frozen.needs.risks.total()),
        risks: frozen.map(|frozen| frozen.needs.risks),
        published_by: frozen.map(|frozen| frozen.record.spec.entry.actor.name.clone()),
        customers: Some(customers.count() as u32),
    }
}

trait Status: Clone + PartialEq + Serialize + Send + Sync {
    fn observed(&self) -> &Observed;
    fn observed_mut(&mut self) -> &mut Observed;
}

macro_rules! statuses {
    ($($status:ty),+) => {$(
        impl Status for $status {
            fn observed(&self) -> &Observed {
                &self.observed
            }

            fn observed_mut(&mut self) -> &mut Observed {
                &mut self.observed
            }
        }
    )+};
}

statuses!(
    ProductStatus,
    SourceStatus,
    CapabilityStatus,
    DecidedStatus,
    PackageStatus,
    InstallationStatus
);

struct Batch<'a> {
    scope: &'a Scope,
    now: Timestamp,
    writes: Vec<BoxFuture<'a, Result<(), Error>>>,
    counts: HashMap<ObjectLabels, i64>,
}

impl<'a> Batch<'a> {
    fn show<K: Applied + Cached + HasStatus<Status: Status>>(
        &mut self,
        object: &'a K,
        mut status: K::Status,
    ) {
        status.observed_mut().date(object.status().map(Status::observed), self.now);
        if let Some(ready) = status.observed().condition(READY) {
            let labels = ObjectLabels {
                namespace: self.scope.namespace.clone(),
                kind: K::KIND.to_string(),
                reason: ready.reason.clone(),
                ready: ready.status.to_lowercase(),
            };
            *self.counts.entry(labels).or_default() += 1;
        }
        if object.status() == Some(&status) {
            return;
        }
        let scope = self.scope;
        self.writes.push(async move { write(scope, object, &status).await }.boxed());
    }

    async fn flush(&mut self) -> Result<(), Error> {
        write_all(std::mem::take(&mut self.writes)).await
    }
}

pub(super) async fn write<K: Applied + Cached>(
    scope: &Scope,
    object: &K,
    status: &impl Serialize,
) -> Result<(), Error> {
    let patch = json!([
        {"op": "test", "path": "/metadata/uid", "value": object.uid()},
        {"op": "add", "path": "/status", "value": status},
    ]);
    let patch =
        Patch::<()>::Json(serde_json::from_value(patch).expect("two operations are a patch"));
    let parameters =
        PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    match scope.api::<K>().patch_status(&object.name_any(), &parameters, &patch).await {
        Ok(written) => scope.context.cache.refresh(written),
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
        Err(error) => return Err(during("write a status")(error)),
    }
    Ok(())
}
