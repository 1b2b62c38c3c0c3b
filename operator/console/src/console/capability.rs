//! One Capability: its contract, how it drifted, and its history.

use axum::extract::Path;
use countersign_api::resources::{Approval, Condition, Kind, Reason};
use maud::html;

use super::layout::{PageContext, Tab, capability_tag, name_heading};
use super::{contract, history, queue};
use crate::error::HttpError;
use crate::html::{self, Page};

pub(super) async fn page(
    context: PageContext,
    Path((_, name)): Path<(String, String)>,
) -> Result<Page, HttpError> {
    let evaluation = context.view.evaluation(&name)?;
    let snapshot = evaluation.current.as_ref().map(|current| &current.snapshot);
    let tool = snapshot.map_or(&name, |snapshot| &snapshot.name);
    let is_waiting = evaluation.awaits_approval();
    let here = format!("/capabilities/{name}");
    let entries = context.view.history_of(&name, &[Kind::Capability, Kind::Approval]);
    let tags = html! {
        @if let Some(snapshot) = snapshot {
            (html::risk(snapshot.risk)) (html::flags(snapshot.requires_user_identity, snapshot.root))
        }
        (capability_tag(evaluation))
    };
    let stands = |(approval, condition): (&Approval, &Condition)| {
        approval.spec.capability == name && condition.reason != Reason::Revoked
    };
    let may_withdraw = context.may.withdraw && context.view.lookup().approvals().any(stands);
    let content = html! {
        (name_heading("Capability", tool, tags))
        @if evaluation.approved.is_none() && !is_waiting { p.note.bad { (html::sentence(&evaluation.condition.message)) } }
        @if let Some(differences) = context.view.differences(evaluation).filter(|_| is_waiting) {
            section.card {
                header { h2 { "What changed" } }
                @if !evaluation.changes.is_empty() { div.body { (html::changes(&*evaluation.changes)) } }
                (contract::against_approved(&differences))
            }
        }
        @if let Some(current) = &evaluation.current { (contract::whole(current)) }
        section.card.decision[is_waiting] {
            header.cluster {
                h2.grow { "Decisions" }
                @if may_withdraw { (context.undo("withdraw", "Withdraw", &name, &here)) }
                @if context.may.deselect { (context.undo("deselect", "Deselect", &name, "/operations")) }
            }
            dl.body.facts { (queue::people(&context, evaluation)) }
            @if is_waiting { footer { (context.approval(evaluation, &here)) } }
        }
        @if !entries.is_empty() {
            section.card { header { h2 { "History" } } (history::table(&context, &entries)) }
        }
    };
    Ok(context.page(if is_waiting { Tab::Queue } else { Tab::Operations }, tool, content))
}
