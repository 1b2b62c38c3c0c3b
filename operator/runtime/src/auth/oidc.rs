//! JWT access tokens from one issuer: the customer's own, or the product's sign-in server.

use std::sync::{Arc, Mutex};

use countersign_contract::config::{self, Access, Audience, RuntimeSignIn, has_claim};
use countersign_upstream::Client;
use countersign_upstream::openid::{Issuer, expiry};
use foldhash::HashMap;
use jsonwebtoken::get_current_timestamp;
use serde::Deserialize;

use super::caller::{is_id_token, words};
use super::{Caller, Claims, Error, invalid_token};
use crate::lock;
use crate::refusal::CallRefusal;

const MAX_REMEMBERED_TOKENS: usize = 1024;

pub struct Oidc {
    config: config::Oidc,
    issuer: Arc<Issuer>,
    /// Only that server's word on a person's role counts.
    is_sign_in_server: bool,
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
        Ok(Self::start(config.clone(), issuer, false))
    }

    pub(super) fn of_sign_in(sign_in: &RuntimeSignIn, installation_id: &str) -> Arc<Self> {
        let (issuer, audience) = (sign_in.issuer.clone(), Audience::Mcp.of(installation_id));
        let server = Issuer::sign_in_server(&issuer, &sign_in.server_url);
        Self::start(config::Oidc { issuer, audience, ..Default::default() }, server, true)
    }

    fn start(config: config::Oidc, issuer: Issuer, is_sign_in_server: bool) -> Arc<Self> {
        let issuer = Arc::new(issuer);
        issuer.keep_fresh();
        Arc::new(Self { config, issuer, is_sign_in_server, verified: Mutex::default() })
    }

    pub fn config(&self) -> &config::Oidc {
        &self.config
    }

    pub fn issuer(&self) -> &Issuer {
        &self.issuer
    }

    /// Whether the claims hold the required ones.
    pub fn admits(&self, claims: &Claims) -> bool {
        self.config.required_claims.iter().all(|(name, value)| has_claim(claims, name, value))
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
        let caller = if self.is_sign_in_server {
            let access = claims.get(Access::CLAIM).and_then(|it| Access::deserialize(it).ok());
            let access = access.ok_or_else(|| invalid_token("it names no role"))?;
            Caller::member(token, claims, access)
        } else {
            Caller::bearer(token, claims, &self.config)
        };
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
        } else if is_id_token(&claims) && !accept_id_tokens && !self.is_sign_in_server {
            "it is an ID token; send the access token"
        } else if claims.contains_key("cnf") {
            "it is bound to a key, and only bearer tokens are taken"
        } else {
            return Ok(claims);
        };
        Err(invalid_token(problem))
    }
}
