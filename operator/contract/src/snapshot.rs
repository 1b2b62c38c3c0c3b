use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::archive::Archived;
use crate::{Binding, Digest, Risk, Schema};

/// Everything about one tool that would ship.
///
/// Its serialised form is what gets hashed. A new field must be skipped at its default, or adding
/// it revokes every approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    /// The Source whose backend is called.
    pub source: String,
    pub description: String,
    pub pack: String,
    pub input_schema: Schema,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Schema>,
    pub risk: Risk,
    pub requires_user_identity: bool,
    pub root: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_tier: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub scopes: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    #[serde(rename = "async", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_async: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub web_url: Option<String>,
    /// Arguments that the runtime supplies. They are not in the input schema.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pins: BTreeMap<String, Pin>,
    /// Dotted paths to keep of a reply, looking through lists. Empty keeps everything.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub response_fields: BTreeSet<String>,
    /// Whether a long result is cut to the budget where the Installation sets none. A read is,
    /// unless it was approved as 0.1.0 read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub budgeted: bool,
    pub binding: Binding,
}

impl Archived for Snapshot {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub value: PinnedValue,
    /// What the value must satisfy. It stands alone and has no prose.
    pub schema: Schema,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PinnedValue {
    Fixed(Value),
    /// A key of the Installation's `values`.
    From(String),
}

/// The price of a live call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    /// Credits for each call.
    #[schemars(range(min = 1))]
    pub credits: u32,
}

impl Snapshot {
    /// The hash of everything. An Approval names it.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self)
    }

    /// The hash of everything but prose. When it moves, the approval is revoked.
    pub fn contract_hash(&self) -> Digest {
        Digest::of(&Self {
            description: String::new(),
            pack: String::new(),
            input_schema: self.input_schema.without_prose(),
            output_schema: self.output_schema.as_ref().map(Schema::without_prose),
            ..self.clone()
        })
    }

    /// Whether it carries a policy that only the catalog gateway's `tools_run` enforces.
    pub fn needs_gateway(&self) -> bool {
        self.root || self.is_async || self.cost.is_some()
    }
}
