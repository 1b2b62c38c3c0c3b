//! Whether a newly read description may replace a Source's catalog, which is called adopting it.
//!
//! A revocation is final, and a file that was saved or served short looks like an API that lost
//! most of its operations. So such a description waits until somebody says that it is meant.

use std::collections::BTreeMap;

use countersign_contract::{Catalog, Digest};
use kube::ResourceExt;

use crate::Named;
use crate::ledger::Ledger;
use crate::resources::{Capability, Condition, Reason, Source, some_of};

const FEWEST_MISSING: usize = 5;

/// Refuses a catalog that lacks over a quarter of the approved operations, and at least five. While
/// it is refused, the host keeps the last catalog and marks it [`crate::Freshness::Changing`].
pub fn check(
    source: &Source,
    catalog: &Catalog,
    capabilities: &Named<Capability>,
    ledger: &Ledger,
) -> Result<(), Condition> {
    let name = source.name_any();
    let approvals = capabilities.keys().flat_map(|capability| ledger.approvals(capability));
    let approved: BTreeMap<_, _> = approvals
        .filter(|approval| approval.event.what.source == name)
        .filter(|approval| ledger.effective_approval(&approval.entry().decision).is_some())
        .map(|approval| (&approval.event.what.key, &approval.event.what.operation))
        .collect();
    let is_missing = |(key, operation): &(&&String, &&String)| {
        let found = catalog.by_key(key).or_else(|| catalog.by_name(operation));
        found.is_none_or(|found| found.unsupported().is_some())
    };
    let missing: Vec<_> = approved.iter().filter(is_missing).map(|(_, name)| name).collect();
    // Of exactly these, so that accepting one removal does not accept the next accident.
    let token = Digest::of(&missing).short(12).to_owned();
    if missing.len() < FEWEST_MISSING
        || missing.len() * 4 <= approved.len()
        || source.spec.accept_removal.as_ref() == Some(&format!("lost-{token}"))
    {
        return Ok(());
    }
    Err(Reason::OperationsMissing.because(format!(
        "the description lacks {} of the {} approved operations ({}), so it is not adopted and \
         nothing freezes; if it was cut short, put it right; if they are really gone, set the \
         Source's spec.acceptRemoval to lost-{token}, which revokes their approvals",
        missing.len(),
        approved.len(),
        some_of(&missing),
    )))
}
