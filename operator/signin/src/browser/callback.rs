//! The way back from the provider: who the person is, which customer they act for, and the code.

use std::sync::Arc;

use axum::Form;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use countersign_contract::config::Audience;
use http::HeaderMap;
use serde::{Deserialize, Serialize};

use super::attempt::{Attempt, Stage, lost};
use super::pages::{self, Problem};
use super::people;
use crate::customers::{self, Customer};
use crate::error::{Code, Error, Result};
use crate::members::{self, Grant};
use crate::provider::Login;
use crate::store::Record;
use crate::{Context, hash, limits, now, random};

/// Some clients have a person paste it.
const CODE_SECONDS: i64 = 120;
const CHOICE_SECONDS: i64 = 300;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Answer {
    state: String,
    code: String,
    iss: String,
    error: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Choice {
    attempt: String,
    customer: String,
}

/// A login that waits while its person chooses a customer. Each person has at most one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Waiting {
    attempt: String,
    login: Login,
}

impl Record for Waiting {
    fn expires_at(&self) -> i64 {
        self.login.at + CHOICE_SECONDS
    }
}

pub(crate) async fn callback(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    answer: Result<Query<Answer>, QueryRejection>,
) -> Result<Response, Problem> {
    let Query(answer) = answer.map_err(Error::from)?;
    context.limits.pace("callback", limits::address(&headers))?;
    let mut attempt = Attempt::read(&context, &headers, &answer.state)?;
    let Stage::AtProvider { verifier } = &attempt.stage else { return Err(lost().into()) };
    let response = match login(&context, &answer, verifier).await {
        Ok(login) => place(&context, &headers, &mut attempt, login).await,
        Err(error) => Err(error),
    };
    Ok(response.unwrap_or_else(|error| attempt.fail(&context, error)))
}

async fn login(context: &Context, answer: &Answer, verifier: &str) -> Result<Login> {
    if answer.code.is_empty() {
        tracing::info!(error = format!("{:.64}", answer.error), "the provider sent no code");
        return Err(match answer.error.as_str() {
            "server_error" | "temporarily_unavailable" => {
                Code::Unavailable.because("The login provider failed. Try again shortly.")
            }
            _ => Code::AccessDenied.because("The login provider did not sign you in."),
        });
    }
    let login = context.provider.redeem(&answer.code, verifier, &answer.iss).await;
    login.map_err(|error| match error.code {
        Code::InvalidGrant => Code::AccessDenied.because("The login provider refused the sign-in."),
        _ => error,
    })
}

/// The customers that the request leaves open and that admit the person.
fn candidates(context: &Context, attempt: &Attempt, login: &Login) -> Vec<Customer> {
    // Like the approval page, the page of people is for members and admins.
    let audience = attempt.request.as_ref().map_or(Audience::Approval, |it| it.terms.audience);
    let mut customers = context.customers.filter(|customer| {
        attempt.may_be_for(context, customer)
            && customers::access(customer, &login.claims, audience, false).is_some()
    });
    customers.sort_by(|one, other| one.name.cmp(&other.name));
    customers
}

async fn place(
    context: &Context,
    headers: &HeaderMap,
    attempt: &mut Attempt,
    login: Login,
) -> Result<Response> {
    match candidates(context, attempt, &login).as_slice() {
        [] => {
            let claims: Vec<_> = login.claims.keys().collect();
            tracing::info!(subject = login.subject, ?claims, "no customer admits this person");
            Err(Code::AccessDenied.because(
                "Your account does not have access here. Sign in with another, or ask your \
                 administrator.",
            ))
        }
        [only] => finish(context, headers, attempt, &login, only).await,
        several => {
            let record = hash(format!("waiting {}", login.subject));
            let waiting = Waiting { attempt: attempt.id.clone(), login };
            let wait = |stored: &mut Option<Waiting>| *stored = Some(waiting.clone());
            context.store.update(&context.keys, &record, wait).await?;
            attempt.stage = Stage::Choosing { record };
            Ok(attempt.keep(context, headers, pages::choice(several, &attempt.id)))
        }
    }
}

pub(crate) async fn choose(
    State(context): State<Arc<Context>>,
    headers: HeaderMap,
    choice: Result<Form<Choice>, FormRejection>,
) -> Result<Response, Problem> {
    let Form(choice) = choice.map_err(Error::from)?;
    let mut attempt = Attempt::posted(&context, &headers, &choice.attempt)?;
    let Stage::Choosing { record } = &attempt.stage else { return Err(lost().into()) };
    let take = |stored: &mut Option<Waiting>| stored.take_if(|it| it.attempt == attempt.id);
    let login = context.store.update(&context.keys, record, take).await?.ok_or_else(lost)?.login;
    let chosen =
        candidates(&context, &attempt, &login).into_iter().find(|it| it.name == choice.customer);
    let response = match chosen {
        Some(customer) => finish(&context, &headers, &mut attempt, &login, &customer).await,
        None => Err(Code::AccessDenied.because("You do not belong to that customer.")),
    };
    Ok(response.unwrap_or_else(|error| attempt.fail(&context, error)))
}

async fn finish(
    context: &Context,
    headers: &HeaderMap,
    attempt: &mut Attempt,
    login: &Login,
    customer: &Customer,
) -> Result<Response> {
    let Some(request) = &attempt.request else {
        return Ok(people::enter(context, headers, attempt, login, customer));
    };
    let grant = Grant {
        id: random(),
        terms: request.terms.clone(),
        auth_time: login.auth_time,
        granted_at: now(),
        expires_at: now() + CODE_SECONDS,
        code: random(),
        is_redeemed: false,
        refresh: None,
    };
    context.grant(&customer.id, login, &grant).await?;
    let (client, read_only) = (&grant.terms.client_name, grant.terms.read_only);
    tracing::info!(
        customer = customer.name,
        subject = login.subject,
        client,
        read_only,
        "signed in"
    );
    let code = format!("{}.{}", members::id(&customer.id, &login.subject), grant.code);
    let back = Redirect::to(&request.answer(context, &[("code", &code)]));
    Ok(attempt.forget(context, back.into_response()))
}
