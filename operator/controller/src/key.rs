//! The operator's Ed25519 key. The chart does not own its Secret, so it outlives an uninstall.

use countersign_api::seal::Sealer;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

const SEED: &str = "seed";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read or create the operator's key: {0}")]
    Store(#[source] Box<kube::Error>),
    #[error("Secret {0} does not hold a 32-byte seed; restore it, since every seal depends on it")]
    Parse(String),
}

pub(crate) async fn load_or_create(client: &Client, operator: &str) -> Result<Sealer, Error> {
    let name = format!("{operator}-key");
    let secret = stored(&Api::default_namespaced(client.clone()), &name).await;
    let data = secret.map_err(|error| Error::Store(error.into()))?.data.unwrap_or_default();
    let seed = data.get(SEED).and_then(|seed| seed.0.as_slice().try_into().ok());
    seed.map(Sealer::from_seed).ok_or(Error::Parse(name))
}

async fn stored(secrets: &Api<Secret>, name: &str) -> kube::Result<Secret> {
    if let Some(secret) = secrets.get_opt(name).await? {
        return Ok(secret);
    }
    let fresh = Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
        data: Some([(SEED.to_owned(), ByteString(Sealer::new_seed().into()))].into()),
        immutable: Some(true),
        ..Secret::default()
    };
    match secrets.create(&PostParams::default(), &fresh).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => secrets.get(name).await,
        created => created,
    }
}
