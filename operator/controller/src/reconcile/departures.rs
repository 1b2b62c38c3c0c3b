//! Follows up the webhook's notes of deletion, and the deletions that it never saw.

use std::collections::HashMap;
use std::time::Duration;

use countersign_api::departure::Departure;
use countersign_api::resources::{DeletionPolicy, Entry, Installation};
use countersign_api::{Outcome, ProductState};
use countersign_contract::Digest;
use jiff::Timestamp;
use kube::api::DynamicObject;
use kube::{Api, ResourceExt};
use tokio::time::Instant;

use super::{Error, Scope, during, write_all};
use crate::cache::View;
use crate::kinds::{self, Child};
use crate::workload;

/// A request that has not deleted its object by then has failed.
const DELETION_TIMEOUT: Duration = Duration::from_secs(120);
/// How long an object may be missing, with no note, before it counts as deleted.
const VANISHING_GRACE: Duration = Duration::from_secs(10);
/// The same in a namespace that may be in the middle of being restored.
const RESTORE_GRACE: Duration = Duration::from_secs(600);
const ERASE_RETRY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Departures {
    /// By note and version, so that each seal is checked and each deletion confirmed once.
    notes: HashMap<(String, Option<String>), Note>,
    missing_since: HashMap<Digest, Instant>,
}

struct Note {
    departure: Departure,
    seen: Instant,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Pending,
    Happened,
    Failed,
}

impl Departures {
    pub(super) async fn confirmed(
        &mut self,
        scope: &Scope,
        view: &View,
        state: &ProductState,
    ) -> Result<Vec<Departure>, Error> {
        // Only this operator writes notes.
        let Some(trust) = state.trust(None) else { return Ok(Vec::new()) };
        let mut known = std::mem::take(&mut self.notes);
        for (name, stored) in &view.stored {
            let key = (name.clone(), stored.resource_version());
            let read = || {
                Departure::from_note(stored, &trust).map(|departure| Note {
                    departure,
                    seen: Instant::now(),
                    fate: Fate::Pending,
                })
            };
            if let Some(note) = known.remove(&key).or_else(read) {
                self.notes.insert(key, note);
            }
        }
        let mut checks = Vec::new();
        for note in self.notes.values_mut().filter(|note| note.fate == Fate::Pending) {
            checks.push(note.follow_up(scope, view));
        }
        write_all(checks).await?;
        let happened = self.notes.values().filter(|note| note.fate == Fate::Happened);
        Ok(happened.map(|note| note.departure.clone()).collect())
    }

    pub(super) async fn clear_notes(&self, scope: &Scope, outcome: &Outcome) -> Result<(), Error> {
        let config_maps = &Child::ConfigMap.api(&scope.context.client, &scope.namespace);
        let mut writes = Vec::new();
        for ((name, _), note) in &self.notes {
            if note.fate == Fate::Failed || outcome.recorded_departures.contains(name) {
                writes.push(async move {
                    if note.erase_rows(scope, outcome).await? {
                        kinds::delete(config_maps, name).await.map_err(during("delete a note"))?;
                    }
                    Ok(())
                });
            }
        }
        write_all(writes).await
    }

    pub(super) fn has_overdue(&mut self, scope: &Scope, outcome: &Outcome) -> bool {
        !self.overdue(scope, outcome).is_empty()
    }

    pub(super) fn record_overdue(&mut self, scope: &Scope, outcome: &mut Outcome) {
        for ending in self.overdue(scope, outcome) {
            outcome.ledger.add(ending);
        }
    }

    fn overdue(&mut self, scope: &Scope, outcome: &Outcome) -> Vec<Entry> {
        let since = |entry: &Entry| {
            self.missing_since.get(&entry.origin).copied().unwrap_or_else(Instant::now)
        };
        self.missing_since =
            outcome.vanished.iter().map(|entry| (entry.origin.clone(), since(entry))).collect();
        let founded =
            outcome.product.as_ref().ok().and_then(|product| product.creation_timestamp());
        let founded = founded.map_or(Timestamp::MAX, |time| time.0);
        let is_restored =
            outcome.ledger.entries().next().is_some_and(|first| first.recorded_at < founded);
        let is_young = Timestamp::now().duration_since(founded).unsigned_abs() < RESTORE_GRACE;
        let grace = if is_restored && is_young { RESTORE_GRACE } else { VANISHING_GRACE };
        let overdue = outcome
            .vanished
            .iter()
            .filter(|entry| scope.is_due(self.missing_since[&entry.origin] + grace));
        overdue.cloned().collect()
    }
}

impl Note {
    async fn follow_up(&mut self, scope: &Scope, view: &View) -> Result<(), Error> {
        let Departure { kind, name, uid, deleted_by, .. } = &self.departure;
        let is_it = |metadata: &kube::api::ObjectMeta| metadata.uid.as_ref() == Some(uid);
        if deleted_by.is_none() {
            self.fate = Fate::Happened;
        } else if let Some(cached) =
            view.objects.metadata(*kind, name).filter(|cached| is_it(cached))
        {
            if cached.deletion_timestamp.is_none() && scope.is_due(self.seen + DELETION_TIMEOUT) {
                self.fate = Fate::Failed;
            }
        } else {
            // The cache may only not have heard of it yet.
            let api = Api::<DynamicObject>::namespaced_with(
                scope.context.client.clone(),
                &scope.namespace,
                &kind.resource(),
            );
            let stored = api.get_opt(name).await.map_err(during("confirm a deletion"))?;
            if !stored.is_some_and(|stored| is_it(&stored.metadata)) {
                self.fate = Fate::Happened;
            }
        }
        Ok(())
    }

    /// Carries out `deletionPolicy: Delete`. Returns whether the note has served its purpose.
    async fn erase_rows(&self, scope: &Scope, outcome: &Outcome) -> Result<bool, Error> {
        let was_deleted = self.fate == Fate::Happened && self.departure.deleted_by.is_some();
        let Some(customer) = self.departure.object::<Installation>().filter(|_| was_deleted) else {
            return Ok(true);
        };
        let product = outcome.product.as_deref().ok();
        let settings = customer.settings(product);
        if settings.deletion_policy != Some(DeletionPolicy::Delete)
            || settings.serving.store.is_none()
        {
            return Ok(true);
        }
        let erasing = workload::erase(scope, &customer, product).await;
        let has_begun = erasing.map_err(during("erase a customer's rows"))?;
        if !has_begun {
            scope.wake_at(Instant::now() + ERASE_RETRY);
        }
        Ok(has_begun)
    }
}
