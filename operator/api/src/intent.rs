//! From the names that people type to the objects that they mean, for the command line and the
//! console alike.

use std::collections::{BTreeSet, HashMap, HashSet};

use countersign_contract::{Catalog, Digest, Operation};

use crate::decide::{CapabilityEvaluation, Current};
use crate::names::capability_name;
use crate::resources::{Capability, CapabilitySpec, Condition, Reason, some_of};
use crate::{Outcome, ProductState};

#[derive(Debug, thiserror::Error)]
#[error("{name} is offered by {capabilities}; name one of them")]
pub struct Ambiguous {
    name: String,
    capabilities: String,
}

/// A discovered operation.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub source: &'a str,
    pub catalog: &'a Catalog,
    pub operation: &'a Operation,
}

/// A Source's name, and the key of one of its operations.
pub type OperationId<'a> = (&'a str, &'a str);

impl<'a> Candidate<'a> {
    pub fn id(&self) -> OperationId<'a> {
        (self.source, &self.operation.key)
    }

    /// The spec of its plain selection, with the fingerprint pinned, and what that would ship.
    pub fn selection(&self) -> Result<(CapabilitySpec, Current), Condition> {
        let mut spec = CapabilitySpec {
            source: self.source.to_owned(),
            operation: self.operation.name.clone(),
            ..CapabilitySpec::default()
        };
        let current = Current::of(&spec, self.catalog, Some(self.operation))?;
        spec.fingerprint = Some(current.fingerprint.clone());
        Ok((spec, current))
    }
}

/// The operations of one Source, or of all.
pub fn candidates<'a>(state: &'a ProductState, only: Option<&str>) -> Vec<Candidate<'a>> {
    let of_source = |(source, catalog): (&'a str, &'a Catalog)| {
        catalog.operations().iter().map(move |operation| Candidate { source, catalog, operation })
    };
    catalogs(state, only).flat_map(of_source).collect()
}

/// Those of this name or, if there is none, those whose operationId or Capability name it is.
pub fn candidates_called<'a>(
    state: &'a ProductState,
    name: &str,
    only: Option<&str>,
) -> Vec<Candidate<'a>> {
    let exact = catalogs(state, only).filter_map(|(source, catalog)| {
        Some(Candidate { source, catalog, operation: catalog.by_name(name)? })
    });
    let mut found: Vec<_> = exact.collect();
    if found.is_empty() {
        found = candidates(state, only);
        found.retain(|Candidate { operation, .. }| {
            operation.operation_id.as_deref() == Some(name)
                || capability_name(&operation.name) == name
        });
    }
    found
}

fn catalogs<'a>(
    state: &'a ProductState,
    only: Option<&str>,
) -> impl Iterator<Item = (&'a str, &'a Catalog)> {
    let all = state.catalogs.iter().map(|(source, found)| (source.as_str(), &*found.catalog));
    all.filter(move |(source, _)| only.is_none_or(|only| only == *source))
}

/// The Capabilities that select each operation.
pub fn selections<'a>(
    state: &'a ProductState,
    outcome: &'a Outcome,
) -> HashMap<OperationId<'a>, Vec<&'a CapabilityEvaluation>> {
    let mut selections: HashMap<_, Vec<_>> = HashMap::new();
    for evaluation in outcome.capabilities.values() {
        if let Some(id) = selected_operation(state, evaluation) {
            selections.entry(id).or_default().push(evaluation);
        }
    }
    selections
}

fn selected_operation<'a>(
    state: &'a ProductState,
    evaluation: &'a CapabilityEvaluation,
) -> Option<OperationId<'a>> {
    let spec = &evaluation.capability.spec;
    let key = match &evaluation.current {
        Some(current) => &current.operation_key,
        None => &state.catalogs.get(&spec.source)?.catalog.by_name(&spec.operation)?.key,
    };
    Some((&spec.source, key))
}

/// A Capability by its own name, or else its tool's, or else any name of its operation.
pub fn capability_called<'a>(
    state: &'a ProductState,
    outcome: &'a Outcome,
    name: &str,
    only: Option<&str>,
) -> Result<Option<&'a CapabilityEvaluation>, Ambiguous> {
    let is_of_source =
        |s: &&CapabilityEvaluation| only.is_none_or(|only| only == s.capability.spec.source);
    if let Some(own) = outcome.capabilities.get(name).filter(is_of_source) {
        return Ok(Some(own));
    }
    let find = |test: &dyn Fn(&'a CapabilityEvaluation) -> bool| -> Vec<&CapabilityEvaluation> {
        outcome.capabilities.values().filter(is_of_source).filter(|s| test(s)).collect()
    };
    let mut found = find(&|s| s.current.as_ref().is_some_and(|now| now.snapshot.name == name));
    if found.is_empty() {
        let meant: Vec<_> =
            candidates_called(state, name, only).iter().map(Candidate::id).collect();
        found = find(&|s| {
            s.capability.spec.operation == name
                || selected_operation(state, s).is_some_and(|id| meant.contains(&id))
        });
    }
    if found.len() > 1 {
        let capabilities = some_of(found.iter().map(|evaluation| evaluation.name()));
        return Err(Ambiguous { name: name.to_owned(), capabilities });
    }
    Ok(found.pop())
}

/// The Capabilities whose present fingerprint this person has approved. Under a quorum they may
/// still wait, but a second Approval of theirs would add nothing.
pub fn endorsed_by(state: &ProductState, outcome: &Outcome, approver: &str) -> HashSet<String> {
    let own = outcome.approvals.iter().filter(|(_, evaluated)| {
        evaluated.condition.is_ready()
            && evaluated.decision.as_ref().is_some_and(|decision| decision.actor.name == approver)
    });
    let specs = own.filter_map(|(name, _)| Some(&state.objects.approvals.get(name)?.spec));
    let current = specs.filter(|spec| {
        let current = outcome.capabilities.get(&spec.capability).and_then(|s| s.current.as_ref());
        current.is_some_and(|current| current.fingerprint == spec.fingerprint)
    });
    current.map(|spec| spec.capability.clone()).collect()
}

/// The names that are in use, as new Capabilities take theirs.
#[derive(Debug)]
pub struct TakenNames {
    capabilities: BTreeSet<String>,
    /// The Capability that holds each tool name.
    tools: HashMap<String, String>,
}

impl TakenNames {
    pub fn of(Outcome { capabilities, .. }: &Outcome) -> Self {
        let tools = capabilities.iter().filter_map(|(name, evaluation)| {
            Some((evaluation.current.as_ref()?.snapshot.name.clone(), name.clone()))
        });
        Self { capabilities: capabilities.keys().cloned().collect(), tools: tools.collect() }
    }

    /// The Capability that selects an operation, under a name that no other has.
    pub fn select(&mut self, candidate: Candidate) -> Result<Capability, Condition> {
        let (spec, _) = candidate.selection()?;
        let Candidate { source, operation, .. } = candidate;
        if let Some(holder) = self.tools.get(&operation.name) {
            return Err(Reason::ToolNameClash.because(format!(
                "Capability {holder} already offers a tool of that name; give Source {source} a \
                 prefix, or write a Capability with another toolName"
            )));
        }
        let plain = capability_name(&operation.name);
        let hashed = capability_name(&format!("{plain}-{}", Digest::of(&candidate.id()).short(8)));
        let is_free = |name: &String| !name.is_empty() && !self.capabilities.contains(name);
        let name = [plain, hashed].into_iter().find(is_free).ok_or_else(|| {
            Reason::NameTaken
                .because("other Capabilities have the names that it would get; write its manifest")
        })?;
        self.capabilities.insert(name.clone());
        self.tools.insert(operation.name.clone(), name.clone());
        Ok(Capability::new(&name, spec))
    }
}
