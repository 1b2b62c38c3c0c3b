use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Binding, Schema};

/// What a call can do: `read` only looks, `write` adds or alters, and after a `destructive` call
/// something is gone or no longer works.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Read,
    Write,
    Destructive,
}

impl Risk {
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Destructive];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Destructive => "destructive",
        }
    }

    pub fn mutates(self) -> bool {
        self != Self::Read
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How many there are of each risk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RiskCounts {
    /// Those that only look.
    pub read: u32,
    /// Those that add or alter.
    pub write: u32,
    /// Those after which something is gone or no longer works.
    pub destructive: u32,
}

impl RiskCounts {
    pub fn total(self) -> u32 {
        self.read + self.write + self.destructive
    }
}

impl FromIterator<Risk> for RiskCounts {
    fn from_iter<I: IntoIterator<Item = Risk>>(risks: I) -> Self {
        let mut counts = Self::default();
        for risk in risks {
            match risk {
                Risk::Read => counts.read += 1,
                Risk::Write => counts.write += 1,
                Risk::Destructive => counts.destructive += 1,
            }
        }
        counts
    }
}

/// One thing that a source can do, as discovery found and rated it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// The tool name, unique in its catalog.
    pub name: String,
    /// What it is, whatever it is called: `GET /repos/{owner}`, `tool echo`, `query viewer`.
    pub key: String,
    /// Verbatim: the operationId, the MCP tool's name or the GraphQL field.
    pub operation_id: Option<String>,
    pub method: Option<String>,
    /// Verbatim, as the description has it.
    pub path: Option<String>,
    /// The summary, then a blank line, then the longer text.
    pub description: String,
    /// The first OpenAPI tag.
    pub tag: Option<String>,
    pub risk: Risk,
    /// The risk, identity and root rules that fired.
    pub reasons: Vec<String>,
    pub requires_user_identity: bool,
    pub root: bool,
    pub input_schema: Schema,
    pub output_schema: Option<Schema>,
    /// How to call it, or why it cannot be called.
    pub binding: Result<Binding, String>,
}

impl Operation {
    pub fn unsupported(&self) -> Option<&str> {
        self.binding.as_ref().err().map(String::as_str)
    }
}
