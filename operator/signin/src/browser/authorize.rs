//! A client's authorization request, and the person's consent to it.
//!
//! The provider sees only one client, and may not ask a second time. So consent is asked here, at
//! every sign-in and before the provider is visited; otherwise any client could get a code by
//! having a person open a link.

use std::sync::Arc;

use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::response::Response;
use countersign_contract::config::Audience;
use http::HeaderMap;
use serde::Deserialize;

use super::attempt::{Attempt, Request, Stage, lost};
use super::pages::{self, Problem};
use crate::clients::{self, Client, redirect};
use crate::error::{Code, Error, Result};
use crate::members::Terms;
use crate::{Context, customers, hash, limits};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Parameters {
    response_type: String,
    client_id: String,
    redirect_uri: String,
    state: String,
    code_challenge: String,
    code_challenge_method: String,
    resource: String,
    scope: String,
    nonce: String,
    max_age: Option<u32>,
    customer: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Consent {
    attempt: String,
    decision: String,
    access: String,
}

pub(crate) async fn authorize(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(asked) = parameters.map_err(Error::from)?;
    context.limits.pace("authorize", limits::address(&headers))?;
    let (client, audience) = client(&context, &asked, &headers).await?;
    let redirect_uri = match client.redirect_uris.as_slice() {
        [only] if asked.redirect_uri.is_empty() => only.clone(),
        _ => asked.redirect_uri.clone(),
    };
    let is_registered = |uri: &String| match audience {
        Audience::Mcp => redirect::matches(uri, &redirect_uri),
        Audience::Portal | Audience::Approval => *uri == redirect_uri,
    };
    Code::InvalidRequest.unless(
        client.redirect_uris.iter().any(is_registered),
        "The redirect_uri is not one of this client's.",
    )?;
    let terms = Terms {
        client: hash(&asked.client_id),
        client_name: client.name.clone(),
        confidential: client.confidential,
        audience,
        redirect_uri,
        resource: customers::canonical(&asked.resource),
        challenge: asked.code_challenge.clone(),
        read_only: false,
        openid: asked.scope.split(' ').any(|it| it == "openid").then(|| asked.nonce.clone()),
    };
    let request =
        Request { terms: terms.clone(), state: asked.state.clone(), max_age: asked.max_age };
    let attempt =
        Attempt::new(Some(request), Some(asked.customer.clone()).filter(|it| !it.is_empty()));
    if let Err(error) = check(&context, &asked, &attempt) {
        // A link and not a redirect: anybody can register any address (RFC 9700, 4.11.2).
        let back = attempt.request.map(|request| request.refusal(&context, &error));
        return Err(Problem { error, back });
    }
    if audience != Audience::Mcp {
        return Ok(attempt.go_to_provider(&context, &headers).await);
    }
    let page = pages::consent(&context.config.product, &client, &terms.redirect_uri, &attempt.id);
    Ok(attempt.keep(&context, &headers, page))
}

/// The portal and the approval page each have one redirect, which the operator sets.
async fn client(
    context: &Context,
    asked: &Parameters,
    headers: &HeaderMap,
) -> Result<(Client, Audience)> {
    let (name, audience, redirect_uris) = match asked.client_id.as_str() {
        Audience::PORTAL_CLIENT => (
            "The portal",
            Audience::Portal,
            context.config.portal_redirect.iter().cloned().collect(),
        ),
        Audience::APPROVAL_CLIENT => {
            let named = context.customers.filter(|customer| customer.name == asked.customer);
            let uris = named.iter().map(|it| format!("{}{}", it.url, Audience::APPROVAL_REDIRECT));
            ("The approval page", Audience::Approval, uris.collect())
        }
        id => return Ok((clients::find(context, id, headers).await?, Audience::Mcp)),
    };
    Ok((
        Client { name: name.into(), publisher: None, redirect_uris, confidential: false },
        audience,
    ))
}

fn check(context: &Context, asked: &Parameters, attempt: &Attempt) -> Result<()> {
    Code::UnsupportedResponseType
        .unless(asked.response_type == "code", "The response_type must be code.")?;
    Code::InvalidRequest.unless(
        asked.code_challenge_method == "S256" && asked.code_challenge.len() == 43,
        "PKCE is required: send a code_challenge, with the code_challenge_method S256.",
    )?;
    let is_url = asked.resource.is_empty() || customers::canonical(&asked.resource).is_some();
    let open = context.customers.filter(|customer| attempt.may_be_for(context, customer));
    Code::InvalidTarget.unless(
        is_url && !open.is_empty(),
        "Nobody signs in to that address here. Check the MCP server's address.",
    )?;
    attempt.check_size(context)
}

pub(crate) async fn consent(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    form: Result<Form<Consent>, FormRejection>,
) -> Result<Response, Problem> {
    let Form(form) = form.map_err(Error::from)?;
    context.limits.pace("consent", limits::address(&headers))?;
    let mut attempt = Attempt::posted(&context, &headers, &form.attempt)?;
    // A person may come back from the provider's page, or press the button twice.
    let (Stage::Consenting | Stage::AtProvider { .. }, Some(request)) =
        (&attempt.stage, &mut attempt.request)
    else {
        return Err(lost().into());
    };
    if form.decision != "allow" {
        return Ok(attempt.fail(&context, Code::AccessDenied.because("The person cancelled.")));
    }
    request.terms.read_only = form.access != "full";
    Ok(attempt.go_to_provider(&context, &headers).await)
}
