//! The steps that the Helm chart runs as Jobs.

use std::time::Duration;

use countersign_api::names::STAMP_ANNOTATION;
use countersign_api::resources::{Block, BlockSpec, Package};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::context::Context;
use crate::finalizer;
use crate::options::Hook;

const POLL: Duration = Duration::from_millis(250);

/// Neither has a deadline of its own: the Job has one.
pub(crate) async fn run(hook: Hook, context: &Context) -> kube::Result<()> {
    match hook {
        Hook::AwaitWebhook => {
            await_webhook(context).await;
            Ok(())
        }
        Hook::Uninstall => uninstall(context).await,
    }
}

async fn await_webhook(context: &Context) {
    let blocks = Api::<Block>::default_namespaced(context.client.clone());
    let probe = Block::new(
        "probe",
        BlockSpec {
            tool: "probe".into(),
            reason: "never stored".into(),
            unknown: Default::default(),
        },
    );
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    loop {
        match blocks.create(&dry_run, &probe).await {
            Ok(admitted) if admitted.annotations().contains_key(STAMP_ANNOTATION) => return,
            answer => tracing::info!(error = ?answer.err(), "the webhook does not answer yet"),
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn uninstall(context: &Context) -> kube::Result<()> {
    let Context { client, options, .. } = context;
    let deployments = Api::<Deployment>::default_namespaced(client.clone());
    let to_zero = Patch::Merge(json!({"spec": {"replicas": 0}}));
    deployments.patch(&options.name, &PatchParams::default(), &to_zero).await?;
    // A pod that a node evicted stays listed until somebody deletes it.
    let replicas = ListParams::default()
        .labels("app.kubernetes.io/name=countersign,app.kubernetes.io/component=operator")
        .fields("status.phase!=Failed,status.phase!=Succeeded");
    let pods = Api::<Pod>::default_namespaced(client.clone());
    while !pods.list_metadata(&replicas).await?.items.is_empty() {
        tokio::time::sleep(POLL).await;
    }
    for package in Api::<Package>::all(client.clone()).list(&ListParams::default()).await? {
        finalizer::set(context, &package, false).await?;
    }
    Ok(())
}
