//! What an approver is shown.

use anyhow::Result;
use countersign_api::decide::{Current, Standing};
use countersign_contract::{Snapshot, visible};
use serde_json::json;
use similar::TextDiff;

use super::{one_line, say, say_changes, yaml};

/// All that would ship or, where something was approved before, all that differs from it.
pub(crate) fn say_contract(standing: &Standing, current: &Current) -> Result<()> {
    say_heading(standing, current);
    current.reasons.iter().for_each(|reason| say!("    because {}", one_line(reason)));
    say!("    {}", current.fingerprint);
    let now = whole_text(&current.snapshot)?;
    let approved = standing.approved_snapshot().filter(|approved| *approved != current.snapshot);
    let text = match approved {
        Some(approved) => {
            say_changes(&standing.changes);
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
pub(crate) fn say_in_brief(standing: &Standing, current: &Current) -> Result<()> {
    say_heading(standing, current);
    say_changes(&standing.changes);
    let description = &current.snapshot.description;
    if standing.approved_snapshot().is_some_and(|approved| approved.description != *description) {
        say!("    the description became: {}", one_line(description));
    }
    Ok(())
}

fn say_heading(standing: &Standing, Current { snapshot, operation_key, .. }: &Current) {
    let flags =
        [(snapshot.requires_user_identity, ", acts as a user"), (snapshot.root, ", root action")];
    let flags: String = flags.iter().filter(|(holds, _)| *holds).map(|(_, flag)| *flag).collect();
    say!("{} ({}{flags}): {}", standing.name(), snapshot.risk, one_line(operation_key));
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
