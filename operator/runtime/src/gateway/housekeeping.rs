//! What nobody asks for: resuming abandoned runs, and deleting what has expired.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::runs::Runs;
use crate::store::{self, Store};

const TICK: Duration = Duration::from_secs(2);
const EXPIRY_INTERVAL: Duration = Duration::from_mins(5);

pub(super) struct Housekeeper {
    pub(super) store: Arc<Store>,
    pub(super) runs: Arc<Runs>,
    pub(super) has_async_tools: bool,
}

impl Housekeeper {
    pub(super) fn start(self, stopping: CancellationToken) {
        if self.store.is_configured() {
            tokio::spawn(async move { stopping.run_until_cancelled(self.keep_house()).await });
        }
    }

    async fn keep_house(&self) {
        let interval = EXPIRY_INTERVAL.min(self.store.retention());
        let (mut expired_at, mut was_failing) = (None::<Instant>, false);
        loop {
            tokio::time::sleep(TICK).await;
            let is_due = expired_at.is_none_or(|at| at.elapsed() >= interval);
            if !self.store.may_hold_rows() || !(is_due || self.has_async_tools) {
                continue;
            }
            if is_due {
                expired_at = Some(Instant::now());
            }
            let round = self.tidy(is_due).await;
            if let (Err(error), false) = (&round, was_failing) {
                tracing::warn!(%error, "the store is down");
            }
            was_failing = round.is_err();
        }
    }

    async fn tidy(&self, expire: bool) -> Result<(), store::Error> {
        for run in self.store.abandoned_runs().await? {
            // Its cause has been logged, and one bad run must not hold up the others.
            let _ = self.runs.look_after(run, None).await;
        }
        if expire { self.store.expire().await } else { Ok(()) }
    }
}
