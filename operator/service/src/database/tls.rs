//! How a connection to PostgreSQL is protected when its URL does not say.
//!
//! sqlx, like libpq, would take any certificate or none.

use std::net::IpAddr;
use std::path::Path;

use url::Url;

/// Asks for a verified certificate if there is a CA to verify it by, or if the server is elsewhere.
pub(super) fn secured(mut url: Url, ca: Option<&Path>) -> Url {
    let given = url.query_pairs().find(|(name, _)| name == "sslmode" || name == "ssl-mode");
    let mode = match given.as_ref().map(|(_, mode)| mode.as_ref()) {
        None if ca.is_some() || !url.host_str().is_none_or(is_nearby) => Some("verify-full"),
        // libpq does this by itself, and sqlx does not.
        Some("require") if ca.is_some() => Some("verify-ca"),
        _ => None,
    };
    if let Some(mode) = mode {
        url.query_pairs_mut().append_pair("sslmode", mode);
    }
    if let Some(ca) = ca {
        url.query_pairs_mut().append_pair("sslrootcert", &ca.to_string_lossy());
    }
    url
}

/// On this machine or in the cluster, where no public authority could vouch for it. Not
/// `SERVICE.NAMESPACE`, which cannot be told from a public name such as `example.com`.
fn is_nearby(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_private(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unique_local(),
        Err(_) => {
            !host.contains('.') || host.ends_with(".svc") || host.ends_with(".svc.cluster.local")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(host_and_query: &str, ca: Option<&str>) -> String {
        let url = format!("postgres://acme:secret@{host_and_query}").parse().unwrap();
        secured(url, ca.map(Path::new)).query().unwrap_or_default().to_owned()
    }

    #[test]
    fn a_server_outside_the_cluster_must_prove_its_name() {
        for host in ["example.test", "pg.data.svc.example.test", "192.0.2.1", "[2001:db8::1]"] {
            assert_eq!(query(host, None), "sslmode=verify-full", "{host}");
        }
        for host in ["localhost", "10.1.2.3", "[::1]", "pg.data.svc", "pg.data.svc.cluster.local"] {
            assert_eq!(query(host, None), "", "{host}");
        }
    }

    #[test]
    fn a_given_mode_stands_and_a_given_authority_is_used() {
        assert_eq!(query("db.example.test?sslmode=disable", None), "sslmode=disable");
        assert_eq!(query("pg", Some("ca")), "sslmode=verify-full&sslrootcert=ca");
        assert!(query("pg?sslmode=require", Some("ca")).ends_with("verify-ca&sslrootcert=ca"));
    }
}
