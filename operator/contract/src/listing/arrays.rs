//! Every array gets `items`: without, VS Code and OpenAI refuse the whole request.

use serde_json::{Value, json};

use super::Keywords;

const NON_LISTS: [&str; 6] = ["string", "number", "integer", "boolean", "object", "null"];

/// Returns whether it loosened the schema.
pub(super) fn add_items(keywords: &mut Keywords) -> bool {
    let positions = keywords.get("prefixItems").and_then(Value::as_array);
    let is_array = match keywords.get("type") {
        Some(Value::Array(names)) => names.iter().any(|name| name == "array"),
        name => name.is_some_and(|name| name == "array"),
    };
    if !is_array && positions.is_none() {
        return false;
    }
    let positions = positions.map_or(&[][..], Vec::as_slice);
    let (length, tuple_types) = (positions.len() as u64, types_of(positions));
    let mut most = keywords.get("maxItems").and_then(Value::as_u64);
    let rest = keywords.remove("items");
    if rest == Some(Value::Bool(false)) {
        most = Some(most.map_or(length, |most| most.min(length)));
        keywords.insert("maxItems".into(), most.into());
    }
    let rest = rest.filter(|rest| rest.as_object().is_some_and(|rest| !rest.is_empty()));
    let is_closed = length > 0 && most.is_some_and(|most| most <= length);
    let is_loose = length > 0 && !is_closed && rest.is_some();
    // A client of draft 7 knows no `prefixItems`, and holds a tuple's every position to `items`.
    let items = match (tuple_types, rest) {
        (_, Some(rest)) if length == 0 => rest,
        (Some(types), _) if is_closed => any_of(types),
        (Some(types), Some(rest)) => any_of([types, vec![rest]].concat()),
        _ => anything(),
    };
    keywords.insert("items".into(), items);
    is_loose
}

/// Each position's type alone, or nothing if one has no simple type.
fn types_of(positions: &[Value]) -> Option<Vec<Value>> {
    let has = |position: &Value, name: &str| position["type"] == name;
    let is_simple = |position| NON_LISTS.iter().any(|name| has(position, name));
    let used = NON_LISTS.iter().filter(|name| positions.iter().any(|position| has(position, name)));
    positions.iter().all(is_simple).then(|| used.map(|name| json!({"type": name})).collect())
}

fn any_of(mut branches: Vec<Value>) -> Value {
    if branches.len() == 1 { branches.remove(0) } else { json!({"anyOf": branches}) }
}

/// Not `{}`, which some clients drop or take for text. The last branch is for a list, which would
/// need `items` again if it were named.
fn anything() -> Value {
    let named = NON_LISTS.iter().filter(|name| **name != "integer");
    any_of(named.map(|name| json!({"type": name})).chain([json!({})]).collect())
}
