//! Why a roll is not finishing. A Deployment says so only after its progress deadline, and then
//! without the cause.

use std::time::Duration;

use countersign_api::names::INSTALLATION_LABEL;
use countersign_api::resources::{Condition, Reason};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tokio::time::Instant;

use super::deployment;
use crate::job::Job;
use crate::pods;
use crate::scope::Scope;

/// Most rolls are over by then, and never have their pods listed.
const PERIOD: Duration = Duration::from_secs(15);
const HOPELESS: [&str; 5] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
];

/// Of one generation of a Deployment.
pub(super) struct Diagnosis {
    generation: Option<i64>,
    due: Instant,
    job: Option<Job<Option<String>>>,
    fault: Option<String>,
}

impl Diagnosis {
    /// Nothing while the roll may yet finish.
    pub(super) fn failure(
        slot: &mut Option<Self>,
        scope: &Scope,
        name: &str,
        deployment: Option<&Deployment>,
    ) -> Option<Condition> {
        let current = deployment.filter(|deployment| deployment::is_observed(deployment));
        let failure = current.into_iter().flat_map(deployment::conditions).find(|it| {
            deployment::is_past_its_deadline(it)
                || (it.type_ == "ReplicaFailure" && it.status == "True")
        });
        let rolling = deployment.filter(|deployment| !deployment::is_rolled_out(deployment));
        let fault = rolling.and_then(|rolling| Self::fault(slot, scope, name, rolling));
        let why = fault.or_else(|| failure?.message.clone())?;
        let message = format!("{why}; see `kubectl describe pods -l {INSTALLATION_LABEL}={name}`");
        Some(Reason::RolloutFailed.because(message))
    }

    fn fault(
        slot: &mut Option<Self>,
        scope: &Scope,
        name: &str,
        deployment: &Deployment,
    ) -> Option<String> {
        let generation = deployment.metadata.generation;
        let fresh = || Self { generation, due: Instant::now() + PERIOD, job: None, fault: None };
        let known = slot.take().filter(|known| known.generation == generation);
        let diagnosis = slot.insert(known.unwrap_or_else(fresh));
        if let Some(fault) = Job::collect(&mut diagnosis.job) {
            diagnosis.fault = fault;
        }
        if scope.is_due(diagnosis.due) {
            let examine = examine(scope.api(), name.to_owned());
            diagnosis.job = Some(Job::spawn(&scope.wake, examine));
            diagnosis.due = Instant::now() + PERIOD;
        }
        diagnosis.fault.clone()
    }
}

async fn examine(api: Api<Pod>, installation: String) -> Option<String> {
    let pods = api.list(&pods::of(&installation)).await.ok()?;
    let staying = pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none());
    let mut containers = staying.filter_map(|pod| pod.status?.container_statuses).flatten();
    containers.find_map(|container| {
        let (state, last) = (container.state?, container.last_state.unwrap_or_default());
        let waiting = state
            .waiting
            .filter(|it| it.reason.as_deref().is_some_and(|why| HOPELESS.contains(&why)));
        // Between two restarts, a crashing container shows now as waiting and now as terminated.
        let crash = state.terminated.or(last.terminated.filter(|_| waiting.is_some()));
        let last_words = crash.filter(|crash| crash.exit_code != 0).and_then(|crash| crash.message);
        let message = last_words.or_else(|| waiting?.message)?;
        Some(format!("a pod does not start: {}", message.lines().next_back()?))
    })
}
