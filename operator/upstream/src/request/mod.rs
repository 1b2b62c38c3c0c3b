//! Turns an HTTP binding and a tool's arguments into a request.

mod body;
mod multipart;
mod open;
mod parameters;
mod path;
pub(crate) mod percent;
mod reserved;
mod style;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use countersign_contract::binding::HttpBinding;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderValue, Method};
pub(crate) use reserved::Reserved;

use crate::json::Members;
use crate::transport::{Origin, Request};
use crate::{Error, ErrorKind};

/// hyper takes no more than this, less some room for a credential in the query.
const MAX_TARGET_BYTES: usize = 60 << 10;

/// `base_path` is the path of `backend.url`, when it has one.
pub(crate) fn build(
    binding: &HttpBinding,
    arguments: &str,
    origin: &Arc<Origin>,
    base_path: Option<&str>,
    reserved: &Reserved,
) -> Result<Request, Error> {
    let arguments = Members::of_arguments(arguments)?;
    let mut request = Request {
        method: Method::from_bytes(binding.method.as_bytes()).map_err(unsendable)?,
        origin: origin.clone(),
        target: path::render(binding, base_path, &arguments)?,
        headers: Vec::new(),
        body: Bytes::new(),
    };
    if let Some(accept) = &binding.accept {
        request.headers.push((ACCEPT, HeaderValue::from_str(accept).map_err(unsendable)?));
    }
    parameters::add(&mut request, binding, &arguments, reserved)?;
    if request.target.len() > MAX_TARGET_BYTES {
        return Err(Error::argument("arguments", "would make a URL longer than 60 KiB"));
    }
    let open = binding.body.as_ref().and_then(|body| body.open.as_ref());
    let extra = open.map(|open| open::extra_fields(binding, open, &arguments, reserved));
    let extra = extra.transpose()?.unwrap_or_default();
    let body = binding.body.as_ref().map(|body| body::encode(body, &arguments, &extra, reserved));
    if let Some((media_type, content)) = body.transpose()?.flatten() {
        let media_type = HeaderValue::from_str(&media_type).map_err(unsendable)?;
        request.headers.push((CONTENT_TYPE, media_type));
        request.body = content.into();
    }
    Ok(request)
}

fn unsendable(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Configure("its description gives a method or header that HTTP does not allow")
        .because(cause)
}
