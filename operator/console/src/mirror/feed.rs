//! Keeps a copy of a namespace's objects, from one watch for each kind.

use std::pin::pin;
use std::sync::Arc;

use countersign_api::archives::chunk_of;
use countersign_api::names::ROLE_LABEL;
use countersign_api::{Named, Objects};
use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::{self, Config, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::error::{ErrorCode, HttpError};

/// Most records are about single capabilities, and what a package says of those is frozen in it.
const NOT_ABOUT_CAPABILITIES: &str = "spec.action!=selection,spec.action!=deselection,\
    spec.action!=approval,spec.action!=withdrawal,spec.action!=revocation";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Everything,
    /// Packages and Installations, without capabilities or catalogs.
    Customers,
}

#[derive(Default)]
pub(super) struct Contents {
    pub objects: Objects,
    pub chunks: Named<ConfigMap>,
    /// Counts the changes.
    pub revision: u64,
    /// How many kinds are yet to be listed.
    pub unlisted: usize,
    /// Why a kind is no longer followed.
    pub failure: Option<HttpError>,
    /// Whether that happened before it was listed.
    pub is_incomplete: bool,
}

struct Feeds<'a> {
    client: &'a Client,
    namespace: &'a str,
    contents: &'a watch::Sender<Contents>,
    tasks: JoinSet<()>,
}

/// The watches end when the result is dropped.
pub(super) fn start(
    client: &Client,
    namespace: &str,
    scope: Scope,
    contents: &watch::Sender<Contents>,
) -> JoinSet<()> {
    let mut feeds = Feeds { client, namespace, contents, tasks: JoinSet::new() };
    let all = || Config::default().page_size(2000);
    feeds.add(all(), |c| &mut c.objects.products, |_| true);
    feeds.add(all(), |c| &mut c.objects.sources, |_| true);
    feeds.add(all(), |c| &mut c.objects.packages, |_| true);
    feeds.add(all(), |c| &mut c.objects.installations, |_| true);
    feeds.add(all(), |c| &mut c.objects.blocks, |_| true);
    feeds.add(all().labels(ROLE_LABEL), |c| &mut c.chunks, |map| chunk_of(map).is_some());
    let records = match scope {
        Scope::Customers => all().fields(NOT_ABOUT_CAPABILITIES),
        Scope::Everything => {
            feeds.add(all(), |c| &mut c.objects.capabilities, |_| true);
            feeds.add(all(), |c| &mut c.objects.approvals, |_| true);
            all()
        }
    };
    feeds.add(records, |c| &mut c.objects.records, |_| true);
    feeds.tasks
}

impl Feeds<'_> {
    fn add<K>(
        &mut self,
        config: Config,
        objects_of: fn(&mut Contents) -> &mut Named<K>,
        is_wanted: fn(&K) -> bool,
    ) where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + std::fmt::Debug + DeserializeOwned + Send + Sync + 'static,
    {
        let api = Api::<DeserializeGuard<K>>::namespaced(self.client.clone(), self.namespace);
        let contents = self.contents.clone();
        contents.send_modify(|contents| contents.unlisted += 1);
        self.tasks.spawn(async move {
            let mut events = pin!(watcher::watcher(api, config));
            let mut is_listed = false;
            // It never retries: the next visitor starts anew, with a credential that still works.
            let error = loop {
                let event = match events.next().await {
                    Some(Ok(event)) => event,
                    Some(Err(error)) => break error,
                    None => return,
                };
                contents.send_modify(|contents| {
                    contents.revision += 1;
                    match event {
                        Event::Apply(found) | Event::InitApply(found) => {
                            let name = found.name_any();
                            // As for the operator, an object that does not parse is not there.
                            match found.0.ok().filter(is_wanted) {
                                Some(mut object) => {
                                    object.meta_mut().managed_fields = None;
                                    objects_of(contents).insert(name, Arc::new(object))
                                }
                                None => objects_of(contents).remove(&name),
                            };
                        }
                        Event::Delete(object) => {
                            drop(objects_of(contents).remove(&object.name_any()))
                        }
                        Event::InitDone => {
                            contents.unlisted -= 1;
                            is_listed = true;
                        }
                        Event::Init => {}
                    }
                });
            };
            contents.send_modify(|contents| {
                contents.is_incomplete |= !is_listed;
                contents.failure = Some(match error {
                    watcher::Error::InitialListFailed(error) => error.into(),
                    other => ErrorCode::Unavailable.because(other),
                });
            });
        });
    }
}
