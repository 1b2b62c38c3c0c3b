//! Where a Capability stands: what would ship now, and what is approved.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use countersign_contract::archive::Archived;
use countersign_contract::changes::Change;
use countersign_contract::{Catalog, Curation, CurationError, Digest, Operation, Snapshot};
use kube::ResourceExt;
use serde_json::json;

use crate::decision::Decision;
use crate::resources::{
    ApprovedSnapshot, AuditRecord, Capability, CapabilitySpec, Condition, Details, Reason, some_of,
};

/// etcd takes 1.5 MiB, and one record that it refuses would hold up the whole product.
const MAX_APPROVED_BYTES: usize = 1 << 20;

/// Whether a Capability is approved, and if not why.
#[derive(Clone, Debug)]
pub struct CapabilityEvaluation {
    pub capability: Arc<Capability>,
    pub condition: Condition,
    pub selection: Option<Arc<Decision>>,
    /// Everybody who has had a hand in this object's spec.
    pub selectors: Vec<String>,
    pub current: Option<Arc<Current>>,
    /// Exactly when the verdict is ready.
    pub approved: Option<Approved>,
    /// While a revocation stands: the record of the approval that was revoked.
    pub revoked: Option<Arc<AuditRecord>>,
    /// While a revocation stands: how the contract differs from the approved one.
    pub changes: Arc<[Change]>,
}

/// What would ship if it were approved now.
#[derive(Debug)]
pub struct Current {
    pub snapshot: Snapshot,
    pub fingerprint: Digest,
    /// The operation, as the Capability names it.
    pub operation: String,
    pub operation_key: String,
    pub reasons: Vec<String>,
}

/// The approvals in force for one fingerprint.
#[derive(Clone, Debug)]
pub struct Approved {
    pub fingerprint: Digest,
    /// One for each distinct approver.
    pub records: Vec<Arc<AuditRecord>>,
}

impl Approved {
    pub fn by(&self) -> String {
        some_of(self.records.iter().map(|record| &record.spec.entry.actor.name))
    }
}

impl CapabilityEvaluation {
    pub(super) fn new(capability: &Arc<Capability>, condition: Condition) -> Self {
        Self {
            capability: capability.clone(),
            condition,
            selection: None,
            selectors: Vec::new(),
            current: None,
            approved: None,
            revoked: None,
            changes: Arc::default(),
        }
    }

    pub fn name(&self) -> String {
        self.capability.name_any()
    }

    /// Whether an Approval of the current fingerprint is what it waits for.
    pub fn awaits_approval(&self) -> bool {
        use Reason::{AwaitingApproval, FingerprintMismatch, Revoked, WordingAwaitsApproval};
        let reasons = [AwaitingApproval, FingerprintMismatch, Revoked, WordingAwaitsApproval];
        self.current.is_some() && reasons.contains(&self.condition.reason)
    }

    /// What is approved, or was until it was revoked: the left side of a comparison.
    pub fn approved_snapshot(&self) -> Option<Snapshot> {
        match (&self.approved, &self.current) {
            (Some(approved), Some(now)) if approved.fingerprint == now.fingerprint => {
                Some(now.snapshot.clone())
            }
            (Some(approved), _) => approved.records.first()?.spec.entry.snapshot(),
            (None, _) => self.revoked.as_ref()?.spec.entry.snapshot(),
        }
    }
}

impl Current {
    /// What a Capability with this spec would ship.
    pub fn of(
        spec: &CapabilitySpec,
        catalog: &Catalog,
        operation: Option<&Operation>,
    ) -> Result<Self, Condition> {
        let CapabilitySpec { source, operation: name, curation, .. } = spec;
        let operation = operation.ok_or_else(|| {
            Reason::UnknownOperation.because(format!(
                "Source {source} has no operation {name}; `countersign operations` lists those it has"
            ))
        })?;
        let snapshot =
            catalog.snapshot(source, name, operation, curation).map_err(|error| match error {
                CurationError::Unsupported(_) => {
                    Reason::UnsupportedOperation.because(error.to_string())
                }
                _ => Reason::InvalidCuration.because(error.to_string()),
            })?;
        let mut reasons = operation.reasons.clone();
        if snapshot.risk > operation.risk {
            reasons.push(format!("the Capability raises the risk to {}", snapshot.risk));
        }
        let (fingerprint, operation_key) = (snapshot.fingerprint(), operation.key.clone());
        Ok(Self { snapshot, fingerprint, operation: name.clone(), operation_key, reasons })
    }

    /// The snapshot is inside the approval's record, so neither is ever stored without the other.
    pub(super) fn approval_details(
        &self,
        curation: &Curation,
        reason: Option<String>,
    ) -> Result<Details, Condition> {
        let approved = ApprovedSnapshot {
            source: self.snapshot.source.clone(),
            operation: self.operation.clone(),
            key: self.operation_key.clone(),
            tool: self.snapshot.name.clone(),
            curation: (*curation != Curation::default()).then(|| json!(curation).to_string()),
            snapshot: BASE64_STANDARD.encode(self.snapshot.pack().bytes),
        };
        if json!(approved).to_string().len() > MAX_APPROVED_BYTES {
            return Err(Reason::UnsupportedOperation.because(
                "its snapshot is over the 1 MiB that a record can hold; give it a shorter \
                 description, hide arguments or trim its response",
            ));
        }
        Ok(Details {
            fingerprint: Some(self.fingerprint.clone()),
            risk: Some(self.snapshot.risk),
            reason,
            approved: Some(approved),
            ..Details::default()
        })
    }
}

impl ApprovedSnapshot {
    /// What the Capability that was approved would ship from this catalog.
    pub(super) fn current(&self, catalog: &Catalog) -> Result<Current, Condition> {
        let curation = self.curation.as_deref().and_then(|json| serde_json::from_str(json).ok());
        let spec = CapabilitySpec {
            source: self.source.clone(),
            operation: self.operation.clone(),
            curation: curation.unwrap_or_default(),
            ..CapabilitySpec::default()
        };
        let operation = catalog.by_key(&self.key).or_else(|| catalog.by_name(&self.operation));
        Current::of(&spec, catalog, operation)
    }
}
