//! An operator whose API server is a function, for tests that need no cluster.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Request, Response};
use clap::{Args, Command, FromArgMatches};
use countersign_api::seal::Sealer;
use kube::Client;
use serde_json::{Value, json};

use crate::context::Context;
use crate::options::Options;

pub(crate) const NAMESPACE: &str = "shop";

pub(crate) fn sealer() -> Sealer {
    Sealer::from_seed(&[7; 32])
}

/// `answer` is given the method and path, such as `GET /api/v1/pods`, and the body.
pub(crate) fn context(
    answer: impl Fn(&str, Value) -> (u16, Value) + Send + Sync + 'static,
) -> Arc<Context> {
    let answer = Arc::new(answer);
    let server = tower::service_fn(move |request: Request<kube::client::Body>| {
        let answer = answer.clone();
        async move {
            let line = format!("{} {}", request.method(), request.uri().path());
            let body = request.into_body().collect_bytes().await.unwrap();
            let (status, body) = answer(&line, serde_json::from_slice(&body).unwrap_or_default());
            Ok::<_, Infallible>(
                Response::builder().status(status).body(Body::from(body.to_string())).unwrap(),
            )
        }
    });
    let flags = Options::augment_args(Command::new("operator"))
        .get_matches_from(["operator", "--runtime-image=test"]);
    Context::new(
        Options::from_arg_matches(&flags).unwrap(),
        Client::new(server, "system"),
        sealer(),
    )
    .into()
}

pub(crate) fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": NAMESPACE, "name": name, "uid": name, "generation": 1, "resourceVersion": "1"});
    json!({"apiVersion": "countersign.dev/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}

pub(crate) fn list(items: impl IntoIterator<Item = Value>) -> (u16, Value) {
    (200, json!({"metadata": {}, "items": Vec::from_iter(items)}))
}

pub(crate) fn failure(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}
