//! Tells a client that knows only the endpoint where to sign in, and what to ask for (RFC 9728).

use std::collections::BTreeSet;

use countersign_contract::config::Oidc;
use http::HeaderValue;
use serde_json::{Value, json};

use crate::executor::Executor;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub(super) fn metadata(executor: &Executor, oidc: &Oidc, base_url: &str) -> Value {
    let mut metadata = json!({
        "resource": format!("{base_url}/mcp"),
        "resource_name": executor.config().product,
        "authorization_servers": [oidc.issuer],
        "bearer_methods_supported": ["header"],
    });
    let of_tools: BTreeSet<_> = executor.tools().iter().flat_map(|tool| &tool.scopes).collect();
    if !oidc.scopes.is_empty() {
        metadata["scopes_supported"] = json!(oidc.scopes);
    } else if !of_tools.is_empty() && executor.config().sign_in.is_none() {
        metadata["scopes_supported"] = json!(of_tools);
    }
    metadata
}

/// A refusal's challenge, with the address of the metadata and every scope to ask for. A client
/// asks for exactly those, so they include the ones without which the issuer refuses it.
pub(super) fn challenge(plain: &HeaderValue, oidc: &Oidc, base_url: &str) -> Option<HeaderValue> {
    let parameter = |name: &str| {
        let (_, rest) = plain.to_str().ok()?.split_once(&format!(" {name}=\""))?;
        rest.split('"').next()
    };
    let mut whole = format!(r#"Bearer resource_metadata="{base_url}{METADATA_PATH}/mcp""#);
    whole.extend(parameter("error").map(|error| format!(r#", error="{error}""#)));
    let needed = parameter("scope").unwrap_or_default().split_ascii_whitespace();
    let scopes = oidc.scopes.iter().map(String::as_str);
    let scopes: Vec<_> = scopes.chain(needed.filter(|scope| !oidc.asks_for(scope))).collect();
    if !scopes.is_empty() {
        whole += &format!(r#", scope="{}""#, scopes.join(" "));
    }
    whole.try_into().ok()
}
