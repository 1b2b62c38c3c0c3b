//! What each Capability would ship now, and whether that has drifted from what was approved.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use countersign_contract::archive::Archived;
use countersign_contract::changes::{self, Change};
use countersign_contract::{Catalog, CurationError, Digest, Operation, Snapshot};
use kube::ResourceExt;

use super::approval::Approved;
use super::{Judged, Pass};
use crate::decision::Decision;
use crate::history::Phase;
use crate::resources::{
    Action, Actor, Approval, ApprovedSnapshot, AuditRecord, Capability, CapabilitySpec, Details,
    Entry, Kind, Reason, Verdict, Via, some_of,
};
use crate::{Currency, Discovered};

/// Bounds a record's size. The list only explains.
const MAX_RECORDED_CHANGES: usize = 100;

/// Whether a Capability is approved, and if not why.
#[derive(Clone, Debug)]
pub struct Standing {
    pub capability: Arc<Capability>,
    pub verdict: Verdict,
    pub selection: Option<Arc<Decision>>,
    /// Everybody who has had a hand in this object's spec.
    pub selectors: Vec<String>,
    pub current: Option<Arc<Current>>,
    /// Exactly when the verdict is ready.
    pub approved: Option<Approved>,
    /// While a revocation stands: the record of the approval that was revoked.
    pub revoked: Option<Arc<AuditRecord>>,
    /// While a revocation stands: how the contract differs from the approved one.
    pub changes: Arc<[Change]>,
}

/// What would ship if it were approved now.
#[derive(Debug)]
pub struct Current {
    pub snapshot: Snapshot,
    pub fingerprint: Digest,
    /// The operation, as the Capability names it.
    pub operation: String,
    pub operation_key: String,
    pub reasons: Vec<String>,
}

/// A selection that is honoured, and whose Source has a catalog.
pub(super) struct Selected<'a> {
    pub name: &'a str,
    pub capability: &'a Arc<Capability>,
    pub selection: Arc<Decision>,
    pub currency: Currency,
    pub current: Result<Arc<Current>, Verdict>,
}

impl<'a> Pass<'a> {
    pub(super) fn judge_capabilities(
        &mut self,
    ) -> (BTreeMap<String, Standing>, BTreeMap<String, Judged>) {
        let objects = &self.state.objects;
        let mut standings = BTreeMap::new();
        let mut selections = Vec::new();
        for (name, capability) in &objects.capabilities {
            match self.select(name, capability) {
                Ok(selected) => selections.push(selected),
                Err(verdict) => {
                    let selection = self.decision(capability.as_ref()).ok();
                    standings.insert(
                        name.clone(),
                        Standing { selection, ..Standing::new(capability, verdict) },
                    );
                }
            }
        }

        let mut offered: HashMap<&str, Vec<&Approval>> = HashMap::new();
        for approval in objects.approvals.values() {
            offered.entry(&approval.spec.capability).or_default().push(approval);
        }
        let mut approvals = BTreeMap::new();
        let mut clashes = self.name_clashes(&selections);
        for selected in &selections {
            self.revoke_on_drift(selected);
            let offered = offered.get(selected.name).map_or(&[][..], Vec::as_slice);
            let standing =
                self.standing(selected, clashes.remove(selected.name), offered, &mut approvals);
            standings.insert(selected.name.to_owned(), standing);
        }
        for (name, approval) in &objects.approvals {
            if !approvals.contains_key(name) {
                let standing = standings.get(&approval.spec.capability);
                approvals.insert(name.clone(), self.judge_idle_approval(approval, standing));
            }
        }
        (standings, approvals)
    }

    fn select(
        &mut self,
        name: &'a str,
        capability: &'a Arc<Capability>,
    ) -> Result<Selected<'a>, Verdict> {
        let selection = self.decision_under_product(capability.as_ref())?;
        if self.history.has_ended(&selection) {
            return Err(Reason::Deselected.because(
                "this selection was deleted, and its stamp or signature cannot be used again; \
                 delete the Capability and select the operation anew",
            ));
        }
        self.record(capability.as_ref(), &selection);
        let source = &capability.spec.source;
        let Some(discovered) = self.state.catalogs.get(source) else {
            return Err(Reason::SourceNotReady.because(
                if self.state.objects.sources.contains_key(source) {
                    format!("Source {source} has not been discovered yet; its status says why")
                } else {
                    format!("there is no Source {source}; create it, or correct spec.source")
                },
            ));
        };
        let current = self.current(name, &capability.spec, &selection, discovered);
        Ok(Selected { name, capability, selection, currency: discovered.currency, current })
    }

    fn current(
        &mut self,
        name: &str,
        spec: &CapabilitySpec,
        selection: &Decision,
        discovered: &Discovered,
    ) -> Result<Arc<Current>, Verdict> {
        // Once approved it follows its operation, even when a newcomer changes what that is called.
        let followed =
            self.history.approvals(name).filter_map(|e| e.details.approved.as_ref()).next_back();
        let followed =
            followed.filter(|a| a.source == spec.source && a.operation == spec.operation);
        let key = followed.map(|approved| approved.key.clone());
        let catalog = &discovered.catalog;
        self.memo.snapshots.get_or(
            (selection.id.clone(), discovered.fingerprint.clone(), key.clone()),
            || {
                let operation = key
                    .and_then(|key| catalog.by_key(&key))
                    .or_else(|| catalog.by_name(&spec.operation));
                Current::of(spec, catalog, operation).map(Arc::new)
            },
        )
    }

    fn revoke_on_drift(&mut self, selected: &Selected) {
        if selected.currency == Currency::Superseded {
            return;
        }
        let now = self.state.now;
        let in_force: Vec<_> = self
            .history
            .approvals(selected.name)
            .filter(|entry| {
                entry.kind == Kind::Approval || entry.decision == selected.selection.pin
            })
            .filter(|entry| {
                ![Phase::Revoked, Phase::Ended]
                    .iter()
                    .any(|p| self.history.has(*p, &entry.decision))
            })
            .filter_map(|entry| self.history.record(Phase::Made, &entry.decision).cloned())
            .collect();
        for record in in_force {
            let approval = &record.spec.entry;
            let changes = self.drift(approval, &selected.current);
            if !changes.is_empty() {
                let operator = Actor::new("countersign", Via::Operator);
                let mut revocation = approval.followed_by(Action::Revocation, operator, now, now);
                revocation.details.changes =
                    changes.iter().take(MAX_RECORDED_CHANGES).cloned().collect();
                self.history.add(revocation);
            }
        }
    }

    /// Empty exactly when the contract is still the approved one.
    pub(super) fn drift(
        &mut self,
        approval: &Entry,
        current: &Result<Arc<Current>, Verdict>,
    ) -> Arc<[Change]> {
        let current = match current {
            Ok(current) => current,
            Err(gone) if gone.reason == Reason::UnknownOperation => {
                return [Change::operation_removed()].into();
            }
            Err(unusable) => return [Change::new(&unusable.message, true)].into(),
        };
        let approved = approval.details.fingerprint.as_ref();
        if approved == Some(&current.fingerprint) {
            return Arc::default();
        }
        let key = approved.map(|approved| (approved.clone(), current.fingerprint.clone()));
        self.memo.changes.get_or(key, || match approval.snapshot() {
            Some(approved) => changes::between(&approved, &current.snapshot).into(),
            None => [Change::new("the approved snapshot cannot be read", true)].into(),
        })
    }

    /// Of those that claim one tool name, all stall but the one last approved under it.
    fn name_clashes(&self, selections: &[Selected<'a>]) -> HashMap<&'a str, Verdict> {
        let mut claims: HashMap<&str, Vec<&'a str>> = HashMap::new();
        for selected in selections {
            if let Ok(current) = &selected.current {
                claims.entry(&current.snapshot.name).or_default().push(selected.name);
            }
        }
        let mut clashes = HashMap::new();
        for (tool, claimants) in claims.into_iter().filter(|(_, claimants)| claimants.len() > 1) {
            let approvals = claimants.iter().flat_map(|name| self.history.approvals(name));
            let as_tool =
                approvals.filter(|e| e.details.approved.as_ref().is_some_and(|a| a.tool == tool));
            let holder =
                as_tool.max_by_key(|entry| entry.recorded_at).map(|entry| entry.subject.as_str());
            for &name in claimants.iter().filter(|name| Some(**name) != holder) {
                let others = some_of(claimants.iter().filter(|other| **other != name));
                let message = format!(
                    "the tool name {tool} is also claimed by {others}; set another in toolName"
                );
                clashes.insert(name, Reason::ToolNameClash.because(message));
            }
        }
        clashes
    }
}

impl Standing {
    pub(super) fn new(capability: &Arc<Capability>, verdict: Verdict) -> Self {
        Self {
            capability: capability.clone(),
            verdict,
            selection: None,
            selectors: Vec::new(),
            current: None,
            approved: None,
            revoked: None,
            changes: Arc::default(),
        }
    }

    pub fn name(&self) -> String {
        self.capability.name_any()
    }

    /// Whether an Approval of the current fingerprint is what it waits for.
    pub fn awaits_approval(&self) -> bool {
        use Reason::{AwaitingApproval, FingerprintMismatch, Revoked, WordingAwaitsApproval};
        let reasons = [AwaitingApproval, FingerprintMismatch, Revoked, WordingAwaitsApproval];
        self.current.is_some() && reasons.contains(&self.verdict.reason)
    }

    /// What is approved, or was until it was revoked: the left side of a comparison.
    pub fn approved_snapshot(&self) -> Option<Snapshot> {
        match (&self.approved, &self.current) {
            (Some(approved), Some(now)) if approved.fingerprint == now.fingerprint => {
                Some(now.snapshot.clone())
            }
            (Some(approved), _) => approved.records.first()?.spec.entry.snapshot(),
            (None, _) => self.revoked.as_ref()?.spec.entry.snapshot(),
        }
    }
}

impl Current {
    /// What a Capability with this spec would ship.
    pub fn of(
        spec: &CapabilitySpec,
        catalog: &Catalog,
        operation: Option<&Operation>,
    ) -> Result<Self, Verdict> {
        let CapabilitySpec { source, operation: name, curation, .. } = spec;
        let operation = operation.ok_or_else(|| {
            Reason::UnknownOperation.because(format!(
                "Source {source} has no operation {name}; `countersign operations` lists those it has"
            ))
        })?;
        let snapshot =
            catalog.snapshot(source, name, operation, curation).map_err(|error| match error {
                CurationError::Unsupported(_) => {
                    Reason::UnsupportedOperation.because(error.to_string())
                }
                _ => Reason::InvalidCuration.because(error.to_string()),
            })?;
        let mut reasons = operation.reasons.clone();
        if snapshot.risk > operation.risk {
            reasons.push(format!("the Capability raises the risk to {}", snapshot.risk));
        }
        let (fingerprint, operation_key) = (snapshot.fingerprint(), operation.key.clone());
        Ok(Self { snapshot, fingerprint, operation: name.clone(), operation_key, reasons })
    }

    /// The snapshot is inside the approval's record, so neither is ever stored without the other.
    pub(super) fn approval_details(&self, reason: Option<String>) -> Details {
        Details {
            fingerprint: Some(self.fingerprint.clone()),
            risk: Some(self.snapshot.risk),
            reason,
            approved: Some(ApprovedSnapshot {
                source: self.snapshot.source.clone(),
                operation: self.operation.clone(),
                key: self.operation_key.clone(),
                tool: self.snapshot.name.clone(),
                snapshot: BASE64_STANDARD.encode(self.snapshot.pack().bytes),
            }),
            ..Details::default()
        }
    }
}
