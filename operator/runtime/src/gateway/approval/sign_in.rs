//! OpenID Connect's authorization code flow, with PKCE.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use countersign_contract::config::OidcClient;
use jsonwebtoken::get_current_timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use crate::auth::{Claims, Oidc, members};
use crate::gateway::signer::same;
use crate::random;
use crate::refusal::{CallRefusal, Code};
use crate::secrets::{SecretKey, Secrets};
use crate::store::Id;

const GROUPS: &str = "groups";
/// Asked for only where the issuer lists them: some refuse a scope that they do not know.
const OPTIONAL_SCOPES: [&str; 3] = ["profile", "email", GROUPS];
/// For an issuer whose clock is behind.
const CLOCK_LEEWAY_SECONDS: u64 = 30;

#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    /// In seconds since the Unix epoch.
    began: u64,
}

impl Attempt {
    pub(super) fn new(approval: &Id) -> Self {
        let secret = || BASE64_URL_SAFE_NO_PAD.encode(random::<32>());
        Self {
            state: format!("{approval}.{}", secret()),
            nonce: secret(),
            verifier: secret(),
            began: get_current_timestamp(),
        }
    }

    pub(super) fn approval_in(state: &str) -> &str {
        state.split_once('.').map_or(state, |(approval, _)| approval)
    }

    pub(super) fn has_state(&self, state: &str) -> bool {
        same(self.state.as_bytes(), state.as_bytes())
    }

    /// Whether an ID token is of this attempt, and the person proved who they are during it.
    /// Asking the issuer for that is not enough: whoever drives the browser can edit the request.
    fn is_answered_by(&self, claims: &Claims) -> bool {
        let signed_in_at = claims.get("auth_time").and_then(Value::as_f64).unwrap_or_default();
        let is_fresh = signed_in_at as u64 >= self.began.saturating_sub(CLOCK_LEEWAY_SECONDS);
        if !is_fresh {
            tracing::warn!(
                "an approver's ID token has no auth_time, or one from an earlier sign-in"
            );
        }
        is_fresh && claims.get("nonce").and_then(Value::as_str) == Some(&self.nonce)
    }
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    #[serde(default)]
    access_token: String,
}

fn unusable(problem: &str) -> CallRefusal {
    tracing::warn!(problem, "nobody can sign in to approve a root action");
    CallRefusal::new(Code::ProviderNotReady, format!("Signing in does not work here: {problem}."))
}

/// The cause may name an address, so it goes to the log alone.
fn unanswered(endpoint: &str, cause: &str) -> CallRefusal {
    tracing::warn!(endpoint, cause, "the issuer gave no usable answer");
    unusable(&format!("the issuer's {endpoint} endpoint gave no usable answer"))
}

fn redirect_uri(base_url: &str) -> String {
    format!("{base_url}/approvals/callback")
}

pub(in crate::gateway) struct SignIn {
    oidc: Option<Arc<Oidc>>,
    client_secret: Option<SecretKey>,
}

impl SignIn {
    pub(in crate::gateway) fn new(oidc: Option<Arc<Oidc>>, secrets: &Secrets) -> Self {
        let client = oidc.as_ref().and_then(|oidc| oidc.config().client.as_ref());
        let reference = client.and_then(|client| client.secret_ref.as_ref());
        Self { client_secret: reference.map(|it| secrets.key(it, "clientSecret")), oidc }
    }

    /// Whether anybody could sign in as a member of this tier.
    pub(super) fn knows_tier(&self, tier: &str) -> bool {
        let settings = self.oidc.as_ref().map(|oidc| oidc.config());
        settings.is_some_and(|oidc| oidc.client.is_some() && oidc.tiers.contains_key(tier))
    }

    fn settings(&self) -> Result<(&Oidc, &OidcClient), CallRefusal> {
        let settings =
            self.oidc.as_deref().and_then(|oidc| Some((oidc, oidc.config().client.as_ref()?)));
        settings.ok_or_else(|| unusable("auth.oidc.client is not set"))
    }

    pub(super) async fn authorization_url(
        &self,
        attempt: &Attempt,
        base_url: &str,
    ) -> Result<String, CallRefusal> {
        let (oidc, client) = self.settings()?;
        let metadata = oidc.metadata().await?;
        let endpoint =
            metadata.authorization_endpoint.as_deref().and_then(|url| Url::parse(url).ok());
        let mut url =
            endpoint.ok_or_else(|| unusable("the issuer has no authorization endpoint"))?;
        let is_listed =
            |scope: &&str| metadata.scopes_supported.iter().any(|listed| listed == scope);
        let scopes: Vec<_> =
            ["openid"].into_iter().chain(OPTIONAL_SCOPES.into_iter().filter(is_listed)).collect();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &redirect_uri(base_url)),
            ("scope", &scopes.join(" ")),
            ("state", &attempt.state),
            ("nonce", &attempt.nonce),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&attempt.verifier))),
            ("code_challenge_method", "S256"),
            // An agent may be driving a browser in which somebody is still signed in.
            ("prompt", "login"),
            // Obliges the issuer to say when they did.
            ("max_age", "0"),
        ]);
        Ok(url.into())
    }

    /// The claims of the person who signed in, unless the code is not this attempt's.
    pub(super) async fn redeem(
        &self,
        attempt: &Attempt,
        code: &str,
        base_url: &str,
    ) -> Result<Option<Claims>, CallRefusal> {
        let (oidc, client) = self.settings()?;
        let Some(tokens) = self.exchange(attempt, code, base_url).await? else { return Ok(None) };
        let claims = oidc.verify(&tokens.id_token, &client.id).await?;
        if !attempt.is_answered_by(&claims) {
            return Ok(None);
        }
        with_userinfo(oidc, claims, &tokens.access_token).await.map(Some)
    }

    async fn exchange(
        &self,
        attempt: &Attempt,
        code: &str,
        base_url: &str,
    ) -> Result<Option<Tokens>, CallRefusal> {
        let (oidc, client) = self.settings()?;
        let metadata = oidc.metadata().await?;
        let endpoint = metadata.token_endpoint.as_deref();
        let endpoint = endpoint.ok_or_else(|| unusable("the issuer has no token endpoint"))?;
        let (secret, redirect_uri) = (self.client_secret()?, redirect_uri(base_url));
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        form.extend(secret.is_none().then_some(("client_id", client.id.as_str())));
        let basic = secret.as_deref().map(|secret| (client.id.as_str(), secret));
        let reply = oidc.client().post_form(endpoint, &form, basic).await;
        let reply = reply.map_err(|error| unanswered("token", &error.detail()))?;
        let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        match answer["error"].as_str() {
            Some("invalid_grant") => Ok(None),
            Some("invalid_client" | "unauthorized_client") => {
                Err(unusable("the issuer does not accept auth.oidc.client"))
            }
            _ => serde_json::from_value(answer).map(Some).map_err(|_| {
                unanswered("token", &format!("HTTP {} and no ID token", reply.status))
            }),
        }
    }

    fn client_secret(&self) -> Result<Option<String>, CallRefusal> {
        let read = |key: &SecretKey| {
            let secret = key.get();
            let secret = secret.and_then(|bytes| String::from_utf8(bytes.into()).ok());
            secret.ok_or_else(|| unusable("the Secret of auth.oidc.client is missing or empty"))
        };
        self.client_secret.as_ref().map(read).transpose()
    }

    /// Customers may share an issuer and its group names, so `requiredClaims` holds here too.
    pub(super) fn is_of_tier(&self, claims: &Claims, tier: &str) -> bool {
        let Some(oidc) = self.oidc.as_deref().filter(|oidc| oidc.admits(claims)) else {
            return false;
        };
        let groups = claims.get(GROUPS).map(members).unwrap_or_default();
        let mut of_tier = oidc.config().tiers.get(tier).into_iter().flatten();
        of_tier.any(|wanted| groups.iter().any(|group| group == wanted))
    }
}

/// An issuer that keeps to the letter of the standard tells of groups only at its userinfo endpoint.
async fn with_userinfo(
    oidc: &Oidc,
    claims: Claims,
    access_token: &str,
) -> Result<Claims, CallRefusal> {
    let metadata = oidc.metadata().await?;
    let is_complete = claims.contains_key(GROUPS) && oidc.admits(&claims);
    let Some(endpoint) = metadata.userinfo_endpoint.as_deref().filter(|_| !is_complete) else {
        return Ok(claims);
    };
    let json = oidc.client().get_as(endpoint, access_token).await;
    let json = json.map_err(|error| unanswered("userinfo", &error.detail()))?;
    let info = serde_json::from_slice::<Claims>(&json).ok();
    let info = info.filter(|info| info.get("sub") == claims.get("sub"));
    let mut info =
        info.ok_or_else(|| unanswered("userinfo", "it is not JSON about this person"))?;
    info.extend(claims);
    Ok(info)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_sign_in_during_the_attempt_answers_it() {
        let attempt = Attempt::new(&Id::new(Id::APPROVAL));
        let answers = |nonce: &str, auth_time: Option<u64>| {
            let claims = json!({"nonce": nonce, "auth_time": auth_time});
            attempt.is_answered_by(claims.as_object().unwrap())
        };
        assert!(answers(&attempt.nonce, Some(attempt.began)));
        assert!(!answers(&attempt.nonce, Some(attempt.began - 600)));
        assert!(!answers(&attempt.nonce, None));
        assert!(!answers("another", Some(attempt.began)));
    }
}
