//! A list of types becomes `anyOf`: Gemini takes only one name as `type`.

use serde_json::{Value, json};

use super::{Keywords, add_any_of};

/// Each type's branch gets the keywords that bear on it, since Gemini also refuses `items` or
/// `properties` on a schema that is not of their type.
pub(super) fn split_list(keywords: &mut Keywords) {
    let Some(Value::Array(names)) = keywords.get("type") else { return };
    let mut names: Vec<_> = names.iter().filter_map(Value::as_str).map(str::to_owned).collect();
    // Clients that read only one branch read the first.
    names.sort_by_key(|name| name == "null");
    keywords.remove("type");
    let values = keywords.remove("enum");
    let branch = |name: &String| {
        let own = keywords_of(name).iter().filter_map(|own| keywords.get_key_value(*own));
        let mut branch: Keywords = own.map(|(key, value)| (key.clone(), value.clone())).collect();
        branch.insert("type".into(), name.as_str().into());
        if let Some(Value::Array(values)) = &values {
            let own: Vec<_> = values.iter().filter(|value| is_of(name, value)).cloned().collect();
            if own.is_empty() {
                return None;
            }
            if name != "null" {
                branch.insert("enum".into(), own.into());
            }
        }
        Some(branch)
    };
    let mut branches: Vec<_> = names.iter().filter_map(branch).collect();
    keywords.retain(|keyword, _| !names.iter().any(|name| keywords_of(name).contains(&&**keyword)));
    match branches.len() {
        0 => drop(keywords.insert("not".into(), json!({}))),
        1 => keywords.append(&mut branches[0]),
        _ => add_any_of(keywords, branches.into()),
    }
}

fn keywords_of(name: &str) -> &'static [&'static str] {
    match name {
        "string" => {
            &["contentEncoding", "contentMediaType", "format", "maxLength", "minLength", "pattern"]
        }
        "integer" | "number" => {
            &["exclusiveMaximum", "exclusiveMinimum", "format", "maximum", "minimum", "multipleOf"]
        }
        "array" => &[
            "contains",
            "items",
            "maxContains",
            "maxItems",
            "minContains",
            "minItems",
            "prefixItems",
            "uniqueItems",
        ],
        "object" => &[
            "additionalProperties",
            "dependentRequired",
            "dependentSchemas",
            "maxProperties",
            "minProperties",
            "patternProperties",
            "properties",
            "propertyNames",
            "required",
        ],
        _ => &[],
    }
}

fn is_of(name: &str, value: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(_) => name == "integer" || name == "number",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}
