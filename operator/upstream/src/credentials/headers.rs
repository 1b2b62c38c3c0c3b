//! `backend.headers`: what every request to a backend carries beside its credential.

use countersign_contract::config::{BackendSpec, HeaderSource};
use http::{HeaderName, HeaderValue};

use super::{header_name, required, sensitive};
use crate::redact::Redactor;
use crate::request::Reserved;
use crate::secret::Keys;
use crate::{Error, ErrorKind};

pub(super) type Headers = Vec<(HeaderName, HeaderValue)>;

/// Without `keys`, the headers that come from a Secret are left out.
pub(super) fn resolve(
    spec: &BackendSpec,
    keys: Option<&Keys>,
    redactor: &mut Redactor,
) -> Result<Headers, Error> {
    let mut headers = Headers::new();
    for (name, HeaderSource { value, secret_key }) in &spec.headers {
        let refused = |problem| ErrorKind::Header { name: name.clone(), problem };
        let parsed = header_name(name).map_err(|_| refused("is not a header's name"))?;
        if let Some(problem) = Reserved::objection_to_header(spec, name) {
            return Err(refused(problem).into());
        }
        let value = match (value, secret_key, keys) {
            (Some(value), None, _) => HeaderValue::from_str(value)
                .map_err(|_| refused("has a line break or control character in its value"))?,
            (None, Some(key), Some(keys)) => secret_value(spec, keys, key, redactor)?,
            (None, Some(_), None) => continue,
            _ => return Err(refused("takes either value or secretKey").into()),
        };
        headers.push((parsed, value));
    }
    Ok(headers)
}

fn secret_value(
    spec: &BackendSpec,
    keys: &Keys,
    key: &str,
    redactor: &mut Redactor,
) -> Result<HeaderValue, Error> {
    let unusable = |problem| ErrorKind::Credential { key: key.to_owned(), problem }.into();
    // A single file answers to every key, so one secret would be sent in place of another.
    let mut needed = spec.headers.values().filter_map(|header| header.secret_key.as_deref());
    if matches!(keys, Keys::Only(_)) && (spec.has_credential() || needed.any(|other| other != key))
    {
        return Err(unusable("needs a file of its own; give a directory with one for each key"));
    }
    let secret = required(keys, key)?;
    redactor.hide(&secret);
    sensitive("", &secret).ok_or_else(|| unusable("holds a line break"))
}
