//! `deletionPolicy: Delete`: a Job removes a deleted customer's rows, since only a pod with that
//! customer's volume or database role can.

use std::collections::BTreeMap;

use countersign_api::decision::Decision;
use countersign_api::names::signing_key_secret;
use countersign_api::resources::{Installation, Product};
use countersign_api::seal::Trust;
use countersign_contract::Digest;
use countersign_contract::config::{RuntimeConfig, SecretKeyRef};
use k8s_openapi::api::batch::v1::Job;
use kube::api::PostParams;
use serde_json::json;

use super::manifests::without_nulls;
use super::pod::Layout;
use crate::reconcile::Scope;

const KEEP_FINISHED_SECONDS: u32 = 24 * 3600;

pub(crate) async fn erase(
    scope: &Scope,
    deleted: &Installation,
    product: Option<&Product>,
) -> kube::Result<()> {
    let trust = Trust::history(&scope.namespace, scope.context.sealer.public_key(), product);
    let Ok(decision) = Decision::stamped(&scope.namespace, deleted, &trust) else { return Ok(()) };
    let settings = deleted.settings(product);
    let config = RuntimeConfig {
        product: String::new(),
        installation: decision.object.clone(),
        installation_id: decision.installation_id(),
        version: String::new(),
        digest: Digest::of_bytes(&[]),
        package_files: Vec::new(),
        restrictions_file: None,
        secrets: BTreeMap::new(),
        signing_key: SecretKeyRef { name: signing_key_secret(&decision.object), key: None },
        backends: BTreeMap::new(),
        values: BTreeMap::new(),
        auth: None,
        sqlite_file: None,
        serving: settings.serving.clone(),
    };
    let secrets: Vec<_> = settings
        .serving
        .store
        .iter()
        .flat_map(|store| store.secret_names())
        .map(str::to_owned)
        .collect();
    let options = &scope.context.options;
    let image = settings.image.as_ref().unwrap_or(&options.runtime_image);
    let mut template = Layout::new(config, secrets.iter()).template(
        options,
        &settings,
        image,
        &["--erase".to_owned()],
    );
    template["spec"]["restartPolicy"] = json!("OnFailure");
    let job = without_nulls(json!({
        "metadata": {"name": format!("erase-{}", decision.installation_id())},
        "spec": {"template": template, "ttlSecondsAfterFinished": KEEP_FINISHED_SECONDS},
    }));
    let job: Job = serde_json::from_value(job).map_err(kube::Error::SerdeError)?;
    match scope.api::<Job>().create(&PostParams::default(), &job).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        created => created.map(drop),
    }
}
