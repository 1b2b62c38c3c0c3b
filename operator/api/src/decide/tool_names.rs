//! Gathers the names that stops are resolved by. Most come from the ledger, so that a Block works
//! even when a Package's archives are lost or not loaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::Digest;

use super::package::Publication;
use super::recent::Recent;
use crate::ledger::Ledger;
use crate::restrictions::ToolNames;

/// By the last approval, and the Packages whose tools are known.
pub(super) type Memo = Recent<(Option<Digest>, usize, Vec<(String, bool)>), Arc<ToolNames>>;

pub(super) fn index(
    packages: &BTreeMap<String, Publication>,
    ledger: &Ledger,
    memo: &mut Memo,
) -> Arc<ToolNames> {
    let known = || {
        let is_known = |it: &Publication| it.frozen.is_some() || it.was_approved_here();
        packages.iter().filter(move |(_, publication)| is_known(publication))
    };
    let key = (
        ledger.all_approvals().next_back().map(|last| last.entry().decision.clone()),
        ledger.all_approvals().count(),
        known().map(|(name, it)| (name.clone(), it.frozen.is_some())).collect(),
    );
    memo.get_or(key, || {
        let mut names = ToolNames::default();
        for approval in ledger.all_approvals() {
            names.add_tool(&approval.entry().subject, &approval.event.what.tool);
        }
        for (name, publication) in known() {
            names.add_package(name);
            // An import has no approvals here, and `serve` reads none.
            for shipped in publication.frozen.iter().flat_map(|frozen| &frozen.provenance.tools) {
                names.add_tool(&shipped.capability, &shipped.tool);
            }
        }
        Arc::new(names)
    })
}
