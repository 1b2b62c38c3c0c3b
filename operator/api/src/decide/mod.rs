//! What follows from a product's objects, catalogs and history. Nothing here does I/O.

mod approval;
mod capability;
mod drift;
mod endings;
mod evaluation;
mod frozen;
mod installation;
mod ledger;
mod memo;
mod package;
mod pass;
mod policy;
mod restrictions;
mod separation;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::archive::Archive;
pub use evaluation::{Approved, CapabilityEvaluation, Current};
pub use frozen::{Frozen, Needs};
pub use installation::{Plan, Runtime};
pub use memo::Memo;
pub use package::{Publication, contents};
use pass::Pass;
pub use policy::refusal as policy_refusal;
use restrictions::Restrictor;

use crate::ProductState;
use crate::archives::Archives;
use crate::decision::Decision;
use crate::ledger::Ledger;
use crate::resources::{Condition, Entry, Product};

/// Each map is by the object's name.
#[derive(Debug)]
pub struct Outcome {
    /// The Product that rules the namespace, or why none does.
    pub product: Result<Arc<Product>, Condition>,
    pub products: BTreeMap<String, Evaluation>,
    /// Only whether each is honoured. How its discovery goes is not a decision.
    pub sources: BTreeMap<String, Evaluation>,
    pub capabilities: BTreeMap<String, CapabilityEvaluation>,
    pub approvals: BTreeMap<String, Evaluation>,
    pub packages: BTreeMap<String, Publication>,
    pub installations: BTreeMap<String, Plan>,
    pub blocks: BTreeMap<String, Evaluation>,
    /// With what this pass added, which [`History::unstored`] lists.
    pub ledger: Ledger,
    /// With what this pass froze.
    pub archives: Archives,
    /// What this pass froze. They must be stored before the records that name them.
    pub unstored_archives: Vec<Archive>,
    /// The names of the notes that the history now accounts for.
    pub recorded_departures: Vec<String>,
    /// Endings for objects that are gone with no note of who deleted them. They are not in the
    /// history, because an object may only be late.
    pub vanished: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub decision: Option<Arc<Decision>>,
    pub condition: Condition,
}

/// A `memo` that is kept between calls spares the work on whatever has not changed.
pub fn decide(state: &ProductState, memo: &mut Memo) -> Outcome {
    let mut pass = Pass::begin(state, memo);
    let recorded_departures = pass.record_departures();
    let products = pass.judge_products();
    let sources = pass.judge_sources();
    let vanished = pass.find_vanished();
    let (capabilities, approvals) = pass.judge_capabilities();
    pass.record_fleeting_approvals(&capabilities);
    let packages = pass.judge_packages(&capabilities, &sources);
    let mut restrictor = Restrictor::new(&packages);
    let blocks = pass.judge_blocks(&mut restrictor);
    let installations = pass.plan_installations(&packages, &sources, &restrictor);
    Outcome {
        product: pass.product,
        products,
        sources,
        capabilities,
        approvals,
        packages,
        installations,
        blocks,
        ledger: pass.history,
        archives: pass.archives,
        unstored_archives: pass.unstored_archives,
        recorded_departures,
        vanished,
    }
}

impl Outcome {
    /// A Package by its name or its version.
    pub fn package(&self, name_or_version: &str) -> Option<&Publication> {
        let by_version =
            || self.packages.values().find(|p| p.package.spec.version == name_or_version);
        self.packages.get(name_or_version).or_else(by_version)
    }
}

impl Evaluation {
    fn refused(condition: Condition) -> Self {
        Self { decision: None, condition }
    }
}
