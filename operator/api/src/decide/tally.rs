//! Adds up the approvals of one Capability.

use std::collections::BTreeMap;
use std::sync::Arc;

use countersign_contract::Digest;
use kube::ResourceExt;

use super::{Approved, Current};
use crate::resources::{Approval, AuditRecord, Condition, Reason};

#[derive(Default)]
pub(super) struct Tally {
    /// By fingerprint and then by approver, so that each counts once.
    in_force: BTreeMap<Digest, BTreeMap<String, Arc<AuditRecord>>>,
    first_refusal: Option<String>,
    /// Why the selection of a read does not approve it.
    pub obstacle: Option<Condition>,
}

impl Tally {
    pub(super) fn count(&mut self, record: Arc<AuditRecord>) {
        let entry = &record.spec.entry;
        if let Some(fingerprint) = entry.details.fingerprint.clone() {
            self.in_force.entry(fingerprint).or_default().insert(entry.actor.name.clone(), record);
        }
    }

    pub(super) fn refuse(&mut self, approval: &Approval, condition: &Condition) {
        if condition.reason != Reason::Revoked {
            self.first_refusal.get_or_insert_with(|| {
                format!("; Approval {} does not count: {condition}", approval.name_any())
            });
        }
    }

    /// The present fingerprint if it has a quorum, or else the wording that last had one.
    pub(super) fn conclude(
        self,
        capability: &str,
        current: &Current,
        quorum: usize,
    ) -> Result<(Condition, Approved), Condition> {
        let Current { fingerprint, snapshot, .. } = current;
        let so_far = self.in_force.get(fingerprint).map_or(0, BTreeMap::len);
        let quorate = self.in_force.into_iter().filter(|(_, by_name)| by_name.len() >= quorum);
        let candidates = quorate.map(|(fingerprint, by_name)| Approved {
            fingerprint,
            records: by_name.into_values().collect(),
        });
        let best = candidates.max_by_key(|approved| {
            let recorded = approved.records.iter().map(|record| record.spec.entry.recorded_at);
            (approved.fingerprint == *fingerprint, recorded.max())
        });
        let remedy = format!("review it with `countersign approve {capability}`");
        match (best, self.obstacle) {
            (Some(approved), _) if approved.fingerprint == *fingerprint => {
                Ok((Reason::Approved.because(format!("approved by {}", approved.by())), approved))
            }
            (Some(approved), _) => {
                let message = format!(
                    "new wording awaits approval, and the approved wording still ships; {remedy}"
                );
                Ok((Reason::WordingAwaitsApproval.because(message), approved))
            }
            (None, Some(obstacle)) => Err(obstacle),
            (None, None) => {
                let needed = match quorum {
                    1 => "an Approval".to_owned(),
                    _ => format!("Approvals by {quorum} people, and has {so_far},"),
                };
                let (risk, refusal) = (snapshot.risk, self.first_refusal.unwrap_or_default());
                Err(Reason::AwaitingApproval.because(format!(
                    "a {risk} capability needs {needed} for {fingerprint}; {remedy}{refusal}"
                )))
            }
        }
    }
}
