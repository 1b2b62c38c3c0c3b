//! The names that no argument may set.

use countersign_contract::binding::Location;
use countersign_contract::config::{AuthKind, BackendSpec};

use crate::json::Problem;

/// They frame or route the message, or carry a credential.
const TRANSPORT_HEADERS: [&str; 12] = [
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// They differ from request to request, so `backend.headers` cannot fix them.
const PER_REQUEST_HEADERS: [&str; 10] = [
    "content-encoding",
    "content-type",
    "cookie",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "traceparent",
    "tracestate",
];

#[derive(Default)]
pub(crate) struct Reserved {
    /// Those of `backend.headers`.
    headers: Vec<String>,
    credential: Option<(Location, String)>,
    identity: Option<String>,
}

impl Reserved {
    pub(crate) fn of(spec: &BackendSpec) -> Self {
        let credential = spec.auth.as_ref().and_then(|auth| {
            let name = auth.name.as_deref()?;
            let cookie = auth.prefix.as_deref().and_then(|prefix| prefix.strip_suffix('='));
            match (auth.kind, cookie) {
                (AuthKind::Header, Some(cookie)) if same(name, "cookie") => {
                    Some((Location::Cookie, cookie.to_owned()))
                }
                (AuthKind::Header, _) => Some((Location::Header, name.to_owned())),
                (AuthKind::Query, _) => Some((Location::Query, name.to_owned())),
                _ => None,
            }
        });
        let header = spec.identity.as_ref().and_then(|identity| identity.header.as_ref());
        let headers = spec.headers.keys().cloned().collect();
        Self { headers, credential, identity: header.map(|header| header.name.clone()) }
    }

    /// Why `backend.headers` may not hold this name, if it may not.
    pub(crate) fn objection_to_header(spec: &BackendSpec, name: &str) -> Option<Problem> {
        let reserved = Self::of(spec);
        let is_among = |names: &[&str]| names.iter().any(|own| same(own, name));
        if is_among(&["authorization", "cookie"]) || reserved.is_credential(Location::Header, name)
        {
            Some("carries the credential; set it with backend.auth")
        } else if reserved.refuse_identity(name).is_err() {
            Some("carries the caller's identity, which only backend.identity sets")
        } else if is_among(&TRANSPORT_HEADERS) || is_among(&PER_REQUEST_HEADERS) {
            Some("is set by Countersign for each request; remove it")
        } else if reserved.headers.iter().any(|other| other != name && same(other, name)) {
            Some("is given twice, in different spellings")
        } else {
            None
        }
    }

    /// The names under which the credential and the identity travel.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.credential.iter().map(|(_, name)| name).chain(&self.identity).map(String::as_str)
    }

    fn is_credential(&self, location: Location, name: &str) -> bool {
        self.credential.as_ref().is_some_and(|(at, own)| *at == location && same(own, name))
    }

    /// Whether to send an argument under this name.
    ///
    /// One named like the credential or one of `backend.headers` gives way to it, since a
    /// description may list its API key as a required parameter.
    pub(super) fn admits(&self, location: Location, name: &str) -> Result<bool, Problem> {
        self.refuse_identity(name)?;
        let name = stem(name);
        let mut headers = self.headers.iter().map(String::as_str).chain(TRANSPORT_HEADERS);
        let is_own_header = location == Location::Header && headers.any(|own| same(own, name));
        Ok(!is_own_header && !self.is_credential(location, name))
    }

    /// A backend that reads a `Sudo` header often prefers a `sudo` in the query or the form.
    pub(super) fn refuse_identity(&self, name: &str) -> Result<(), Problem> {
        if self.identity.as_deref().is_some_and(|identity| same(identity, stem(name))) {
            return Err("would say who the call acts as, which only the caller's sign-in does");
        }
        Ok(())
    }
}

/// Whether a server could read what is sent as `name` as a value of `other`.
pub(super) fn stands_in_for(name: &str, other: &str) -> bool {
    same(other, name) || same(other, stem(name))
}

/// `key[0]` sets `key` for a server that reads brackets.
fn stem(name: &str) -> &str {
    name.split('[').next().unwrap_or(name).trim()
}

/// Servers fold case, and CGI and PHP also turn hyphens, dots and spaces into underscores.
fn same(one: &str, other: &str) -> bool {
    let fold = |byte: u8| match byte {
        b'-' | b'.' | b' ' => b'_',
        _ => byte.to_ascii_lowercase(),
    };
    one.len() == other.len() && one.bytes().map(fold).eq(other.bytes().map(fold))
}
