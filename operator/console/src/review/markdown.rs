use countersign_contract::visible;
use jiff::Timestamp;

use super::{Act, GUARANTEES, Review, Tool, Upgrade};
use crate::{html, wording};

impl Review {
    /// The review as GitHub-flavoured Markdown.
    pub fn markdown(&self) -> String {
        let particulars = self.particulars().into_iter();
        let counts = html::by_risk(self.risks).map(|(risk, count)| {
            vec![risk.to_string(), count.to_string(), wording::meaning(risk).to_owned()]
        });
        let mut blocks = vec![
            format!("# Security review: {} {}", escaped(&self.product), escaped(&self.version)),
            list(particulars.map(|(name, value)| format!("**{name}:** {}", escaped(&value)))),
            "## Summary".to_owned(),
            table(&["Risk", "Capabilities", "Meaning"], counts.into_iter()),
            format!("Acting as a user: {} of {}.", self.acting_as_user(), self.tools.len()),
        ];
        blocks.extend(self.upgrade.iter().flat_map(upgrade));
        let headings =
            ["Capability", "Risk", "Acts as a user", "Description", "Selected by", "Approved by"];
        blocks.extend(["## Capabilities".to_owned(), table(&headings, self.tools.iter().map(row))]);
        if !self.skills.is_empty() {
            let rows = self.skills.iter().map(|(name, text)| vec![escaped(name), escaped(text)]);
            blocks
                .extend(["## Instructions for agents".to_owned(), table(&["Name", "Text"], rows)]);
        }
        blocks.extend([
            "## What holds".to_owned(),
            list(GUARANTEES.into_iter().map(str::to_owned)),
            format!("Written by Countersign on {}.\n", wording::moment(Timestamp::now())),
        ]);
        blocks.join("\n\n")
    }
}

fn upgrade(upgrade: &Upgrade) -> [String; 2] {
    let rows = upgrade.tools.iter().map(|upgraded| {
        let changes: Vec<_> = upgraded.changes.iter().map(|c| c.message.as_str()).collect();
        let (delta, risk) = (upgraded.delta.label(), upgraded.tool.risk);
        vec![name(&upgraded.tool), delta.to_owned(), risk.to_string(), escaped(&changes.join("; "))]
    });
    let heading = format!("## Changes since {}", escaped(&upgrade.from));
    [heading, table(&["Capability", "Change", "Risk", "Details"], rows)]
}

fn row(tool: &Tool) -> Vec<String> {
    let approvers: Vec<_> = tool.approved.iter().map(Act::to_string).collect();
    vec![
        name(tool) + if tool.is_switched_off { " (switched off)" } else { "" },
        tool.risk.to_string() + if tool.is_root { ", root action" } else { "" },
        if tool.acts_as_user { "yes" } else { "no" }.to_owned(),
        escaped(&tool.description),
        escaped(&tool.selected.to_string()),
        escaped(&approvers.join("; ")),
    ]
}

/// A tool's name holds only letters, digits, `_` and `-`.
fn name(tool: &Tool) -> String {
    format!("`{}`", tool.name)
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.map(|item| format!("- {item}")).collect::<Vec<_>>().join("\n")
}

fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let head = [headings.join(" | "), vec!["---"; headings.len()].join(" | ")];
    let lines = head.into_iter().chain(rows.map(|cells| cells.join(" | ")));
    lines.map(|line| format!("| {line} |")).collect::<Vec<_>>().join("\n")
}

/// Text that stays text, on one line.
fn escaped(untrusted: &str) -> String {
    let mut text = String::with_capacity(untrusted.len());
    for character in visible(&untrusted.replace("\r\n", "\n")).chars() {
        match character {
            '\n' | '\t' => text.push(' '),
            '<' => text += "&lt;",
            '>' => text += "&gt;",
            '&' => text += "&amp;",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => {
                text.extend(['\\', character]);
            }
            _ => text.push(character),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_cannot_leave_its_cell_or_become_markup() {
        assert_eq!(
            escaped("a|b\n# ![x](y) <img> \\|\u{1b}"),
            r"a\|b \# !\[x\](y) &lt;img&gt; \\\|\\u{1b}"
        );
    }
}
