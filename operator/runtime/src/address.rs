//! The names by which the runtime may be reached.

use std::net::IpAddr;

use countersign_contract::base_url;
use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::refusal::{CallRefusal, Code};

const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// Where a request reached the runtime, with no trailing slash and no `/mcp`.
#[derive(Clone, Debug)]
pub(crate) struct BaseUrl(pub(crate) String);

/// What a request says of the address that it was sent to. Few requests need it spelled out.
#[derive(Clone, Default)]
pub(crate) struct RequestAddress {
    host: Option<HeaderValue>,
    /// Anybody can claim this, and gains only links of their own that start with `https`.
    proxy_scheme: Option<HeaderValue>,
}

impl RequestAddress {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        Self {
            host: headers.get(HOST).cloned(),
            proxy_scheme: headers.get(FORWARDED_PROTO).cloned(),
        }
    }

    pub(crate) fn base_url(&self, public_url: Option<&str>) -> BaseUrl {
        if let Some(url) = public_url {
            return BaseUrl(base_url(url).to_owned());
        }
        let is_tls =
            self.proxy_scheme.as_ref().is_some_and(|it| it.as_bytes().starts_with(b"https"));
        let scheme = if is_tls { "https" } else { "http" };
        let host = self.host.as_ref().and_then(authority);
        BaseUrl(format!("{scheme}://{}", host.as_ref().map_or("localhost", Authority::as_str)))
    }
}

/// A page on another site must not drive the runtime through its visitor's browser.
pub(crate) fn check_origin(
    headers: &HeaderMap,
    public_url: Option<&str>,
) -> Result<(), CallRefusal> {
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
    Err(CallRefusal::new(Code::Forbidden, "Requests from this Origin are not accepted."))
}

/// The request's `Origin`, if it is one of these.
pub(crate) fn listed_origin<'a>(
    headers: &'a HeaderMap,
    listed: &[String],
) -> Option<&'a HeaderValue> {
    let origin = headers.get(ORIGIN)?;
    let parsed = Url::parse(origin.to_str().ok()?).ok()?.origin();
    listed.iter().any(|it| Url::parse(it).is_ok_and(|it| it.origin() == parsed)).then_some(origin)
}

/// With no authentication, only this keeps out a site that rebinds its own name to loopback.
pub(crate) fn check_loopback_host(headers: &HeaderMap) -> Result<(), CallRefusal> {
    if headers.get(HOST).and_then(authority).is_some_and(|host| is_loopback(host.host())) {
        return Ok(());
    }
    let message = "Without authentication, the Host must be localhost or a loopback address.";
    Err(CallRefusal::new(Code::Forbidden, message))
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
    fn the_public_url_wins_over_what_a_proxy_says() {
        let headers = [(HOST, "b.test"), (FORWARDED_PROTO, "https, http")];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
        let address = RequestAddress::of(&HeaderMap::from_iter(headers));
        assert_eq!(address.base_url(Some("http://a.test/acme/mcp")).0, "http://a.test/acme");
        assert_eq!(address.base_url(None).0, "https://b.test");
        assert_eq!(RequestAddress::default().base_url(None).0, "http://localhost");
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
