//! The webhook's self-signed certificates, shared by the replicas through a Secret.
//!
//! A successor is issued halfway through a certificate's life and trusted at once, but served only
//! later, so the API server never meets one that it does not know.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tracing::warn;

use crate::context::Context;
use crate::watches;

const KEY: &str = "certificates";
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
const RETRY: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Store(Box<kube::Error>),
    #[error(transparent)]
    Issue(#[from] rcgen::Error),
    #[error(transparent)]
    Parse(#[from] pem::Error),
    #[error(transparent)]
    Load(#[from] rustls::Error),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Issued {
    at: SystemTime,
    expires: SystemTime,
    certificate: String,
    key: String,
}

/// Returns once the API server trusts a certificate, and keeps it that way.
pub(crate) async fn maintain(context: Arc<Context>) -> watch::Receiver<Arc<ServerConfig>> {
    let (first, mut period) = refresh_until_done(&context).await;
    let (sender, receiver) = watch::channel(Arc::new(first));
    tokio::spawn(async move {
        let configuration = Api::<MutatingWebhookConfiguration>::all(context.client.clone());
        let only_ours =
            watches::config().fields(&format!("metadata.name={}", context.options.name));
        let mut edits = watcher(configuration, only_ours).default_backoff().boxed();
        loop {
            let _edited_or_due = tokio::time::timeout(period, edits.next()).await;
            let config;
            (config, period) = refresh_until_done(&context).await;
            sender.send_replace(Arc::new(config));
        }
    });
    receiver
}

async fn refresh_until_done(context: &Context) -> (ServerConfig, Duration) {
    loop {
        match refresh(context).await {
            Ok(refreshed) => return refreshed,
            // Another replica got there first.
            Err(Error::Store(error)) if matches!(&*error, kube::Error::Api(s) if s.code == 409) => {
            }
            Err(error) => {
                warn!(%error, "cannot refresh the webhook's certificate");
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

/// Returns what to serve, and how soon to look again.
async fn refresh(context: &Context) -> Result<(ServerConfig, Duration), Error> {
    let name = format!("{}-webhook", context.options.name);
    let secrets = Api::<Secret>::default_namespaced(context.client.clone());
    let mut secret = secrets.get_opt(&name).await?.unwrap_or_default();
    let stored =
        secret.data.as_ref().and_then(|data| serde_json::from_slice(&data.get(KEY)?.0).ok());
    let stored: Vec<Issued> = stored.unwrap_or_default();

    let (now, lifetime) = (SystemTime::now(), context.options.certificate_lifetime.0);
    let mut issued: Vec<_> = stored.iter().filter(|issued| issued.expires > now).cloned().collect();
    if issued.last().is_none_or(|newest| newest.at + newest.life().min(lifetime) / 2 <= now) {
        let host = format!("{name}.{}.svc", context.client.default_namespace());
        issued.push(Issued::new(host, now, lifetime)?);
    }
    if issued != stored {
        let json = serde_json::to_vec(&issued).expect("certificates are JSON");
        secret.data = Some([(KEY.to_owned(), ByteString(json))].into());
        match secret.metadata.name.replace(name.clone()) {
            Some(_) => secrets.replace(&name, &PostParams::default(), &secret).await?,
            None => secrets.create(&PostParams::default(), &secret).await?,
        };
    }
    trust(context, issued.iter().map(|issued| issued.certificate.as_str()).collect()).await?;
    // The configured lifetime may have changed since some of them were issued.
    let shortest = issued.iter().map(Issued::life).fold(lifetime, Duration::min);
    let served =
        issued.iter().rfind(|issued| issued.at + shortest / 8 <= now).unwrap_or(&issued[0]);
    Ok((served.server_config()?, (shortest / 20).min(LONGEST_WAIT)))
}

async fn trust(context: &Context, bundle: String) -> kube::Result<()> {
    let api = Api::<MutatingWebhookConfiguration>::all(context.client.clone());
    let before = api.get(&context.options.name).await?;
    let mut configuration = before.clone();
    for webhook in configuration.webhooks.iter_mut().flatten() {
        webhook.client_config.ca_bundle = Some(ByteString(bundle.clone().into_bytes()));
    }
    if configuration != before {
        api.replace(&context.options.name, &PostParams::default(), &configuration).await?;
    }
    Ok(())
}

impl Issued {
    fn new(host: String, now: SystemTime, lifetime: Duration) -> Result<Self, rcgen::Error> {
        let key = rcgen::KeyPair::generate()?;
        let mut parameters = rcgen::CertificateParams::new([host])?;
        parameters.not_before = (now - CLOCK_SKEW).into();
        parameters.not_after = (now + lifetime).into();
        let certificate = parameters.self_signed(&key)?.pem();
        Ok(Self { at: now, expires: now + lifetime, certificate, key: key.serialize_pem() })
    }

    fn life(&self) -> Duration {
        self.expires.duration_since(self.at).unwrap_or_default()
    }

    fn server_config(&self) -> Result<ServerConfig, Error> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        #[expect(deprecated, reason = "ring is the one TLS provider, and kube's")]
        let builder =
            ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Store(error.into())
    }
}
