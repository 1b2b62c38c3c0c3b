//! Groups the changes of many tools by what caused them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Change;

/// One change to a description, and the tools that it reached.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// The [`Change::cause`] that they share.
    pub id: String,
    /// The commonest of their messages, and at how many other paths the same happened.
    pub label: String,
    /// Whether it breaks any of them.
    pub breaking: bool,
    /// Sorted.
    pub names: Vec<String>,
}

/// The cause that reached the most tools comes first.
pub fn by_cause<'a>(tools: impl IntoIterator<Item = (&'a str, &'a [Change])>) -> Vec<Cause> {
    let mut reached = BTreeMap::<&str, Vec<(&str, &Change)>>::new();
    for (name, changes) in tools {
        for change in changes {
            reached.entry(&change.cause).or_default().push((name, change));
        }
    }
    let cause = |(id, reached): (&str, Vec<(&str, &Change)>)| Cause {
        id: id.to_owned(),
        label: label(reached.iter().map(|(_, change)| change.message.as_str())),
        breaking: reached.iter().any(|(_, change)| change.breaking),
        names: reached
            .iter()
            .map(|(name, _)| name.to_string())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
    };
    let mut causes: Vec<_> = reached.into_iter().map(cause).collect();
    causes.sort_by_cached_key(|cause| (Reverse(cause.names.len()), cause.label.clone()));
    causes
}

fn label<'a>(messages: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    messages.for_each(|message| *counts.entry(message).or_default() += 1);
    let commonest = counts.iter().min_by_key(|(message, count)| (Reverse(**count), message.len()));
    let commonest = commonest.map_or("", |(message, _)| message);
    match counts.len() - 1 {
        0 => commonest.to_owned(),
        1 => format!("{commonest}, and likewise in 1 other place"),
        others => format!("{commonest}, and likewise in {others} other places"),
    }
}
