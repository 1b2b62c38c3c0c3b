//! From a JSON-RPC outcome to an HTTP response.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use countersign_upstream::Progress;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::Receiver;

use super::error::RpcError;
use super::wire::Wire;

pub(super) const NO_ID: Bytes = Bytes::from_static(b"null");

/// The response to one request.
pub(super) struct RpcResponse {
    /// As JSON.
    pub(super) id: Bytes,
    pub(super) result: Result<Wire, RpcError>,
}

impl RpcResponse {
    pub(super) fn into_wire(self) -> Wire {
        let rest = match self.result {
            Ok(result) => result.after(r#","result":"#),
            Err(error) => Wire::new().text(r#","error":"#).value(&error),
        };
        rest.after(self.id).after(r#"{"jsonrpc":"2.0","id":"#).text("}")
    }
}

impl IntoResponse for RpcResponse {
    fn into_response(mut self) -> Response {
        let Err(error) = &mut self.result else { return json(self.into_wire()) };
        let (status, refusal) = (error.status, error.refusal.take());
        match refusal {
            Some(refusal) => refusal.respond_with(json(self.into_wire())),
            None => (status, json(self.into_wire())).into_response(),
        }
    }
}

pub(super) fn json(wire: Wire) -> Response {
    let mut response = Response::new(wire.into_body());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// A call whose client asked to hear its progress.
pub(super) struct Watched {
    pub(super) token: Box<RawValue>,
    pub(super) progress: Receiver<Progress>,
    pub(super) call: BoxFuture<'static, RpcResponse>,
}

enum Step {
    Progressed(Wire, Watched),
    Answered(RpcResponse),
}

impl Watched {
    /// Plain JSON, with its status, unless some progress comes first. The stream owns the call, so
    /// hanging up cancels it.
    pub(super) async fn respond(self) -> Response {
        let (first, watched) = match self.step().await {
            Step::Progressed(first, watched) => (first, watched),
            Step::Answered(answer) => return answer.into_response(),
        };
        let later = stream::unfold(Some(watched), |watched| async {
            Some(match watched?.step().await {
                Step::Progressed(notification, watched) => (notification, Some(watched)),
                Step::Answered(answer) => (answer.into_wire(), None),
            })
        });
        let events =
            stream::iter([first]).chain(later).flat_map(|wire| stream::iter(wire.into_event()));
        let headers = [
            (CONTENT_TYPE, "text/event-stream"),
            (CACHE_CONTROL, "no-cache"),
            (http::HeaderName::from_static("x-accel-buffering"), "no"),
        ];
        (headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response()
    }

    async fn step(mut self) -> Step {
        let progress = tokio::select! {
            biased;
            Some(progress) = self.progress.recv() => progress,
            answer = &mut self.call => match self.progress.try_recv() {
                // It was heard in the same breath as the answer, and still goes before it.
                Ok(progress) => {
                    self.call = Box::pin(async { answer });
                    progress
                }
                Err(_) => return Step::Answered(answer),
            },
        };
        Step::Progressed(notification(&self.token, &progress), self)
    }
}

fn notification(token: &RawValue, progress: &Progress) -> Wire {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        progress_token: &'a RawValue,
        #[serde(flatten)]
        progress: &'a Progress,
    }
    let start = Wire::new().text(r#"{"jsonrpc":"2.0","method":"notifications/progress","params":"#);
    start.value(&Params { progress_token: token, progress }).text("}")
}
