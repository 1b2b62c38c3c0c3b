use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

const TIME_DIGITS: usize = 12;
const RANDOM_BYTES: usize = 10;

/// A kind, then the time and 80 random bits in hex, so that ids of one kind sort by age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(pub(super) String);

impl Id {
    pub const APPROVAL: &str = "apr_";
    pub const RECEIPT: &str = "rcpt_";
    pub const RUN: &str = "run_";

    pub fn new(kind: &str) -> Self {
        let mut random = [0; RANDOM_BYTES];
        getrandom::fill(&mut random).expect("the system has a source of randomness");
        Self(Self::first_at(kind, super::now()).0 + &hex::encode(random))
    }

    /// Only what has an id's shape reaches a query.
    pub fn parse(kind: &str, text: &str) -> Option<Self> {
        let digits = text.strip_prefix(kind)?;
        let is_id = digits.len() == TIME_DIGITS + 2 * RANDOM_BYTES
            && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_id.then(|| Self(text.to_owned()))
    }

    /// Sorts before every id from that millisecond on, and after every earlier one.
    pub fn first_at(kind: &str, time: i64) -> Self {
        Self(format!("{kind}{:0TIME_DIGITS$x}", time.max(0)))
    }

    /// Whether it was made this close to now, on either side: replicas' clocks differ.
    pub fn is_within(&self, distance: Duration) -> bool {
        let digits = self.0.split_once('_').and_then(|(_, digits)| digits.get(..TIME_DIGITS));
        let time = digits.and_then(|digits| i64::from_str_radix(digits, 16).ok());
        time.is_some_and(|time| u128::from(time.abs_diff(super::now())) < distance.as_millis())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
