//! Where a code may be sent.

use url::{Host, Url};

const MAX_BYTES: usize = 512;

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The MCP specification allows HTTPS and loopback addresses only.
pub(crate) fn is_allowed(uri: &str) -> bool {
    let is_plain = uri.len() <= MAX_BYTES && uri.bytes().all(|byte| byte.is_ascii_graphic());
    Url::parse(uri).is_ok_and(|url| {
        let is_safe = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
        let has_user = !url.username().is_empty() || url.password().is_some();
        is_plain && is_safe && !has_user && url.fragment().is_none()
    })
}

/// Exactly, but a program on the person's own computer takes whichever port is free (RFC 8252).
pub(crate) fn matches(registered: &str, asked: &str) -> bool {
    let without_port = |uri| {
        let mut url = Url::parse(uri).ok().filter(is_loopback)?;
        url.set_port(None).ok().map(|()| url)
    };
    let differ_in_port = without_port(asked).is_some_and(|it| Some(it) == without_port(registered));
    is_allowed(asked) && (registered == asked || differ_in_port)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn only_https_and_loopback_are_allowed() {
        let allowed = ["https://a.test/back?x=1", "http://localhost/back", "http://[::1]:8/"];
        assert!(allowed.into_iter().all(is_allowed));
        for uri in [
            "http://a.test/",
            "http://localhost.a.test/",
            "http://localhost@a.test/",
            "https://good.test@a.test/",
            "https://a.test/#x",
            "https://a.test/\n",
            "javascript:alert(1)",
            "app://localhost/",
            "/back",
        ] {
            assert!(!is_allowed(uri), "{uri}");
        }
    }

    #[test]
    fn only_a_loopback_address_takes_another_port() {
        assert!(matches("http://127.0.0.1/back", "http://127.0.0.1:4711/back"));
        assert!(!matches("http://127.0.0.1/back", "http://127.0.0.1:4711/other"));
        assert!(!matches("http://127.0.0.1/back", "http://localhost/back"));
        assert!(!matches("https://a.test/back", "https://a.test:4711/back"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_insertion_takes_a_loopback_redirect_elsewhere(at in 0..23usize, text in r"[:@/\\.#?0-9a ]{1,4}") {
            let mut asked = "http://localhost:8/back".to_owned();
            asked.insert_str(at, &text);
            if matches("http://localhost/back", &asked) {
                let url = Url::parse(&asked).unwrap();
                prop_assert_eq!((url.host_str(), url.path(), url.query()), (Some("localhost"), "/back", None));
            }
        }
    }
}
