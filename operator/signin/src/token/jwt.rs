//! The tokens that this server signs.

use countersign_contract::config::{Access, Audience, has_claim};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::members::{self, Grant, Member};
use crate::{Claims, Context, now, random};

/// Counted from when the provider last vouched for the person.
pub(super) const LIFETIME_SECONDS: i64 = 300;
/// RFC 9068.
const ACCESS_TOKEN: &str = "at+jwt";

/// An MCP client's access token, whose signature and time are right.
#[derive(Deserialize)]
pub(super) struct Bearer {
    aud: String,
    sub: String,
    pub(super) sid: String,
    pub(super) exp: i64,
    #[serde(rename = "countersign")]
    pub(super) access: Access,
}

impl Bearer {
    pub(super) fn verify(context: &Context, token: &str) -> Option<Self> {
        let bearer: Self = context.keys.verify(ACCESS_TOKEN, token)?;
        (bearer.aud == Audience::Mcp.of(&bearer.access.installation_id)).then_some(bearer)
    }

    pub(super) fn member(&self) -> String {
        members::id(&self.access.installation_id, &self.sub)
    }

    /// Fails if its grant has ended, or its person no longer belongs.
    pub(super) fn check(&self, context: &Context, member: &Member) -> Result<()> {
        let grant = member.grants.iter().find(|grant| grant.id == self.sid);
        member.access(context, grant.ok_or_else(members::gone)?).map(drop)
    }
}

/// The token endpoint's answer. Only the first of a grant has an ID token.
pub(super) fn answer(
    context: &Context,
    member: &Member,
    grant: &Grant,
    access: &Access,
    client_id: &str,
    is_first: bool,
) -> Value {
    let expires_at = member.checked_at + LIFETIME_SECONDS;
    let sign = |kind, person: Claims, audience: &str, own: Value| {
        let mut claims = Value::from(person);
        claims["iss"] = json!(context.config.issuer);
        claims["sub"] = json!(member.subject);
        claims["aud"] = json!(audience);
        claims["iat"] = json!(now());
        claims["exp"] = json!(expires_at);
        if let Some(time) = grant.auth_time {
            claims["auth_time"] = json!(time);
        }
        for (name, value) in own.as_object().into_iter().flatten() {
            claims[name] = value.clone();
        }
        context.keys.sign(kind, &claims)
    };
    let audience = grant.terms.audience.of(&member.installation);
    let own =
        json!({"client_id": client_id, "sid": grant.id, "jti": random(), Access::CLAIM: access});
    let mut answer = json!({
        "access_token": sign(ACCESS_TOKEN, member.claims.clone(), &audience, own),
        "token_type": "Bearer",
        "expires_in": expires_at - now(),
    });
    if let Some(refresh) = &grant.refresh {
        let member = members::id(&member.installation, &member.subject);
        answer["refresh_token"] = json!(format!("{member}.{}.{}", refresh.family, refresh.secret));
    }
    if let Some(nonce) = grant.terms.openid.as_ref().filter(|_| is_first) {
        let own = if nonce.is_empty() { json!({}) } else { json!({"nonce": nonce}) };
        answer["id_token"] = json!(sign("JWT", profile(member), client_id, own));
    }
    answer
}

/// The standard claims. An address counts as verified only if the provider says so.
pub(super) fn profile(member: &Member) -> Claims {
    let claim = |name: &str| Some((name.to_owned(), member.claims.get(name)?.as_str()?.into()));
    let mut profile: Claims =
        ["name", "preferred_username", "email"].into_iter().filter_map(claim).collect();
    profile.insert("sub".into(), json!(member.subject));
    if profile.contains_key("email") {
        let is_verified = has_claim(&member.claims, "email_verified", "true");
        profile.insert("email_verified".into(), is_verified.into());
    }
    profile
}
