//! Records the decisions that need no judging: changes of settings, and deletions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use countersign_contract::Digest;
use countersign_contract::changes::Change;
use kube::ResourceExt;

use super::{Judged, Pass, Standing};
use crate::decision::Decision;
use crate::departure::Departure;
use crate::history::Phase;
use crate::resources::{
    Action, Actor, Applied, Approval, Block, Capability, Details, Entry, Installation, Kind,
    Package, Product, Reason, Source, Via,
};
use crate::{Authority, Named, signature};

/// A longer setting is recorded as its hash.
const MAX_SETTING_BYTES: usize = 512;

impl Pass<'_> {
    pub(super) fn judge_products(&mut self) -> BTreeMap<String, Judged> {
        let objects = &self.state.objects;
        let judge = |(name, product): (&String, &Arc<Product>)| {
            let ruler = objects.product().map(|ruler| ruler.name_any()).unwrap_or_default();
            let judged = if ruler == *name {
                self.judge_product(product)
            } else {
                let message =
                    format!("Product {ruler} already rules this namespace; delete one of the two");
                Judged::refused(Reason::DuplicateProduct.because(message))
            };
            (name.clone(), judged)
        };
        objects.products.iter().map(judge).collect()
    }

    fn judge_product(&mut self, product: &Product) -> Judged {
        let mut judged = self.accept(product);
        let unreadable = product.spec.signers.iter().find(|s| signature::public_key(s).is_err());
        if let Some(signer) = unreadable.filter(|_| judged.verdict.is_ready()) {
            judged.verdict = Reason::InvalidKey.because(format!(
                "the key of signer {} is not an SSH public key; give the line from their .pub file",
                signer.name
            ));
        }
        if judged.verdict.is_ready() && self.history.untrusted() > 0 {
            judged.verdict.message = format!(
                "{} records are ignored, because no key that is trusted for history sealed them",
                self.history.untrusted()
            );
        }
        judged
    }

    pub(super) fn judge_sources(&mut self) -> BTreeMap<String, Judged> {
        let sources = self.state.objects.sources.iter();
        sources.map(|(name, source)| (name.clone(), self.accept(source.as_ref()))).collect()
    }

    /// Honours and records an object that asks for nothing more.
    pub(super) fn accept<K: Applied>(&mut self, object: &K) -> Judged {
        match self.decision(object) {
            Ok(decision) => {
                self.record(object, &decision);
                let verdict =
                    Reason::Accepted.because(format!("applied by {}", decision.actor.name));
                Judged { decision: Some(decision), verdict }
            }
            Err(verdict) => Judged::refused(verdict),
        }
    }

    pub(super) fn record<K: Applied>(&mut self, object: &K, decision: &Decision) {
        if let Some(entry) = self.unrecorded(object, decision) {
            self.history.add(entry);
        }
    }

    /// Being given a package is recorded once it has frozen, so that the record has its digest.
    pub(super) fn record_installation(&mut self, installation: &Installation, decision: &Decision) {
        let Some(entry) = self.unrecorded(installation, decision) else { return };
        let only_names_a_package = match entry.action {
            Action::Installation => true,
            Action::Upgrade => entry.details.changes.len() == 1,
            _ => false,
        };
        if entry.details.digest.is_some() || !only_names_a_package {
            self.history.add(entry);
        }
    }

    /// Approvals and Packages are recorded when they take effect, not here.
    fn unrecorded<K: Applied>(&self, object: &K, decision: &Decision) -> Option<Entry> {
        if self.history.has(Phase::Made, &decision.id) {
            return None;
        }
        let spec = object.canonical_spec();
        let text = |field: &str| spec[field].as_str().map(str::to_owned);
        let mut details = Details::default();
        let action = match K::KIND {
            Kind::Approval | Kind::Package => return None,
            Kind::Capability => {
                details.fingerprint = text("fingerprint").and_then(|text| text.try_into().ok());
                Action::Selection
            }
            Kind::Block => {
                details.reason = text("reason");
                Action::Block
            }
            Kind::Product | Kind::Source | Kind::Installation => {
                details.settings = settings(&spec);
                details.package = text("package");
                details.digest =
                    details.package.as_ref().and_then(|name| self.published_digest(name));
                let before = self.history.settings_before(decision);
                details.changes = before.map_or_else(Vec::new, |b| changes(b, &details.settings));
                let changed =
                    |field| before.is_none_or(|b| b.get(field) != details.settings.get(field));
                match K::KIND {
                    Kind::Product => Action::PolicyChange,
                    Kind::Installation if before.is_none() => Action::Installation,
                    Kind::Installation if changed("package") => Action::Upgrade,
                    _ if changed("backend") || (before.is_some() && changed("backends")) => {
                        Action::BackendChange
                    }
                    _ => Action::Reconfiguration,
                }
            }
        };
        Some(decision.entry(action, &subject(object), details, self.state.now))
    }

    fn published_digest(&self, package: &str) -> Option<Digest> {
        let publication = self.history.about(package).rfind(|e| e.action == Action::Publication)?;
        publication.details.digest.clone()
    }

    /// Returns the names of the notes that are now accounted for.
    pub(super) fn record_departures(&mut self) -> Vec<String> {
        let mut departures: Vec<_> = self.state.departures.iter().collect();
        departures.sort_by_key(|departure| departure.time);
        departures.retain(|departure| {
            let recorded = match departure.kind {
                Kind::Product => self.record_departure::<Product>(departure),
                Kind::Source => self.record_departure::<Source>(departure),
                Kind::Capability => self.record_departure::<Capability>(departure),
                Kind::Approval => self.record_departure::<Approval>(departure),
                Kind::Package => self.record_departure::<Package>(departure),
                Kind::Installation => self.record_departure::<Installation>(departure),
                Kind::Block => self.record_departure::<Block>(departure),
            };
            // With no Product, the key that would make sense of it may only be missing for now.
            recorded.is_some() || self.product.is_ok()
        });
        departures.into_iter().map(Departure::note_name).collect()
    }

    fn record_departure<K: Applied>(&mut self, departure: &Departure) -> Option<()> {
        let object = departure.object::<K>()?;
        let subject = subject(&object);
        let made = match self.decision(&object) {
            Ok(decision) => {
                self.record(&object, &decision);
                match self.history.get(Phase::Made, &decision.id) {
                    Some(made) => Entry { origin: decision.origin.clone(), ..made.clone() },
                    // One that was still waiting must not come back either.
                    None if K::KIND == Kind::Approval => {
                        let fingerprint =
                            departure.object::<Approval>().map(|a| a.spec.fingerprint);
                        let details = Details { fingerprint, ..Details::default() };
                        decision.entry(Action::Approval, &subject, details, self.state.now)
                    }
                    None => return Some(()),
                }
            }
            // Its signer, or the Product that lists them, may have gone first.
            Err(_) => {
                let origin = self.state.applied(&object, self.product.as_deref().ok()).ok()?.origin;
                self.history.about(&subject).rfind(|e| e.origin == origin && opens(e))?.clone()
            }
        };
        if let Some(user) = &departure.deleted_by {
            let actor = Actor::new(user, Via::Kubernetes);
            self.history.add(made.followed_by(
                ending(K::KIND),
                actor,
                departure.time,
                self.state.now,
            ));
        }
        Some(())
    }

    /// An Approval that was made and withdrawn between two passes is still two decisions.
    pub(super) fn record_fleeting_approvals(&mut self, standings: &BTreeMap<String, Standing>) {
        for approval in self.state.departures.iter().filter_map(Departure::object::<Approval>) {
            let spec = &approval.spec;
            let current = standings.get(&spec.capability).and_then(|s| s.current.as_ref());
            let Some(current) = current.filter(|c| c.fingerprint == spec.fingerprint) else {
                continue;
            };
            if let Ok(decision) = self.decision(&approval) {
                let details = current.approval_details(spec.reason.clone());
                let entry =
                    decision.entry(Action::Approval, &spec.capability, details, self.state.now);
                self.history.add(entry);
            }
        }
    }

    /// In a directory a missing Approval is withdrawn at once, and Git tells the rest.
    pub(super) fn find_vanished(&mut self) -> Vec<Entry> {
        if self.product.is_err() {
            return Vec::new();
        }
        let objects = &self.state.objects;
        let mut present = HashMap::new();
        self.note_present(&objects.products, &mut present);
        self.note_present(&objects.sources, &mut present);
        self.note_present(&objects.capabilities, &mut present);
        self.note_present(&objects.approvals, &mut present);
        self.note_present(&objects.packages, &mut present);
        self.note_present(&objects.installations, &mut present);
        self.note_present(&objects.blocks, &mut present);

        let is_present = |entry: &Entry| match present.get(&(entry.kind, entry.object.as_str())) {
            Some(Some(decision)) => {
                decision.origin == entry.origin || decision.id == entry.decision
            }
            found => found.is_some(),
        };
        let mut seen = BTreeSet::new();
        let latest = self.history.entries().rev().filter(|e| opens(e) && seen.insert(&e.origin));
        let gone = latest.filter(|entry| {
            let has_ended = self.history.origin_has_ended(&entry.origin)
                || self.history.has(Phase::Ended, &entry.decision);
            !is_present(entry) && !has_ended
        });
        let (now, authority) = (self.state.now, &self.state.authority);
        let actor = match authority {
            Authority::Directory { user } => Actor::new(user, Via::Unauthenticated),
            Authority::Operator { .. } => Actor::new("unknown", Via::Unauthenticated),
        };
        let mut endings: Vec<_> =
            gone.map(|e| e.followed_by(ending(e.kind), actor.clone(), now, now)).collect();
        if matches!(authority, Authority::Directory { .. }) {
            let withdrawals = endings.drain(..).filter(|entry| entry.kind == Kind::Approval);
            withdrawals.for_each(|entry| self.history.add(entry));
        }
        endings
    }

    fn note_present<'o, K: Applied>(
        &mut self,
        objects: &'o Named<K>,
        present: &mut HashMap<(Kind, &'o str), Option<Arc<Decision>>>,
    ) {
        for (name, object) in objects {
            present.insert((K::KIND, name), self.decision(object.as_ref()).ok());
        }
    }
}

fn subject<K: Applied>(object: &K) -> String {
    let field = match K::KIND {
        Kind::Approval => "capability",
        Kind::Block => "tool",
        _ => return object.name_any(),
    };
    object.canonical_spec()[field].as_str().unwrap_or_default().to_owned()
}

/// Whether an entry is that of an object's own spec, and not a consent or a read's pin.
fn opens(entry: &Entry) -> bool {
    let is_pin = entry.kind == Kind::Capability && entry.action == Action::Approval;
    entry.action.phase() == Phase::Made && entry.action != Action::Consent && !is_pin
}

fn ending(kind: Kind) -> Action {
    match kind {
        Kind::Capability => Action::Deselection,
        Kind::Approval => Action::Withdrawal,
        Kind::Installation => Action::Uninstallation,
        Kind::Block => Action::Unblock,
        Kind::Product | Kind::Source | Kind::Package => Action::Deletion,
    }
}

fn settings(spec: &serde_json::Value) -> BTreeMap<String, String> {
    let fields = spec.as_object().into_iter().flatten();
    let bounded = |json: String| {
        if json.len() > MAX_SETTING_BYTES { Digest::of(&json).to_string() } else { json }
    };
    fields.map(|(field, value)| (field.clone(), bounded(value.to_string()))).collect()
}

fn changes(before: &BTreeMap<String, String>, after: &BTreeMap<String, String>) -> Vec<Change> {
    let fields: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let describe = |field| match (before.get(field), after.get(field)) {
        (Some(old), Some(new)) => {
            (old != new).then(|| format!("{field} changed from {old} to {new}"))
        }
        (None, Some(new)) => Some(format!("{field} was set to {new}")),
        (_, None) => Some(format!("{field} was removed")),
    };
    fields.into_iter().filter_map(describe).map(|message| Change::new(message, false)).collect()
}
