//! Who is calling.

mod caller;
mod oidc;

use std::sync::Arc;

pub(crate) use caller::members;
pub use caller::{Caller, Ceiling};
use countersign_contract::config::RuntimeConfig;
use countersign_upstream::openid;
pub use countersign_upstream::openid::Claims;
use http::HeaderMap;
use http::header::AUTHORIZATION;
pub use oidc::Oidc;
use serde_json::json;
use subtle::ConstantTimeEq;

use crate::refusal::{CallRefusal, Code};
use crate::secrets::{SecretKey, Secrets};

#[derive(Debug, thiserror::Error)]
#[error("auth.oidc.ca is not usable: {0}")]
pub struct Error(#[from] countersign_upstream::Error);

pub(crate) enum Authenticator {
    Open(Caller),
    Guarded { keys: Vec<(SecretKey, Caller)>, oidc: Option<Arc<Oidc>> },
}

impl Authenticator {
    pub(crate) fn new(config: &RuntimeConfig, secrets: &Secrets) -> Result<Self, Error> {
        let Some(auth) = &config.auth else {
            return Ok(Self::Open(Caller::anonymous()));
        };
        let keys = auth.api_keys.iter().map(|key| {
            let secret = secrets.key(&key.secret_ref, "token");
            if secret.get().is_none() {
                tracing::warn!(key = key.name, "this API key's Secret is missing or empty");
            }
            (secret, Caller::key(&key.name, key.scopes.as_deref()))
        });
        let oidc = match &config.sign_in {
            Some(sign_in) => Some(Oidc::of_sign_in(sign_in, &config.installation_id)),
            None => auth.oidc.as_ref().map(Oidc::direct).transpose()?,
        };
        Ok(Self::Guarded { keys: keys.collect(), oidc })
    }

    pub(crate) fn oidc(&self) -> Option<&Arc<Oidc>> {
        match self {
            Self::Open(_) => None,
            Self::Guarded { oidc, .. } => oidc.as_ref(),
        }
    }

    pub(crate) async fn authenticate(&self, headers: &HeaderMap) -> Result<Caller, CallRefusal> {
        let (keys, oidc) = match self {
            Self::Open(anybody) => return Ok(anybody.clone()),
            Self::Guarded { keys, oidc } => (keys, oidc),
        };
        let token = bearer_token(headers).ok_or_else(|| {
            CallRefusal::new(
                Code::Unauthenticated,
                "Send a token as `Authorization: Bearer TOKEN`.",
            )
        })?;
        // A header cannot carry the spaces that a key was pasted with.
        let is_token = |key: &SecretKey| {
            key.get().is_some_and(|key| key.trim_ascii().ct_eq(token.as_bytes()).into())
        };
        match (keys.iter().find(|(key, _)| is_token(key)), oidc) {
            (Some((_, caller)), _) => Ok(caller.clone()),
            (None, Some(oidc)) => oidc.authenticate(token).await,
            (None, None) => Err(invalid_token("it is not a key of this installation")),
        }
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    Some(token.trim_ascii())
        .filter(|token| scheme.eq_ignore_ascii_case("bearer") && !token.is_empty())
}

fn invalid_token(reason: &'static str) -> CallRefusal {
    openid::Error::Refused(reason).into()
}

impl From<openid::Error> for CallRefusal {
    fn from(error: openid::Error) -> Self {
        match error {
            openid::Error::Refused(_) => Self::new(Code::Unauthenticated, error.to_string())
                .with(json!({"error": "invalid_token"})),
            openid::Error::NoKeys | openid::Error::Unusable(_) => {
                Self::new(Code::ProviderNotReady, error.to_string())
            }
        }
    }
}
