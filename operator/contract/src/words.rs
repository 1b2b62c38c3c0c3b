use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Words that a product adds to the rating rules. They can only raise a verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Words {
    /// An operation whose name holds one of these is destructive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destructive: Vec<String>,
    /// An operation whose name holds one of these is at least a write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write: Vec<String>,
    /// An operation whose name holds one of these requires a verified user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identity: Vec<String>,
    /// A mutation whose name holds one of these is a root action.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub root: Vec<String>,
}
