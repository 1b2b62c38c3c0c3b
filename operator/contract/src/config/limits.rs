use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    /// The steady rate. Without `rateLimit` it is 1000.
    #[schemars(range(min = 1))]
    pub requests_per_second: u32,
    /// How many requests may come at once. Defaults to twice the rate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub burst: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The largest request. Defaults to 4 MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub request_bytes: Option<u32>,
    /// The largest reply from a backend, after decompression. Defaults to 16 MiB.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub reply_bytes: Option<u32>,
    /// The most characters in a read's result over MCP. A longer one is given in parts. Defaults to
    /// 50000, except for a tool that 0.1.0 froze; 0 is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result_characters: Option<u32>,
    /// How long a backend may take. Defaults to 30s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Duration>,
    /// How many calls each replica makes at once. Defaults to 256.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub calls_in_flight: Option<u32>,
    /// How much of all replies each replica holds at once. Defaults to 64 MiB, or twice
    /// `replyBytes` if that is more. Raise the pod's memory limit with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub buffered_bytes: Option<u32>,
}
