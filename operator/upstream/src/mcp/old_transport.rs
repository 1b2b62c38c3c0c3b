//! Recognises the HTTP+SSE transport of revision 2024-11-05, so that an error can name it.
//!
//! Such a server refuses a POST to its address, and answers a GET with a stream whose first event
//! is `endpoint`. This is the test that the specification gives clients.

use std::time::Duration;

use futures::{StreamExt, stream};
use sse_stream::SseByteStream;

use super::exchange::{Channel, is_stream};
use crate::budget::Meter;
use crate::transport::Request;
use crate::{Call, Error, ErrorKind};

const FIRST_EVENT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_EVENT_BYTES: usize = 16 << 10;

pub(super) fn refuses_post(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Refused { status: 400 | 404 | 405, .. })
}

pub(super) async fn speaks_http_sse(endpoint: &Request, channel: Channel<'_>) -> bool {
    let first_event = async {
        let response = channel.send(endpoint).await.ok().filter(is_stream)?;
        let meter = Meter::new(&Call::reading(FIRST_EVENT_BYTES, FIRST_EVENT_TIMEOUT));
        let chunks = stream::unfold((response.body, meter), |(mut body, mut meter)| async {
            let chunk = body.chunk().await.ok()??;
            Some((meter.count(chunk.len()).map(|()| chunk), (body, meter)))
        });
        SseByteStream::new(Box::pin(chunks)).next().await?.ok()?.event
    };
    let name = tokio::time::timeout(FIRST_EVENT_TIMEOUT, first_event).await;
    name.ok().flatten().is_some_and(|name| name == "endpoint")
}
