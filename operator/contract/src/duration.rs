use std::time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time such as `30s`, `5m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", extend("pattern" = "^([0-9]{1,6}(ms|s|m|h|d))+$", "maxLength" = 32))]
pub struct Duration(pub time::Duration);

impl Duration {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(time::Duration::from_secs(seconds))
    }
}

impl TryFrom<String> for Duration {
    type Error = humantime::DurationError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self)
    }
}

impl From<Duration> for String {
    // Not humantime's own format, whose spaces and months the CRD's pattern refuses.
    fn from(Duration(duration): Duration) -> Self {
        const UNITS: [(u128, &str); 5] =
            [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1_000, "s"), (1, "ms")];
        let mut left = duration.as_millis();
        let mut text = String::new();
        for (millis, unit) in UNITS {
            if left >= millis {
                text += &format!("{}{unit}", left / millis);
                left %= millis;
            }
        }
        if text.is_empty() { "0s".to_owned() } else { text }
    }
}
