//! What every part of a replica shares.

use std::sync::Arc;

use countersign_api::names::random_token;
use countersign_api::seal::Sealer;
use kube::Client;
use tokio::sync::Semaphore;

use crate::cache::Cache;
use crate::metrics::Metrics;
use crate::options::Options;

pub(crate) struct Context {
    pub options: Options,
    /// Its default namespace is the operator's own.
    pub client: Client,
    pub identity: String,
    pub sealer: Sealer,
    pub cache: Cache,
    pub metrics: Metrics,
    /// One for each customer that may be moving to a new runtime image.
    pub upgrade_slots: Arc<Semaphore>,
}

impl Context {
    pub(crate) fn new(options: Options, client: Client, sealer: Sealer) -> Self {
        Self {
            identity: std::env::var("HOSTNAME").unwrap_or_else(|_| random_token()),
            cache: Cache::default(),
            metrics: Metrics::default(),
            upgrade_slots: Arc::new(Semaphore::new(options.upgrade_batch.max(1))),
            options,
            client,
            sealer,
        }
    }
}
