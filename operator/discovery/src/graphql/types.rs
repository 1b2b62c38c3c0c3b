//! GraphQL's types as JSON Schema.

use apollo_compiler::Schema;
use apollo_compiler::ast::{self, FieldDefinition, InputValueDefinition, Type};
use apollo_compiler::schema::ExtendedType;
use countersign_contract::graph::{Composite, Graph};
use serde_json::{Map, Value, json};

/// Every output type, and no operation yet.
pub(super) fn graph(schema: &Schema) -> Graph {
    let implementers = schema.implementers_map();
    let mut graph = Graph::default();
    for (name, kind) in schema.types.iter().filter(|(name, _)| !name.starts_with("__")) {
        if let Some(leaf) = leaf(kind) {
            graph.leaves.insert(name.to_string(), leaf);
            continue;
        }
        let mut members: Vec<_> = match kind {
            ExtendedType::Union(union) => {
                union.members.iter().map(|m| m.name.to_string()).collect()
            }
            ExtendedType::InputObject(_) => continue,
            _ => implementers
                .get(name)
                .iter()
                .flat_map(|i| &i.objects)
                .map(|m| m.to_string())
                .collect(),
        };
        members.sort();
        let is_selectable = |field: &&FieldDefinition| {
            !field.arguments.iter().any(|argument| argument.is_required())
                && schema.is_output_type(&field.ty)
        };
        let fields = fields_of(kind).into_iter().filter(is_selectable);
        let fields = fields.map(|field| (field.name.to_string(), field.ty.to_string())).collect();
        graph.composites.insert(name.to_string(), Composite { fields, members });
    }
    graph
}

pub(super) fn fields_of(kind: &ExtendedType) -> Vec<&FieldDefinition> {
    match kind {
        ExtendedType::Object(object) => object.fields.values().map(|field| &***field).collect(),
        ExtendedType::Interface(interface) => interface.fields.values().map(|f| &***f).collect(),
        _ => Vec::new(),
    }
}

/// A custom scalar can be any JSON.
fn leaf(kind: &ExtendedType) -> Option<Value> {
    if let ExtendedType::Enum(choices) = kind {
        let mut values: Vec<_> = choices.values.keys().map(|value| value.as_str()).collect();
        values.sort_unstable();
        return Some(json!({"type": "string", "enum": values}));
    }
    Some(match kind.as_scalar()?.name.as_str() {
        "String" | "ID" => json!({"type": "string"}),
        "Int" => json!({"type": "integer"}),
        "Float" => json!({"type": "number"}),
        "Boolean" => json!({"type": "boolean"}),
        _ => json!({}),
    })
}

/// A schema for each input type, under its name, and for it or null, under its name and `?`.
pub(super) fn input_definitions(schema: &Schema) -> Map<String, Value> {
    let mut definitions = Map::new();
    for (name, kind) in &schema.types {
        let Some(mut definition) = leaf(kind).or_else(|| {
            let fields = kind.as_input_object()?.fields.values();
            Some(object(fields.map(|field| &***field)))
        }) else {
            continue;
        };
        if name == "Int" {
            (definition["minimum"], definition["maximum"]) = (i32::MIN.into(), i32::MAX.into());
        }
        if !kind.is_built_in() {
            definition["description"] = kind.description().map(|text| &**text).into();
        }
        let or_null = json!({"$ref": format!("#/types/{name}"), "nullable": true});
        definitions.extend([(name.to_string(), definition), (format!("{name}?"), or_null)]);
    }
    definitions
}

pub(super) fn object<'s>(inputs: impl Iterator<Item = &'s InputValueDefinition>) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for input in inputs {
        let mut property = reference(&input.ty);
        property["description"] = input.description.as_deref().into();
        if let Some(default) = &input.default_value {
            property["default"] = literal(default);
        }
        properties.insert(input.name.to_string(), property);
        required.extend(input.is_required().then(|| input.name.as_str()));
    }
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn reference(kind: &Type) -> Value {
    match kind {
        Type::Named(name) => json!({"$ref": format!("#/types/{name}?")}),
        Type::NonNullNamed(name) => json!({"$ref": format!("#/types/{name}")}),
        Type::List(item) => json!({"type": ["array", "null"], "items": reference(item)}),
        Type::NonNullList(item) => json!({"type": "array", "items": reference(item)}),
    }
}

fn literal(value: &ast::Value) -> Value {
    match value {
        ast::Value::Null | ast::Value::Variable(_) => Value::Null,
        ast::Value::Enum(name) => name.as_str().into(),
        ast::Value::String(text) => text.as_str().into(),
        ast::Value::Boolean(flag) => (*flag).into(),
        ast::Value::Int(number) => number.as_str().parse().unwrap_or_default(),
        ast::Value::Float(number) => number.as_str().parse().unwrap_or_default(),
        ast::Value::List(items) => items.iter().map(|item| literal(item)).collect(),
        ast::Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.to_string(), literal(field))).collect()
        }
    }
}
