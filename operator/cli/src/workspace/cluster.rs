//! A product in a namespace, read and written with the user's own rights.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use countersign_api::Named;
use countersign_api::resources::{Actor, Observed, Product, Reason, Source, Via};
use countersign_cluster as cluster;
use countersign_contract::Digest;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde::Deserialize;
use serde_json::json;

use super::edit::Action;
use super::readiness::require_effect;
use super::{Edit, Key, Object, Readiness, ReadinessByKey, User, View};
use crate::output::progress;

const FIELD_MANAGER: &str = "countersign-cli";
const WRITERS: usize = 32;
/// How long a command that only reads waits for the operator to catch up with a recent apply.
const CATCH_UP: Duration = Duration::from_secs(30);

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct Timeout {
    /// Do not wait for the operator
    #[arg(long, help_heading = "Cluster")]
    pub(crate) no_wait: bool,
    /// How long to wait for the operator
    #[arg(long, default_value = "3m", value_parser = humantime::parse_duration)]
    #[arg(value_name = "DURATION", help_heading = "Cluster")]
    timeout: Duration,
}

/// For a command that changes nothing which the operator would answer.
impl Default for Timeout {
    fn default() -> Self {
        Self { no_wait: false, timeout: CATCH_UP }
    }
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    /// Its API server, for messages.
    address: String,
    patience: Timeout,
}

impl Cluster {
    pub(super) fn connect(config: Config, patience: Timeout) -> Result<Self> {
        let (namespace, address) =
            (config.default_namespace.clone(), config.cluster_url.to_string());
        let client = config.try_into().with_context(|| format!("cannot sign in to {address}"))?;
        Ok(Self { client, namespace, address, patience })
    }

    pub(crate) async fn load(&self) -> Result<View> {
        self.catch_up::<Product>().await?;
        let state = cluster::load(&self.client, &self.namespace).await;
        let state = state.map_err(|error| match error {
            cluster::Error::List { source, .. } => self.failed("read the product", *source),
            other => other.into(),
        })?;
        let discovery = state.objects.sources.iter().map(|(name, source)| {
            let observed = source.status.as_ref().map(|status| &status.observed);
            (name.clone(), Readiness::reported(observed, source.metadata.generation))
        });
        let discovery = discovery.collect();
        Ok(View::new(state, discovery))
    }

    pub(super) async fn load_discovered(&self) -> Result<View> {
        if !self.list::<Product>(None).await?.is_empty() {
            self.catch_up::<Source>().await?;
        }
        self.load().await
    }

    /// Gives the operator a moment with the objects that it has not reported on yet.
    async fn catch_up<K: Object>(&self) -> Result<()> {
        let is_seen = |object: &DynamicObject| {
            let condition = reported(object);
            condition.is_settled() || condition.is(Reason::Settling)
        };
        let mut unseen = BTreeSet::new();
        for (name, object) in self.list::<K>(None).await? {
            if !is_seen(&serde_json::from_value(serde_json::to_value(object)?)?) {
                unseen.insert(name);
            }
        }
        self.wait_briefly::<K>(unseen, is_seen).await;
        Ok(())
    }

    /// A Source's generation does not move with its ConfigMap, so only its catalog can tell.
    pub(crate) async fn await_catalog(&self, source: &str, fingerprint: &Digest) {
        let has_it =
            |source: &DynamicObject| source.data["status"]["fingerprint"] == fingerprint.as_str();
        self.wait_briefly::<Source>([source.to_owned()].into(), has_it).await;
    }

    async fn wait_briefly<K: Object>(
        &self,
        names: BTreeSet<String>,
        done: impl Fn(&DynamicObject) -> bool,
    ) {
        if !self.patience.no_wait {
            let patience = self.patience.timeout.min(CATCH_UP);
            self.watch(&ApiResource::erase::<K>(&()), names, done, patience).await;
        }
    }

    pub(crate) async fn get<K: Object>(&self, name: &str) -> Result<Option<K>> {
        let api = Api::<K>::namespaced(self.client.clone(), &self.namespace);
        api.get_opt(name)
            .await
            .map_err(|error| self.failed(&format!("read {}", Key::of::<K>(name)), error))
    }

    pub(crate) async fn list<K: Object>(&self, labels: Option<&str>) -> Result<Named<K>> {
        cluster::list(&self.client, &self.namespace, labels).await.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 404 => {
                anyhow!("this cluster does not have Countersign; install its Helm chart")
            }
            _ => self.failed(
                &format!("list the {} of namespace {}", K::plural(&()), self.namespace),
                error,
            ),
        })
    }

    pub(super) async fn user(&self) -> Result<User> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = api.create(&PostParams::default(), &SelfSubjectReview::default()).await;
        let review = review.map_err(|error| self.failed("ask who you are", error))?;
        let user = review.status.and_then(|status| status.user_info).unwrap_or_default();
        let name = user.username.context("the cluster does not say who you are")?;
        Ok(User {
            actor: Actor::new(name, Via::Kubernetes),
            groups: user.groups.unwrap_or_default(),
        })
    }

    pub(super) async fn may_delete<K: Object>(&self) -> Result<bool> {
        let question =
            serde_json::from_value(json!({"metadata": {}, "spec": {"resourceAttributes": {
                "verb": "delete",
                "group": K::group(&()),
                "resource": K::plural(&()),
                "namespace": self.namespace,
            }}}))?;
        let api = Api::<SelfSubjectAccessReview>::all(self.client.clone());
        let answer = api.create(&PostParams::default(), &question).await;
        let answer = answer.map_err(|error| self.failed("ask for your rights", error))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    pub(crate) async fn apply(&self, edits: Vec<Edit>) -> Result<ReadinessByKey> {
        self.write(&edits).await?;
        let mut conditions = ReadinessByKey::new();
        if self.patience.no_wait {
            return Ok(conditions);
        }
        let evaluated: Vec<_> = edits.iter().filter(|edit| edit.is_evaluated()).collect();
        for of_kind in evaluated.chunk_by(|a, b| a.resource == b.resource) {
            let names = of_kind.iter().map(|edit| edit.key.name.clone()).collect();
            let Timeout { timeout, .. } = self.patience;
            let resource = &of_kind[0].resource;
            let is_settled = |object: &DynamicObject| reported(object).is_settled();
            conditions.extend(self.watch(resource, names, is_settled, timeout).await);
        }
        require_effect(&conditions)?;
        Ok(conditions)
    }

    /// Kinds are written in the order given, and the objects of a kind all at once.
    pub(crate) async fn write(&self, edits: &[Edit]) -> Result<()> {
        let bar = progress("Writing", edits.len());
        let together =
            |a: &Edit, b: &Edit| a.resource == b.resource && a.is_evaluated() == b.is_evaluated();
        for batch in edits.chunk_by(together) {
            let writes = stream::iter(batch).map(|edit| self.write_one(edit));
            writes.buffer_unordered(WRITERS).inspect(|_| bar.inc(1)).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn write_one(&self, Edit { key, resource, action }: &Edit) -> Result<()> {
        let api = self.api(resource);
        let (verb, written) = match action {
            Action::Create(manifest) => {
                ("create", create(&api, &DynamicObject::deserialize(manifest)?).await)
            }
            Action::Patch(patch) => {
                let parameters = PatchParams::apply(FIELD_MANAGER).validation_strict();
                ("change", api.patch(&key.name, &parameters, &Patch::Merge(patch)).await.map(drop))
            }
            Action::Delete => match api.delete(&key.name, &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(()),
                deleted => ("delete", deleted.map(drop)),
            },
        };
        written.map_err(|error| self.failed(&format!("{verb} {key}"), error))
    }

    /// Each object's condition once it is `done`, or else as it last was.
    async fn watch(
        &self,
        resource: &ApiResource,
        mut pending: BTreeSet<String>,
        done: impl Fn(&DynamicObject) -> bool,
        patience: Duration,
    ) -> ReadinessByKey {
        let key = |name: &str| Key { kind: resource.kind.clone(), name: name.to_owned() };
        let mut conditions: ReadinessByKey =
            pending.iter().map(|name| (key(name), Readiness::unseen())).collect();
        let bar = progress("Waiting for the operator", pending.len());
        let events = watcher(self.api(resource), watcher::Config::default()).default_backoff();
        let mut objects = pin!(events.applied_objects());
        let follow = async {
            while !pending.is_empty() {
                let object = match objects.next().await {
                    Some(Ok(object)) if pending.contains(&object.name_any()) => object,
                    // The watcher retries by itself.
                    Some(_) => continue,
                    None => break,
                };
                if done(&object) {
                    pending.remove(&object.name_any());
                    bar.inc(1);
                }
                conditions.insert(key(&object.name_any()), reported(&object));
            }
        };
        if tokio::time::timeout(patience, follow).await.is_err() {
            let waited = humantime::format_duration(patience);
            for (_, late) in conditions.iter_mut().filter(|(key, _)| pending.contains(&key.name)) {
                late.message = format!("not ready after {waited}: {}", late.message);
            }
        }
        conditions
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, resource)
    }

    /// The API server's own words, without the structure around them.
    pub(crate) fn failed(&self, step: &str, error: kube::Error) -> anyhow::Error {
        let address = &self.address;
        match error {
            kube::Error::Api(status) if status.code == 401 => anyhow!(
                "cannot {step}: {address} does not accept your credential; sign in to it again"
            ),
            kube::Error::Api(status) => anyhow!("cannot {step}: {}", status.message),
            _ => anyhow!(
                "cannot {step}: no answer from {address} ({}); check --context and your network",
                anyhow!(error).root_cause()
            ),
        }
    }
}

/// The client sends a request again after a 504, and two people can make one selection at once.
/// So an object that is already there with this very spec is no failure.
async fn create(api: &Api<DynamicObject>, object: &DynamicObject) -> kube::Result<()> {
    let parameters =
        PostParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PostParams::default() };
    match (api.create(&parameters, object).await, object.data.get("spec")) {
        (Err(kube::Error::Api(status)), Some(spec)) if status.is_already_exists() => {
            let present = api.get(&object.name_any()).await?;
            if present.data["spec"] == *spec { Ok(()) } else { Err(kube::Error::Api(status)) }
        }
        (created, _) => created.map(drop),
    }
}

fn reported(object: &DynamicObject) -> Readiness {
    let observed = Observed::deserialize(&object.data["status"]).ok();
    Readiness::reported(observed.as_ref(), object.metadata.generation)
}
