//! Who has which version, and the way to invite them to the portal.

use std::collections::HashMap;
use std::time::Duration;

use axum::Form;
use axum::extract::Path;
use axum::extract::rejection::FormRejection;
use countersign_api::decide::Plan;
use countersign_api::resources::{Kind, some_of};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::history;
use super::layout::{PageContext, Tab, heading, in_words, name_heading, tag};
use crate::error::{ErrorCode, HttpError};
use crate::html::{self, Page};
use crate::inventory::{Service, has_words, is_enforced, ready_condition};
use crate::portal::{self, Grant, Invitation, Link};
use crate::wording::{counted, number};

const PAGE_SIZE: usize = 50;
const NOT_SERVING: &str = "none yet";

pub(super) async fn list(context: PageContext) -> Page {
    let query = &context.query;
    let plans = context.view.outcome.installations.iter();
    let all: Vec<_> = plans.map(|(name, plan)| (name, plan, Service::of(plan))).collect();
    let versions = by_version(&context, all.iter().map(|(.., service)| service));
    let chosen: Vec<_> = all
        .iter()
        .filter(|(name, _, service)| {
            query.allows("version", service.version.unwrap_or(NOT_SERVING))
                && has_words(query.search(), &[name])
        })
        .collect();
    let (shown, pages) = query.page(&chosen, PAGE_SIZE);
    let rows = html! {
        @for (name, plan, service) in shown {
            tr {
                th scope="row" { (context.link("customers", name, name)) }
                td data-label="Serving" { (service.version.unwrap_or(NOT_SERVING)) }
                td data-label="Should have" { (wanted(&context, plan)) }
                td { (tags(plan, service)) }
            }
        }
    };
    let choice = query.choice("version", "Any version", versions.iter().map(|bar| bar.version));
    let content = html! {
        (heading("Customers", "Each has a runtime of their own, pinned to one package."))
        (blocks(&context))
        @if all.is_empty() {
            div.card { (html::empty("No customer yet", "`countersign install CUSTOMER --package VERSION` adds one.")) }
        } @else {
            (chart(&context, &versions, all.len()))
            (query.filters("Search by name", choice))
            div.card { (html::table(&["Customer", "Serving", "Should have", "State"], rows)) }
            (pages)
        }
    };
    context.page(Tab::Customers, "Customers", content)
}

struct Bar<'a> {
    version: &'a str,
    settled: usize,
    /// Those who are moving to another version, or wait for something.
    unsettled: usize,
}

/// The highest version first.
fn by_version<'a>(
    context: &'a PageContext,
    all: impl Iterator<Item = &'a Service<'a>>,
) -> Vec<Bar<'a>> {
    let mut bars = HashMap::new();
    for service in all {
        let version = service.version.unwrap_or(NOT_SERVING);
        let bar = bars.entry(version).or_insert(Bar { version, settled: 0, unsettled: 0 });
        *if service.is_ready { &mut bar.settled } else { &mut bar.unsettled } += 1;
    }
    let publications = context.view.publications();
    let rank =
        |bar: &Bar| publications.iter().position(|(_, p)| p.package.spec.version == bar.version);
    let mut bars: Vec<_> = bars.into_values().collect();
    bars.sort_by_cached_key(|bar| (rank(bar).unwrap_or(usize::MAX), bar.version));
    bars
}

fn chart(context: &PageContext, bars: &[Bar], total: usize) -> Markup {
    let longest = bars.iter().map(|bar| bar.settled + bar.unsettled).max().unwrap_or(1);
    let share = |count: usize| format!("{:.2}%", 100.0 * count as f64 / longest as f64);
    let swatch = |class: &str| {
        html! { svg aria-hidden="true" { rect class=(class) width="100%" height="100%" {} } }
    };
    html! {
        section.card {
            header.cluster.legend {
                h2.grow { (counted(total, "customer")) " by version" }
                small { (swatch("settled")) "Serving" }
                small { (swatch("unsettled")) "Moving or waiting" }
            }
            div.body.fleet {
                @for Bar { version, settled, unsettled } in bars {
                    a.name href=(context.query.with("version", version)) { (version) }
                    svg role="img" aria-label={ (settled) " serving, " (unsettled) " moving or waiting" } {
                        rect.settled width=(share(*settled)) height="100%" {}
                        rect.unsettled x=(share(*settled)) width=(share(*unsettled)) height="100%" {}
                    }
                    span {
                        strong { (number(settled + unsettled)) }
                        @if *unsettled > 0 { " " small { "(" (number(*unsettled)) " waiting)" } }
                    }
                }
            }
        }
    }
}

/// Only the operator knows whether the pods have a Block, so this goes by its status.
fn blocks(context: &PageContext) -> Markup {
    html! {
        @for block in context.view.state.objects.blocks.values() {
            @let observed = block.status.as_ref().map(|status| &status.observed);
            p.note.bad {
                span.name { (block.spec.tool) }
                @match ready_condition(observed, &block.metadata) {
                    Some(ready) if ready.status == "True" => { " is blocked at every customer: " (block.spec.reason) }
                    Some(ready) => { " may still run: " (html::sentence(&ready.message)) }
                    None => " may still run: the operator has not seen its Block yet",
                }
            }
        }
    }
}

fn wanted(context: &PageContext, plan: &Plan) -> Markup {
    let name = &plan.installation.spec.package;
    match context.view.outcome.packages.get(name) {
        Some(publication) => context.link("packages", name, &publication.package.spec.version),
        None => html! { (name) },
    }
}

fn tags(plan: &Plan, service: &Service) -> Markup {
    let outdated = plan.runtime.as_ref().map_or(0, |runtime| runtime.outdated.len());
    html! {
        span.cluster {
            (tag(if service.is_ready { "good" } else { "warn" }, &in_words(&service.reason)))
            @if plan.restrictions.suspended { (tag("bad", "Suspended")) }
            @if outdated > 0 { (tag("", &counted(outdated, "outdated tool"))) }
        }
    }
}

pub(super) async fn page(
    context: PageContext,
    Path((_, name)): Path<(String, String)>,
) -> Result<Page, HttpError> {
    customer(&context, &name, None)
}

fn customer(context: &PageContext, name: &str, link: Option<&Link>) -> Result<Page, HttpError> {
    let plan = context.view.outcome.installations.get(name);
    let plan = plan
        .ok_or_else(|| ErrorCode::NotFound.because(format!("there is no Installation {name}")))?;
    let service = Service::of(plan);
    let restrictions = &plan.restrictions;
    let outdated = plan.runtime.as_ref().map_or(&[][..], |runtime| &runtime.outdated);
    let entries = context.view.history_of(name, &[Kind::Installation]);
    let review = html! { a.button href=(context.url(&format!("/customers/{name}/review"))) { "Security review" } };
    let content = html! {
        (name_heading("Customer", name, review))
        div.card { dl.body.facts {
            dt { "State" } dd { (tags(plan, &service)) @if !service.is_ready { (html::sentence(service.message)) } }
            dt { "Serving" } dd { (service.version.unwrap_or(NOT_SERVING)) }
            dt { "Should have" } dd { (wanted(context, plan)) }
            @if let Some(endpoint) = service.endpoint { dt { "Endpoint" } dd { code.copy { (endpoint) } } }
            @if let Some(risk) = restrictions.max_risk { dt { "Highest risk" } dd { (html::risk(risk)) } }
            @if !restrictions.denied.is_empty() { dt { @if is_enforced(&context.view.state, plan) { "Switched off" } @else { "Denied, but not confirmed" } } dd { (some_of(&restrictions.denied)) } }
            @if !outdated.is_empty() { dt { "Changed at the source" } dd { (some_of(outdated)) } }
        } }
        (invitations(context, plan, link))
        section.card { header { h2 { "History" } } (history::table(context, &entries)) }
    };
    Ok(context.page(Tab::Customers, name, content))
}

fn invitations(context: &PageContext, plan: &Plan, link: Option<&Link>) -> Markup {
    html! {
        section.card {
            header {
                h2 { "Portal links" }
                p { "A link shows this customer what their agents can do, and lets them authorize it." }
            }
            ul.body.stack {
                @if let Some(link) = link {
                    li.note.good role="status" { "Send this to " (link.recipient) ". It is shown only now: " br; code.copy { (link.url) } }
                }
                @for grant in Grant::all(&plan.installation, Timestamp::now()) {
                    li { (grant.recipient) " " span.soft { "until " (html::time(grant.expires)) } }
                }
            }
            @if context.may.invite {
                footer { form.cluster method="post" {
                    input.grow name="recipient" required maxlength="200" placeholder="The recipient's name or address" aria-label="Recipient";
                    select name="days" aria-label="Valid for" {
                        @for days in [1, 7, 30] { option value=(days) selected[days == 7] { "For " (number(days)) @if days == 1 { " day" } @else { " days" } } }
                    }
                    button.primary { "Create a link" }
                } }
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Invite {
    recipient: String,
    days: u16,
}

pub(super) async fn invite(
    context: PageContext,
    Path((_, name)): Path<(String, String)>,
    form: Result<Form<Invite>, FormRejection>,
) -> Result<Page, HttpError> {
    let Form(Invite { recipient, days }) = form?;
    let lifetime = Duration::from_hours(24) * days.into();
    let invitation = Invitation { recipient, lifetime, portal_url: None };
    let link = portal::invite(&context.client, context.namespace(), &name, &invitation).await;
    let link = link.map_err(|error| match error {
        portal::Error::Ask(error) => HttpError::from(*error),
        other => ErrorCode::InvalidRequest.because(other),
    })?;
    customer(&context, &name, Some(&link))
}

pub(super) async fn review(
    context: PageContext,
    Path((_, name)): Path<(String, String)>,
) -> Result<Page, HttpError> {
    Ok(Page(context.view.review(&name).await?.html()))
}
