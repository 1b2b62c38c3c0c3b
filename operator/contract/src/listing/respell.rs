//! Walks a schema from its leaves up, and applies each rule.
//!
//! Some rules *loosen* a subschema: it then accepts more than it did. Under `not`, `if` or `oneOf`,
//! that could make the whole accept less. So each step reports whether it loosened anything, and
//! such a keyword is then loosened in turn.

use serde_json::{Value, json};

use super::{Keywords, add_any_of, arrays, pattern, types};
use crate::Schema;
use crate::schema::subschemas;

pub(super) fn whole(frozen: &Schema) -> Value {
    let mut listed = frozen.to_value();
    if respell(&mut listed, false) && frozen.as_str().contains(r#""$ref""#) {
        // Any reference may lead to what was loosened.
        listed = frozen.to_value();
        respell(&mut listed, true);
    }
    listed
}

/// Returns whether it loosened the schema.
fn respell(schema: &mut Value, references_are_loose: bool) -> bool {
    let Value::Object(keywords) = schema else { return false };
    let mut loose = references_are_loose && keywords.contains_key("$ref");
    loose |= spell_keys_as_text(keywords);

    let mut loosened = Vec::new();
    for (keyword, value) in keywords.iter_mut() {
        let respell_each = |loose, inner| respell(inner, references_are_loose) | loose;
        if subschemas(keyword, value).into_iter().fold(false, respell_each) {
            loosened.push(keyword.clone());
        }
    }
    loose |= !loosened.is_empty();
    for keyword in &loosened {
        match keyword.as_str() {
            "not" => remove(keywords, &["not"]),
            "if" => remove(keywords, &["if", "then", "else"]),
            "contains" => remove(keywords, &["maxContains"]),
            _ => false,
        };
    }
    if loosened.iter().any(|keyword| keyword == "oneOf") || is_one_of_several_lists(keywords) {
        let branches = keywords.remove("oneOf").unwrap_or_default();
        add_any_of(keywords, branches);
        loose = true;
    }

    // What these mean depends on every other keyword, including those that are left out.
    loose |= remove(keywords, &["unevaluatedItems", "unevaluatedProperties"]);
    loose |= remove_unportable_patterns(keywords);
    spell_properties_as_objects(keywords);
    loose |= arrays::add_items(keywords);
    types::split_list(keywords);
    loose
}

/// Returns whether any of them was there.
fn remove(keywords: &mut Keywords, names: &[&str]) -> bool {
    names.iter().fold(false, |removed, name| keywords.remove(*name).is_some() | removed)
}

fn remove_unportable_patterns(keywords: &mut Keywords) -> bool {
    let text = keywords.get("pattern").and_then(Value::as_str);
    let unportable = text.is_some_and(|text| !pattern::is_portable(text));
    let names = keywords.get("patternProperties").and_then(Value::as_object);
    let unportable_name = names.is_some_and(|names| !names.keys().all(|n| pattern::is_portable(n)));
    // Without its pattern, a property would count as an additional one.
    (unportable && remove(keywords, &["pattern"]))
        | (unportable_name && remove(keywords, &["patternProperties", "additionalProperties"]))
}

/// `[]` fits every kind of list, so a client that checks `oneOf` would not send it.
fn is_one_of_several_lists(keywords: &Keywords) -> bool {
    let branches = keywords.get("oneOf").and_then(Value::as_array).into_iter().flatten();
    branches.filter(|branch| branch["type"] == "array").count() > 1
}

/// pydantic describes the keys of a `dict[int, …]` as numbers, which no key in JSON is.
fn spell_keys_as_text(keywords: &mut Keywords) -> bool {
    let Some(Value::Object(keys)) = keywords.get_mut("propertyNames") else { return false };
    let pattern = match keys.get("type").and_then(Value::as_str) {
        Some("integer") => Some("^-?[0-9]+$"),
        Some("number") => None,
        _ => return false,
    };
    keys.insert("type".into(), "string".into());
    match keys.get_mut("enum") {
        Some(Value::Array(values)) => {
            values.iter_mut().filter(|v| v.is_number()).for_each(|v| *v = v.to_string().into());
        }
        _ => keys.extend(pattern.map(|pattern| ("pattern".into(), pattern.into()))),
    }
    true
}

/// The TypeScript SDK refuses the whole list if one argument's schema is `true` or `false`.
fn spell_properties_as_objects(keywords: &mut Keywords) {
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(Keywords::values_mut) {
        if let Value::Bool(accepts) = *property {
            *property = if accepts { json!({}) } else { json!({"not": {}}) };
        }
    }
}
