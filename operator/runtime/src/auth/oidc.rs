//! JWT access tokens from one issuer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use countersign_contract::config;
use countersign_upstream::Client;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, get_current_timestamp};
use serde_json::Value;
use tokio::time::Instant;

use super::caller::{is_id_token, members};
use super::issuer::{Metadata, Published};
use super::{Caller, Claims, Error, invalid_token};
use crate::lock;
use crate::refusal::{CallRefusal, Code};

/// How long a key that the issuer has withdrawn can still be trusted.
const REFRESH_EVERY: Duration = Duration::from_secs(300);
/// Anybody can send a token that no known key has signed, so that must not flood the issuer.
const MIN_TIME_BETWEEN_FETCHES: Duration = Duration::from_secs(1);
const MAX_REMEMBERED_TOKENS: usize = 1024;
/// For an issuer whose clock is ahead. Expiry gets none.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 30;

pub struct Oidc {
    config: config::Oidc,
    client: Client,
    trusted: ArcSwapOption<Trusted>,
    /// Whoever holds it is fetching.
    fetching: tokio::sync::Mutex<Option<Fetch>>,
}

#[derive(Clone, Copy)]
struct Fetch {
    began: Instant,
    /// A caller who hangs up leaves theirs unfinished.
    finished: bool,
}

/// One version of the issuer's keys, with the tokens verified under it and when each expires.
struct Trusted {
    published: Published,
    verified: Mutex<HashMap<String, (Caller, u64)>>,
}

impl Oidc {
    /// Nothing is fetched until a token arrives, so readiness never waits for the issuer.
    pub(super) fn start(config: config::Oidc) -> Result<Arc<Self>, Error> {
        let client = config.ca.as_deref().map(Client::with_ca).transpose()?.unwrap_or_default();
        let oidc = Self { config, client, trusted: None.into(), fetching: None.into() };
        let oidc = Arc::new(oidc);
        tokio::spawn(Arc::clone(&oidc).keep_fresh());
        Ok(oidc)
    }

    pub fn config(&self) -> &config::Oidc {
        &self.config
    }

    /// The client that trusts the issuer's certificate.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub async fn metadata(&self) -> Result<Arc<Metadata>, CallRefusal> {
        let trusted = match self.trusted.load_full() {
            Some(trusted) => trusted,
            None => self.refreshed().await?,
        };
        Ok(Arc::clone(&trusted.published.metadata))
    }

    /// The claims of a token whose signature, issuer, audience and times are right.
    pub async fn verify(&self, token: &str, audience: &str) -> Result<Claims, CallRefusal> {
        Ok(self.verify_under_current_keys(token, audience).await?.0)
    }

    /// Whether the claims hold the required ones.
    pub fn admits(&self, claims: &Claims) -> bool {
        self.config.required_claims.iter().all(|(name, required)| {
            let is_required = |value: &Value| match value {
                Value::String(text) => text == required,
                Value::Bool(_) | Value::Number(_) => {
                    required.parse().is_ok_and(|it: Value| it == *value)
                }
                _ => false,
            };
            claims.get(name).is_some_and(|claim| members(claim).iter().any(is_required))
        })
    }

    pub(super) async fn authenticate(&self, token: &str) -> Result<Caller, CallRefusal> {
        match self.remembered(token) {
            Some(caller) => Ok(caller),
            // Boxed, so that every request does not carry a fetch's state around.
            None => Box::pin(self.authenticate_anew(token)).await,
        }
    }

    fn remembered(&self, token: &str) -> Option<Caller> {
        let (caller, expiry) = lock(&self.trusted.load().as_ref()?.verified).get(token)?.clone();
        (get_current_timestamp() < expiry).then_some(caller)
    }

    async fn authenticate_anew(&self, token: &str) -> Result<Caller, CallRefusal> {
        let (claims, trusted) =
            self.verify_under_current_keys(token, &self.config.audience).await?;
        if !self.admits(&claims) {
            return Err(invalid_token("it lacks a claim that this installation requires"));
        }
        if is_id_token(&claims) {
            return Err(invalid_token("it is an ID token; send the access token"));
        }
        if claims.contains_key("cnf") {
            return Err(invalid_token("it is bound to a key, and only bearer tokens are taken"));
        }
        let expiry = expiry(&claims);
        let caller = Caller::bearer(token, claims);
        let mut verified = lock(&trusted.verified);
        if verified.len() >= MAX_REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(token.to_owned(), (caller.clone(), expiry));
        Ok(caller)
    }

    async fn verify_under_current_keys(
        &self,
        token: &str,
        audience: &str,
    ) -> Result<(Claims, Arc<Trusted>), CallRefusal> {
        let header = jsonwebtoken::decode_header(token).ok();
        let header = header
            .filter(|header| header.alg.family() != AlgorithmFamily::Hmac && header.crit.is_none())
            .ok_or_else(|| {
                invalid_token("it is neither an API key nor a JWT signed by the issuer")
            })?;
        let validation = self.validation(&header, audience);
        let decode = |trusted: Arc<Trusted>| {
            Some((trusted.published.decode(token, &header, &validation)?, trusted))
        };
        // A new key need not have a new id, or any id.
        let decoded = match self.trusted.load_full().and_then(decode) {
            None => decode(self.refreshed().await?),
            known => known,
        };
        let problem = match decoded {
            Some((Ok(claims), trusted)) if get_current_timestamp() < expiry(&claims) => {
                return Ok((claims, trusted));
            }
            Some((Ok(_), _)) => ErrorKind::ExpiredSignature,
            Some((Err(kind), _)) => kind,
            None => ErrorKind::InvalidSignature,
        };
        Err(invalid_token(explain(&problem)))
    }

    fn validation(&self, header: &Header, audience: &str) -> Validation {
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[audience]);
        validation.validate_nbf = true;
        validation.leeway = NOT_BEFORE_LEEWAY_SECONDS;
        validation
    }

    async fn refreshed(&self) -> Result<Arc<Trusted>, CallRefusal> {
        self.refresh().await;
        self.trusted.load_full().ok_or_else(|| {
            CallRefusal::new(
                Code::ProviderNotReady,
                "The issuer's keys cannot be fetched. Try again shortly.",
            )
        })
    }

    /// Returns after a fetch that began after this call did. If that fails, the last keys stand.
    async fn refresh(&self) {
        let asked = Instant::now();
        let mut latest = self.fetching.lock().await;
        match *latest {
            Some(last) if last.finished && last.began >= asked => return,
            Some(last) => tokio::time::sleep_until(last.began + MIN_TIME_BETWEEN_FETCHES).await,
            None => {}
        }
        let fetch = latest.insert(Fetch { began: Instant::now(), finished: false });
        match Published::fetch(&self.client, &self.config.issuer).await {
            Ok(published) => {
                self.trusted
                    .store(Some(Arc::new(Trusted { published, verified: Mutex::default() })));
            }
            Err(error) => tracing::warn!(%error, "cannot read the issuer's keys"),
        }
        fetch.finished = true;
    }

    async fn keep_fresh(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REFRESH_EVERY).await;
            if self.trusted.load().is_some() {
                self.refresh().await;
            }
        }
    }
}

fn expiry(claims: &Claims) -> u64 {
    claims.get("exp").and_then(Value::as_f64).unwrap_or_default() as u64
}

fn explain(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::ExpiredSignature => "it has expired",
        ErrorKind::ImmatureSignature => "it is not valid yet",
        ErrorKind::InvalidAudience => "it is meant for another audience",
        ErrorKind::InvalidIssuer => "it is from another issuer",
        ErrorKind::MissingRequiredClaim(_) => "it must have the claims iss, aud and exp",
        ErrorKind::InvalidClaimFormat(_) => "one of its claims iss, aud, exp and nbf is malformed",
        _ => "it is not signed by the issuer",
    }
}
