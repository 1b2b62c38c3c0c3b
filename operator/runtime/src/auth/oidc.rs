//! JWT access tokens from one issuer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use countersign_contract::config;
use countersign_upstream::Client;
use countersign_upstream::openid::{Issuer, expiry};
use jsonwebtoken::get_current_timestamp;
use serde_json::Value;

use super::caller::{is_id_token, members, words};
use super::{Caller, Claims, Error, invalid_token};
use crate::lock;
use crate::refusal::CallRefusal;

const MAX_REMEMBERED_TOKENS: usize = 1024;

pub struct Oidc {
    config: config::Oidc,
    issuer: Issuer,
    verified: Mutex<HashMap<String, Verified>>,
}

struct Verified {
    caller: Caller,
    expiry: u64,
    key_version: u64,
}

impl Oidc {
    /// Nothing is fetched until a token arrives, so readiness never waits for the issuer.
    pub(super) fn direct(config: &config::Oidc) -> Result<Arc<Self>, Error> {
        let client = config.ca.as_deref().map(Client::with_ca).transpose()?.unwrap_or_default();
        let issuer = Issuer::new(&config.issuer, client);
        Ok(Self { config: config.clone(), issuer, verified: Mutex::default() }.start())
    }

    fn start(self) -> Arc<Self> {
        let oidc = Arc::new(self);
        let shared = Arc::clone(&oidc);
        tokio::spawn(async move { shared.issuer.keep_fresh().await });
        oidc
    }

    pub fn config(&self) -> &config::Oidc {
        &self.config
    }

    pub fn issuer(&self) -> &Issuer {
        &self.issuer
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
        let verified = lock(&self.verified);
        let found = verified.get(token).filter(|found| {
            found.key_version == self.issuer.key_version() && get_current_timestamp() < found.expiry
        });
        found.map(|found| found.caller.clone())
    }

    async fn authenticate_anew(&self, token: &str) -> Result<Caller, CallRefusal> {
        // Before the keys are used, so that a token is never remembered under later ones.
        let key_version = self.issuer.key_version();
        let claims = self.verify(token).await?;
        let expiry = expiry(&claims);
        let caller = Caller::bearer(token, claims, self.config.scope_claim.as_deref());
        let mut verified = lock(&self.verified);
        if verified.len() >= MAX_REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(token.to_owned(), Verified { caller: caller.clone(), expiry, key_version });
        Ok(caller)
    }

    async fn verify(&self, token: &str) -> Result<Claims, CallRefusal> {
        let config::Oidc { audience, audience_claim, accept_id_tokens, .. } = &self.config;
        let in_aud = audience_claim.is_none().then_some(audience.as_str());
        let claims = self.issuer.verify(token, in_aud).await?;
        let names_audience = |claim: &str| words(&claims, claim).any(|word| word == audience);
        let problem = if !audience_claim.as_deref().is_none_or(names_audience) {
            "it is meant for another audience"
        } else if !self.admits(&claims) {
            "it lacks a claim that this installation requires"
        } else if is_id_token(&claims) && !accept_id_tokens {
            "it is an ID token; send the access token"
        } else if claims.contains_key("cnf") {
            "it is bound to a key, and only bearer tokens are taken"
        } else {
            return Ok(claims);
        };
        Err(invalid_token(problem))
    }
}
