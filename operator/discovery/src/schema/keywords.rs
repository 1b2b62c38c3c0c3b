//! The keywords that hold no subschema: what each dialect and each untidy writer means by them.

use serde_json::{Number, Value};

use super::{Part, Shape};
use crate::document::Node;

/// Sorted, as the canonical `type` is.
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

const LOWER_BOUNDS: [&str; 6] =
    ["exclusiveMinimum", "minContains", "minItems", "minLength", "minProperties", "minimum"];
const UPPER_BOUNDS: [&str; 6] =
    ["exclusiveMaximum", "maxContains", "maxItems", "maxLength", "maxProperties", "maximum"];
const COPIED_TEXT: [&str; 3] = ["contentEncoding", "contentMediaType", "format"];

/// Whether a key bears on what a schema accepts. All others are prose, or are dropped.
pub(super) fn is_structural(key: &str) -> bool {
    matches!(
        key,
        "$ref"
            | "additionalItems"
            | "additionalProperties"
            | "allOf"
            | "anyOf"
            | "const"
            | "contains"
            | "contentEncoding"
            | "contentMediaType"
            | "default"
            | "dependencies"
            | "dependentRequired"
            | "dependentSchemas"
            | "else"
            | "enum"
            | "exclusiveMaximum"
            | "exclusiveMinimum"
            | "format"
            | "if"
            | "items"
            | "maxContains"
            | "maxItems"
            | "maxLength"
            | "maxProperties"
            | "maximum"
            | "minContains"
            | "minItems"
            | "minLength"
            | "minProperties"
            | "minimum"
            | "multipleOf"
            | "not"
            | "nullable"
            | "oneOf"
            | "pattern"
            | "patternProperties"
            | "prefixItems"
            | "properties"
            | "propertyNames"
            | "readOnly"
            | "required"
            | "then"
            | "type"
            | "unevaluatedItems"
            | "unevaluatedProperties"
            | "uniqueItems"
            | "writeOnly"
            | "x-nullable"
    )
}

/// Narrows `shape` by one keyword of `schema`. What cannot be merged is returned, to stand beside it.
pub(super) fn narrow<'d>(
    shape: &mut Shape<'d>,
    schema: &Node,
    key: &str,
    value: &Node,
) -> Option<Shape<'d>> {
    match key {
        "type" => narrow_type(shape, value),
        "enum" if !value.items().is_empty() => narrow_enum(shape, value),
        "const" => return set_or_return(shape, "const", value.to_value()),
        "default" if !shape.has("default") => shape.set_data("default", value.to_value()),
        "uniqueItems" if schema.is(key) => shape.set_data("uniqueItems", true),
        "multipleOf" => {
            let step = number(value).filter(|step| step.as_f64() > Some(0.0))?;
            return set_or_return(shape, "multipleOf", step.into());
        }
        "minimum" if schema.is("exclusiveMinimum") => {
            narrow_bound(shape, "exclusiveMinimum", value)
        }
        "maximum" if schema.is("exclusiveMaximum") => {
            narrow_bound(shape, "exclusiveMaximum", value)
        }
        _ => match COPIED_TEXT.into_iter().find(|keyword| *keyword == key) {
            Some(keyword) if !shape.has(keyword) => shape.set_data(keyword, value.as_str()?),
            _ => narrow_bound(shape, key, value),
        },
    }
    None
}

pub(super) fn set_or_return<'d>(
    shape: &mut Shape<'d>,
    keyword: &'static str,
    value: Value,
) -> Option<Shape<'d>> {
    if shape.data(keyword).is_some_and(|present| *present != value) {
        return Some(Shape::default().with_data(keyword, value));
    }
    shape.set_data(keyword, value);
    None
}

fn number(value: &Node) -> Option<Number> {
    match value {
        Node::Number(number) => Some(number.clone()),
        Node::Text(text) => match text.parse::<i64>() {
            Ok(whole) => Some(whole.into()),
            Err(_) => number(&Node::float(text.parse().ok()?)),
        },
        _ => None,
    }
}

fn narrow_bound(shape: &mut Shape<'_>, key: &str, value: &Node) {
    let mut bounds = LOWER_BOUNDS.into_iter().chain(UPPER_BOUNDS);
    let (Some(keyword), Some(bound)) = (bounds.find(|keyword| *keyword == key), number(value))
    else {
        return;
    };
    let is_count = !keyword.ends_with("imum");
    let tighter = shape.data(keyword).is_none_or(|present| {
        (bound.as_f64() > present.as_f64()) == LOWER_BOUNDS.contains(&keyword)
    });
    if tighter && (bound.is_u64() || !is_count) {
        shape.set_data(keyword, bound);
    }
}

fn type_named(name: &Node) -> Option<&'static str> {
    let name = if *name == Node::Null { "null" } else { name.as_str()? };
    let name = name.to_ascii_lowercase();
    TYPES.into_iter().find(|known| *known == name).or(match name.as_str() {
        "file" | "date" | "datetime" | "date-time" | "text" | "uuid" => Some("string"),
        "int" | "int32" | "int64" | "long" => Some("integer"),
        "float" | "double" | "decimal" => Some("number"),
        "bool" => Some("boolean"),
        _ => None,
    })
}

/// Types that contradict each other are a slip, and the first stands.
fn narrow_type(shape: &mut Shape<'_>, value: &Node) {
    let mut kinds: Vec<_> = match value {
        Node::List(names) => names.iter().filter_map(type_named).collect(),
        Node::Text(_) => type_named(value).into_iter().collect(),
        _ => return,
    };
    if value.as_str() == Some("file") {
        shape.set_data("format", "binary");
    }
    if shape.has("type") {
        kinds = (kinds.into_iter())
            .filter_map(|kind| match kind {
                _ if shape.is(kind) => Some(kind),
                "integer" | "number" if shape.is("integer") || shape.is("number") => {
                    Some("integer")
                }
                _ => None,
            })
            .collect();
    }
    set_types(shape, &kinds);
}

fn set_types(shape: &mut Shape<'_>, kinds: &[&str]) {
    match TYPES.into_iter().filter(|kind| kinds.contains(kind)).collect::<Vec<_>>()[..] {
        [] => {}
        [only] => shape.set_data("type", only),
        ref several => shape.set_data("type", several),
    }
}

fn narrow_enum(shape: &mut Shape<'_>, value: &Node) {
    let mut values: Vec<_> = value.items().iter().map(Node::to_value).collect();
    if let Some(Value::Array(present)) = shape.data("enum") {
        let present: foldhash::HashSet<_> = present.iter().collect();
        values.retain(|value| present.contains(value));
    }
    if !values.is_empty() {
        shape.set_data("enum", values);
    }
}

/// Settles what depends on several keywords, once all are known.
pub(super) fn finish(shape: &mut Shape<'_>, nullable: bool) {
    if nullable && shape.has("type") {
        let kinds = TYPES.into_iter().filter(|kind| *kind == "null" || shape.is(kind));
        set_types(shape, &kinds.collect::<Vec<_>>());
    }
    if let Some(Part::Data(Value::Array(values))) = shape.take("enum") {
        let mut values: Vec<_> = values.into_iter().filter_map(|v| as_typed(shape, v)).collect();
        if !values.is_empty() {
            values.extend(nullable.then_some(Value::Null));
            shape.set_data("enum", sorted(values));
        }
    }
    if shape.is_binary() && shape.is("string") {
        shape.set_data("contentEncoding", "base64");
    }
}

/// An enum's value in its schema's type. Otherwise `type: string, enum: [1]` would admit nothing.
fn as_typed(shape: &Shape<'_>, value: Value) -> Option<Value> {
    let fits = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(_) => shape.is("boolean"),
        Value::Number(_) => shape.is("number") || shape.is("integer"),
        Value::String(_) => shape.is("string"),
        Value::Array(_) => shape.is("array"),
        Value::Object(_) => shape.is("object"),
    };
    match value {
        _ if !shape.has("type") || fits(&value) => Some(value),
        Value::String(text) => text.parse().ok().filter(|v: &Value| fits(v) && !v.is_f64()),
        Value::Bool(_) | Value::Number(_) if shape.is("string") => Some(value.to_string().into()),
        _ => None,
    }
}

/// In the order that `countersign_contract::Schema` gives a set.
pub(super) fn sorted(mut values: Vec<Value>) -> Vec<Value> {
    values.sort_by_cached_key(Value::to_string);
    values.dedup();
    values
}
