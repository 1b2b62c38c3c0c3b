//! What nobody asks for: resuming abandoned runs, and deleting what has expired.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Gateway;
use crate::store;

const TICK: Duration = Duration::from_secs(2);
const EXPIRY_INTERVAL: Duration = Duration::from_mins(5);

impl Gateway {
    pub(super) fn start_housekeeping(self: &Arc<Self>) {
        if self.store.is_configured() {
            let gateway = Arc::clone(self);
            tokio::spawn(async move {
                gateway.stopping.run_until_cancelled(gateway.keep_house()).await
            });
        }
    }

    async fn keep_house(self: &Arc<Self>) {
        let has_async_tools = self.executor.tools().iter().any(|tool| tool.is_async);
        let interval = EXPIRY_INTERVAL.min(self.store.retention());
        let (mut expired_at, mut was_failing) = (None::<Instant>, false);
        loop {
            tokio::time::sleep(TICK).await;
            let is_due = expired_at.is_none_or(|at| at.elapsed() >= interval);
            if !self.store.may_hold_rows() || !(is_due || has_async_tools) {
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

    async fn tidy(self: &Arc<Self>, expire: bool) -> Result<(), store::Error> {
        for run in self.store.abandoned_runs().await? {
            // Its cause has been logged, and one bad run must not hold up the others.
            let _ = self.look_after(run, None).await;
        }
        if expire { self.store.expire().await } else { Ok(()) }
    }
}
