//! How much one replica takes on.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use countersign_contract::Snapshot;
use countersign_contract::config::{RateLimit, RuntimeConfig};
use countersign_upstream::{Budget, Reservation};
use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::refusal::CallRefusal;

const DEFAULT_RATE: RateLimit = RateLimit { requests_per_second: 1000, burst: None };
/// Anybody can ask for a page, and each costs a query of the store that calls depend on.
const PAGE_RATE: RateLimit = RateLimit { requests_per_second: 20, burst: Some(100) };
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_CALLS_IN_FLIGHT: usize = 256;
const DEFAULT_REQUEST_BYTES: usize = 4 << 20;
const DEFAULT_REPLY_BYTES: usize = 16 << 20;
const DEFAULT_BUFFERED_BYTES: usize = 64 << 20;
/// Past this, Claude Code puts a result in a file.
const DEFAULT_RESULT_CHARACTERS: usize = 50_000;
const REPLY_RESERVE: usize = 16 << 20;
/// A request is held about three times over on its way to a backend.
const BUFFERED_REQUEST_BYTES: usize = 16 << 20;
const REQUEST_RESERVE: usize = 8 << 20;

pub struct Limits {
    pub timeout: Duration,
    pub request_bytes: usize,
    pub reply_bytes: usize,
    result_characters: Option<u32>,
    pub(crate) requests: Budget,
    /// Apart from `requests`, so that strangers cannot use up the customer's.
    pub(crate) page_requests: Budget,
    /// From a backend's first byte until the client has read the answer's last.
    pub(crate) replies: Budget,
    /// Apart from `requests`, which runs that last an hour would keep spent.
    run_arguments: Budget,
    calls: Semaphore,
    async_runs: Arc<Semaphore>,
    rate: Option<DefaultDirectRateLimiter>,
    page_rate: DefaultDirectRateLimiter,
}

impl Limits {
    pub(super) fn new(config: &RuntimeConfig) -> Self {
        let given = config.serving.limits.unwrap_or_default();
        let or = |given: Option<u32>, default| given.map_or(default, |value| value as usize);
        let request_bytes = or(given.request_bytes, DEFAULT_REQUEST_BYTES);
        let reply_bytes = or(given.reply_bytes, DEFAULT_REPLY_BYTES);
        let calls_in_flight = or(given.calls_in_flight, DEFAULT_CALLS_IN_FLIGHT);
        let rate = config.serving.rate_limit.or(config.auth.as_ref().map(|_| DEFAULT_RATE));
        let buffered_bytes = or(given.buffered_bytes, DEFAULT_BUFFERED_BYTES.max(2 * reply_bytes));
        Self {
            timeout: given.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
            request_bytes,
            reply_bytes,
            result_characters: given.result_characters,
            requests: Budget::new(BUFFERED_REQUEST_BYTES.max(2 * request_bytes), REQUEST_RESERVE),
            page_requests: Budget::new(0, REQUEST_RESERVE),
            replies: Budget::new(buffered_bytes, REPLY_RESERVE),
            run_arguments: Budget::new(2 * request_bytes, REQUEST_RESERVE),
            calls: Semaphore::new(calls_in_flight),
            async_runs: Semaphore::new(calls_in_flight).into(),
            rate: rate.map(limiter),
            page_rate: limiter(PAGE_RATE),
        }
    }

    /// The most characters in a tool's result over MCP. A mutation cannot be made again for the rest.
    pub(crate) fn result_budget(&self, tool: &Snapshot) -> Option<usize> {
        let default = tool.budgeted.then_some(DEFAULT_RESULT_CHARACTERS);
        let budget = self.result_characters.map(|given| given as usize).or(default);
        budget.filter(|budget| *budget > 0 && !tool.risk.mutates())
    }

    /// Counts one request against the rate limit.
    pub(crate) fn pace(&self) -> Result<(), CallRefusal> {
        self.rate.as_ref().map_or(Ok(()), count)
    }

    /// Pages have a rate of their own, so that strangers cannot use up the customer's.
    pub(crate) fn pace_page(&self) -> Result<(), CallRefusal> {
        count(&self.page_rate)
    }

    /// An async run outlives its request, so nothing else bounds how many there are.
    pub(crate) fn enter_async_run(&self) -> Result<OwnedSemaphorePermit, CallRefusal> {
        let permit = Arc::clone(&self.async_runs).try_acquire_owned();
        permit.map_err(|_| CallRefusal::rate_limited("Too many async runs are under way.", 1))
    }

    /// A run that the store remembers goes on when its request, and that request's share, is gone.
    pub(crate) fn keep_arguments(&self, bytes: usize) -> Result<Reservation, CallRefusal> {
        let mut share = self.run_arguments.reservation();
        let refusal = || CallRefusal::rate_limited("Too many large runs are under way.", 1);
        share.admit(bytes).then_some(share).ok_or_else(refusal)
    }

    /// Refuses before the work is done, since its answer has to be kept once it is.
    pub(crate) fn check_room_to_answer(&self) -> Result<(), CallRefusal> {
        match self.replies.is_spent() {
            true => Err(CallRefusal::rate_limited("Too many answers are waiting to be read.", 1)),
            false => Ok(()),
        }
    }

    pub(super) fn enter(&self) -> Result<SemaphorePermit<'_>, CallRefusal> {
        self.check_room_to_answer()?;
        self.calls
            .try_acquire()
            .map_err(|_| CallRefusal::rate_limited("Too many calls are in flight.", 1))
    }
}

fn count(rate: &DefaultDirectRateLimiter) -> Result<(), CallRefusal> {
    rate.check().map_err(|refused| {
        let wait = refused.wait_time_from(rate.clock().now());
        CallRefusal::rate_limited("The rate limit is reached.", wait.as_secs() + 1)
    })
}

fn limiter(limit: RateLimit) -> DefaultDirectRateLimiter {
    let at_least_one = |number| NonZeroU32::new(number).unwrap_or(NonZeroU32::MIN);
    // A quota counts in whole nanoseconds between requests.
    let rate = limit.requests_per_second.min(1_000_000_000);
    let burst = limit.burst.unwrap_or(2 * rate);
    RateLimiter::direct(Quota::per_second(at_least_one(rate)).allow_burst(at_least_one(burst)))
}
