//! What the server says of itself (RFC 8414).

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use countersign_contract::config::sign_in_paths::{AUTHORIZE, JWKS, TOKEN};
use http::StatusCode;
use jsonwebtoken::jwk::JwkSet;
use serde_json::{Value, json};

use crate::Context;

pub(crate) const REGISTER: &str = "/oauth/register";
pub(crate) const REVOKE: &str = "/oauth/revoke";
pub(crate) const USERINFO: &str = "/oauth/userinfo";

pub(crate) async fn document(State(context): State<Arc<Context>>) -> Json<Value> {
    let issuer = &context.config.issuer;
    let methods = ["none", "private_key_jwt"];
    let algorithms = ["RS256", "PS256", "ES256", "EdDSA"];
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}{AUTHORIZE}"),
        "token_endpoint": format!("{issuer}{TOKEN}"),
        "registration_endpoint": format!("{issuer}{REGISTER}"),
        "revocation_endpoint": format!("{issuer}{REVOKE}"),
        "userinfo_endpoint": format!("{issuer}{USERINFO}"),
        "jwks_uri": format!("{issuer}{JWKS}"),
        "scopes_supported": ["openid", "email", "profile", "offline_access"],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": methods,
        "token_endpoint_auth_signing_alg_values_supported": algorithms,
        "revocation_endpoint_auth_methods_supported": methods,
        "revocation_endpoint_auth_signing_alg_values_supported": algorithms,
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["EdDSA"],
        "request_uri_parameter_supported": false,
        "client_id_metadata_document_supported": true,
        "authorization_response_iss_parameter_supported": true,
    }))
}

pub(crate) async fn keys(State(context): State<Arc<Context>>) -> Json<JwkSet> {
    Json(context.keys.published())
}

pub(crate) async fn openai_challenge(
    State(context): State<Arc<Context>>,
) -> Result<String, StatusCode> {
    context.config.spec.openai_apps_challenge.clone().ok_or(StatusCode::NOT_FOUND)
}
