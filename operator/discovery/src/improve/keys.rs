//! A map whose keys are numbers. Pydantic describes them as numbers, but a key in JSON is always
//! text, so as written every key would be refused.

use countersign_contract::schema::visit;
use serde_json::{Value, json};

pub(super) fn make_text(input: &mut Value) {
    let definitions = input.get("$defs").cloned().unwrap_or_default();
    visit(input, &mut |keywords| {
        let Some(rule) = keywords.get_mut("propertyNames") else { return };
        let name = rule["$ref"].as_str().and_then(|path| path.strip_prefix("#/$defs/"));
        if let Some(as_text) = as_text(name.map_or(rule, |name| &definitions[name])) {
            *rule = as_text;
        }
    });
}

/// Nothing, where the rule admits text already.
fn as_text(rule: &Value) -> Option<Value> {
    let constant = rule.get("const").map(std::slice::from_ref);
    if let Some(values) = rule["enum"].as_array().map(Vec::as_slice).or(constant) {
        let spelled =
            |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let keys: Vec<_> = values.iter().map(spelled).collect();
        return (!values.iter().all(Value::is_string))
            .then(|| json!({"type": "string", "enum": keys}));
    }
    let pattern = match rule["type"].as_str()? {
        "integer" => "^-?[0-9]+$",
        "number" => r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$",
        "boolean" => "^(true|false)$",
        _ => return None,
    };
    Some(json!({"type": "string", "pattern": pattern}))
}
