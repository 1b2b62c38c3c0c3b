//! What the watches have seen, one namespace at a time.
//!
//! The operator's own writes are put here as soon as they succeed, so that the next pass never
//! decides without a record that the last one wrote.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use countersign_api::names::{INSTALLATION_ID_ANNOTATION, INSTALLATION_LABEL, ROLE_LABEL};
use countersign_api::resources::{
    Approval, AuditRecord, Block, Capability, Installation, Package, Product, Source,
};
use countersign_api::{Named, Objects};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, oneshot};
use tracing::warn;

use crate::kinds::Child;
use crate::operator::Context;

#[derive(Clone, Default)]
pub(crate) struct View {
    pub objects: Objects,
    /// The operator's archives and notes.
    pub stored: Named<ConfigMap>,
    children: [Named<DynamicObject>; Child::ALL.len()],
    /// Metadata only, of every one in the namespace.
    pub config_maps: Named<DynamicObject>,
    /// Metadata only, of every one in the namespace.
    pub secrets: Named<DynamicObject>,
}

impl View {
    pub(crate) fn child(&self, kind: Child, installation: &str) -> Option<&Arc<DynamicObject>> {
        self.children[kind as usize].get(&kind.name(installation))
    }

    pub(crate) fn children_mut(&mut self, kind: Child) -> &mut Named<DynamicObject> {
        &mut self.children[kind as usize]
    }

    /// Whether there is anything here to reconcile.
    pub(crate) fn is_product(&self) -> bool {
        let Objects {
            products,
            sources,
            capabilities,
            approvals,
            packages,
            installations,
            blocks,
            ..
        } = &self.objects;
        let counts = [
            products.len(),
            sources.len(),
            capabilities.len(),
            approvals.len(),
            packages.len(),
            installations.len(),
            blocks.len(),
        ];
        counts != [0; 7] || !self.stored.is_empty()
    }

    fn is_empty(&self) -> bool {
        let others = [&self.config_maps, &self.secrets].into_iter().chain(&self.children);
        !self.is_product()
            && self.objects.records.is_empty()
            && others.map(Named::len).sum::<usize>() == 0
    }
}

/// A kind with its own place in a [`View`].
pub(crate) trait Cached: Resource<DynamicType = ()> + DeserializeOwned + 'static {
    fn shelf(view: &mut View) -> &mut Named<Self>;
}

macro_rules! cached {
    ($($kind:ty => $($field:ident).+),+ $(,)?) => {$(
        impl Cached for $kind {
            fn shelf(view: &mut View) -> &mut Named<Self> {
                &mut view.$($field).+
            }
        }
    )+};
}

cached! {
    Product => objects.products,
    Source => objects.sources,
    Capability => objects.capabilities,
    Approval => objects.approvals,
    Package => objects.packages,
    Installation => objects.installations,
    Block => objects.blocks,
    AuditRecord => objects.records,
    ConfigMap => stored,
}

#[derive(Default)]
pub(crate) struct Cache {
    inner: Mutex<Inner>,
    changed: Notify,
}

#[derive(Default)]
struct Inner {
    views: HashMap<String, View>,
    dirty: HashSet<String>,
}

type Events = BoxStream<'static, watcher::Result<Event<DynamicObject>>>;

impl Cache {
    /// Starts the watches, and returns when each has listed what is there.
    pub(crate) async fn fill(context: &Arc<Context>) {
        let mut listed = vec![
            watch_kind::<Product>(context, None),
            watch_kind::<Source>(context, None),
            watch_kind::<Capability>(context, None),
            watch_kind::<Approval>(context, None),
            watch_kind::<Package>(context, None),
            watch_kind::<Installation>(context, None),
            watch_kind::<Block>(context, None),
            watch_kind::<AuditRecord>(context, None),
            watch_kind::<ConfigMap>(context, Some(ROLE_LABEL)),
            follow(context, metadata_events::<ConfigMap>(context), Ok, |view| {
                &mut view.config_maps
            }),
            follow(context, metadata_events::<Secret>(context), Ok, |view| &mut view.secrets),
        ];
        for kind in Child::ALL {
            let events = events(context, &kind.resource(), Some(INSTALLATION_LABEL));
            let first_list = follow(context, events, Ok, move |view| view.children_mut(kind));
            // The Gateway API may never be installed.
            listed.extend((kind != Child::HttpRoute).then_some(first_list));
        }
        futures::future::join_all(listed).await;
    }

    pub(crate) fn read<T>(&self, namespace: &str, read: impl FnOnce(&View) -> T) -> T {
        read(self.lock().views.get(namespace).unwrap_or(&View::default()))
    }

    /// The namespaces that changed since the last call.
    pub(crate) async fn changes(&self) -> HashSet<String> {
        self.changed.notified().await;
        std::mem::take(&mut self.lock().dirty)
    }

    pub(crate) fn namespaces(&self) -> HashSet<String> {
        self.lock().views.keys().cloned().collect()
    }

    /// Notes an object that the operator has just created or read.
    pub(crate) fn put<K: Cached>(&self, object: K) {
        self.put_on(object, K::shelf);
    }

    pub(crate) fn put_on<K: Resource>(
        &self,
        object: K,
        shelf: impl FnOnce(&mut View) -> &mut Named<K>,
    ) {
        self.edit(&object.namespace().unwrap_or_default(), |view| keep_newer(shelf(view), object));
    }

    /// Notes an object that the operator has just changed, unless it has gone meanwhile.
    pub(crate) fn refresh<K: Cached>(&self, object: K) {
        self.edit(&object.namespace().unwrap_or_default(), |view| {
            K::shelf(view).contains_key(&object.name_any()) && keep_newer(K::shelf(view), object)
        });
    }

    /// `edit` says whether it changed anything.
    fn edit(&self, namespace: &str, edit: impl FnOnce(&mut View) -> bool) {
        let mut inner = self.lock();
        let view = inner.views.entry(namespace.to_owned()).or_default();
        let (changed, is_empty) = (edit(view), view.is_empty());
        if is_empty {
            inner.views.remove(namespace);
        }
        if changed {
            inner.dirty.insert(namespace.to_owned());
            self.changed.notify_one();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A watch can deliver a version after a write has already returned a later one.
fn keep_newer<K: Resource>(shelf: &mut Named<K>, mut object: K) -> bool {
    let version =
        |object: &K| object.resource_version().and_then(|version| version.parse::<u64>().ok());
    let known = shelf.get(&object.name_any()).filter(|known| known.uid() == object.uid());
    if known.is_some_and(|known| {
        version(known).zip(version(&object)).is_some_and(|(had, new)| had >= new)
    }) {
        return false;
    }
    object.meta_mut().managed_fields = None;
    shelf.insert(object.name_any(), Arc::new(object));
    true
}

fn watch_kind<K: Cached + Send>(
    context: &Arc<Context>,
    label: Option<&str>,
) -> oneshot::Receiver<()> {
    let parse =
        |object: DynamicObject| object.try_parse::<K>().map_err(|error| format!("{error:?}"));
    follow(context, events(context, &ApiResource::erase::<K>(&()), label), parse, K::shelf)
}

/// Untyped, so that one object which does not parse cannot stop the watch on all the others.
fn events(context: &Context, resource: &ApiResource, label: Option<&str>) -> Events {
    let config =
        watcher::Config { label_selector: label.map(str::to_owned), ..watcher::Config::default() };
    watcher(Api::all_with(context.client.clone(), resource), config).default_backoff().boxed()
}

fn metadata_events<K>(context: &Context) -> Events
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned + Send + 'static,
{
    let events = watcher(
        Api::<PartialObjectMeta<K>>::all(context.client.clone()),
        watcher::Config::default(),
    );
    let untyped = events.default_backoff().map_ok(|event| match event {
        Event::Apply(object) => Event::Apply(metadata_only(object.metadata)),
        Event::InitApply(object) => Event::InitApply(metadata_only(object.metadata)),
        Event::Delete(object) => Event::Delete(metadata_only(object.metadata)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    });
    untyped.boxed()
}

/// `kubectl apply` copies a Secret's data into an annotation, so only our own is kept.
pub(crate) fn metadata_only(mut metadata: kube::api::ObjectMeta) -> DynamicObject {
    metadata.annotations.get_or_insert_default().retain(|key, _| key == INSTALLATION_ID_ANNOTATION);
    DynamicObject { types: None, metadata, data: serde_json::Value::Null }
}

fn follow<K: Resource + Send + 'static>(
    context: &Arc<Context>,
    mut events: Events,
    parse: fn(DynamicObject) -> Result<K, String>,
    shelf: impl Fn(&mut View) -> &mut Named<K> + Copy + Send + Sync + 'static,
) -> oneshot::Receiver<()> {
    let (listed, first_list) = oneshot::channel();
    let (context, mut listed) = (context.clone(), Some(listed));
    tokio::spawn(async move {
        let cache = &context.cache;
        let remove = |(namespace, name): (String, String)| {
            cache.edit(&namespace, |view| shelf(view).remove(&name).is_some())
        };
        let identify =
            |object: &DynamicObject| (object.namespace().unwrap_or_default(), object.name_any());
        // What was there before a relist and has not been seen in it.
        let mut unconfirmed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    let identity = identify(&object);
                    unconfirmed.remove(&identity);
                    match parse(object) {
                        Ok(object) => cache.put_on(object, shelf),
                        Err(error) => {
                            warn!(?identity, error, "ignoring an object that does not parse")
                        }
                    }
                }
                Ok(Event::Delete(object)) => remove(identify(&object)),
                Ok(Event::Init) => {
                    for (namespace, view) in &mut cache.lock().views {
                        unconfirmed.extend(
                            shelf(view).keys().map(|name| (namespace.clone(), name.clone())),
                        );
                    }
                }
                Ok(Event::InitDone) => {
                    unconfirmed.drain().for_each(remove);
                    drop(listed.take());
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                    if status.code == 404 => {}
                Err(error) => warn!(%error, "a watch failed and will be retried"),
            }
        }
    });
    first_list
}
