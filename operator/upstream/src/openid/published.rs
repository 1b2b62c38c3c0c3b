//! What an issuer publishes: its endpoints and its signing keys.

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::Claims;
use crate::Client;

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("cannot fetch {0}: {detail}", detail = .1.detail())]
    Fetch(String, #[source] crate::Error),
    #[error("{0} does not parse: {1}")]
    Parse(String, #[source] serde_json::Error),
    #[error("it calls itself {0:?}; set auth.oidc.issuer to exactly that")]
    Match(String),
}

#[derive(Debug, Default, Deserialize)]
pub struct Metadata {
    pub issuer: String,
    pub jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub userinfo_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
}

pub struct Published {
    pub metadata: Arc<Metadata>,
    keys: Vec<(Option<String>, DecodingKey)>,
}

#[derive(Deserialize)]
struct KeySet {
    /// One key of an unknown kind must not spoil the others.
    keys: Vec<Value>,
}

impl Published {
    pub async fn discover(client: &Client, issuer: &str) -> Result<Self, FetchError> {
        let metadata = discover(client, issuer).await?;
        if metadata.issuer != issuer {
            return Err(FetchError::Match(metadata.issuer));
        }
        Self::of(client, Arc::new(metadata)).await
    }

    pub(super) async fn of(client: &Client, metadata: Arc<Metadata>) -> Result<Self, FetchError> {
        let set: KeySet = get(client, metadata.jwks_uri.clone()).await?;
        let keys: Vec<_> = set.keys.into_iter().filter_map(signing_key).collect();
        if keys.is_empty() {
            // Not an error, which would leave the withdrawn keys trusted.
            tracing::warn!("the issuer publishes no signing key of a supported kind");
        }
        Ok(Self { metadata, keys })
    }

    /// Whether any token could be verified.
    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// The token's claims or what is wrong with them. Nothing if none of these keys signed it.
    pub(super) fn decode(
        &self,
        token: &str,
        header: &Header,
        validation: &Validation,
    ) -> Option<Result<Claims, ErrorKind>> {
        self.keys_for(header).find_map(|key| match jsonwebtoken::decode(token, key, validation) {
            Ok(token) => Some(Ok(token.claims)),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature) => None,
            Err(error) => Some(Err(error.into_kind())),
        })
    }

    fn keys_for(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fitting = self.keys.iter().filter(|(id, key)| {
            key.family() == header.alg.family()
                && id.as_ref().zip(header.kid.as_ref()).is_none_or(|(id, named)| id == named)
        });
        fitting.map(|(_, key)| key)
    }
}

/// OpenID Connect's document, else the one that RFC 8414 gives a plain OAuth server.
async fn discover(client: &Client, issuer: &str) -> Result<Metadata, FetchError> {
    let base = issuer.trim_end_matches('/');
    let first = match get(client, format!("{base}/.well-known/openid-configuration")).await {
        Ok(metadata) => return Ok(metadata),
        Err(error) => error,
    };
    let path = base.match_indices('/').nth(2).map_or(base.len(), |(at, _)| at);
    let (origin, path) = base.split_at(path);
    get(client, format!("{origin}/.well-known/oauth-authorization-server{path}"))
        .await
        .or(Err(first))
}

async fn get<T: serde::de::DeserializeOwned>(
    client: &Client,
    url: String,
) -> Result<T, FetchError> {
    match client.get(&url).await {
        Ok(json) => serde_json::from_slice(&json).map_err(|error| FetchError::Parse(url, error)),
        Err(error) => Err(FetchError::Fetch(url, error)),
    }
}

fn signing_key(jwk: Value) -> Option<(Option<String>, DecodingKey)> {
    let jwk: Jwk = serde_json::from_value(jwk).ok()?;
    // Anybody could sign with a symmetric key that is published.
    let is_symmetric = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
    if is_symmetric || jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
        return None;
    }
    Some((jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?))
}
