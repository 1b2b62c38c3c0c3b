//! The watches that fill the cache.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use countersign_api::Unreadable;
use countersign_api::names::INSTALLATION_LABEL;
use countersign_api::resources::{
    Approval, AuditRecord, Block, Capability, Installation, Package, Product, Source,
};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::BoxStream;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::{Ingress, NetworkPolicy};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::oneshot;
use tracing::warn;

use crate::cache::{Cache, Identity};
use crate::context::Context;
use crate::http_route::HttpRoute;
use crate::view::{self, Cached, Shelf};

/// A connection that died in silence is noticed only when its watch should have ended.
const WATCH_SECONDS: u32 = 60;
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How often to look for a kind that the cluster does not have.
const MISSING_KIND_RETRY: Duration = Duration::from_secs(30);

/// A Package can list 20,000 names.
const PACKAGES_PER_PAGE: u32 = 20;

type Events<W> = BoxStream<'static, watcher::Result<Event<W>>>;
/// Is dropped when a watch has listed what is there.
type FirstList = oneshot::Receiver<()>;

/// Starts the watches, and returns when each has listed what is there.
pub(crate) async fn start(context: &Arc<Context>) {
    let children = || config().labels(INSTALLATION_LABEL);
    let first_lists = [
        whole(context, Product::SHELF, config()),
        whole(context, Source::SHELF, config()),
        whole(context, Capability::SHELF, config()),
        whole(context, Approval::SHELF, config()),
        whole(context, Package::SHELF, config().page_size(PACKAGES_PER_PAGE)),
        whole(context, Installation::SHELF, config()),
        whole(context, Block::SHELF, config()),
        whole(context, AuditRecord::SHELF, config().labels(&countersign_cluster::uncompacted())),
        whole(context, view::TOMBSTONES, config().labels(&view::tombstone_selector())),
        metadata(context, view::CONFIG_MAPS),
        metadata(context, view::SECRETS),
        whole(context, view::RESTRICTIONS, children()),
        whole(context, Deployment::SHELF, children()),
        whole(context, Service::SHELF, children()),
        whole(context, PodDisruptionBudget::SHELF, children()),
        whole(context, NetworkPolicy::SHELF, children()),
        whole(context, Ingress::SHELF, children()),
    ];
    // The Gateway API may never be installed.
    drop(whole(context, HttpRoute::SHELF, children()));
    join_all(first_lists).await;
}

pub(crate) fn config() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

/// Watched untyped, so that one object which does not parse cannot stop the watch on all the others.
fn whole<K>(context: &Arc<Context>, shelf: &'static Shelf<K>, config: watcher::Config) -> FirstList
where
    K: Resource<DynamicType = ()>,
{
    let api = Api::<DynamicObject>::all_with(context.client.clone(), &ApiResource::erase::<K>(&()));
    follow(context, persistent(api, config), shelf)
}

fn metadata<K>(context: &Arc<Context>, shelf: &'static Shelf<PartialObjectMeta<K>>) -> FirstList
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send,
{
    let api = Api::<PartialObjectMeta<K>>::all(context.client.clone());
    follow(context, persistent(api, config()), shelf)
}

/// Lists again after any error. Left to itself, kube does so only for a 410 inside the stream, and
/// otherwise asks for the same version for ever.
fn persistent<K>(api: Api<K>, config: watcher::Config) -> Events<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let start = move || watcher(api.clone(), config.clone()).boxed();
    let mut events = start();
    let next = move |task: &mut std::task::Context| {
        let event = events.poll_next_unpin(task);
        if matches!(event, std::task::Poll::Ready(Some(Err(_)))) {
            events = start();
        }
        event
    };
    futures::stream::poll_fn(next).boxed()
}

/// kube's own backoff starts over at the `Init` before each list, so it never slows a failing one.
fn follow<K, W>(
    context: &Arc<Context>,
    mut events: Events<W>,
    shelf: &'static Shelf<K>,
) -> FirstList
where
    K: Resource<DynamicType = ()>,
    W: Resource + Serialize + Send + 'static,
{
    let (listed, first_list) = oneshot::channel();
    let (context, mut listed) = (context.clone(), Some(listed));
    tokio::spawn(async move {
        let mut follower = Follower { cache: &context.cache, shelf, unlisted: HashSet::new() };
        let mut retry = FIRST_RETRY;
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    let is_listed = matches!(event, Event::InitDone);
                    follower.take(event);
                    if is_listed {
                        drop(listed.take());
                        retry = FIRST_RETRY;
                    }
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 =>
                {
                    tokio::time::sleep(retry).await;
                    retry = (retry * 2).min(MISSING_KIND_RETRY);
                }
                Err(error) => {
                    warn!(%error, "a watch failed and will be retried");
                    tokio::time::sleep(retry.min(LAST_RETRY)).await;
                    retry = (retry * 2).min(LAST_RETRY);
                }
            }
        }
    });
    first_list
}

struct Follower<'a, K> {
    cache: &'a Cache,
    shelf: &'a Shelf<K>,
    /// What was cached before a list began, and has not been seen in it.
    unlisted: HashSet<Identity>,
}

impl<K: Resource<DynamicType = ()>> Follower<'_, K> {
    fn take(&mut self, event: Event<impl Resource + Serialize>) {
        let (cache, shelf) = (self.cache, self.shelf);
        match event {
            Event::Init => self.unlisted = cache.identities(shelf),
            Event::InitApply(object) => {
                self.unlisted.remove(&identity(&object));
                if let Some(object) = self.parsed(object) {
                    cache.listed(object, shelf);
                }
            }
            Event::InitDone => {
                for gone in std::mem::take(&mut self.unlisted) {
                    cache.remove(&gone, None, shelf);
                }
            }
            Event::Apply(object) => {
                if let Some(object) = self.parsed(object) {
                    cache.watched(object, shelf);
                }
            }
            Event::Delete(object) => cache.remove(&identity(&object), object.uid(), shelf),
        }
    }

    fn parsed(&self, mut object: impl Resource + Serialize) -> Option<K> {
        object.meta_mut().managed_fields = None;
        let (identity, mut manifest) = (identity(&object), json!(object));
        // The items of a list of one of Kubernetes' own kinds do not say what they are.
        (manifest["apiVersion"], manifest["kind"]) =
            (json!(K::api_version(&())), json!(K::kind(&())));
        let note = |error: &serde_json::Error| {
            warn!(kind = %K::kind(&()), ?identity, %error, "an object does not parse");
            self.cache.unreadable(&identity, Unreadable::new(&manifest, error), self.shelf);
        };
        (self.shelf.parse)(&manifest).inspect_err(note).ok()
    }
}

fn identity(object: &impl Resource) -> Identity {
    (object.namespace().unwrap_or_default(), object.name_any())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(name: &str, spec: serde_json::Value) -> DynamicObject {
        let metadata = json!({"namespace": "shop", "name": name, "resourceVersion": "1"});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn what_was_deleted_while_a_watch_was_down_goes_with_the_next_list() {
        let (cache, secret) = (Cache::default(), |name| object(name, json!({})));
        let mut follower =
            Follower { cache: &cache, shelf: view::SECRETS, unlisted: HashSet::new() };
        let before = [Event::Apply(secret("kept")), Event::Apply(secret("deleted"))];
        let list = [Event::Init, Event::InitApply(secret("kept")), Event::InitDone];
        before.into_iter().chain(list).for_each(|event| follower.take(event));
        assert_eq!(
            cache.identities(view::SECRETS),
            [("shop".to_owned(), "kept".to_owned())].into()
        );
    }

    #[test]
    fn a_record_that_does_not_parse_is_kept_with_its_subject() {
        let cache = Cache::default();
        let mut follower =
            Follower { cache: &cache, shelf: AuditRecord::SHELF, unlisted: HashSet::new() };
        follower
            .take(Event::Apply(object("later", json!({"action": "veto", "subject": "refund"}))));
        let subjects: Vec<_> = cache.read("shop", |view| {
            view.objects.unreadable("AuditRecord").map(|(_, it)| it.subject.clone()).collect()
        });
        assert_eq!(subjects, [Some("refund".to_owned())]);
    }
}
