//! How fast one caller may make the server work.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::HeaderMap;

use crate::error::{Code, Result};

const PER_SECOND: NonZeroU32 = NonZeroU32::new(10).unwrap();
const BURST: NonZeroU32 = NonZeroU32::new(100).unwrap();
/// Callers share a fixed number of allowances, so that inventing addresses takes no memory.
const ALLOWANCES: usize = 4096;

pub(crate) struct Limits {
    hasher: RandomState,
    allowances: Vec<DefaultDirectRateLimiter>,
}

impl Limits {
    pub(crate) fn new() -> Self {
        let allowance = |_| RateLimiter::direct(Quota::per_second(PER_SECOND).allow_burst(BURST));
        Self { hasher: RandomState::new(), allowances: (0..ALLOWANCES).map(allowance).collect() }
    }

    /// Each kind of `work` is counted apart, so that a flood of one leaves the others open.
    pub(crate) fn pace(&self, work: &str, caller: &str) -> Result<()> {
        let allowance =
            &self.allowances[self.hasher.hash_one((work, caller)) as usize % ALLOWANCES];
        let is_allowed = allowance.check().is_ok();
        Code::TooManyRequests.unless(is_allowed, "There are too many requests. Try again shortly.")
    }
}

/// The caller's address as the nearest proxy saw it. With no proxy, all callers count as one.
pub(crate) fn address(headers: &HeaderMap) -> &str {
    let last = headers.get_all("x-forwarded-for").iter().next_back();
    last.and_then(|list| list.to_str().ok()?.rsplit(',').next()).unwrap_or_default().trim()
}
