use std::fmt::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde::{Deserialize, Serialize};

const TIME_DIGITS: usize = 12;
const DIGITS: usize = 32;
const TAIL_BITS: usize = 4 * (DIGITS - TIME_DIGITS);

/// A kind, then the time and 80 more bits in hex, so that ids of one kind sort by age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Id(pub(super) String);

impl Id {
    pub const APPROVAL: &str = "apr_";
    pub const RECEIPT: &str = "rcpt_";
    pub const RUN: &str = "run_";

    /// One that nobody can guess.
    pub fn new(kind: &str) -> Self {
        Self::spell(kind, super::now(), random())
    }

    /// Counts on from a random start. That spares each call a system call, and the store an insert
    /// into the middle of its index.
    pub fn next(kind: &str, time: jiff::Timestamp) -> Self {
        static START: LazyLock<u128> = LazyLock::new(random);
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let tail = START.wrapping_add(COUNT.fetch_add(1, Ordering::Relaxed).into());
        Self::spell(kind, time.as_millisecond(), tail)
    }

    fn spell(kind: &str, time: i64, tail: u128) -> Self {
        let number = (time as u128) << TAIL_BITS | tail & ((1 << TAIL_BITS) - 1);
        let mut id = String::with_capacity(kind.len() + DIGITS);
        write!(id, "{kind}{number:0DIGITS$x}").expect("a string takes any text");
        Self(id)
    }

    /// Only what has an id's shape reaches a query.
    pub fn parse(kind: &str, text: &str) -> Option<Self> {
        let digits = text.strip_prefix(kind)?;
        let is_id = digits.len() == DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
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

fn random() -> u128 {
    u128::from_ne_bytes(crate::random())
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
