//! The webhook's TLS server.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::CONNECTION;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use kube::api::DynamicObject;
use kube::core::admission::{AdmissionResponse, AdmissionReview};
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::context::Context;

/// An old and a new object, each of the 3 MiB that the API server takes.
const MAX_REVIEW_BYTES: usize = 7 << 20;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) async fn serve(
    context: Arc<Context>,
    mut listener: TcpListener,
    certificates: watch::Receiver<Arc<ServerConfig>>,
    stopping: CancellationToken,
) {
    let routes = Router::new()
        .route("/admit", post(answer))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state((context, stopping));
    loop {
        let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
        let acceptor = TlsAcceptor::from(certificates.borrow().clone());
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok()?;
            let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream))
                .await
                .ok()?
                .ok()?;
            http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
        });
    }
}

async fn answer(
    State((context, stopping)): State<(Arc<Context>, CancellationToken)>,
    Json(review): Json<AdmissionReview<DynamicObject>>,
) -> impl IntoResponse {
    let response = match review.try_into() {
        Ok(request) => super::review::review(&context, &request).await,
        Err(error) => AdmissionResponse::invalid(error),
    };
    (stopping.is_cancelled().then_some([(CONNECTION, "close")]), Json(response.into_review()))
}
