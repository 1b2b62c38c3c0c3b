//! What everything that serves or reaches an endpoint must spell alike.

/// The media type of the operator's and the runtime's `/metrics`.
pub const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A runtime's URL without a trailing slash or `/mcp`. People give it either way.
pub fn base_url(url: &str) -> &str {
    let url = url.trim_end_matches('/');
    // What is left of `http://mcp` ends in a slash: there, `mcp` is the host.
    url.strip_suffix("/mcp").filter(|base| !base.ends_with(":/")).unwrap_or(url)
}

/// Where a customer's admins open the portal.
pub fn portal_page(portal_url: &str, namespace: &str, customer: &str) -> String {
    format!("{}/s/{namespace}/{customer}", portal_url.trim_end_matches('/'))
}

/// Where a product's sign-in server sends them back to. No customer can have this name.
pub fn portal_callback(portal_url: &str, namespace: &str) -> String {
    portal_page(portal_url, namespace, "_callback")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_final_mcp_of_the_path_is_taken_off() {
        for (given, base) in [
            ("https://a.test", "https://a.test"),
            ("https://a.test/acme/mcp/", "https://a.test/acme"),
            ("https://a.test/mcp/mcp", "https://a.test/mcp"),
            ("http://mcp", "http://mcp"),
            ("http://mcp/mcp", "http://mcp"),
        ] {
            assert_eq!(base_url(given), base);
        }
    }
}
