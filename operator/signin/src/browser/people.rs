//! Who is signed in, and ending their grants. A customer's admin sees everybody, and a member
//! only themselves.

use std::sync::Arc;

use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use countersign_contract::config::{Audience, sign_in_paths};
use http::HeaderMap;
use serde::Deserialize;

use super::attempt::{Attempt, Stage, lost};
use super::pages::{self, Problem};
use crate::customers::{self, Customer};
use crate::error::{Code, Error, Result};
use crate::members::{self, Member};
use crate::provider::Login;
use crate::{Context, limits, now};

/// As long as an access token, since the person's claims are not checked again.
const SESSION_SECONDS: i64 = 300;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Parameters {
    customer: String,
    attempt: String,
    after: String,
    subject: String,
}

pub(super) fn enter(
    context: &Context,
    headers: &HeaderMap,
    attempt: &mut Attempt,
    login: &Login,
    customer: &Customer,
) -> Response {
    let admin = customers::access(customer, &login.claims, Audience::Portal, false).is_some();
    let (installation, subject) = (customer.id.clone(), login.subject.clone());
    attempt.stage = Stage::Managing { installation, subject, admin };
    attempt.expires_at = login.at + SESSION_SECONDS;
    attempt.keep(context, headers, to_list(attempt))
}

fn to_list(attempt: &Attempt) -> Response {
    Redirect::to(&format!("{}?attempt={}", sign_in_paths::PEOPLE, attempt.id)).into_response()
}

pub(crate) async fn list(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    parameters: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(asked) = parameters.map_err(Error::from)?;
    context.limits.pace("people", limits::address(&headers))?;
    let session = Attempt::read(&context, &headers, &asked.attempt).map(|attempt| attempt.stage);
    let Ok(Stage::Managing { installation, subject, admin }) = session else {
        let attempt = Attempt::new(None, Some(asked.customer).filter(|name| !name.is_empty()));
        attempt.check_size(&context)?;
        return Ok(attempt.go_to_provider(&context, &headers).await);
    };
    let customer = context.customers.get(&installation).ok_or_else(lost)?;
    let (store, keys) = (&context.store, &context.keys);
    let (mut people, next): (Vec<Member>, _) = if admin {
        store.page(keys, &installation, &asked.after).await?
    } else {
        (Vec::from_iter(store.get(keys, &members::id(&installation, &subject)).await?), None)
    };
    for member in &mut people {
        let grants = std::mem::take(&mut member.grants).into_iter();
        let live = grants.filter(|it| it.refresh.is_some() && it.expires_at > now());
        member.grants = live.filter(|grant| member.access(&context, grant).is_ok()).collect();
    }
    people.retain(|member| !member.grants.is_empty());
    Ok(pages::people(&customer.name, &people, &asked.attempt, next.as_deref()))
}

pub(crate) async fn sign_out(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    form: Result<Form<Parameters>, FormRejection>,
) -> Result<Response, Problem> {
    let Form(form) = form.map_err(Error::from)?;
    let attempt = Attempt::posted(&context, &headers, &form.attempt)?;
    let Stage::Managing { installation, subject: by, admin } = &attempt.stage else {
        return Err(lost().into());
    };
    Code::AccessDenied
        .unless(*admin || *by == form.subject, "Only an admin may sign others out.")?;
    let id = members::id(installation, &form.subject);
    context.store.update(&context.keys, &id, |member: &mut Option<Member>| *member = None).await?;
    tracing::info!(installation, subject = form.subject, by, "signed out");
    Ok(to_list(&attempt))
}
