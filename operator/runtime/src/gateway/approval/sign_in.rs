//! OpenID Connect's authorization code flow, with PKCE.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use countersign_contract::config::OidcClient;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use crate::auth::{Claims, Oidc, members};
use crate::gateway::Gateway;
use crate::gateway::signer::same;
use crate::random;
use crate::refusal::{Code, Refusal};
use crate::store::Id;

const GROUPS: &str = "groups";
/// Asked for only where the issuer lists them: some refuse a scope that they do not know.
const OPTIONAL_SCOPES: [&str; 3] = ["profile", "email", GROUPS];

#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
}

impl Attempt {
    pub(super) fn new(approval: &Id) -> Self {
        let secret = || BASE64_URL_SAFE_NO_PAD.encode(random::<32>());
        Self { state: format!("{approval}.{}", secret()), nonce: secret(), verifier: secret() }
    }

    pub(super) fn approval_in(state: &str) -> &str {
        state.split_once('.').map_or(state, |(approval, _)| approval)
    }

    pub(super) fn has_state(&self, state: &str) -> bool {
        same(self.state.as_bytes(), state.as_bytes())
    }
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    #[serde(default)]
    access_token: String,
}

fn unusable(problem: &str) -> Refusal {
    tracing::warn!(problem, "nobody can sign in to approve a root action");
    Refusal::new(Code::ProviderNotReady, format!("Signing in does not work here: {problem}."))
}

fn redirect_uri(base_url: &str) -> String {
    format!("{base_url}/approvals/callback")
}

impl Gateway {
    fn sign_in_settings(&self) -> Result<(&Oidc, &OidcClient), Refusal> {
        let settings =
            self.oidc.as_deref().and_then(|oidc| Some((oidc, oidc.config().client.as_ref()?)));
        settings.ok_or_else(|| unusable("auth.oidc.client is not set"))
    }

    pub(super) async fn authorization_url(
        &self,
        attempt: &Attempt,
        base_url: &str,
    ) -> Result<String, Refusal> {
        let (oidc, client) = self.sign_in_settings()?;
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
        ]);
        Ok(url.into())
    }

    /// The claims of the person who signed in, unless the code is not this attempt's.
    pub(super) async fn redeem(
        &self,
        attempt: &Attempt,
        code: &str,
        base_url: &str,
    ) -> Result<Option<Claims>, Refusal> {
        let (oidc, client) = self.sign_in_settings()?;
        let metadata = oidc.metadata().await?;
        let endpoint = metadata.token_endpoint.as_deref();
        let endpoint = endpoint.ok_or_else(|| unusable("the issuer has no token endpoint"))?;
        let (secret, redirect_uri) = (self.client_secret(client)?, redirect_uri(base_url));
        let mut form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &redirect_uri),
            ("code_verifier", &attempt.verifier),
        ];
        form.extend(secret.is_none().then_some(("client_id", client.id.as_str())));
        let (http, basic) =
            (oidc.client(), secret.as_deref().map(|secret| (client.id.as_str(), secret)));
        let reply = http.post_form(endpoint, &form, basic).await;
        let reply = reply.map_err(|_| unusable("the issuer could not be reached"))?;
        if reply.status == http::StatusCode::UNAUTHORIZED {
            return Err(unusable("the issuer does not accept auth.oidc.client"));
        }
        let Ok(tokens) = serde_json::from_slice::<Tokens>(&reply.body) else { return Ok(None) };
        let mut claims = oidc.verify(&tokens.id_token, &client.id).await?;
        if claims.get("nonce").and_then(Value::as_str) != Some(&attempt.nonce) {
            return Ok(None);
        }
        // An issuer that keeps to the letter of the standard tells of groups only here.
        let is_complete = claims.contains_key(GROUPS) && oidc.admits(&claims);
        if let Some(endpoint) = metadata.userinfo_endpoint.as_deref().filter(|_| !is_complete) {
            let info = http.get_as(endpoint, &tokens.access_token).await.ok();
            let info = info.and_then(|json| serde_json::from_slice::<Claims>(&json).ok());
            let mut info =
                info.filter(|info| info.get("sub") == claims.get("sub")).unwrap_or_default();
            info.append(&mut claims);
            claims = info;
        }
        Ok(Some(claims))
    }

    fn client_secret(&self, client: &OidcClient) -> Result<Option<String>, Refusal> {
        let read = |reference| {
            let secret = self.executor.secret(reference, "clientSecret").get();
            let secret = secret.and_then(|bytes| String::from_utf8(bytes.into()).ok());
            secret.ok_or_else(|| unusable("the Secret of auth.oidc.client is missing or empty"))
        };
        client.secret_ref.as_ref().map(read).transpose()
    }

    /// Customers may share an issuer and its group names, so `requiredClaims` holds here too.
    pub(super) fn is_of_tier(&self, claims: &Claims, tier: &str) -> bool {
        let Some(oidc) = self.oidc.as_deref().filter(|oidc| oidc.admits(claims)) else {
            return false;
        };
        let groups = claims.get(GROUPS).map(members).unwrap_or_default();
        oidc.config()
            .tiers
            .get(tier)
            .into_iter()
            .flatten()
            .any(|wanted| groups.iter().any(|it| it == wanted))
    }
}
