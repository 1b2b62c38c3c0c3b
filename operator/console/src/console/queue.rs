//! The first page: what waits for an approval, and what drifted.

use countersign_api::decide::CapabilityEvaluation;
use countersign_api::resources::some_of;
use maud::{Markup, html};

use super::layout::{PageContext, Tab, capability_tag, heading};
use super::waiting::{Item, Wait, items};
use super::{causes, contract};
use crate::html::{self, Page};
use crate::inventory::has_words;
use crate::mirror::MirroredProduct;
use crate::wording::counted;

const PAGE_SIZE: usize = 10;
/// A longer comparison starts folded, unless it holds wording: no named change quotes that.
const LONGEST_OPEN_COMPARISON: usize = 8;
const STUCK_SHOWN: usize = 50;

pub(super) async fn page(context: PageContext) -> Page {
    let (view, query) = (&context.view, &context.query);
    let all = items(view);
    let count = |wait| all.iter().filter(|item| item.wait == wait).count();
    let evaluations = || view.outcome.capabilities.values();
    let approved = evaluations().filter(|evaluation| evaluation.approved.is_some()).count();
    let is_chosen = |item: &&Item| {
        let snapshot = &item.current.snapshot;
        query.allows("state", item.wait.as_str())
            && query.allows("risk", snapshot.risk.as_str())
            && has_words(query.search(), &[item.name, &snapshot.name, &item.current.operation_key])
    };
    let chosen: Vec<_> = all.iter().filter(is_chosen).collect();
    let (shown, pages) = query.page(&chosen, PAGE_SIZE);
    let choices = html! {
        (query.choice("state", "Any state", Wait::ALL.map(Wait::as_str))) (query.risk_choice())
    };
    let content = html! {
        (heading("Review queue", "No write, and no change to anything approved, goes into a package until somebody approves it."))
        (source_trouble(view))
        ul.tiles aria-label="Capabilities by state" {
            (html::tile(count(Wait::Drifted), html! { "Drifted" }, "The approval is revoked"))
            (html::tile(count(Wait::New), html! { "Waiting" }, "Selected, and not approved yet"))
            (html::tile(count(Wait::Reworded), html! { "Reworded" }, "The approved wording still ships"))
            @if count(Wait::Improved) > 0 { (html::tile(count(Wait::Improved), html! { "Improved" }, "The approved reading still ships")) }
            (html::tile(approved, html! { "Ready to publish" }, &format!("Of {} selected", counted(evaluations().len(), "capability"))))
        }
        (causes::overview(&context, &all))
        @if all.is_empty() {
            div.card { (html::empty("Nothing waits for a decision", "Select operations, and those that need an approval appear here.")) }
        } @else {
            h2.unseen { "One by one" }
            @if all.len() > PAGE_SIZE || chosen.len() < all.len() { (query.filters("Search the queue", choices)) }
            @if shown.is_empty() { div.card { (html::empty("Nothing matches", "Try fewer words, or another filter.")) } }
            @for item in shown { (card(&context, item)) }
            (pages)
        }
        (stuck(&context))
    };
    context.page(Tab::Queue, "Review queue", content)
}

fn card(context: &PageContext, item: &Item) -> Markup {
    let Item { name, evaluation, current, changes, wait } = item;
    let snapshot = &current.snapshot;
    html! {
        article.card {
            header.cluster {
                h3 { (context.link("capabilities", name, &snapshot.name)) }
                (html::risk(snapshot.risk))
                (html::flags(snapshot.requires_user_identity, snapshot.root))
                span.end { (capability_tag(evaluation)) }
            }
            div.body.case {
                div.stack {
                    @if [Wait::Drifted, Wait::Improved].contains(wait) { div { h4 { "What changed" } (html::changes(*changes)) } }
                    div { h4 { "What agents are told" } (html::description(&snapshot.description)) }
                }
                dl.facts { (contract::rating(current)) (contract::policies(snapshot)) (people(context, evaluation)) }
            }
            @if let Some(differences) = context.view.differences(evaluation) {
                @let has_wording = differences.iter().any(|difference| difference.has_wording);
                details open[has_wording || differences.len() <= LONGEST_OPEN_COMPARISON] {
                    summary { "Side by side " small { (counted(differences.len(), "difference")) } }
                    (contract::against_approved(&differences))
                }
            } @else {
                details open { summary { "Arguments" } (contract::arguments(snapshot)) }
                (contract::schema("Input schema", &snapshot.input_schema))
            }
            footer { (context.approval(evaluation, &context.here(""))) }
        }
    }
}

/// Who selected it, and who approved it.
pub(super) fn people(context: &PageContext, evaluation: &CapabilityEvaluation) -> Markup {
    let approvals = evaluation.approved.iter().flat_map(|approved| &approved.records);
    html! {
        @if let Some(selection) = &evaluation.selection {
            dt { "Selected by" } dd { (context.actor(&selection.actor)) " " span.soft { (html::time(selection.time)) } }
        }
        @for record in approvals.chain(&evaluation.revoked) {
            @let entry = &record.spec.entry;
            dt { @if evaluation.revoked.is_some() { "Last approval" } @else { "Approved by" } }
            dd { (context.actor(&entry.actor)) " " span.soft { (html::time(entry.time)) } }
        }
    }
}

/// While a Source is not ready, the queue may be out of date.
fn source_trouble(view: &MirroredProduct) -> Markup {
    let ready = view.state.objects.sources.iter().filter_map(|(name, source)| {
        Some((name, source.status.as_ref()?.observed.condition(countersign_api::resources::READY)?))
    });
    html! {
        @for (name, condition) in ready.filter(|(_, condition)| condition.status != "True") {
            p.note.warn { strong { "Source " (name) ": " } (html::sentence(&condition.message)) }
        }
    }
}

/// Those that no approval would put right, such as one whose operation is gone.
fn stuck(context: &PageContext) -> Markup {
    let evaluations = context.view.outcome.capabilities.iter();
    let stuck: Vec<_> =
        evaluations.filter(|(_, s)| s.approved.is_none() && !s.awaits_approval()).collect();
    let (shown, others) = stuck.split_at(stuck.len().min(STUCK_SHOWN));
    let rows = html! {
        @for (name, evaluation) in shown {
            tr {
                th scope="row" { (context.link("capabilities", name, name)) }
                td { (capability_tag(evaluation)) }
                td { (html::sentence(&evaluation.condition.message)) }
            }
        }
    };
    html! {
        @if !stuck.is_empty() {
            section.card {
                header { h2 { "Needs a correction" } p { "No approval would put these right." } }
                (html::table(&["Capability", "State", "Why"], rows))
                @if !others.is_empty() { footer { "Also " (some_of(others.iter().map(|(name, _)| name))) "." } }
            }
        }
    }
}
