//! The vendor's OAuth or OpenID Connect server, to which this one is an ordinary client.
//!
//! This is not the `oauth2` or `openidconnect` crate. Requests must go through the workspace's
//! client, for its address guard and limits, and an adapter would be longer than the two form
//! posts that it replaced. Those crates also refuse answers that real providers give.

use std::fmt::Display;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use countersign_contract::config::{self, ClientAuth, has_claim};
use countersign_upstream::{Client, ErrorKind, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::error::{Code, Error, Result, StartError};
use crate::{Claims, hash, now, to_json};

const REDISCOVER_AFTER_SECONDS: i64 = 3600;
/// Claims travel in a JWT, which must fit a request's headers.
const MAX_CLAIMS_BYTES: usize = 12 << 10;
const DEFAULT_SCOPES: &str = "openid profile email";
/// They describe a token, not a person.
const TOKEN_CLAIMS: &str = "iss aud exp nbf iat jti azp nonce at_hash c_hash s_hash auth_time sid \
                            scope scp client_id cnf typ token_use";
const OWN_PARAMETERS: &str = "response_type response_mode client_id redirect_uri scope state nonce \
                              code_challenge code_challenge_method";

pub(crate) struct Provider {
    config: config::Provider,
    secret: Option<(Secret, String)>,
    callback: String,
    client: Client,
    discovered: ArcSwapOption<(i64, Endpoints)>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Endpoints {
    issuer: Option<String>,
    authorization_endpoint: Url,
    token_endpoint: Url,
    userinfo_endpoint: Option<Url>,
}

/// A person's tokens at the provider. They may be opaque.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) access: String,
    pub(crate) expires_at: Option<i64>,
    pub(crate) refresh: Option<String>,
}

/// What the provider said of a person who has just signed in.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Login {
    pub(crate) subject: String,
    pub(crate) claims: Claims,
    pub(crate) tokens: Tokens,
    pub(crate) auth_time: Option<i64>,
    pub(crate) at: i64,
}

#[derive(Default, Deserialize)]
struct TokenAnswer {
    access_token: Option<String>,
    refresh_token: Option<String>,
    id_token: Option<String>,
    /// Some providers send the number as a string.
    expires_in: Option<Value>,
    error: Option<String>,
}

impl Provider {
    pub(crate) fn new(
        config: config::Provider,
        secret: Option<(Secret, String)>,
        callback: String,
    ) -> Result<Self, StartError> {
        let unusable = StartError::Provider;
        let urls = [&config.authorization_url, &config.token_url, &config.userinfo_url];
        if config.issuer.is_none() && urls.iter().any(|url| url.is_none()) {
            return Err(unusable(
                "give issuer, or authorizationUrl, tokenUrl and userinfoUrl".into(),
            ));
        }
        let is_web = |url: &str| Url::parse(url).is_ok_and(|url| url.scheme().starts_with("http"));
        if let Some(url) = urls.into_iter().chain([&config.issuer]).flatten().find(|it| !is_web(it))
        {
            return Err(unusable(format!("{url:?} is not an HTTP URL")));
        }
        if let Some(name) = OWN_PARAMETERS.split(' ').find(|it| config.parameters.contains_key(*it))
        {
            return Err(unusable(format!("parameters may not set {name}")));
        }
        let client = config.ca.as_deref().map(Client::with_ca).transpose();
        let client = client.map_err(|error| unusable(error.detail()))?.unwrap_or_default();
        Ok(Self { config, secret, callback, client, discovered: None.into() })
    }

    /// What the settings give, and for the rest what the issuer publishes.
    pub(crate) async fn endpoints(&self) -> Result<Endpoints> {
        let known = self.discovered.load_full();
        if let Some(known) = known.as_ref().filter(|it| now() < it.0 + REDISCOVER_AFTER_SECONDS) {
            return Ok(known.1.clone());
        }
        let endpoints = match self.discover().await {
            Ok(endpoints) => endpoints,
            Err(error) => known.ok_or(error)?.1.clone(),
        };
        self.discovered.store(Some(Arc::new((now(), endpoints.clone()))));
        Ok(endpoints)
    }

    async fn discover(&self) -> Result<Endpoints> {
        let config = &self.config;
        let mut document = Claims::new();
        if let Some(issuer) = &config.issuer {
            let url = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
            let json = self.client.get(&url).await;
            let json = json.map_err(|error| failed(format!("{url}: {}", error.detail())))?;
            document = serde_json::from_slice(&json).map_err(failed)?;
        }
        for (name, given) in [
            ("authorization_endpoint", &config.authorization_url),
            ("token_endpoint", &config.token_url),
            ("userinfo_endpoint", &config.userinfo_url),
        ] {
            document.extend(given.clone().map(|url| (name.to_owned(), url.into())));
        }
        let endpoints: Endpoints = serde_json::from_value(document.into()).map_err(failed)?;
        if endpoints.issuer != config.issuer {
            let own = endpoints.issuer.unwrap_or_default();
            return Err(failed(format!("it calls itself {own:?}; set its issuer to exactly that")));
        }
        Ok(endpoints)
    }

    /// Where to send the browser. With `max_age`, it asks for a new login.
    pub(crate) async fn authorization_url(
        &self,
        state: &str,
        verifier: &str,
        max_age: Option<u32>,
    ) -> Result<Url> {
        let config = &self.config;
        let scope = match &config.issuer {
            Some(_) if config.scopes.is_empty() => DEFAULT_SCOPES.to_owned(),
            _ => config.scopes.join(" "),
        };
        let mut parameters = config.parameters.clone();
        let mut set = |name: &str, value: &str| parameters.insert(name.into(), value.into());
        set("response_type", "code");
        set("client_id", &config.client.id);
        set("redirect_uri", &self.callback);
        set("scope", &scope);
        set("state", state);
        set("nonce", &nonce(verifier));
        set("code_challenge", &hash(verifier));
        set("code_challenge_method", "S256");
        if let Some(seconds) = max_age {
            set("max_age", &seconds.to_string());
            set("prompt", "login");
        }
        parameters.retain(|_, value| !value.is_empty());
        let mut url = self.endpoints().await?.authorization_endpoint;
        url.query_pairs_mut().extend_pairs(parameters);
        Ok(url)
    }

    /// `issuer` is the `iss` that came with the code, if any did (RFC 9207).
    pub(crate) async fn redeem(&self, code: &str, verifier: &str, issuer: &str) -> Result<Login> {
        if !issuer.is_empty() && self.config.issuer.as_ref().is_some_and(|ours| ours != issuer) {
            return Err(failed("a code came from another issuer"));
        }
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", self.callback.as_str()),
            ("code_verifier", verifier),
        ];
        let at = now();
        let (tokens, id_token) = self.ask_for_tokens(form).await?;
        let id_claims = self.id_claims(id_token.as_deref())?;
        // A provider that ignores the nonce still binds the code with PKCE, and the reverse.
        if id_claims.get("nonce").is_some_and(|theirs| *theirs != nonce(verifier)) {
            return Err(failed("its ID token is for another sign-in"));
        }
        let auth_time = id_claims.get("auth_time").and_then(Value::as_i64);
        let (subject, claims) = self.person(&tokens, id_token.as_deref()).await?;
        Ok(Login { subject, claims, tokens, auth_time, at })
    }

    /// New tokens, with the ID token if there is one.
    pub(crate) async fn refresh(&self, refresh_token: &str) -> Result<(Tokens, Option<String>)> {
        let form = vec![("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let (mut tokens, id_token) = self.ask_for_tokens(form).await?;
        tokens.refresh.get_or_insert_with(|| refresh_token.to_owned());
        Ok((tokens, id_token))
    }

    /// The subject and the claims as they are now. No older claim is carried over, so a
    /// membership that cannot be checked again ends.
    pub(crate) async fn person(
        &self,
        tokens: &Tokens,
        id_token: Option<&str>,
    ) -> Result<(String, Claims)> {
        let mut claims = self.id_claims(id_token)?;
        if let Some(url) = self.endpoints().await?.userinfo_endpoint {
            let json = match self.client.get_as(url.as_str(), &tokens.access).await {
                Ok(json) => json,
                Err(error) => match error.kind() {
                    // Entra's userinfo takes no token that is meant for the vendor's own API.
                    ErrorKind::Refused { status: 401, .. } if !claims.is_empty() => "{}".into(),
                    ErrorKind::Refused { status: 401, .. } => return Err(ended()),
                    _ => return Err(failed(format!("userinfo: {}", error.detail()))),
                },
            };
            let userinfo: Claims = serde_json::from_slice(&json)
                .map_err(|_| failed("its userinfo is not a JSON object"))?;
            if claims.get("sub").zip(userinfo.get("sub")).is_some_and(|(one, other)| one != other) {
                return Err(failed("its userinfo and its ID token name different people"));
            }
            claims.extend(userinfo);
        }
        let name = self.config.subject_claim.as_deref().unwrap_or("sub");
        let subject = match claims.get(name) {
            Some(Value::String(text)) if !text.is_empty() => text.clone(),
            Some(Value::Number(number)) => number.to_string(),
            _ => return Err(refused(format!("it gives no claim {name}; check subjectClaim"))),
        };
        claims.retain(|name, _| !TOKEN_CLAIMS.split(' ').any(|it| it == name));
        if to_json(&claims).len() > MAX_CLAIMS_BYTES {
            return Err(refused("a person's claims pass 12 KiB; have it send fewer groups"));
        }
        Ok((subject, claims))
    }

    /// It came straight from the token endpoint, so OpenID Connect Core 3.1.3.7 lets the
    /// connection vouch for it in place of its signature. With no issuer it is not read.
    fn id_claims(&self, id_token: Option<&str>) -> Result<Claims> {
        let Some((token, issuer)) = id_token.zip(self.config.issuer.as_ref()) else {
            return Ok(Claims::new());
        };
        let claims: Claims = jsonwebtoken::dangerous::insecure_decode_claims(token)
            .map_err(|_| failed("its ID token is not a JWT"))?;
        let is_ours = has_claim(&claims, "iss", issuer)
            && has_claim(&claims, "aud", &self.config.client.id)
            && claims.get("exp").and_then(Value::as_f64).is_some_and(|exp| exp > now() as f64);
        if is_ours { Ok(claims) } else { Err(failed("its ID token has a wrong iss, aud or exp")) }
    }

    async fn ask_for_tokens(&self, form: Vec<(&str, &str)>) -> Result<(Tokens, Option<String>)> {
        let (url, id) = (self.endpoints().await?.token_endpoint, self.config.client.id.as_str());
        let secret = self.secret.as_ref().map(|(secret, key)| {
            secret.whole(key).ok_or_else(|| failed("the client's Secret is missing or empty"))
        });
        let secret = secret.transpose()?.map(|it| String::from_utf8_lossy(&it).into_owned());
        let (mut form, mut basic) = (form, None);
        match (secret.as_deref(), self.config.client_auth) {
            (None, _) => form.push(("client_id", id)),
            (Some(secret), Some(ClientAuth::Post)) => {
                form.extend([("client_id", id), ("client_secret", secret)]);
            }
            (Some(secret), _) => basic = Some((id, secret)),
        }
        let reply = self.client.post_form(url.as_str(), &form, basic).await;
        let reply = reply.map_err(|error| failed(error.detail()))?;
        let answer: TokenAnswer = serde_json::from_slice(&reply.body).unwrap_or_default();
        // GitHub sends its errors with a 200.
        let access = match (reply.status.as_u16(), answer.error.as_deref(), answer.access_token) {
            (200, None, Some(access)) => access,
            (..500, Some("invalid_grant" | "bad_refresh_token"), _) => return Err(ended()),
            (status, error, _) => {
                let cause =
                    format!("its token endpoint answered {status} {:.64}", error.unwrap_or(""));
                let may_pass =
                    matches!(error, None | Some("invalid_client" | "temporarily_unavailable"));
                let is_refusal = matches!(status, 200 | 400 | 403) && !may_pass;
                return Err(if is_refusal { refused(cause) } else { failed(cause) });
            }
        };
        let lifetime =
            answer.expires_in.and_then(|it| it.as_i64().or_else(|| it.as_str()?.parse().ok()));
        let expires_at = lifetime.map(|seconds| now().saturating_add(seconds));
        Ok((Tokens { access, expires_at, refresh: answer.refresh_token }, answer.id_token))
    }
}

fn nonce(verifier: &str) -> String {
    hash(format!("nonce {verifier}"))
}

/// The provider has withdrawn what it gave for this person, for good.
fn ended() -> Error {
    Code::InvalidGrant.because("The login provider has ended this sign-in. Sign in again.")
}

/// Trying again would not help, but the vendor may be able to.
fn refused(cause: impl Display) -> Error {
    tracing::warn!(%cause, "the provider refused");
    Code::AccessDenied.because("The login provider refused. The vendor's log says why.")
}

fn failed(cause: impl Display) -> Error {
    tracing::warn!(%cause, "the provider failed");
    Code::Unavailable.because("The login provider failed or did not answer. Try again shortly.")
}
