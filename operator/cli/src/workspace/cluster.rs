//! A product in a namespace, read and written with the user's own rights.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use countersign_api::resources::{Observed, Product, Reason, Source};
use countersign_api::{Named, cluster};
use countersign_contract::Digest;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams, ValidationDirective,
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde::Deserialize;

use super::condition::require_effect;
use super::edit::Action;
use super::{Condition, Conditions, Edit, Key, Object, View};
use crate::output::progress;

const FIELD_MANAGER: &str = "countersign-cli";
const WRITERS: usize = 32;
/// How long a command that only reads waits for the operator to catch up with a recent apply.
const CATCH_UP: Duration = Duration::from_secs(30);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Connection {
    /// The product's namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub(crate) namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub(crate) context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// Do not wait for the operator
    #[arg(long, help_heading = "Cluster")]
    pub(crate) no_wait: bool,
    /// How long to wait for the operator
    #[arg(long, default_value = "3m", value_parser = humantime::parse_duration)]
    #[arg(value_name = "DURATION", help_heading = "Cluster")]
    timeout: Duration,
}

/// For a command that changes nothing which the operator would answer.
impl Default for Patience {
    fn default() -> Self {
        Self { no_wait: false, timeout: CATCH_UP }
    }
}

pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) namespace: String,
    patience: Patience,
}

impl Connection {
    /// With `--namespace` as its default namespace.
    pub(crate) async fn config(&self) -> Result<Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let read = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        let mut config = read.await.map_err(|error| {
            anyhow!(
                "cannot find a cluster ({}); set KUBECONFIG or --context, or work on a directory with --dir",
                error.root_cause()
            )
        })?;
        config.default_namespace = self.namespace.clone().unwrap_or(config.default_namespace);
        Ok(config)
    }

    pub(crate) async fn open(&self, patience: Patience) -> Result<Cluster> {
        let config = self.config().await?;
        let namespace = config.default_namespace.clone();
        Ok(Cluster { client: config.try_into()?, namespace, patience })
    }
}

impl Cluster {
    pub(crate) async fn load(&self) -> Result<View> {
        self.catch_up::<Product>().await?;
        let state = cluster::load(&self.client, &self.namespace).await?;
        let discovery = state.objects.sources.iter().map(|(name, source)| {
            let observed = source.status.as_ref().map(|status| &status.observed);
            (name.clone(), Condition::reported(observed, source.metadata.generation))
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
            .map_err(|error| failed(&format!("read {}", Key::of::<K>(name)), error))
    }

    pub(crate) async fn list<K: Object>(&self, labels: Option<&str>) -> Result<Named<K>> {
        cluster::list(&self.client, &self.namespace, labels).await.map_err(|error| match error {
            kube::Error::Api(status) if status.code == 404 => {
                anyhow!("this cluster does not have Countersign; install its Helm chart")
            }
            _ => failed(
                &format!("list the {} of namespace {}", K::plural(&()), self.namespace),
                error,
            ),
        })
    }

    pub(super) async fn user(&self) -> Result<String> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let review = api.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
        let user = review.status.and_then(|status| status.user_info?.username);
        user.context("the cluster does not say who you are")
    }

    pub(crate) async fn apply(&self, edits: Vec<Edit>) -> Result<Conditions> {
        self.write(&edits).await?;
        let mut conditions = Conditions::new();
        if self.patience.no_wait {
            return Ok(conditions);
        }
        let judged: Vec<_> = edits.iter().filter(|edit| edit.is_judged()).collect();
        for of_kind in judged.chunk_by(|a, b| a.resource == b.resource) {
            let names = of_kind.iter().map(|edit| edit.key.name.clone()).collect();
            let Patience { timeout, .. } = self.patience;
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
            |a: &Edit, b: &Edit| a.resource == b.resource && a.is_judged() == b.is_judged();
        for batch in edits.chunk_by(together) {
            let writes = stream::iter(batch).map(|edit| self.write_one(edit));
            writes.buffer_unordered(WRITERS).inspect(|_| bar.inc(1)).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn write_one(&self, Edit { key, resource, action }: &Edit) -> Result<()> {
        let api = self.api(resource);
        let field_manager = Some(FIELD_MANAGER.to_owned());
        let (verb, written) = match action {
            Action::Create(manifest) => {
                let parameters = PostParams { field_manager, ..PostParams::default() };
                let object = DynamicObject::deserialize(manifest)?;
                ("create", api.create(&parameters, &object).await.map(drop))
            }
            Action::Patch(patch) => {
                let field_validation = Some(ValidationDirective::Strict);
                let parameters =
                    PatchParams { field_manager, field_validation, ..Default::default() };
                ("change", api.patch(&key.name, &parameters, &Patch::Merge(patch)).await.map(drop))
            }
            Action::Delete => match api.delete(&key.name, &DeleteParams::default()).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => return Ok(()),
                deleted => ("delete", deleted.map(drop)),
            },
        };
        written.map_err(|error| failed(&format!("{verb} {key}"), error))
    }

    /// Each object's condition once it is `done`, or else as it last was.
    async fn watch(
        &self,
        resource: &ApiResource,
        mut pending: BTreeSet<String>,
        done: impl Fn(&DynamicObject) -> bool,
        patience: Duration,
    ) -> Conditions {
        let key = |name: &str| Key { kind: resource.kind.clone(), name: name.to_owned() };
        let mut conditions: Conditions =
            pending.iter().map(|name| (key(name), Condition::unseen())).collect();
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
}

fn reported(object: &DynamicObject) -> Condition {
    let observed = Observed::deserialize(&object.data["status"]).ok();
    Condition::reported(observed.as_ref(), object.metadata.generation)
}

/// The API server's own words, without the structure around them.
fn failed(step: &str, error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("cannot {step}: {}", status.message),
        _ => anyhow!("cannot {step}: {}", anyhow!(error).root_cause()),
    }
}
