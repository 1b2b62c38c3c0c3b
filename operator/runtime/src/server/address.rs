//! The names by which the runtime may be reached.

use std::net::IpAddr;

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderValue};
use url::Url;

use crate::refusal::{Code, Refusal};

/// Where a request reached the runtime, with no trailing slash and no `/mcp`.
#[derive(Clone, Debug)]
pub struct BaseUrl(pub String);

impl BaseUrl {
    pub(crate) fn new(public_url: Option<&str>, host: Option<&HeaderValue>) -> Self {
        if let Some(url) = public_url {
            let url = url.trim_end_matches('/');
            let has_path = url.matches('/').count() > 2;
            return Self(url.strip_suffix("/mcp").filter(|_| has_path).unwrap_or(url).to_owned());
        }
        match host.and_then(authority) {
            Some(host) => Self(format!("http://{host}")),
            None => Self("http://localhost".to_owned()),
        }
    }
}

/// A page on another site must not drive the runtime through its visitor's browser.
pub(super) fn check_origin(headers: &HeaderMap, public_url: Option<&str>) -> Result<(), Refusal> {
    let Some(origin) = headers.get(ORIGIN) else { return Ok(()) };
    let origin = origin.to_str().ok().and_then(|text| Url::parse(text).ok());
    let public = public_url.and_then(|text| Url::parse(text).ok());
    let is_ours = |origin: Url| {
        origin.host_str().is_some_and(is_loopback)
            || public.is_some_and(|public| public.origin() == origin.origin())
    };
    if origin.is_some_and(is_ours) {
        return Ok(());
    }
    Err(Refusal::new(Code::Forbidden, "Requests from this Origin are not accepted."))
}

/// With no authentication, only this keeps out a site that rebinds its own name to loopback.
pub(super) fn check_loopback_host(headers: &HeaderMap) -> Result<(), Refusal> {
    if headers.get(HOST).and_then(authority).is_some_and(|host| is_loopback(host.host())) {
        return Ok(());
    }
    let message = "Without authentication, the Host must be localhost or a loopback address.";
    Err(Refusal::new(Code::Forbidden, message))
}

fn authority(host: &HeaderValue) -> Option<Authority> {
    Authority::try_from(host.as_bytes()).ok().filter(|host| !host.as_str().contains('@'))
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_url_may_or_may_not_end_in_mcp() {
        for (given, base) in [
            ("https://a.test", "https://a.test"),
            ("https://a.test/acme/mcp/", "https://a.test/acme"),
            ("http://mcp", "http://mcp"),
        ] {
            assert_eq!(BaseUrl::new(Some(given), None).0, base);
        }
    }

    #[test]
    fn only_loopback_and_the_public_origin_are_ours() {
        let is_ours = |origin| {
            let headers = HeaderMap::from_iter([(ORIGIN, HeaderValue::from_static(origin))]);
            check_origin(&headers, Some("https://a.test/mcp")).is_ok()
        };
        assert!(["https://a.test", "http://localhost:1", "http://[::1]"].into_iter().all(is_ours));
        assert!(!["null", "http://a.test", "http://localhost.b.test"].into_iter().any(is_ours));
    }
}
