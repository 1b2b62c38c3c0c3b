//! Which decisions approve a Capability.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::Digest;
use kube::ResourceExt;

use super::capability::Selected;
use super::tally::Tally;
use super::{Approved, CapabilityEvaluation, Current, Evaluation, Pass, policy};
use crate::Freshness;
use crate::decision::Decision;
use crate::ledger::Phase;
use crate::resources::{
    Action, Approval, AuditRecord, Condition, Entry, Product, Reason, Via, some_of,
};

/// One Capability while its approvals are weighed.
struct Case<'a> {
    selected: &'a Selected<'a>,
    product: &'a Product,
    current: &'a Arc<Current>,
    selectors: &'a [String],
}

impl Pass<'_> {
    pub(super) fn evaluation(
        &mut self,
        selected: &Selected,
        clash: Option<Condition>,
        offered: &[&Approval],
        evaluated: &mut BTreeMap<String, Evaluation>,
    ) -> CapabilityEvaluation {
        let selectors = self.selectors(selected);
        let weighed = self.product.clone().and_then(|product| {
            let current = selected.current.as_ref().map_err(Clone::clone)?;
            clash.map_or(Ok(()), Err)?;
            self.weigh(
                &Case { selected, product: &product, current, selectors: &selectors },
                offered,
                evaluated,
            )
        });
        let (condition, approved) = match weighed {
            Ok((condition, approved)) => (condition, Some(approved)),
            Err(condition) => (condition, None),
        };
        let mut evaluation = CapabilityEvaluation {
            selection: Some(selected.selection.clone()),
            selectors,
            current: selected.current.clone().ok(),
            approved,
            ..CapabilityEvaluation::new(selected.capability, condition)
        };
        if evaluation.approved.is_none() && evaluation.condition.reason != Reason::ToolNameClash {
            self.explain_revocation(selected, &mut evaluation);
        }
        evaluation
    }

    fn selectors(&self, selected: &Selected) -> Vec<String> {
        let edits = self.history.about(selected.name).filter(|entry| {
            entry.action == Action::Selection && entry.origin == selected.selection.origin
        });
        let actors = edits.map(|entry| &entry.actor).chain([&selected.selection.actor]);
        actors.map(|actor| actor.name.clone()).collect()
    }

    fn weigh(
        &mut self,
        case: &Case,
        offered: &[&Approval],
        evaluated: &mut BTreeMap<String, Evaluation>,
    ) -> Result<(Condition, Approved), Condition> {
        let mut tally = Tally::default();
        if policy::selection_approves(case.product, case.current.snapshot.risk) {
            match self.pin(case) {
                Ok(record) => tally.count(record),
                Err(condition) => tally.obstacle = Some(condition),
            }
        }
        for approval in offered {
            let decision = self.decision(*approval);
            let condition = match decision.clone().and_then(|d| self.admit(case, approval, &d)) {
                Ok(record) => {
                    let message = format!("approved by {}", record.spec.entry.actor.name);
                    tally.count(record);
                    Reason::Approved.because(message)
                }
                Err(condition) => {
                    tally.refuse(approval, &condition);
                    condition
                }
            };
            evaluated
                .insert(approval.name_any(), Evaluation { decision: decision.ok(), condition });
        }
        let quorum = policy::quorum(case.product, case.current.snapshot.risk);
        tally.conclude(case.selected.name, case.current, quorum)
    }

    /// The approval that the selection of a read implies.
    fn pin(&mut self, case: &Case) -> Result<Arc<AuditRecord>, Condition> {
        let Selected { capability, selection, freshness, .. } = case.selected;
        let pin = Decision { id: selection.pin.clone(), ..Decision::clone(selection) };
        self.still_stands(&pin)?;
        if !self.history.has(Phase::Made, &pin.id) {
            match &capability.spec.fingerprint {
                Some(named) => case.names_current(named, "spec.fingerprint")?,
                None if *freshness == Freshness::Current => {}
                None => return Err(source_is_changing(&capability.spec.source)),
            }
        }
        self.take_effect(case, &pin, None)
    }

    fn admit(
        &mut self,
        case: &Case,
        approval: &Approval,
        decision: &Decision,
    ) -> Result<Arc<AuditRecord>, Condition> {
        self.still_stands(decision)?;
        self.check_not_put_back(case.product, approval, decision)?;
        if !self.history.has(Phase::Made, &decision.id) {
            case.names_current(&approval.spec.fingerprint, "it")?;
        }
        let risk = case.current.snapshot.risk;
        match policy::refusal(case.product, risk, &decision.actor, &decision.groups, case.selectors)
        {
            Some(refusal) => Err(Reason::PolicyRefused.because(refusal)),
            None => self.take_effect(case, decision, approval.spec.reason.clone()),
        }
    }

    fn still_stands(&self, decision: &Decision) -> Result<(), Condition> {
        if self.history.has_ended(decision) {
            return Err(Reason::Withdrawn.because(
                "this decision was withdrawn, and applying it again does not revive it; approve anew",
            ));
        }
        if self.history.has(Phase::Revoked, &decision.id) {
            let revocation = self.history.get(Phase::Revoked, &decision.id);
            let changes = revocation.iter().flat_map(|entry| &entry.details.changes);
            let changes = some_of(changes.map(|change| &change.message));
            return Err(Reason::Revoked
                .because(format!("revoked for good, because {changes}; approve anew")));
        }
        Ok(())
    }

    /// GitOps creates again whatever is deleted from the cluster but not from Git. Nobody decided
    /// that, so it undoes neither a withdrawal nor the revocation before one.
    fn check_not_put_back(
        &self,
        product: &Product,
        approval: &Approval,
        decision: &Decision,
    ) -> Result<(), Condition> {
        let Decision { actor, object, .. } = decision;
        let is_pipeline = actor.via == Via::Kubernetes && product.is_pipeline(&actor.name);
        let is_its_withdrawal = |entry: &Entry| {
            entry.action == Action::Withdrawal
                && entry.object == *object
                && entry.details.fingerprint.as_ref() == Some(&approval.spec.fingerprint)
        };
        if is_pipeline && self.history.about(&approval.spec.capability).any(is_its_withdrawal) {
            return Err(Reason::Withdrawn.because(format!(
                "this Approval was withdrawn, and {} putting it back does not revive it; approve anew",
                actor.name
            )));
        }
        Ok(())
    }

    fn take_effect(
        &mut self,
        case: &Case,
        decision: &Decision,
        reason: Option<String>,
    ) -> Result<Arc<AuditRecord>, Condition> {
        if !self.history.has(Phase::Made, &decision.id) {
            let curation = &case.selected.capability.spec.curation;
            let details = case.current.approval_details(curation, reason)?;
            self.history.add(decision.entry(
                Action::Approval,
                case.selected.name,
                details,
                self.state.now,
            ));
        }
        let record = self
            .history
            .record(Phase::Made, &decision.id)
            .cloned()
            .ok_or_else(untrusted_history)?;
        // Drift normally revokes before this, but a superseded catalog may not.
        if !self.drift(&record.spec.entry, &case.selected.current).is_empty() {
            return Err(source_is_changing(&case.selected.capability.spec.source));
        }
        Ok(record)
    }

    /// For an Approval whose Capability is in no state to be approved.
    pub(super) fn judge_idle_approval(
        &mut self,
        approval: &Approval,
        evaluation: Option<&CapabilityEvaluation>,
    ) -> Evaluation {
        let decision = match self.decision_under_product(approval) {
            Ok(decision) => decision,
            Err(condition) => return Evaluation::refused(condition),
        };
        let capability = &approval.spec.capability;
        let condition = self.still_stands(&decision).err().unwrap_or_else(|| {
            Reason::CapabilityNotReady.because(match evaluation {
                Some(evaluation) => {
                    format!(
                        "Capability {capability} cannot be approved yet: {}",
                        evaluation.condition
                    )
                }
                None => format!(
                    "there is no Capability {capability}; select it, or correct spec.capability"
                ),
            })
        });
        Evaluation { decision: Some(decision), condition }
    }
}

impl Case<'_> {
    fn names_current(&self, named: &Digest, subject: &str) -> Result<(), Condition> {
        let current = &self.current.fingerprint;
        if named == current {
            return Ok(());
        }
        Err(Reason::FingerprintMismatch.because(format!(
            "{subject} names {named}, but the fingerprint is {current}; wait for the source to get \
             there, or approve what it has now with `countersign approve {}`",
            self.selected.name
        )))
    }
}

pub(super) fn source_is_changing(source: &str) -> Condition {
    Reason::SourceNotReady.because(format!(
        "waiting until Source {source} is discovered with its present settings and has settled"
    ))
}

pub(super) fn untrusted_history() -> Condition {
    Reason::UntrustedHistory.because(
        "its record is sealed by a key that is not trusted; add the key to the Product's \
         spec.trustedKeys for history, or make the decision anew",
    )
}
