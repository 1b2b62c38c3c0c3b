//! Groups the changes of many tools by what caused them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::Change;

/// One change to a description, and the tools that it reached.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// The [`Change::cause`] that they share.
    pub id: String,
    /// The shortest of their messages, which is the one nearest to the component itself.
    pub label: String,
    /// Whether it breaks any of them.
    pub breaking: bool,
    /// Sorted.
    pub names: Vec<String>,
}

/// The cause that reached the most tools comes first.
pub fn by_cause<'a>(tools: impl IntoIterator<Item = (&'a str, &'a [Change])>) -> Vec<Cause> {
    let mut causes = BTreeMap::<&str, Cause>::new();
    for (name, changes) in tools {
        for change in changes {
            let cause = causes.entry(&change.cause).or_insert_with(|| Cause {
                id: change.cause.clone(),
                label: change.message.clone(),
                breaking: false,
                names: Vec::new(),
            });
            if (change.message.len(), &change.message) < (cause.label.len(), &cause.label) {
                cause.label.clone_from(&change.message);
            }
            cause.breaking |= change.breaking;
            cause.names.push(name.to_owned());
        }
    }
    let mut causes: Vec<_> = causes.into_values().collect();
    for cause in &mut causes {
        cause.names.sort_unstable();
        cause.names.dedup();
    }
    causes.sort_by_cached_key(|cause| (Reverse(cause.names.len()), cause.label.clone()));
    causes
}
