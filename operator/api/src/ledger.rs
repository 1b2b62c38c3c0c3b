//! The records, indexed by the questions that decisions ask of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use countersign_contract::archive::Archived;
use countersign_contract::{Digest, Snapshot};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::decision::Decision;
use crate::resources::{Action, Actor, AuditRecord, AuditRecordSpec, Details, Entry, Kind, Via};
use crate::seal::{Sealable, Sealer, Trust};

/// A decision has at most one record of each phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Phase {
    Made,
    Revoked,
    Ended,
}

impl Action {
    pub fn phase(self) -> Phase {
        use Action::*;
        match self {
            Revocation => Phase::Revoked,
            Deselection | Withdrawal | Uninstallation | Unblock | Deletion => Phase::Ended,
            Selection | Approval | Publication | Installation | Upgrade | Block | Consent
            | PolicyChange | BackendChange | Reconfiguration => Phase::Made,
        }
    }
}

impl Sealable for Entry {
    const DOMAIN: &'static str = "countersign.dev/record/1";
}

impl Entry {
    /// A customer's authorization, by link, of one digest for one Installation.
    pub fn consent(
        installation: &Decision,
        package: &str,
        digest: &Digest,
        recipient: &str,
        now: Timestamp,
    ) -> Self {
        let details = Details {
            package: Some(package.to_owned()),
            digest: Some(digest.clone()),
            ..Details::default()
        };
        Self {
            decision: consent_id(&installation.origin, digest),
            actor: Actor::new(recipient, Via::Link),
            time: now,
            ..installation.entry(Action::Consent, &installation.object, details, now)
        }
    }

    /// Whether it records an object's own spec, and not an ending, a consent or a read's pin.
    pub fn is_of_a_spec(&self) -> bool {
        let is_pin = self.kind == Kind::Capability && self.action == Action::Approval;
        self.action.phase() == Phase::Made && self.action != Action::Consent && !is_pin
    }

    /// A later entry about the same decision.
    pub fn followed_by(
        &self,
        action: Action,
        actor: Actor,
        time: Timestamp,
        now: Timestamp,
    ) -> Self {
        let details = Details {
            fingerprint: self.details.fingerprint.clone(),
            package: self.details.package.clone(),
            version: self.details.version.clone(),
            digest: self.details.digest.clone(),
            ..Details::default()
        };
        Self { action, actor, time, recorded_at: now, details, ..self.clone() }
    }

    /// The snapshot that an approval's entry keeps, checked against its fingerprint.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let bytes = BASE64_STANDARD.decode(&self.details.approved.as_ref()?.snapshot).ok()?;
        Snapshot::unpack(&bytes, self.details.fingerprint.as_ref()?).ok()
    }

    /// An unsealed record. Writing one decision twice leaves one, because they share a name.
    pub fn into_record(self) -> AuditRecord {
        let name = record_name(self.action.phase(), &self.decision);
        AuditRecord::new(&name, AuditRecordSpec { entry: self, seal: None })
    }
}

impl AuditRecord {
    pub fn sealed(mut self, namespace: &str, sealer: &Sealer) -> Self {
        self.spec.seal = Some(sealer.seal(namespace, &self.spec.entry));
        self
    }

    pub fn is_sealed(&self, trust: &Trust) -> bool {
        let AuditRecordSpec { entry, seal } = &self.spec;
        self.name_any() == record_name(entry.action.phase(), &entry.decision)
            && seal.as_ref().is_some_and(|seal| trust.accepts(seal, entry))
    }
}

fn record_name(phase: Phase, decision: &Digest) -> String {
    Digest::of(&(phase, decision)).short(32).to_owned()
}

fn consent_id(origin: &Digest, digest: &Digest) -> Digest {
    Digest::of(&("consent", origin, digest))
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// In the order in which they were recorded.
    records: Vec<Arc<AuditRecord>>,
    by_decision: HashMap<Digest, [Option<usize>; 3]>,
    by_subject: HashMap<String, Vec<usize>>,
    /// By origin.
    latest_spec: HashMap<Digest, usize>,
    ended_origins: HashSet<Digest>,
    /// The names of records that no trusted key sealed.
    untrusted: HashSet<String>,
    /// How many of `records` were there before this pass.
    stored: usize,
}

impl Ledger {
    pub fn new(mut trusted: Vec<Arc<AuditRecord>>, untrusted: HashSet<String>) -> Self {
        trusted.sort_by_key(|record| {
            let entry = &record.spec.entry;
            (entry.recorded_at, entry.time, entry.action as u8)
        });
        let mut history = Self { untrusted, stored: trusted.len(), ..Self::default() };
        trusted.into_iter().for_each(|record| history.index(record));
        history
    }

    /// Adds an entry, unless its name is taken.
    pub fn add(&mut self, entry: Entry) {
        if !self.has(entry.action.phase(), &entry.decision) {
            self.index(Arc::new(entry.into_record()));
        }
    }

    fn index(&mut self, record: Arc<AuditRecord>) {
        let (entry, position) = (&record.spec.entry, self.records.len());
        let phase = entry.action.phase();
        self.by_decision.entry(entry.decision.clone()).or_default()[phase as usize] =
            Some(position);
        self.by_subject.entry(entry.subject.clone()).or_default().push(position);
        if entry.is_of_a_spec() {
            self.latest_spec.insert(entry.origin.clone(), position);
        }
        if phase == Phase::Ended {
            self.ended_origins.insert(entry.origin.clone());
        }
        self.records.push(record);
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.records.iter().map(|record| &record.spec.entry)
    }

    /// What this pass added. They must be stored before anything that follows from them is shown.
    pub fn unstored(&self) -> &[Arc<AuditRecord>] {
        &self.records[self.stored..]
    }

    /// How many records were ignored for want of a trusted seal.
    pub fn untrusted(&self) -> usize {
        self.untrusted.len()
    }

    pub fn record(&self, phase: Phase, decision: &Digest) -> Option<&Arc<AuditRecord>> {
        self.by_decision.get(decision)?[phase as usize].map(|position| &self.records[position])
    }

    pub fn get(&self, phase: Phase, decision: &Digest) -> Option<&Entry> {
        self.record(phase, decision).map(|record| &record.spec.entry)
    }

    /// An untrusted record counts here: it can keep a decision ended, but never make one.
    pub fn has(&self, phase: Phase, decision: &Digest) -> bool {
        self.record(phase, decision).is_some()
            || (!self.untrusted.is_empty()
                && self.untrusted.contains(&record_name(phase, decision)))
    }

    /// The record of a decision that has been neither revoked nor ended.
    pub fn in_force(&self, decision: &Digest) -> Option<Arc<AuditRecord>> {
        let is_over = self.has(Phase::Revoked, decision) || self.has(Phase::Ended, decision);
        self.record(Phase::Made, decision).filter(|_| !is_over).cloned()
    }

    /// The entries about one name, whatever its kind, oldest first.
    pub fn about(&self, subject: &str) -> impl DoubleEndedIterator<Item = &Entry> {
        let positions = self.by_subject.get(subject).into_iter().flatten();
        positions.map(|&position| &self.records[position].spec.entry)
    }

    /// The entry of the last spec that one object had.
    pub fn latest_spec(&self, origin: &Digest) -> Option<&Entry> {
        Some(&self.records[*self.latest_spec.get(origin)?].spec.entry)
    }

    /// The same for every object that there has been, in no order.
    pub fn latest_specs(&self) -> impl Iterator<Item = &Entry> {
        self.latest_spec.values().map(|&position| &self.records[position].spec.entry)
    }

    /// Whether the object that carried this decision, or first carried it, has been deleted.
    pub fn has_ended(&self, decision: &Decision) -> bool {
        self.has(Phase::Ended, &decision.id)
            || self.origin_has_ended(&decision.origin)
            || self.get(Phase::Made, &decision.id).is_some_and(|e| self.origin_has_ended(&e.origin))
    }

    pub fn origin_has_ended(&self, origin: &Digest) -> bool {
        self.ended_origins.contains(origin)
    }

    pub fn consent(&self, installation: &Decision, digest: &Digest) -> Option<&Entry> {
        self.get(Phase::Made, &consent_id(&installation.origin, digest))
    }

    /// Every approval that a capability has had, oldest first.
    pub fn approvals(&self, capability: &str) -> impl DoubleEndedIterator<Item = &Entry> {
        self.about(capability).filter(|entry| entry.action == Action::Approval)
    }

    /// The settings that a Product, Source or Installation had before this decision.
    pub fn settings_before(&self, decision: &Decision) -> Option<&BTreeMap<String, String>> {
        let earlier = self.about(&decision.object).filter(|entry| {
            entry.is_of_a_spec() && entry.origin == decision.origin && entry.time <= decision.time
        });
        earlier.max_by_key(|entry| entry.time).map(|entry| &entry.details.settings)
    }
}
