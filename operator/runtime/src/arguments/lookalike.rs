//! Refuses a *lookalike*: an extra key that differs from a known one only in letter case.
//!
//! Go, .NET and others read `Amount` as `amount`. Where an object takes extra keys, that would be a
//! way round the declared field's bounds, or round a pin.

use countersign_contract::schema::visit;
use serde_json::{Map, Value};

use super::problem::Problem;
use super::tree::{self, Tree};

pub(super) fn has_open_objects(schema: &mut Value) -> bool {
    let mut found = false;
    visit(schema, &mut |keywords| {
        let fields = keywords.get("properties").and_then(Value::as_object);
        let is_closed = keywords.get("additionalProperties") == Some(&Value::Bool(false))
            && !keywords.contains_key("patternProperties");
        found |= fields.is_some_and(|fields| !fields.is_empty()) && !is_closed;
    });
    found
}

/// The arguments that are named like one which the runtime supplies.
pub(super) fn of_reserved<'a, 'name>(
    arguments: &Map<String, Value>,
    reserved: impl Iterator<Item = &'name String> + Clone,
    tree: impl Fn() -> &'a Tree,
) -> Vec<Problem> {
    let is_reserved = |name: &&String| reserved.clone().any(|other| are_alike(name, other));
    let supplied = arguments.keys().filter(is_reserved).filter(|name| !tree().declares(name));
    supplied.take(1).map(|name| Problem::unknown(name)).collect()
}

/// The first key, at any depth, that is named like a declared field of its object.
pub(super) fn of_declared(tree: &Tree, arguments: &Value) -> Option<Problem> {
    let (mut path, declared) = find(tree, &tree.related([tree.root()]), arguments)?;
    path.reverse();
    Some(Problem::new(path.join("."), format!("differs from {declared} only in letter case")))
}

/// The lookalike's path, innermost step first, and the field that it is like.
fn find<'t>(tree: &'t Tree, nodes: &[&'t Value], value: &Value) -> Option<(Vec<String>, &'t str)> {
    let descend =
        |step: &dyn ToString, inner: &Value, of: &dyn Fn(&'t Value) -> Option<&'t Value>| {
            if !inner.is_object() && !inner.is_array() {
                return None;
            }
            let nodes = tree.related(nodes.iter().copied().filter_map(of));
            let (mut path, declared) = find(tree, &nodes, inner)?;
            path.push(step.to_string());
            Some((path, declared))
        };
    let fields = || nodes.iter().filter_map(|node| node["properties"].as_object());
    match value {
        _ if nodes.is_empty() => None,
        Value::Object(members) => members.iter().find_map(|(name, inner)| {
            if !fields().any(|fields| fields.contains_key(name))
                && let Some(declared) = fields().flat_map(Map::keys).find(|it| are_alike(it, name))
            {
                return Some((vec![name.clone()], declared.as_str()));
            }
            descend(name, inner, &|node| tree::member(node, name))
        }),
        Value::Array(items) => (items.iter().enumerate())
            .find_map(|(index, inner)| descend(&index, inner, &|node| tree::item(node, index))),
        _ => None,
    }
}

/// Through upper case, since Go takes `ſ` for `s`.
fn are_alike(one: &str, other: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
    }
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => folded(one).eq(folded(other)),
    }
}
