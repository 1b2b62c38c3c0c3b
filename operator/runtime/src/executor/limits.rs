//! How much one replica takes on.

use std::num::NonZeroU32;
use std::time::Duration;

use countersign_contract::config::{RateLimit, RuntimeConfig};
use countersign_upstream::Budget;
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::refusal::Refusal;

const DEFAULT_RATE: RateLimit = RateLimit { requests_per_second: 1000, burst: None };
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CALLS_IN_FLIGHT: usize = 256;
const DEFAULT_REQUEST_BYTES: usize = 4 << 20;
const DEFAULT_REPLY_BYTES: usize = 16 << 20;
const DEFAULT_BUFFERED_BYTES: usize = 64 << 20;
/// A request is held about three times over on its way to a backend.
const BUFFERED_REQUEST_BYTES: usize = 24 << 20;

pub struct Limits {
    pub timeout: Duration,
    pub request_bytes: usize,
    pub reply_bytes: usize,
    pub(crate) requests: Budget,
    pub(super) replies: Budget,
    calls: Semaphore,
    rate: Option<DefaultDirectRateLimiter>,
}

impl Limits {
    pub(super) fn new(config: &RuntimeConfig) -> Self {
        let given = config.serving.limits.unwrap_or_default();
        let or = |given: Option<u32>, default| given.map_or(default, |value| value as usize);
        let request_bytes = or(given.request_bytes, DEFAULT_REQUEST_BYTES);
        let reply_bytes = or(given.reply_bytes, DEFAULT_REPLY_BYTES);
        let rate = config.serving.rate_limit.or(config.auth.as_ref().map(|_| DEFAULT_RATE));
        Self {
            timeout: given.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
            request_bytes,
            reply_bytes,
            requests: Budget::new(BUFFERED_REQUEST_BYTES.max(2 * request_bytes)),
            replies: Budget::new(or(
                given.buffered_bytes,
                DEFAULT_BUFFERED_BYTES.max(2 * reply_bytes),
            )),
            calls: Semaphore::new(or(given.calls_in_flight, DEFAULT_CALLS_IN_FLIGHT)),
            rate: rate.map(limiter),
        }
    }

    /// Counts one request against the rate limit.
    pub(crate) fn pace(&self) -> Result<(), Refusal> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check().map_err(|refused| {
            let wait = refused.wait_time_from(rate.clock().now());
            Refusal::rate_limited("The rate limit is reached.", wait.as_secs() + 1)
        })
    }

    pub(super) fn enter(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        self.calls
            .try_acquire()
            .map_err(|_| Refusal::rate_limited("Too many calls are in flight.", 1))
    }
}

fn limiter(limit: RateLimit) -> DefaultDirectRateLimiter {
    let at_least_one = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    // A quota counts in whole nanoseconds between requests.
    let rate = limit.requests_per_second.min(1_000_000_000);
    let burst = limit.burst.unwrap_or(2 * rate);
    RateLimiter::direct(Quota::per_second(at_least_one(rate)).allow_burst(at_least_one(burst)))
}
