//! The review as HTML. The portal is made of the same sections.

use countersign_contract::Risk;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{Act, GUARANTEES, Review, Tool, Upgrade};
use crate::html::{self, Page, text};
use crate::wording::{self, counted};

impl Review {
    /// The review as one HTML file that needs no other.
    pub fn html(&self) -> String {
        let title = format!("Security review: {} {}", self.product, self.version);
        let body = html! {
            main {
                div.heading { div {
                    span.eyebrow { "Security review" }
                    h1 { (self.product) " " (self.version) }
                    p { "What the AI agents of " (self.customer) " can do, and who decided that." }
                } }
                (self.summary())
                (self.about())
                @if let Some(upgrade) = &self.upgrade { (upgrade.section()) }
                (self.capabilities())
                (guarantees())
            }
            footer.colophon { "Written by Countersign on " (html::time(Timestamp::now())) "." }
        };
        Page::new(&title, body).0
    }

    pub(crate) fn summary(&self) -> Markup {
        html! {
            ul.tiles aria-label="Capabilities by risk" {
                @for (risk, count) in html::by_risk(self.risks) {
                    (html::tile(count, html::risk(risk), wording::meaning(risk)))
                }
                (html::tile(self.acting_as_user(), html::flags(true, false), "Runs only for a verified person, with their rights."))
            }
        }
    }

    pub(crate) fn about(&self) -> Markup {
        html! {
            section.card {
                header { h2 { "This package" } }
                dl.body.facts {
                    @for (name, value) in self.particulars() {
                        dt { (name) }
                        dd { @if name == "Digest" { code { (value) } } @else { (value) } }
                    }
                }
            }
        }
    }

    pub(crate) fn capabilities(&self) -> Markup {
        let headings = ["Capability", "Risk", "Acts as a user", "Selected by", "Approved by"];
        let rows = html! {
            @for tool in &self.tools {
                tr {
                    th scope="row" { (described(tool)) }
                    td { (rating(tool.risk, tool.is_root)) }
                    td data-label="Acts as a user" { @if tool.acts_as_user { strong { "Yes" } } @else { "No" } }
                    td data-label="Selected by" { (act(&tool.selected)) }
                    td data-label="Approved by" { @for approval in &tool.approved { (act(approval)) } }
                }
            }
        };
        html! {
            section.card.tools #capabilities {
                header {
                    h2 { (counted(self.tools.len(), "capability")) }
                    p { "Everything that an agent can call, the riskiest first." }
                }
                (html::table(&headings, rows))
            }
            @if !self.skills.is_empty() {
                section.card {
                    header { h2 { "Instructions for agents" } p { "They grant nothing." } }
                    div.body.stack {
                        @for (name, instructions) in &self.skills {
                            div { h3.name { (name) } p.prose { (text(instructions)) } }
                        }
                    }
                }
            }
        }
    }
}

impl Upgrade {
    pub(crate) fn section(&self) -> Markup {
        let rows = html! {
            @for upgraded in &self.tools {
                @let tool = &upgraded.tool;
                tr {
                    th scope="row" {
                        (described(tool))
                        @if !upgraded.changes.is_empty() { (html::changes(&upgraded.changes)) }
                    }
                    td { span.tag.accent { (upgraded.delta.label()) } }
                    td { span.cluster { (html::risk(tool.risk)) (html::flags(tool.acts_as_user, tool.is_root)) } }
                }
            }
        };
        html! {
            section.card #upgrade {
                header { h2 { "What changes from " (self.from) } }
                @if self.tools.is_empty() {
                    p.body { "No capability is added, changed or removed." }
                } @else {
                    (html::table(&["Capability", "Change", "Risk"], rows))
                }
            }
        }
    }
}

pub(crate) fn guarantees() -> Markup {
    html! {
        section.card {
            header { h2 { "What holds" } }
            div.body { ul.changes { @for guarantee in GUARANTEES { li { (guarantee) } } } }
        }
    }
}

fn described(tool: &Tool) -> Markup {
    html! {
        span.name { (tool.name) }
        @if tool.is_switched_off { " " span.tag { "Switched off for now" } }
        (html::description(&tool.description))
    }
}

fn rating(risk: Risk, is_root: bool) -> Markup {
    html! { span.cluster { (html::risk(risk)) (html::flags(false, is_root)) } }
}

fn act(act: &Act) -> Markup {
    html! { div { (act.by) small { (html::time(act.time)) } } }
}
