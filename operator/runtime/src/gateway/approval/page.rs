//! What the approver sees. The params are an agent's and the wording a vendor's: all of it is text.

use std::collections::BTreeMap;

use axum::response::{IntoResponse, Response};
use countersign_contract::config::RuntimeConfig;
use countersign_contract::{Risk, visible};
use countersign_service::page::Forms;
use http::StatusCode;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::refusal::CallRefusal;
use crate::store::{ApprovalState, Id};

/// What the approver is shown.
#[derive(Serialize, Deserialize)]
pub(super) struct Question {
    pub(super) capability: String,
    pub(super) summary: String,
    pub(super) risk: Risk,
    pub(super) tier: String,
    pub(super) credits: u32,
    pub(super) requested_by: String,
    pub(super) params: String,
}

pub(super) fn headers() -> [(http::HeaderName, String); 4] {
    countersign_service::page::headers(Forms::StayHere)
}

pub(super) enum Problem {
    Gone,
    NotSignedIn(Id),
    WrongTier(Id, String),
    Refused(CallRefusal),
}

impl From<CallRefusal> for Problem {
    fn from(refusal: CallRefusal) -> Self {
        Self::Refused(refusal)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let again = |id: &Id| html! { p { a href=(id) { "Sign in again" } } };
        let (status, title, body) = match &self {
            Self::Gone => (
                StatusCode::NOT_FOUND,
                "This request has expired",
                html! { p { "Nothing can be approved at this link. The agent can ask again." } },
            ),
            Self::NotSignedIn(id) => (
                StatusCode::FORBIDDEN,
                "You are not signed in",
                html! { p { "The sign-in failed or is too old. Nothing was approved." } (again(id)) },
            ),
            Self::WrongTier(id, tier) => (
                StatusCode::FORBIDDEN,
                "You may not approve this",
                html! {
                    p { "It needs a member of this workspace in the tier " code { (visible(tier)) } "." }
                    (again(id))
                },
            ),
            Self::Refused(refusal) => {
                let body = html! { p { (refusal.message) } };
                return refusal.respond_with(page("That did not work", &body));
            }
        };
        (status, page(title, &body)).into_response()
    }
}

pub(super) fn question(
    config: &RuntimeConfig,
    question: &Question,
    approver: &str,
    csrf: &str,
) -> Response {
    let params: BTreeMap<String, &RawValue> =
        serde_json::from_str(&question.params).unwrap_or_default();
    let body = html! {
        p { "An agent wants to run a root action. Your approval is for one run, with exactly these params." }
        dl {
            dt { "Action" } dd { code { (question.capability) } br; (visible(&question.summary)) }
            dt { "Risk" } dd { (question.risk) }
            dt { "Product" } dd { (visible(&config.product)) }
            dt { "Workspace" } dd { (config.installation) }
            dt { "Requested by" } dd { (visible(&question.requested_by)) }
            @if question.credits > 0 { dt { "Cost" } dd { (question.credits) " credits" } }
        }
        h2 { "Params" }
        @if params.is_empty() { p { "None." } } @else {
            dl {
                @for (name, value) in &params {
                    dt { code { (visible(name)) } } dd { code { (visible(value.get())) } }
                }
            }
        }
        form method="post" {
            input type="hidden" name="csrf" value=(csrf);
            button name="decision" value="approve" { "Approve" }
            button name="decision" value="deny" { "Deny" }
        }
        p { "Signed in as " (visible(approver)) "." }
    };
    page("Approve this action?", &body)
}

pub(super) fn decided(state: ApprovalState) -> Response {
    let (title, text) = match state {
        ApprovalState::Pending => ("Not decided", "Open the link again."),
        ApprovalState::Approved => {
            ("Approved", "Tell the agent to go on. It can run the action once.")
        }
        ApprovalState::Denied => ("Denied", "The action will not run."),
        ApprovalState::Used => ("Approved and used", "Another run needs another approval."),
    };
    page(title, &html! { p { (text) } })
}

fn page(title: &str, body: &Markup) -> Response {
    countersign_service::page::page(title, body, Forms::StayHere)
}
