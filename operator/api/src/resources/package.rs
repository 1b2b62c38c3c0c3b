use countersign_contract::{Digest, RiskCounts};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Applied, Kind, Location, Observed, Signature, UnknownFields};

/// What is published. It cannot change.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "countersign.dev", version = "v1alpha1", category = "countersign", namespaced)]
#[kube(
    kind = "Package",
    shortname = "pkg",
    doc = "A version of the product. Creating it is publishing: it freezes once its capabilities are approved, and then never changes.",
    status = "PackageStatus",
    printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"),
    printcolumn(name = "Tools", type_ = "integer", json_path = ".status.tools"),
    printcolumn(name = "Customers", type_ = "integer", json_path = ".status.customers"),
    printcolumn(name = "Digest", type_ = "string", priority = 1, json_path = ".status.digest")
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a Package is immutable; publish another version"},
    {"rule": "has(self.from) || (has(self.capabilities) && size(self.capabilities) > 0)", "message": "give capabilities, or a bundle in from"},
]))]
pub struct PackageSpec {
    /// A semantic version such as 1.2.0. In one product it only ever means one digest.
    #[schemars(
        pattern(r"^(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$"),
        length(max = 128)
    )]
    pub version: String,
    /// The Capabilities' names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 20000), inner(length(max = 253)), extend("x-kubernetes-list-type" = "atomic"))]
    pub capabilities: Vec<String>,
    /// The digest that it must have. Nothing else can then freeze under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Freezes from a bundle that `countersign export` wrote and a trusted key sealed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Location>,
    /// The address of the signed decisions behind it, from which a fresh namespace rebuilds it.
    /// `countersign publish --dir` sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Digest>,
    /// The publisher's signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<Signature>,
    #[serde(skip)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageStatus {
    #[serde(flatten)]
    pub observed: Observed,
    /// The hash of what it serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// How many tools it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<u32>,
    /// Its tools by risk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risks: Option<RiskCounts>,
    /// Who published it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub published_by: Option<String>,
    /// How many Installations name it or still serve it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customers: Option<u32>,
    /// The versions of its ConfigMaps when they were last checked against its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked_storage: Option<String>,
}

impl Applied for Package {
    const KIND: Kind = Kind::Package;

    unknown_fields!();

    fn signature(&self) -> Option<&Signature> {
        self.spec.signature.as_ref()
    }
}
