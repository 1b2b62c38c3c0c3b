use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use crate::executor::Limits;
use crate::refusal::{Code, Refusal};

const READ_TIME: Duration = Duration::from_secs(60);
/// A client that is cut off while it sends sees a reset, not the refusal, so this much more is read.
const MAX_DISCARDED_BYTES: u64 = 64 << 20;

/// The whole body of a request, within the limits on its size, its time and all bodies together.
pub(super) async fn read(body: Incoming, limits: &Limits) -> Result<Bytes, Refusal> {
    let read = tokio::time::timeout(READ_TIME, collect(body, limits)).await;
    read.unwrap_or_else(|_| Err(incomplete()))
}

async fn collect(mut body: Incoming, limits: &Limits) -> Result<Bytes, Refusal> {
    let announced = body.size_hint().lower();
    if announced > limits.request_bytes as u64 + MAX_DISCARDED_BYTES {
        return Err(too_large(limits));
    }
    let mut share = limits.requests.reservation();
    let mut whole = Vec::new();
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| incomplete())?.into_data() else { continue };
        let size = (whole.len() + data.len()).max(announced as usize);
        let refusal = if size > limits.request_bytes {
            too_large(limits)
        } else if !share.cover(size) {
            Refusal::rate_limited("Too many large requests are in flight.", 1)
        } else if data.len() == size && body.is_end_stream() {
            return Ok(data);
        } else {
            whole.reserve(size - whole.len());
            whole.extend_from_slice(&data);
            continue;
        };
        drop((whole, share));
        let mut rest = http_body_util::Limited::new(body, MAX_DISCARDED_BYTES as usize);
        while let Some(Ok(_)) = rest.frame().await {}
        return Err(refusal);
    }
    Ok(share.attach(whole))
}

fn too_large(limits: &Limits) -> Refusal {
    let limit = limits.request_bytes;
    Refusal::new(Code::TooLarge, format!("The request is too large: the limit is {limit} bytes."))
}

fn incomplete() -> Refusal {
    Refusal::new(Code::InvalidRequest, "The request's body did not arrive in full.")
}
