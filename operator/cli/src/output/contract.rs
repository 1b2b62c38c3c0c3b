//! What an approver is shown.

use anyhow::Result;
use countersign_api::actions::changes_to_approve;
use countersign_api::decide::{CapabilityEvaluation, Current};
use countersign_api::resources::Reason;
use countersign_contract::changes::{self, Change};
use countersign_contract::{Snapshot, visible};
use serde_json::json;
use similar::TextDiff;

use super::format::yaml;
use super::phrases::{count, one_line, say_changes};
use super::streams::say;

/// All that would ship or, where something was approved before, all that differs from it.
pub(crate) fn say_contract(evaluation: &CapabilityEvaluation, current: &Current) -> Result<()> {
    say_heading(evaluation, current);
    current.reasons.iter().for_each(|reason| say!("    because {}", one_line(reason)));
    say!("    {}", current.fingerprint);
    let now = whole_text(&current.snapshot)?;
    let approved = evaluation.approved_snapshot().filter(|approved| *approved != current.snapshot);
    let text = match approved {
        Some(approved) => {
            say_changes(changes_to_approve(evaluation));
            let before = whole_text(&approved)?;
            TextDiff::from_lines(&before, &now).unified_diff().header("approved", "now").to_string()
        }
        None => now,
    };
    // Behind a bar, so that a description cannot pass for this program's own words.
    say!("{}", text.lines().map(|line| format!("  | {line}\n")).collect::<String>());
    Ok(())
}

/// For many at once, when nobody is asked.
pub(crate) fn say_in_brief(evaluation: &CapabilityEvaluation, current: &Current) -> Result<()> {
    say_heading(evaluation, current);
    say_changes(changes_to_approve(evaluation));
    let Some(approved) = evaluation.approved_snapshot() else { return Ok(()) };
    if evaluation.condition.reason == Reason::ImprovementAwaitsApproval {
        for change in changes::between(&approved, &current.snapshot) {
            say!("    {}", one_line(&change.message));
        }
    }
    let description = &current.snapshot.description;
    if approved.description != *description {
        say!("    the description became: {}", one_line(description));
    }
    Ok(())
}

/// One line for all the capabilities that wait only for a better reading, and none if there are none.
pub(crate) fn say_improvements<'e>(all: impl Iterator<Item = &'e CapabilityEvaluation>) {
    let improved = all.filter(|it| it.condition.reason == Reason::ImprovementAwaitsApproval);
    if let number @ 1.. = improved.count() {
        say!("{}", improvements(number));
    }
}

pub(crate) fn improvements(number: usize) -> String {
    format!(
        "This release reads the description of {} better. The approved reading ships until \
         `countersign approve --cause {}`",
        count(number, "capability"),
        Change::improvement().cause
    )
}

fn say_heading(
    evaluation: &CapabilityEvaluation,
    Current { snapshot, operation_key, .. }: &Current,
) {
    let flags =
        [(snapshot.requires_user_identity, ", acts as a user"), (snapshot.root, ", root action")];
    let flags: String = flags.iter().filter(|(holds, _)| *holds).map(|(_, flag)| *flag).collect();
    say!("{} ({}{flags}): {}", evaluation.name(), snapshot.risk, one_line(operation_key));
}

/// What an agent reads first comes first.
fn whole_text(snapshot: &Snapshot) -> Result<String> {
    let mut rest = json!(snapshot);
    let mut text = String::new();
    for field in ["name", "description", "inputSchema"] {
        let value = rest.as_object_mut().and_then(|fields| fields.remove(field));
        text += &yaml(&json!({field: value}))?;
    }
    Ok(visible(&(text + &yaml(&rest)?)).into_owned())
}
