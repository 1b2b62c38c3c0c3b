//! Whether the backends and the store are ready, asked at most once a second however many ask.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use countersign_upstream::{self as upstream, Backend};
use futures::future::join_all;
use serde::Serialize;
use tokio::sync::Mutex;

use crate::executor::Executor;
use crate::store::{self, Store};

const FRESH_FOR: Duration = Duration::from_secs(1);
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// One Source's backend, as a customer may see it.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Integration {
    id: String,
    ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl Integration {
    pub(super) fn new(source: &str, probed: Result<(), upstream::Error>) -> Self {
        let reason = probed.err().map(|error| error.to_string());
        Self { id: source.to_owned(), ready: reason.is_none(), reason }
    }
}

struct Recent<T>(Mutex<Option<(Instant, T)>>);

impl<T: Clone> Recent<T> {
    fn new() -> Self {
        Self(Mutex::new(None))
    }

    async fn or(&self, ask: impl Future<Output = T>) -> T {
        let mut last = self.0.lock().await;
        match &*last {
            Some((at, answer)) if at.elapsed() < FRESH_FOR => answer.clone(),
            _ => {
                let answer = ask.await;
                last.insert((Instant::now(), answer)).1.clone()
            }
        }
    }
}

pub(super) struct Readiness {
    backends: BTreeMap<String, (Backend, Recent<Integration>)>,
    store: Recent<bool>,
}

impl Readiness {
    pub(super) fn new(executor: &Executor) -> Self {
        let backends = executor.backends();
        let backends =
            backends.map(|(source, it)| (source.to_owned(), (it.clone(), Recent::new())));
        Self { backends: backends.collect(), store: Recent::new() }
    }

    pub(super) async fn of_source(&self, source: &str) -> Integration {
        let (backend, recent) = &self.backends[source];
        recent.or(async { Integration::new(source, backend.probe().await) }).await
    }

    pub(super) async fn of_all(&self) -> Vec<Integration> {
        join_all(self.backends.keys().map(|source| self.of_source(source))).await
    }

    /// A store that was never configured is not down.
    pub(super) async fn of_store(&self, store: &Store) -> bool {
        let check = async {
            let checked = tokio::time::timeout(STORE_TIMEOUT, store.check()).await;
            let checked = checked.unwrap_or_else(|late| Err(store::Error::Wait(late)));
            checked.inspect_err(|error| tracing::warn!(%error, "the store is down")).is_ok()
        };
        !store.is_configured() || self.store.or(check).await
    }
}
