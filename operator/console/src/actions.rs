//! The four decisions that a visitor can make. Each is an object created or deleted with their own
//! credential, and returns once the next page will show it.

use countersign_api::decide::CapabilityEvaluation;
use countersign_api::intent::{self, TakenNames};
use countersign_api::names::{FIELD_MANAGER, approval_name, capability_name};
use countersign_api::resources::{Applied, Approval, ApprovalSpec, some_of};
use countersign_api::{Named, Objects};
use countersign_contract::Digest;
use futures::{StreamExt, stream};
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use crate::inventory::Offer;
use crate::refusal::{Code, Refusal};
use crate::visit::Visit;

const CONCURRENT_WRITES: usize = 16;

type Place<K> = fn(&Objects) -> &Named<K>;

impl Visit {
    /// Selects an operation, named as itself or as its Capability. Returns the Capability's name.
    pub(crate) async fn select(
        &self,
        name: &str,
        source: Option<&str>,
        shown: Option<&Digest>,
    ) -> Result<String, Refusal> {
        self.require(self.may.select, "select", "countersign-selector")?;
        if let Some(existing) = self.selection_of(name, source)? {
            if existing.current.is_none() {
                return Err(Code::Conflict.because(&existing.condition));
            }
            shown.map_or(Ok(()), |shown| check_current(existing, shown))?;
            return Ok(existing.name());
        }
        let capability = TakenNames::of(&self.view.outcome).select(*self.offer(name, source)?);
        let capability = capability.map_err(|obstacle| Code::Conflict.because(obstacle))?;
        if shown.is_some() && shown != capability.spec.fingerprint.as_ref() {
            return Err(has_changed(name));
        }
        let name = capability.name_any();
        self.create(vec![capability], |objects| &objects.capabilities).await?;
        Ok(name)
    }

    pub(crate) async fn deselect(&self, name: &str, source: Option<&str>) -> Result<(), Refusal> {
        self.require(self.may.deselect, "deselect", "countersign-selector")?;
        match self.selection_of(name, source)? {
            Some(evaluation) => self.delete(&*evaluation.capability, |o| &o.capabilities).await,
            None => match self.offer(name, source) {
                Err(refusal) if refusal.code == Code::NotFound => Err(refusal),
                _ => Ok(()),
            },
        }
    }

    /// Approves each Capability for the fingerprint given, or none if any has another by now.
    pub(crate) async fn approve(
        &self,
        shown: &[(String, Digest)],
        reason: Option<&str>,
    ) -> Result<(), Refusal> {
        self.require(self.may.approve, "approve", "countersign-approver")?;
        let reason = reason.map(str::trim).filter(|reason| !reason.is_empty());
        let mut approvals = Vec::new();
        for (name, fingerprint) in shown {
            let evaluation = self.named(name)?;
            check_current(evaluation, fingerprint)?;
            if let Some(refusal) = self.policy_refusal(evaluation) {
                return Err(Code::Forbidden.because(refusal));
            }
            if evaluation.awaits_approval() && !self.has_endorsed(evaluation) {
                let spec = ApprovalSpec {
                    unknown: Default::default(),
                    capability: evaluation.name(),
                    fingerprint: fingerprint.clone(),
                    reason: reason.map(str::to_owned),
                    signature: None,
                };
                approvals.push(Approval::new(&approval_name(&spec.capability), spec));
            } else if !evaluation.awaits_approval() && evaluation.approved.is_none() {
                return Err(Code::Conflict.because(&evaluation.condition));
            }
        }
        self.create(approvals, |objects| &objects.approvals).await
    }

    pub(crate) async fn withdraw(&self, name: &str) -> Result<(), Refusal> {
        self.require(self.may.withdraw, "withdraw an approval", "countersign-approver")?;
        let evaluation = self.named(name)?;
        let approvals = self.approvals_of(evaluation);
        if approvals.is_empty() && evaluation.approved.is_some() {
            return Err(Code::Conflict
                .because(format!("{name} is a read that its selection approves; deselect it")));
        }
        for approval in approvals {
            self.delete(approval, |objects| &objects.approvals).await?;
        }
        Ok(())
    }

    pub(crate) fn approvals_of(&self, evaluation: &CapabilityEvaluation) -> Vec<&Approval> {
        let name = evaluation.name();
        let approvals = self.view.state.objects.approvals.values().map(AsRef::as_ref);
        approvals.filter(|approval: &&Approval| approval.spec.capability == name).collect()
    }

    /// A Capability, by its own name, its tool's or its operation's.
    pub(crate) fn named(&self, name: &str) -> Result<&CapabilityEvaluation, Refusal> {
        self.selection_of(name, None)?.map_or_else(|| self.view.evaluation(name), Ok)
    }

    fn selection_of(
        &self,
        name: &str,
        source: Option<&str>,
    ) -> Result<Option<&CapabilityEvaluation>, Refusal> {
        intent::capability_called(&self.view.state, &self.view.outcome, name, source)
            .map_err(|ambiguity| Code::Conflict.because(ambiguity))
    }

    pub(crate) fn offer(&self, name: &str, source: Option<&str>) -> Result<Offer<'_>, Refusal> {
        let is_named = |operation: &str| operation == name || capability_name(operation) == name;
        let called = intent::candidates_called(&self.view.state, name, source);
        let mut offers = self.view.with_selections(called);
        if offers.len() > 1 {
            let sources = some_of(offers.iter().map(|offer| offer.source));
            return Err(Code::Conflict
                .because(format!("{name} is an operation of {sources}; say which in \"source\"")));
        }
        offers.pop().ok_or_else(|| {
            let statuses = self.view.state.objects.sources.values().flat_map(|s| &s.status);
            match statuses.flat_map(|status| &status.lost_operations).any(|lost| is_named(lost)) {
                true => {
                    Code::Conflict.because(format!("the operation {name} is gone from its source"))
                }
                false => Code::NotFound.because(format!("no source has an operation {name}")),
            }
        })
    }

    /// Kubernetes would refuse it too, but only if there turned out to be something to write.
    fn require(&self, is_allowed: bool, act: &str, role: &str) -> Result<(), Refusal> {
        if is_allowed {
            return Ok(());
        }
        let (user, namespace) = (&self.user.name, self.namespace());
        Err(Code::Forbidden.because(format!(
            "{user} may not {act} in namespace {namespace}; that takes the role {role}"
        )))
    }

    async fn create<K: Applied>(&self, objects: Vec<K>, place: Place<K>) -> Result<(), Refusal> {
        let api = &Api::<K>::namespaced(self.client.clone(), self.namespace());
        let parameters =
            &PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
        let writes = stream::iter(objects).map(|o| async move { api.create(parameters, &o).await });
        let results: Vec<_> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
        let created: Vec<_> = results.iter().flatten().map(ResourceExt::name_any).collect();
        self.catch_up(|now| created.iter().all(|name| place(now).contains_key(name))).await;

        let (done, total) = (created.len(), results.len());
        match results.into_iter().find_map(Result::err).map(Refusal::from) {
            Some(refusal) if done > 0 => Err(refusal
                .code
                .because(format!("only {done} of {total} were written: {}", refusal.message))),
            refusal => refusal.map_or(Ok(()), Err),
        }
    }

    async fn delete<K: Applied>(&self, object: &K, place: Place<K>) -> Result<(), Refusal> {
        let (name, uid) = (object.name_any(), object.uid());
        let same = Preconditions { uid: uid.clone(), resource_version: None };
        let api = Api::<K>::namespaced(self.client.clone(), self.namespace());
        api.delete_opt(&name, &DeleteParams::default().preconditions(same)).await?;
        self.catch_up(|now| place(now).get(&name).is_none_or(|o| o.uid() != uid)).await;
        Ok(())
    }
}

fn check_current(evaluation: &CapabilityEvaluation, shown: &Digest) -> Result<(), Refusal> {
    match &evaluation.current {
        Some(current) if current.fingerprint == *shown => Ok(()),
        Some(_) => Err(has_changed(&evaluation.name())),
        None => Err(Code::Conflict.because(&evaluation.condition)),
    }
}

fn has_changed(name: &str) -> Refusal {
    Code::Conflict.because(format!(
        "{name} has changed since you saw it, so this did nothing; review it again"
    ))
}
