//! RFC 8693: a customer's runtime trades a member's access token for their token at the provider.
//!
//! It takes both that token and the runtime's own key, so neither a client nor another customer's
//! runtime can.

use countersign_contract::Digest;
use http::HeaderMap;
use serde_json::{Value, json};

use super::jwt::Bearer;
use super::{Request, basic};
use crate::error::{Code, Result};
use crate::{Context, now, same_secret};

/// A token with less left could expire on its way to the backend.
const MIN_SECONDS_LEFT: i64 = 30;

pub(super) async fn provider_token(
    context: &Context,
    request: &Request,
    headers: &HeaderMap,
) -> Result<Value> {
    let (installation, key) = basic(headers).unwrap_or_default();
    let known = context.customers.get(&installation).and_then(|it| it.runtime_key.clone());
    let given = Digest::of_bytes(key.as_bytes());
    Code::InvalidClient.unless(
        known.is_some_and(|known| same_secret(known.as_str(), given.as_str())),
        "Only a customer's runtime may exchange tokens.",
    )?;
    let bearer = Bearer::verify(context, &request.subject_token)
        .filter(|bearer| bearer.access.installation_id == installation)
        .ok_or_else(|| {
            Code::InvalidGrant.because("The subject_token is not a live token for this customer.")
        })?;
    let member = bearer.member();
    let answer = context.decide(&member, |member, is_checked| {
        bearer.check(context, member)?;
        let tokens = &member.tokens;
        let expires_at = tokens.expires_at.unwrap_or(i64::MAX);
        if !is_checked && expires_at < now() + MIN_SECONDS_LEFT {
            return Ok(None);
        }
        Ok(Some(json!({
            "access_token": tokens.access,
            "token_type": "Bearer",
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "expires_in": expires_at.min(bearer.exp).saturating_sub(now()).max(0),
        })))
    });
    answer.await
}
