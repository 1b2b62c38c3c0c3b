//! `private_key_jwt` (RFC 7523): a client proves itself with a key from its metadata document.

use countersign_contract::config::sign_in_paths;
use http::HeaderMap;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use serde::{Deserialize, Serialize};

use super::documents::{self, KeySet};
use crate::error::{Code, Result};
use crate::store::Record;
use crate::{Context, hash, now};

const MAX_LIFETIME_SECONDS: i64 = 3600;
const LEEWAY_SECONDS: i64 = 30;

/// One whose signature is right. It is stored once it has been used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Assertion {
    sub: String,
    jti: String,
    exp: i64,
}

impl Record for Assertion {
    fn expires_at(&self) -> i64 {
        self.exp + LEEWAY_SECONDS + 1
    }
}

/// Whose it says it is, for a request that has no `client_id`.
pub(crate) fn claimed_client(token: &str) -> Option<String> {
    jsonwebtoken::dangerous::insecure_decode_claims(token).ok().map(|it: Assertion| it.sub)
}

impl Assertion {
    pub(crate) async fn verify(
        context: &Context,
        client_id: &str,
        token: &str,
        headers: &HeaderMap,
    ) -> Result<Self> {
        let refused = || {
            Code::InvalidClient.because(
                "The client_assertion must be signed with a key of the client's metadata document, \
                 name the client in iss and sub and this server in aud, have a jti, and expire \
                 within an hour.",
            )
        };
        let header = jsonwebtoken::decode_header(token).map_err(|_| refused())?;
        // Anybody could sign with a symmetric key that is published.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(refused());
        }
        let document = documents::get(context, client_id, headers).await?;
        let set: KeySet = match (document.jwks, document.jwks_uri) {
            (Some(set), _) => set,
            (None, Some(url)) => documents::fetch(context, &url, headers).await?,
            (None, None) => return Err(refused()),
        };
        let issuer = &context.config.issuer;
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "sub", "aud"]);
        validation.set_issuer(&[client_id]);
        validation.set_audience(&[issuer, &format!("{issuer}{}", sign_in_paths::TOKEN)]);
        validation.sub = Some(client_id.to_owned());
        (validation.validate_nbf, validation.leeway) = (true, LEEWAY_SECONDS as u64);
        let keys = set.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok());
        keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
            .take(4)
            .filter_map(|key| DecodingKey::from_jwk(&key).ok())
            .find_map(|key| jsonwebtoken::decode::<Self>(token, &key, &validation).ok())
            .map(|token| token.claims)
            .filter(|assertion| assertion.exp <= now() + MAX_LIFETIME_SECONDS + LEEWAY_SECONDS)
            .ok_or_else(refused)
    }

    /// Fails the second time.
    pub(crate) async fn spend(&self, context: &Context) -> Result<()> {
        let id = hash(format!("assertion {} {}", self.sub, self.jti));
        let spent = Self { sub: String::new(), jti: String::new(), exp: self.exp };
        let spend = |record: &mut Option<Self>| record.replace(spent.clone()).is_none();
        let is_new = context.store.update(&context.keys, &id, spend).await?;
        Code::InvalidClient.unless(is_new, "The client_assertion has been used before.")
    }
}
