//! The Capabilities that wait for an approval, in the order of the review queue.

use std::cmp::Reverse;
use std::sync::LazyLock;

use countersign_api::actions::changes_to_approve;
use countersign_api::decide::{CapabilityEvaluation, Current};
use countersign_api::resources::Reason;
use countersign_contract::changes::Change;

use crate::mirror::MirroredProduct;

/// New wording has no named change, but it can be approved together all the same.
static REWORDING: LazyLock<[Change; 1]> =
    LazyLock::new(|| [Change::new("only the wording changed", false)]);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    Drifted,
    New,
    Reworded,
    Improved,
}

impl Wait {
    pub(super) const ALL: [Self; 4] = [Self::Drifted, Self::New, Self::Reworded, Self::Improved];

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Drifted => "drifted",
            Self::New => "waiting",
            Self::Reworded => "reworded",
            Self::Improved => "improved",
        }
    }
}

/// A Capability that an Approval would put right.
pub(super) struct Item<'a> {
    pub name: &'a str,
    pub evaluation: &'a CapabilityEvaluation,
    pub current: &'a Current,
    /// Empty for one that was never approved.
    pub changes: &'a [Change],
    pub wait: Wait,
}

/// What drifted first, then the riskiest.
pub(super) fn items(view: &MirroredProduct) -> Vec<Item<'_>> {
    let waiting = view.outcome.capabilities.iter().filter(|(_, s)| s.awaits_approval());
    let mut items: Vec<_> = waiting
        .filter_map(|(name, evaluation)| {
            let (wait, changes) = match evaluation.condition.reason {
                Reason::Revoked => (Wait::Drifted, &*evaluation.changes),
                Reason::WordingAwaitsApproval => (Wait::Reworded, &REWORDING[..]),
                Reason::ImprovementAwaitsApproval => {
                    (Wait::Improved, changes_to_approve(evaluation))
                }
                _ => (Wait::New, &[][..]),
            };
            Some(Item { name, evaluation, current: evaluation.current.as_deref()?, changes, wait })
        })
        .collect();
    items.sort_by_key(|item| (item.wait, Reverse(item.current.snapshot.risk)));
    items
}
