//! One worker for each product. Watches on different kinds share no order, so a namespace is
//! decided as a whole, one pass at a time.

mod bundles;
mod departures;
mod discover;
pub(crate) mod finalizer;
mod records;
mod sources;
mod status;
mod storage;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use countersign_api::names::PAUSED_ANNOTATION;
use countersign_api::{Authority, Memo, Outcome, ProductState, cluster, decide};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span, warn};

use self::bundles::Bundles;
use self::departures::Departures;
use self::sources::Sources;
use self::storage::Storage;
use crate::cache::{View, metadata_only};
use crate::metrics::Census;
use crate::operator::Context;
use crate::workload::Workloads;

const CONCURRENT_WRITES: usize = 32;
const FIRST_RETRY: Duration = Duration::from_millis(200);
const TERMINATING_PAUSE: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot {step}: {}", explain(source))]
    Request { step: &'static str, source: Box<kube::Error> },
    #[error(
        "a decision had already been recorded, so the pass starts again from the stored record"
    )]
    Overtaken,
}

impl Error {
    fn is_from_a_terminating_namespace(&self) -> bool {
        let Self::Request { source, .. } = self else { return false };
        let kube::Error::Api(status) = source.as_ref() else { return false };
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        causes.any(|cause| cause.reason == "NamespaceTerminating")
    }
}

/// The API server's own words, where it answered.
pub(crate) fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

/// Names the step for a failed request: `.map_err(during("record a decision"))`.
pub(crate) fn during(step: &'static str) -> impl Fn(kube::Error) -> Error {
    move |source| Error::Request { step, source: source.into() }
}

/// Runs every write, a few at a time, and then reports the first failure.
pub(crate) async fn write_all<T, F>(writes: impl IntoIterator<Item = F>) -> Result<Vec<T>, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let writes: Vec<_> = writes.into_iter().collect();
    let results: Vec<_> = stream::iter(writes).buffer_unordered(CONCURRENT_WRITES).collect().await;
    results.into_iter().collect()
}

/// What the steps of a pass share.
pub(crate) struct Scope {
    pub context: Arc<Context>,
    pub namespace: String,
    /// Asks for another pass now.
    pub wake: Arc<Notify>,
    alarm: Mutex<Option<Instant>>,
}

impl Scope {
    /// Asks for another pass by then. Each pass must ask anew.
    pub(crate) fn wake_at(&self, time: Instant) {
        let mut alarm = self.alarm.lock().unwrap_or_else(PoisonError::into_inner);
        *alarm = Some(alarm.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether the time has come. If not, there will be a pass when it has.
    pub(crate) fn is_due(&self, time: Instant) -> bool {
        let is_due = time <= Instant::now();
        if !is_due {
            self.wake_at(time);
        }
        is_due
    }

    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.context.client.clone(), &self.namespace)
    }

    async fn next_pass(&self) {
        let alarm = self.alarm.lock().unwrap_or_else(PoisonError::into_inner).take();
        match alarm {
            Some(time) => drop(tokio::time::timeout_at(time, self.wake.notified()).await),
            None => self.wake.notified().await,
        }
    }
}

pub(crate) async fn every_product(context: &Arc<Context>) {
    let mut workers: HashMap<String, (Arc<Notify>, AbortOnDropHandle<()>)> = HashMap::new();
    let mut changed = context.cache.namespaces();
    loop {
        for namespace in changed {
            if !context.cache.read(&namespace, View::is_product) {
                workers.remove(&namespace);
            } else if let Some((wake, _)) =
                workers.get(&namespace).filter(|(_, task)| !task.is_finished())
            {
                wake.notify_one();
            } else {
                let worker = Worker::new(context, &namespace);
                let wake = worker.scope.wake.clone();
                let task = tokio::spawn(worker.run().instrument(info_span!("product", namespace)));
                workers.insert(namespace, (wake, AbortOnDropHandle::new(task)));
            }
        }
        changed = context.cache.changes().await;
    }
}

struct Worker {
    scope: Scope,
    /// Whether the cache may lack records: another leader or a restore has been writing.
    is_behind: bool,
    memo: Memo,
    storage: Storage,
    sources: Sources,
    bundles: Bundles,
    departures: Departures,
    workloads: Workloads,
    census: Census,
}

impl Worker {
    fn new(context: &Arc<Context>, namespace: &str) -> Self {
        Self {
            scope: Scope {
                context: context.clone(),
                namespace: namespace.to_owned(),
                wake: Arc::default(),
                alarm: Mutex::default(),
            },
            is_behind: true,
            memo: Memo::default(),
            storage: Storage::default(),
            sources: Sources::default(),
            bundles: Bundles::default(),
            departures: Departures::default(),
            workloads: Workloads::default(),
            census: context.metrics.census(),
        }
    }

    async fn run(mut self) {
        let mut retry = FIRST_RETRY;
        loop {
            let started = Instant::now();
            let result = self.pass().await;
            let is_terminating = result.as_ref().is_err_and(Error::is_from_a_terminating_namespace);
            self.scope.context.metrics.passed(result.is_ok() || is_terminating, started.elapsed());
            match result {
                Ok(()) => retry = FIRST_RETRY,
                // Only the finalizers still matter, and each deletion brings another pass.
                Err(_) if is_terminating => tokio::time::sleep(TERMINATING_PAUSE).await,
                Err(error) => {
                    warn!(%error, "the pass failed and will be retried");
                    self.scope.wake_at(Instant::now() + retry);
                    retry = (retry * 2).min(LAST_RETRY);
                    tokio::time::sleep(FIRST_RETRY).await;
                }
            }
            self.scope.next_pass().await;
        }
    }

    async fn pass(&mut self) -> Result<(), Error> {
        let mut view = self.scope.context.cache.read(&self.scope.namespace, View::clone);
        // First, because a terminating namespace refuses the writes that follow.
        finalizer::hold_packages_in_use(&self.scope, &view.objects).await?;
        if view
            .objects
            .product()
            .is_some_and(|product| product.annotations().contains_key(PAUSED_ANNOTATION))
        {
            self.is_behind = true;
            return Ok(());
        }
        let outcome = self.decide(&mut view).await?;
        let scope = &self.scope;
        let revocations =
            match records::store(scope, &view, &outcome, self.sources.unstored(&outcome)).await {
                Ok(revocations) => revocations,
                Err(error) => {
                    self.workloads.restrict_only(scope, &view, &outcome).await;
                    return Err(error);
                }
            };
        let installations = self.workloads.sync(scope, &view, &outcome).await;
        let published = status::publish(
            scope,
            &view.objects,
            &outcome,
            &self.sources,
            installations,
            &mut self.census,
        )
        .await;
        records::announce(scope, &view.objects, revocations).await;
        published?;
        self.departures.clear_notes(scope, &outcome).await?;
        self.storage.collect_garbage(scope, &view, &outcome, &self.sources).await
    }

    /// A freeze or an unexplained deletion is never recorded on the word of the cache.
    async fn decide(&mut self, view: &mut View) -> Result<Outcome, Error> {
        if !self.is_behind {
            let outcome = self.decide_on(view).await?;
            if !records::freezes(&outcome) && !self.departures.has_overdue(&self.scope, &outcome) {
                return Ok(outcome);
            }
        }
        self.reread(view).await.map_err(during("read past the cache"))?;
        self.is_behind = false;
        let mut outcome = self.decide_on(view).await?;
        self.departures.record_overdue(&self.scope, &mut outcome);
        Ok(outcome)
    }

    async fn decide_on(&mut self, view: &View) -> Result<Outcome, Error> {
        let scope = &self.scope;
        let authority = Authority::Operator { key: scope.context.sealer.public_key().to_owned() };
        let mut state = ProductState::new(&scope.namespace, authority, view.objects.clone());
        state.departures = self.departures.confirmed(scope, view, &state).await?;
        state.bundles = self.bundles.fetched(scope, view);
        Ok(tokio::task::block_in_place(|| {
            state.archives = self.storage.archives(view);
            state.catalogs = self.sources.catalogs(scope, view, &state);
            decide(&state, &mut self.memo)
        }))
    }

    async fn reread(&self, view: &mut View) -> kube::Result<()> {
        let Scope { context, namespace, .. } = &self.scope;
        view.objects = cluster::objects(&context.client, namespace).await?;
        // After the objects, so that the note of anything deleted before them is seen.
        view.stored = cluster::config_maps(&context.client, namespace).await?;
        let listed = self.scope.api::<ConfigMap>().list_metadata(&ListParams::default()).await?;
        view.config_maps = listed
            .into_iter()
            .map(|map| (map.name_any(), Arc::new(metadata_only(map.metadata))))
            .collect();
        let known = context.cache.read(namespace, |cached| cached.objects.records.clone());
        for (_, record) in
            view.objects.records.iter().filter(|(name, _)| !known.contains_key(*name))
        {
            context.cache.put(record.as_ref().clone());
        }
        Ok(())
    }
}
