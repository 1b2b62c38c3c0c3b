//! What an MCP client will meet when it signs a person in, read from what the issuer publishes.

use std::collections::BTreeSet;

use countersign_contract::config::Oidc;
use countersign_upstream::Client;
use countersign_upstream::openid::{Metadata, Published};

use super::findings::{Findings, Grade};

const USE_SIGN_IN: &str = "put the Product's signIn in front of it, and use auth.signIn";

/// Metadata cannot show what an issuer's access tokens look like. So it is called fine only if the
/// runtime has just accepted one.
pub(super) async fn check_direct(
    findings: &mut Findings,
    oidc: &Oidc,
    tool_scopes: &BTreeSet<String>,
    has_taken_a_token: bool,
) {
    let Some(published) = fetch(findings, &oidc.issuer, oidc.ca.as_deref()).await else { return };
    let (issuer, metadata) = (&oidc.issuer, &published.metadata);
    let (grade, message) = if has_taken_a_token {
        (Grade::Ok, format!("the runtime accepts the given token of {issuer}"))
    } else if let Some(why) = why_no_token_passes(metadata) {
        (Grade::Failed, format!("{why}, so none could pass; {USE_SIGN_IN}"))
    } else {
        let message = format!(
            "{issuer} publishes keys, but none of its access tokens was seen to pass. They must be \
             JWTs whose {} names {}; try one with --token",
            oidc.audience_claim.as_deref().unwrap_or("aud"),
            oidc.audience
        );
        (Grade::Warning, message)
    };
    findings.add("issuer", grade, message);
    let (grade, message) = registration(metadata, oidc);
    findings.add("clients", grade, message);
    let (grade, message) = scopes(oidc, tool_scopes);
    findings.add("scopes", grade, message);
}

pub(super) async fn check_sign_in_server(findings: &mut Findings, issuer: &str) {
    if fetch(findings, issuer, None).await.is_some() {
        let message =
            format!("clients find the sign-in server at {issuer}; its provider was not tried");
        findings.add("issuer", Grade::Ok, message);
    }
}

async fn fetch(findings: &mut Findings, issuer: &str, ca: Option<&str>) -> Option<Published> {
    let problem = match ca.map(Client::with_ca).transpose() {
        Err(error) => format!("auth.oidc.ca is not usable: {error}"),
        Ok(client) => match Published::discover(&client.unwrap_or_default(), issuer).await {
            Ok(published) if published.has_keys() => return Some(published),
            Ok(_) => {
                format!("it publishes no public signing key, so no token could pass; {USE_SIGN_IN}")
            }
            Err(error) => error.to_string(),
        },
    };
    findings.add("issuer", Grade::Failed, problem);
    None
}

/// Issuers whose published keys sign only their ID tokens.
fn why_no_token_passes(metadata: &Metadata) -> Option<&'static str> {
    let token_endpoint = metadata.token_endpoint.as_deref().unwrap_or_default();
    if token_endpoint.ends_with("/login/oauth/access_token") {
        Some("the access tokens of Gitea, Forgejo and GitHub name no issuer and no audience")
    } else if metadata.issuer == "https://accounts.google.com" {
        Some("Google's access tokens are opaque")
    } else if token_endpoint == format!("{}/oauth2/v1/token", metadata.issuer) {
        Some("only Okta can verify the access tokens of its org authorization server")
    } else {
        None
    }
}

fn registration(metadata: &Metadata, oidc: &Oidc) -> (Grade, String) {
    let methods = metadata.code_challenge_methods_supported.as_deref().unwrap_or_default();
    let how = if metadata.authorization_endpoint.is_none() {
        return (
            Grade::Warning,
            "the issuer has no sign-in page, so only machines can call".into(),
        );
    } else if let Some(client) = &oidc.agent_client {
        format!("each must be given the client id {}, as the portal's settings do", client.id)
    } else if metadata.client_id_metadata_document_supported == Some(true) {
        "they name themselves by a metadata document".to_owned()
    } else if metadata.registration_endpoint.is_some() {
        "they register themselves, if the issuer lets strangers do so".to_owned()
    } else {
        let message = "they stop before the sign-in page, since they cannot register; make a public \
                       client at the issuer, and name it in auth.oidc.agentClient";
        return (Grade::Warning, message.into());
    };
    match methods.iter().any(|method| method == "S256") {
        true => (Grade::Ok, how),
        false => (
            Grade::Warning,
            format!("{how}; but the issuer does not list PKCE's S256, so strict ones stop"),
        ),
    }
}

fn scopes(oidc: &Oidc, of_tools: &BTreeSet<String>) -> (Grade, String) {
    let spelled = |scopes: Vec<&String>| Vec::from_iter(scopes.into_iter().cloned()).join(" ");
    let left_out: Vec<_> = of_tools.iter().filter(|scope| !oidc.asks_for(scope)).collect();
    match (oidc.scopes.is_empty(), left_out.is_empty()) {
        (true, true) => {
            let message = "clients ask for none, which Entra, Okta and Dex refuse; there, set auth.oidc.scopes";
            (Grade::Warning, message.into())
        }
        (true, false) => (Grade::Ok, format!("clients ask for {}", spelled(left_out))),
        (false, true) => (Grade::Ok, format!("clients ask for {}", oidc.scopes.join(" "))),
        (false, false) => {
            let message =
                format!("some tools need {}, which auth.oidc.scopes leaves out", spelled(left_out));
            (Grade::Warning, message)
        }
    }
}
