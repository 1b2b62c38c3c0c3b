//! A changed contract revokes its approval.

use std::sync::Arc;

use countersign_contract::changes::{self, Change};

use super::capability::Selected;
use super::{CapabilityEvaluation, Current, Pass};
use crate::Freshness;
use crate::ledger::Phase;
use crate::resources::{
    Action, Actor, Approval, Condition, Entry, Kind, Reason, Via, abridged, some_of,
};

/// Bounds a record's size. The list only explains.
const MAX_RECORDED_CHANGES: usize = 100;

impl Pass<'_> {
    pub(super) fn revoke_on_drift(&mut self, selected: &Selected) {
        if selected.freshness == Freshness::Superseded {
            return;
        }
        let approvals = self.history.approvals(selected.name).filter(|entry| {
            entry.kind == Kind::Approval || entry.decision == selected.selection.pin
        });
        let in_force: Vec<_> =
            approvals.filter_map(|entry| self.history.in_force(&entry.decision)).collect();
        for record in in_force {
            self.revoke_if_drifted(&record.spec.entry, &selected.current);
        }
    }

    /// An Approval outlives a deselection and counts again at the next selection, so the contract
    /// is watched in between too.
    pub(super) fn revoke_unselected_on_drift(&mut self, approval: &Approval) -> Option<()> {
        let decision = self.decision_under_product(approval).ok()?;
        let record = self.history.in_force(&decision.id)?;
        let approved = record.spec.entry.details.approved.as_ref()?;
        let discovered = self.state.catalogs.get(&approved.source);
        let discovered = discovered.filter(|found| found.freshness != Freshness::Superseded)?;
        let current = self
            .memo
            .snapshots
            .get_or((decision.id.clone(), discovered.fingerprint.clone(), None), || {
                approved.current(&discovered.catalog).map(Arc::new)
            });
        self.revoke_if_drifted(&record.spec.entry, &current);
        Some(())
    }

    fn revoke_if_drifted(&mut self, approval: &Entry, current: &Result<Arc<Current>, Condition>) {
        let changes = self.drift(approval, current);
        if changes.is_empty() {
            return;
        }
        let (operator, now) = (Actor::new("countersign", Via::Operator), self.state.now);
        let mut revocation = approval.followed_by(Action::Revocation, operator, now, now);
        revocation.details.changes = abridged(&changes, MAX_RECORDED_CHANGES);
        self.history.add(revocation);
    }

    /// Empty exactly when the contract is still the approved one.
    pub(super) fn drift(
        &mut self,
        approval: &Entry,
        current: &Result<Arc<Current>, Condition>,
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

    /// If its latest approval was revoked, that is the news.
    pub(super) fn explain_revocation(
        &mut self,
        selected: &Selected,
        evaluation: &mut CapabilityEvaluation,
    ) {
        let Some(latest) = self.history.approvals(selected.name).next_back() else { return };
        let Some(revocation) = self.history.get(Phase::Revoked, &latest.decision) else { return };
        let recorded = revocation.details.changes.clone();
        let Some(record) = self.history.record(Phase::Made, &latest.decision).cloned() else {
            return;
        };
        let changes = self.drift(&record.spec.entry, &selected.current);
        let (changes, note) = if changes.is_empty() {
            (recorded.into(), "; the approved contract is back, but a revocation is final")
        } else {
            (changes, "")
        };
        let remedy = match &selected.current {
            Ok(_) => format!("review it with `countersign approve {}`", selected.name),
            Err(_) => "correct or delete the Capability".to_owned(),
        };
        let named = some_of(changes.iter().map(|change| &change.message));
        evaluation.condition =
            Reason::Revoked.because(format!("the approval was revoked: {named}{note}; {remedy}"));
        (evaluation.revoked, evaluation.changes) = (Some(record), changes);
    }
}
