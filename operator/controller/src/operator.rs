//! Starts and stops one replica.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use countersign_api::seal::Sealer;
use kube::Client;
use kube_lease_manager::LeaseManagerError;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::context::Context;
use crate::options::Options;
use crate::{admission, certificate, election, hooks, key, leader, watches};

/// A request or a watch lasts a minute at most. By default kube would wait for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(75);
/// The API server goes on calling a stopping replica until its endpoint is gone everywhere.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to the cluster: {0}")]
    Connect(#[source] Box<kube::Error>),
    #[error(transparent)]
    LoadKey(#[from] key::Error),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, #[source] std::io::Error),
    #[error("cannot listen for signals: {0}")]
    WatchSignals(#[source] std::io::Error),
    #[error("cannot join the leader election: {0}")]
    Elect(#[source] Box<LeaseManagerError>),
    #[error("the hook failed: {0}")]
    RunHook(#[source] Box<kube::Error>),
}

pub struct Operator(Arc<Context>);

impl Operator {
    pub async fn connect(options: Options) -> Result<Self, Error> {
        let client = client().await.map_err(|error| Error::Connect(error.into()))?;
        let sealer = key::load_or_create(&client, &options.name).await?;
        Ok(Self(Arc::new(Context::new(options, client, sealer))))
    }

    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    pub fn sealer(&self) -> Sealer {
        self.0.sealer.clone()
    }

    /// Runs until SIGTERM. It needs a multi-threaded runtime.
    pub async fn run(self) -> Result<(), Error> {
        let context = self.0;
        if let Some(hook) = context.options.hook {
            return hooks::run(hook, &context).await.map_err(|error| Error::RunHook(error.into()));
        }
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::WatchSignals)?;
        let (ready, stopping) = (Arc::new(AtomicBool::new(false)), CancellationToken::new());
        let probes = listen(context.options.metrics_listen).await?;
        tokio::spawn(
            axum::serve(probes, probe_routes(context.clone(), ready.clone())).into_future(),
        );

        let serve = async {
            let webhook = listen(context.options.webhook_listen).await?;
            let (certificates, ()) =
                tokio::join!(certificate::maintain(context.clone()), watches::start(&context));
            tokio::spawn(admission::serve(
                context.clone(),
                webhook,
                certificates,
                stopping.clone(),
            ));
            ready.store(true, Ordering::Relaxed);
            info!(key = context.sealer.public_key(), "ready");
            let lead = || leader::run(&context);
            election::while_elected(&context, lead)
                .await
                .map_err(|error| Error::Elect(error.into()))
        };
        tokio::select! {
            stopped = serve => stopped?,
            _ = terminate.recv() => {}
        }
        stopping.cancel();
        tokio::time::sleep(LINGER).await;
        Ok(())
    }
}

async fn client() -> kube::Result<Client> {
    let mut config = kube::Config::infer().await.map_err(kube::Error::InferConfig)?;
    config.read_timeout = Some(READ_TIMEOUT);
    config.reset_reader_on_write = true;
    Client::try_from(config)
}

async fn listen(address: SocketAddr) -> Result<TcpListener, Error> {
    TcpListener::bind(address).await.map_err(|error| Error::Listen(address, error))
}

fn probe_routes(context: Arc<Context>, ready: Arc<AtomicBool>) -> Router {
    let readiness = move || async move {
        if ready.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    Router::new()
        .route("/healthz", get(|| async { StatusCode::OK }))
        .route("/readyz", get(readiness))
        .route("/metrics", get(move || async move { context.metrics.page() }))
}
