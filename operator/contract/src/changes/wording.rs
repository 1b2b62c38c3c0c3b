//! Phrases that several kinds of change share.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;
use serde_json::{Value, json};

use super::Change;

const LONGEST_VALUE: usize = 120;
const LONGEST_LIST: usize = 8;

/// A value as JSON, cut short: messages go into a resource's status.
pub(super) fn shown(value: &impl Serialize) -> String {
    let mut text = json!(value).to_string();
    if text.len() > LONGEST_VALUE {
        text.truncate(text.floor_char_boundary(LONGEST_VALUE));
        text.push('…');
    }
    text
}

/// `a, b and c`
pub(super) fn listed(items: impl IntoIterator<Item = impl Display>, conjunction: &str) -> String {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > LONGEST_LIST {
        let more = items.split_off(LONGEST_LIST - 1).len();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// That a setting appeared, went or took another value.
pub(super) fn setting<T: Serialize + PartialEq>(
    what: &str,
    old: Option<T>,
    new: Option<T>,
    breaking: bool,
) -> Option<Change> {
    let message = match (&old, &new) {
        (None, Some(new)) => format!("{what} is now {}", shown(new)),
        (Some(old), None) => format!("{what} {} was removed", shown(old)),
        (Some(old), Some(new)) if old != new => {
            format!("{what} changed from {} to {}", shown(old), shown(new))
        }
        _ => return None,
    };
    Some(Change::caused_by(&json!([what, old, new]).to_string(), &message, breaking))
}

/// For a difference that has no better name.
pub(super) fn unexplained(what: &str, old: &Value, new: &Value) -> Change {
    let pointer = first_difference(old, new);
    let place = if pointer.is_empty() { "its root".to_owned() } else { shown(&pointer) };
    Change::new(format!("{what} changed at {place}"), true)
}

/// As a JSON pointer.
fn first_difference(old: &Value, new: &Value) -> String {
    let steps: Vec<(String, Option<&Value>, Option<&Value>)> = match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
            let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
            keys.into_iter().map(|key| (escaped(key), old.get(key), new.get(key))).collect()
        }
        (Value::Array(old), Value::Array(new)) => (0..old.len().max(new.len()))
            .map(|index| (index.to_string(), old.get(index), new.get(index)))
            .collect(),
        _ => Vec::new(),
    };
    match steps.into_iter().find(|(_, old, new)| old != new) {
        Some((step, Some(old), Some(new))) => format!("/{step}{}", first_difference(old, new)),
        Some((step, ..)) => format!("/{step}"),
        None => String::new(),
    }
}
