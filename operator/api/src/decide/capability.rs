//! Which selections are honoured, and what each would ship.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::{CapabilityEvaluation, Current, Evaluation, Pass};
use crate::decision::Decision;
use crate::resources::{Approval, Capability, CapabilitySpec, Condition, Reason, some_of};
use crate::{Discovered, Freshness};

/// A selection that is honoured, and whose Source has a catalog.
pub(super) struct Selected<'a> {
    pub name: &'a str,
    pub capability: &'a Arc<Capability>,
    pub selection: Arc<Decision>,
    pub freshness: Freshness,
    pub current: Result<Arc<Current>, Condition>,
}

impl<'a> Pass<'a> {
    pub(super) fn judge_capabilities(
        &mut self,
    ) -> (BTreeMap<String, CapabilityEvaluation>, BTreeMap<String, Evaluation>) {
        let objects = &self.state.objects;
        let mut evaluations = BTreeMap::new();
        let mut selections = Vec::new();
        for (name, capability) in &objects.capabilities {
            match self.select(name, capability) {
                Ok(selected) => selections.push(selected),
                Err(condition) => {
                    let selection = self.decision(capability.as_ref()).ok();
                    evaluations.insert(
                        name.clone(),
                        CapabilityEvaluation {
                            selection,
                            ..CapabilityEvaluation::new(capability, condition)
                        },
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
            let evaluation =
                self.evaluation(selected, clashes.remove(selected.name), offered, &mut approvals);
            evaluations.insert(selected.name.to_owned(), evaluation);
        }
        let selected: HashSet<_> = selections.iter().map(|selected| selected.name).collect();
        for (name, approval) in &objects.approvals {
            if !selected.contains(approval.spec.capability.as_str()) {
                self.revoke_unselected_on_drift(approval);
            }
            if !approvals.contains_key(name) {
                let evaluation = evaluations.get(&approval.spec.capability);
                approvals.insert(name.clone(), self.judge_idle_approval(approval, evaluation));
            }
        }
        (evaluations, approvals)
    }

    fn select(
        &mut self,
        name: &'a str,
        capability: &'a Arc<Capability>,
    ) -> Result<Selected<'a>, Condition> {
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
        Ok(Selected { name, capability, selection, freshness: discovered.freshness, current })
    }

    fn current(
        &mut self,
        name: &str,
        spec: &CapabilitySpec,
        selection: &Decision,
        discovered: &Discovered,
    ) -> Result<Arc<Current>, Condition> {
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

    /// Of those that claim one tool name, all stall but the one last approved under it.
    fn name_clashes(&self, selections: &[Selected<'a>]) -> HashMap<&'a str, Condition> {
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
