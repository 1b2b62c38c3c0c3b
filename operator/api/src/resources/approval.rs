use countersign_contract::Digest;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Applied, Kind, Observed, Signature, UnknownFields};

/// What is approved. It cannot change.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "countersign.dev", version = "v1alpha1", category = "countersign", namespaced)]
#[kube(
    kind = "Approval",
    doc = "The second, explicit decision for a Capability. Deleting it withdraws it.",
    status = "ApprovalStatus",
    printcolumn(name = "Capability", type_ = "string", json_path = ".spec.capability"),
    printcolumn(name = "By", type_ = "string", json_path = ".status.by")
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "an Approval is immutable; create another"},
]))]
pub struct ApprovalSpec {
    /// The Capability's name.
    #[schemars(length(min = 1, max = 253))]
    pub capability: String,
    /// The Capability's `status.fingerprint`.
    pub fingerprint: Digest,
    /// Why, for the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub reason: Option<String>,
    /// The approver's signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
    #[serde(skip)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// Who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl Applied for Approval {
    const KIND: Kind = Kind::Approval;

    unknown_fields!();

    fn subject(&self) -> String {
        self.spec.capability.clone()
    }

    fn signature(&self) -> Option<&Signature> {
        self.spec.signature.as_ref()
    }
}
