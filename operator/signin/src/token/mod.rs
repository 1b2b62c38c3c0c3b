//! The endpoints that programs call: tokens, revocation and userinfo.

mod exchange;
mod grants;
mod jwt;

use std::sync::Arc;

use axum::extract::State;
use axum::extract::rejection::FormRejection;
use axum::{Form, Json};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderMap;
use http::header::AUTHORIZATION;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};

use self::jwt::Bearer;
use crate::clients::{self, Assertion};
use crate::error::{Code, Result};
use crate::members::{self, Grant};
use crate::{Context, hash, limits};

const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

/// A parameter with no value counts as absent (RFC 6749, 3.1).
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Request {
    grant_type: String,
    client_id: String,
    client_assertion_type: String,
    client_assertion: String,
    code: String,
    code_verifier: String,
    redirect_uri: String,
    resource: String,
    refresh_token: String,
    subject_token: String,
    token: String,
}

/// The client that a request comes from.
struct Caller {
    id: String,
    assertion: Option<Assertion>,
}

impl Caller {
    async fn of(context: &Context, request: &Request, headers: &HeaderMap) -> Result<Self> {
        let id = Some(request.client_id.clone())
            .filter(|id| !id.is_empty())
            .or_else(|| basic(headers).map(|(id, _)| id))
            .or_else(|| clients::claimed_client(&request.client_assertion))
            .ok_or_else(|| Code::InvalidClient.because("Send the client_id."))?;
        if request.client_assertion.is_empty() {
            return Ok(Self { id, assertion: None });
        }
        let is_jwt = request.client_assertion_type == JWT_ASSERTION;
        Code::InvalidClient.unless(is_jwt, "The client_assertion_type must be jwt-bearer.")?;
        context.limits.pace("assertion", limits::address(headers))?;
        let assertion = Assertion::verify(context, &id, &request.client_assertion, headers).await?;
        Ok(Self { id, assertion: Some(assertion) })
    }

    /// Finds the caller's own grant. Only then is anything stored or counted against a member, so
    /// a stranger can do neither.
    async fn claim(
        &self,
        context: &Context,
        member: &str,
        is_wanted: impl Fn(&Grant) -> bool,
    ) -> Result<String> {
        let grant = context.change_member(member, |member| {
            member.grants.iter().find(|grant| is_wanted(grant)).cloned().ok_or_else(members::gone)
        });
        let Grant { id, terms, .. } = grant.await?;
        Code::InvalidGrant.unless(terms.client == hash(&self.id), "It is another client's.")?;
        let is_proven = !terms.confidential || self.assertion.is_some();
        Code::InvalidClient.unless(is_proven, "This client must send a client_assertion.")?;
        context.limits.pace("token", member)?;
        if let Some(assertion) = &self.assertion {
            assertion.spend(context).await?;
        }
        Ok(id)
    }
}

pub(crate) async fn token(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    request: Result<Form<Request>, FormRejection>,
) -> Result<Json<Value>> {
    let Form(request) = request?;
    // On a task of its own: if a client's hanging up cancelled it, the provider's new refresh
    // token could be lost.
    let answer = tokio::spawn(async move {
        let caller = Caller::of(&context, &request, &headers);
        match request.grant_type.as_str() {
            "authorization_code" => grants::redeem(&context, &caller.await?, &request).await,
            "refresh_token" => grants::refresh(&context, &caller.await?, &request).await,
            TOKEN_EXCHANGE => exchange::provider_token(&context, &request, &headers).await,
            _ => Err(Code::UnsupportedGrantType
                .because("The grant_type must be authorization_code or refresh_token.")),
        }
    });
    answer.await.map_err(|_| Code::Unavailable.because("Try again shortly."))?.map(Json)
}

/// RFC 7009. Either kind of token ends its whole grant, and an unknown one is no error.
pub(crate) async fn revoke(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    request: Result<Form<Request>, FormRejection>,
) -> Result<Json<Value>> {
    let Form(request) = request?;
    Code::InvalidRequest.unless(!request.token.is_empty(), "Send the token.")?;
    let caller = Caller::of(&context, &request, &headers).await?;
    let bearer = Bearer::verify(&context, &request.token);
    let refresh = grants::RefreshToken::parse(&request.token);
    let member = bearer.as_ref().map_or(refresh.member.to_owned(), Bearer::member);
    let is_named = |grant: &Grant| match &bearer {
        Some(bearer) => bearer.sid == grant.id,
        None => refresh.is_of(grant),
    };
    let ended = async {
        let id = caller.claim(&context, &member, is_named).await?;
        let end = context.change_member(&member, |member| {
            member.grants.retain(|grant| grant.id != id);
            Ok(())
        });
        end.await
    };
    match ended.await {
        Err(error) if error.code != Code::InvalidGrant => Err(error),
        _ => Ok(Json(json!({}))),
    }
}

pub(crate) async fn userinfo(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    let refused = || Code::InvalidToken.because("Send a live access token as a bearer token.");
    let bearer = credentials(&headers, "bearer").and_then(|token| Bearer::verify(&context, token));
    let bearer = bearer.ok_or_else(refused)?;
    let profile = context
        .change_member(&bearer.member(), |member| {
            bearer.check(&context, member)?;
            Ok(jwt::profile(member))
        })
        .await;
    match profile {
        Err(error) if error.code == Code::InvalidGrant => Err(refused()),
        profile => Ok(Json(profile?.into())),
    }
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then_some(credentials.trim())
}

/// A client's id and secret, each of which is form-encoded first (RFC 6749, 2.3.1).
fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let pair = BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}
