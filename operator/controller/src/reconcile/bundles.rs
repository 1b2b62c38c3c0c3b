//! Fetches the bundle of each Package that has yet to freeze from one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use countersign_api::resources::{ConfigMapRef, Location};
use kube::{Client, ResourceExt};
use tokio::time::Instant;

use super::discover;
use crate::job::Job;
use crate::scope::Scope;
use crate::view::View;

const MAX_BUNDLE_BYTES: usize = 64 << 20;
const REFETCH: Duration = Duration::from_secs(30);

type Fetched = Result<Arc<[u8]>, String>;

/// By the Package's UID and the version of its ConfigMap.
#[derive(Default)]
pub(super) struct Bundles(HashMap<(Option<String>, Option<String>), Fetch>);

struct Fetch {
    job: Option<Job<Fetched>>,
    latest: Option<Fetched>,
    due: Instant,
}

impl Bundles {
    pub(super) fn fetched(&mut self, scope: &Scope, view: &View) -> BTreeMap<String, Fetched> {
        let mut known = std::mem::take(&mut self.0);
        let mut fetched = BTreeMap::new();
        for (name, package) in &view.objects.packages {
            let is_frozen = package.status.as_ref().is_some_and(|status| status.digest.is_some());
            let Some(location) = package.spec.from.as_ref().filter(|_| !is_frozen) else {
                continue;
            };
            let config_map =
                location.config_map_ref.as_ref().and_then(|map| view.config_maps.get(&map.name));
            let key = (package.uid(), config_map.and_then(|map| map.resource_version()));
            let mut fetch = known.remove(&key).unwrap_or(Fetch {
                job: None,
                latest: None,
                due: Instant::now(),
            });
            fetch.latest = Job::collect(&mut fetch.job).or(fetch.latest);
            if fetch.job.is_none() && scope.is_due(fetch.due) {
                let work =
                    read(scope.context.client.clone(), scope.namespace.clone(), location.clone());
                (fetch.job, fetch.due) =
                    (Some(Job::spawn(&scope.wake, work)), Instant::now() + REFETCH);
            }
            fetched.extend(fetch.latest.clone().map(|latest| (name.clone(), latest)));
            self.0.insert(key, fetch);
        }
        fetched
    }
}

async fn read(client: Client, namespace: String, location: Location) -> Fetched {
    if let Some(ConfigMapRef { name, key }) = &location.config_map_ref {
        let files =
            discover::files(&client, &namespace, name).await.map_err(|it| it.to_string())?;
        let mut files = files
            .ok_or(format!("there is no ConfigMap {name}; create it, or correct the reference"))?;
        return Ok(files
            .remove(key)
            .ok_or(format!("there is no key {key} in ConfigMap {name}"))?
            .into());
    }
    let fetched =
        countersign_upstream::fetch(&location.url.unwrap_or_default(), None, MAX_BUNDLE_BYTES)
            .await;
    fetched.map(|bytes| bytes[..].into()).map_err(|error| error.detail())
}
