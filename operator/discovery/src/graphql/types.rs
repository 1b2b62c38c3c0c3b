//! GraphQL's types as JSON Schema.

use apollo_compiler::Schema;
use apollo_compiler::ast::{self, FieldDefinition, InputValueDefinition, Type};
use apollo_compiler::schema::ExtendedType;
use countersign_contract::graph::{Composite, Graph};
use serde_json::{Value, json};

use crate::document::Node;
use crate::limits::{Limit, MAX_GRAPHQL_NAME, Meter};

/// Also counts the copies of a type's name that its interfaces will hold.
pub(super) fn check_names(schema: &Schema, meter: &Meter) -> Result<(), Limit> {
    for (name, kind) in &schema.types {
        let values = kind.as_enum().into_iter().flat_map(|choices| choices.values.keys());
        let fields = fields_of(kind).into_iter().map(|field| &field.name);
        if fields.chain(values).chain([name]).any(|name| name.len() > MAX_GRAPHQL_NAME) {
            return Err(Limit::Name);
        }
        meter.hold(kind.as_object().map_or(0, |it| it.implements_interfaces.len() * name.len()))?;
    }
    Ok(())
}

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

/// A custom scalar can be any JSON, so its name is all that can be said.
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
        custom => json!({"title": custom}),
    })
}

/// A schema for each input type, under its name, and for it or null, under its name and `?`.
pub(super) fn input_definitions(schema: &Schema) -> Node {
    let mut definitions = Vec::new();
    for (name, kind) in &schema.types {
        let mut or_null = json!({"$ref": format!("#/types/{name}"), "nullable": true});
        let definition = match (leaf(kind), kind.as_input_object()) {
            (Some(mut leaf), _) => {
                if name == "Int" {
                    (leaf["minimum"], leaf["maximum"]) = (i32::MIN.into(), i32::MAX.into());
                }
                or_null["title"] = leaf["title"].clone();
                Node::of_value(leaf)
            }
            (None, Some(input)) => object(input.fields.values().map(|field| &***field)),
            (None, None) => continue,
        };
        let mut keywords = definition.entries().to_vec();
        let description = kind.description().filter(|_| !kind.is_built_in());
        keywords
            .extend(description.map(|text| ("description".into(), Node::Text((**text).into()))));
        definitions.push((name.as_str().into(), Node::map(keywords)));
        definitions.push((format!("{name}?").into(), Node::of_value(or_null)));
    }
    Node::map(definitions)
}

/// Each field becomes a node at once, since a `Value` of all of them would be ten times the size.
pub(super) fn object<'s>(inputs: impl Iterator<Item = &'s InputValueDefinition>) -> Node {
    let (mut properties, mut required) = (Vec::new(), Vec::new());
    for input in inputs {
        let mut property = reference(&input.ty);
        property["description"] = input.description.as_deref().into();
        if let Some(default) = &input.default_value {
            property["default"] = literal(default);
        }
        properties.push((input.name.as_str().into(), Node::of_value(property)));
        required.extend(input.is_required().then(|| Node::Text(input.name.as_str().into())));
    }
    Node::map(vec![
        ("additionalProperties".into(), Node::Bool(false)),
        ("properties".into(), Node::map(properties)),
        ("required".into(), Node::List(required.into())),
        ("type".into(), Node::Text("object".into())),
    ])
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
