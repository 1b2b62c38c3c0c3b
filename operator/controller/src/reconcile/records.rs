//! Stores what a pass decided, before anything that follows from it is shown or served.

use std::sync::Arc;

use countersign_api::resources::{Action, AuditRecord, Entry, Reason, some_of};
use countersign_api::{Objects, Outcome, cluster};
use countersign_contract::archive::Archive;
use countersign_contract::visible;
use kube::Resource;
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use tracing::{info, warn};

use super::{Error, Scope, during, storage, write_all};
use crate::cache::View;

/// The API server takes 1,024 bytes.
const MAX_EVENT_BYTES: usize = 1000;

pub(super) fn freezes(outcome: &Outcome) -> bool {
    outcome.history.unstored().iter().any(is_publication)
}

fn is_publication(record: &Arc<AuditRecord>) -> bool {
    record.spec.entry.action == Action::Publication
}

/// Returns the revocations among what it stored.
pub(super) async fn store<'o>(
    scope: &Scope,
    view: &View,
    outcome: &'o Outcome,
    catalogs: Vec<Archive>,
) -> Result<Vec<&'o Entry>, Error> {
    let unstored = outcome.history.unstored();
    let (publications, others): (Vec<_>, Vec<_>) =
        unstored.iter().partition(|record| is_publication(record));
    write(scope, others).await?;
    for archive in catalogs.iter().chain(&outcome.unstored_archives) {
        storage::store(scope, view, archive).await.map_err(during("store an archive"))?;
    }
    write(scope, publications).await?;
    let entries = unstored.iter().map(|record| &record.spec.entry);
    Ok(entries.filter(|entry| entry.action == Action::Revocation).collect())
}

async fn write(scope: &Scope, records: Vec<&Arc<AuditRecord>>) -> Result<(), Error> {
    let Scope { context, namespace, .. } = scope;
    let mut writes = Vec::new();
    for record in records {
        writes.push(async move {
            let sealed = AuditRecord::clone(record).sealed(namespace, &context.sealer);
            let written = cluster::write_record(&context.client, namespace, &sealed).await;
            let (stored, is_new) = written.map_err(during("record a decision"))?;
            context.cache.put(stored);
            is_new.then(|| log(&record.spec.entry)).ok_or(Error::Overtaken)
        });
    }
    write_all(writes).await.map(drop)
}

fn log(Entry { action, subject, actor, time, details, .. }: &Entry) {
    let hash = details.fingerprint.as_ref().or(details.digest.as_ref()).map(|hash| hash.as_str());
    let changes =
        (!details.changes.is_empty()).then(|| some_of(details.changes.iter().map(|c| &c.message)));
    info!(target: "audit", %action, subject, actor = actor.name, applier = actor.applier, %time, hash, changes);
}

/// Events are a courtesy: one that fails is not tried again.
pub(super) async fn announce(scope: &Scope, objects: &Objects, revocations: Vec<&Entry>) {
    let reporter = Reporter {
        controller: "countersign".to_owned(),
        instance: Some(scope.context.identity.clone()),
    };
    let recorder = &Recorder::new(scope.context.client.clone(), reporter);
    let mut writes = Vec::new();
    for Entry { subject, details, .. } in revocations {
        let Some(capability) = objects.capabilities.get(subject) else { continue };
        let changes = some_of(details.changes.iter().map(|change| visible(&change.message)));
        let mut note = format!("The contract changed, so the approval was revoked: {changes}");
        note.truncate(note.floor_char_boundary(MAX_EVENT_BYTES));
        let event = Event {
            type_: EventType::Warning,
            reason: Reason::Revoked.to_string(),
            note: Some(note),
            action: "Revoke".to_owned(),
            secondary: None,
        };
        writes.push(async move {
            recorder
                .publish(&event, &capability.object_ref(&()))
                .await
                .map_err(during("emit an Event"))
        });
    }
    if let Err(error) = write_all(writes).await {
        warn!(%error);
    }
}
