//! Records what was deleted or replaced: from the webhook's notes, or for want of the object.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::ledger::subject;
use super::{CapabilityEvaluation, Pass};
use crate::decision::Decision;
use crate::departure::Departure;
use crate::ledger::Phase;
use crate::resources::{
    Action, Actor, Applied, Approval, Block, Capability, Details, Entry, Installation, Kind,
    Package, Product, Source, Via,
};
use crate::{Authority, Named};

impl Pass<'_> {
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
                self.history
                    .about(&subject)
                    .rfind(|e| e.origin == origin && e.is_of_a_spec())?
                    .clone()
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
    pub(super) fn record_fleeting_approvals(
        &mut self,
        evaluations: &BTreeMap<String, CapabilityEvaluation>,
    ) {
        for approval in self.state.departures.iter().filter_map(Departure::object::<Approval>) {
            if let Some(entry) = self.fleeting_approval(&approval, evaluations) {
                self.history.add(entry);
            }
        }
    }

    fn fleeting_approval(
        &mut self,
        approval: &Approval,
        evaluations: &BTreeMap<String, CapabilityEvaluation>,
    ) -> Option<Entry> {
        let spec = &approval.spec;
        let CapabilityEvaluation { capability, current, .. } = evaluations.get(&spec.capability)?;
        let current = current.as_ref().filter(|current| current.fingerprint == spec.fingerprint)?;
        let decision = self.decision(approval).ok()?;
        let details =
            current.approval_details(&capability.spec.curation, spec.reason.clone()).ok()?;
        Some(decision.entry(Action::Approval, &spec.capability, details, self.state.now))
    }

    /// In a directory nothing is merely late, so what is missing is recorded at once.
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
        let gone = self.history.latest_specs().filter(|entry| {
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
            endings.drain(..).for_each(|entry| self.history.add(entry));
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

fn ending(kind: Kind) -> Action {
    match kind {
        Kind::Capability => Action::Deselection,
        Kind::Approval => Action::Withdrawal,
        Kind::Installation => Action::Uninstallation,
        Kind::Block => Action::Unblock,
        Kind::Product | Kind::Source | Kind::Package => Action::Deletion,
    }
}
