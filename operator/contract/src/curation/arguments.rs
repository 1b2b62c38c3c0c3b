//! Takes pinned and hidden arguments out of an input schema.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{ArgumentRule, CurationError};
use crate::binding::{Body, HttpBinding};
use crate::schema::{IN_PLACE, visit};
use crate::{Binding, Pin, PinnedValue, Schema};

pub(super) fn apply(
    schema: &Schema,
    rules: &BTreeMap<String, ArgumentRule>,
) -> Result<(Schema, BTreeMap<String, Pin>), CurationError> {
    let mut pins = BTreeMap::new();
    if rules.is_empty() {
        return Ok((schema.clone(), pins));
    }
    let original = schema.to_value();
    let mut root = original.clone();
    for (name, rule) in rules {
        let Some(argument) = original["properties"].get(name) else {
            let known = original["properties"].as_object().into_iter().flat_map(Map::keys);
            let known = super::listed(known);
            return Err(CurationError::UnknownArgument { name: name.clone(), known });
        };
        let value = match (&rule.value, &rule.from, rule.hidden) {
            (Some(value), None, None) => Some(PinnedValue::Fixed(value.clone())),
            (None, Some(key), None) => Some(PinnedValue::From(key.clone())),
            (None, None, Some(true)) => None,
            (None, None, Some(false)) => continue,
            _ => return Err(CurationError::AmbiguousRule(name.clone())),
        };
        match value {
            Some(_) if is_in_shared_rule(&original, name) => {
                return Err(CurationError::EntangledArgument(name.clone()));
            }
            Some(value) => pins.extend([(name.clone(), pin(name, value, argument, &original)?)]),
            None if lists(&original["required"], name) => {
                return Err(CurationError::HiddenRequired(name.clone()));
            }
            None => {}
        }
        remove(&mut root, name);
    }
    Ok((Schema::new(with_used_definitions(root, &original)), pins))
}

/// An open body's schema admits any name, so only the binding can keep a hidden argument out.
pub(super) fn withhold_hidden(binding: &mut Binding, rules: &BTreeMap<String, ArgumentRule>) {
    if let Binding::Http(HttpBinding { body: Some(Body { open: Some(open), .. }), .. }) = binding {
        let hidden = rules.iter().filter(|(_, rule)| rule.hidden == Some(true));
        open.withheld.extend(hidden.map(|(name, _)| name.clone()));
    }
}

fn pin(
    name: &str,
    value: PinnedValue,
    argument: &Value,
    root: &Value,
) -> Result<Pin, CurationError> {
    let schema = Schema::new(with_used_definitions(argument.clone(), root)).without_prose();
    if let PinnedValue::Fixed(fixed) = &value {
        let refused = |problem| CurationError::InvalidValue { name: name.to_owned(), problem };
        let validator = jsonschema::draft202012::new(&schema.to_value());
        let validator = validator.map_err(|error| refused(error.to_string()))?;
        validator.validate(fixed).map_err(|error| refused(error.to_string()))?;
    }
    Ok(Pin { value, schema })
}

fn remove(root: &mut Value, name: &str) {
    let Value::Object(root) = root else { return };
    if let Some(Value::Object(properties)) = root.get_mut("properties") {
        properties.remove(name);
    }
    if let Some(Value::Array(required)) = root.get_mut("required") {
        required.retain(|listed| listed != name);
        if required.is_empty() {
            root.remove("required");
        }
    }
}

fn lists(names: &Value, name: &str) -> bool {
    names.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Whether a rule across several arguments mentions it. The agent's arguments are checked without
/// the pinned ones, so such a rule would come out wrong.
fn is_in_shared_rule(schema: &Value, name: &str) -> bool {
    let mut dependencies = (["dependentRequired", "dependentSchemas"].into_iter())
        .filter_map(|keyword| schema[keyword].as_object())
        .flatten();
    let mut rules = IN_PLACE
        .into_iter()
        .filter_map(|keyword| schema.get(keyword))
        .flat_map(|rule| rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice));
    let mentions = |rule: &Value| {
        rule["properties"].get(name).is_some()
            || lists(&rule["required"], name)
            || is_in_shared_rule(rule, name)
    };
    dependencies.any(|(key, rule)| key == name || lists(rule, name) || mentions(rule))
        || rules.any(mentions)
}

/// Gives a schema those of `root`'s `$defs` that it reaches, and no others.
fn with_used_definitions(mut schema: Value, root: &Value) -> Value {
    let Some(keywords) = schema.as_object_mut() else { return schema };
    keywords.remove("$defs");
    let mut used = Map::new();
    let mut pending = references(&mut schema);
    while let Some(name) = pending.pop_first() {
        if let Some(definition) = root["$defs"].get(&name).filter(|_| !used.contains_key(&name)) {
            let mut definition = definition.clone();
            pending.extend(references(&mut definition));
            used.insert(name, definition);
        }
    }
    if !used.is_empty() {
        schema["$defs"] = used.into();
    }
    schema
}

fn references(schema: &mut Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    visit(schema, &mut |keywords| {
        let reference = keywords.get("$ref").and_then(Value::as_str);
        names.extend(reference.and_then(|path| path.strip_prefix("#/$defs/")).map(str::to_owned));
    });
    names
}
