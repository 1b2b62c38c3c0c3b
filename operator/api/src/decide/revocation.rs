//! The one place where an approval is revoked. A revocation is final.

use countersign_contract::changes::Change;
use jiff::Timestamp;

use super::attribution::Decisions;
use super::drift::{Changes, Drift};
use super::selection::{Selection, Selections};
use crate::ledger::{Approved, Event, Ledger, Recorded};
use crate::resources::{Actor, Entry, Kind, Via, abridged};
use crate::{Freshness, ProductState};

/// Bounds a record's size. The list only explains.
const MAX_RECORDED_CHANGES: usize = 100;

pub(super) fn revoke_drifted(
    state: &ProductState,
    decisions: &Decisions,
    selections: &Selections,
    drift: &mut Drift,
    ledger: &mut Ledger,
) {
    // An Approval outlives its Capability and counts again at the next selection, so its contract
    // is watched in between too.
    let explicit = decisions.approvals.values().flatten().map(|decision| &decision.id);
    let implied = decisions.capabilities.values().flatten().map(|it| &it.implied_approval);
    let unhonoured =
        selections.0.keys().flat_map(|name| ledger.approvals(name)).map(|it| it.entry());
    let unhonoured = unhonoured.filter(|entry| {
        entry.kind == Kind::Approval
            && !matches!(decisions.of(entry.kind, &entry.object), Some(Ok(_)))
    });
    let watched = explicit.chain(implied).chain(unhonoured.map(|entry| &entry.decision));
    let revocations: Vec<_> = watched
        .filter_map(|decision| {
            let approval = ledger.effective_approval(decision)?;
            let changes =
                changes(approval.event, selections.0.get(&*approval.entry().subject), drift);
            (!changes.is_empty()).then(|| revocation(approval, &changes, state.now))
        })
        .collect();
    revocations.into_iter().for_each(|entry| ledger.add(entry));
}

/// An edit of a Capability may be meant for a description that has yet to arrive. So it revokes
/// only if it fits a catalog that has settled. Until then only the Source's own changes do.
pub(super) fn changes(
    approved: Approved,
    selection: Option<&Selection>,
    drift: &mut Drift,
) -> Changes {
    let selection = selection.and_then(|it| Some((it.current.as_ref()?, it.freshness?)));
    match selection {
        Some((current, Freshness::Current)) => drift.of_capability(approved, current),
        Some((current, _)) if drift.of_capability(approved, current).is_empty() => {
            Changes::default()
        }
        _ => drift.of_source(approved),
    }
}

/// The record of an approval being revoked for these changes.
pub fn revocation(approval: Recorded<Approved>, changes: &[Change], now: Timestamp) -> Entry {
    let event = Event::Revoked {
        fingerprint: approval.event.fingerprint,
        changes: &abridged(changes, MAX_RECORDED_CHANGES),
    };
    approval.entry().followed_by(event, Actor::new("countersign", Via::Operator), now, now)
}
