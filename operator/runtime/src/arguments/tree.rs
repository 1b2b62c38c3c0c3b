//! Finds the parts of a schema that speak of one value. A *node* is a schema inside the whole.

use std::ops::{BitAnd, BitOr};

use countersign_contract::Schema;
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// Deeper nesting that gets no nearer to a value is a circle of references.
pub(super) const MAX_NESTING: usize = 12;

pub(crate) struct Tree(Value);

/// A set of JSON types.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    pub(super) const NULL: Self = Self(1);
    const BOOLEAN: Self = Self(1 << 1);
    pub(super) const INTEGER: Self = Self(1 << 2);
    /// The numbers that are no integers.
    pub(super) const FRACTION: Self = Self(1 << 3);
    pub(super) const STRING: Self = Self(1 << 4);
    const ARRAY: Self = Self(1 << 5);
    const OBJECT: Self = Self(1 << 6);
    const ANY: Self = Self(u8::MAX);

    /// Of a JSON text. A number such as `1.0` or `1e3` counts as both kinds of number.
    pub(super) fn of_json(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'n') => Self::NULL,
            Some(b't' | b'f') => Self::BOOLEAN,
            Some(b'"') => Self::STRING,
            Some(b'[') => Self::ARRAY,
            Some(b'{') => Self::OBJECT,
            _ if json.parse().is_ok_and(|number: f64| number.fract() == 0.0) => {
                Self::INTEGER | Self::FRACTION
            }
            _ => Self::FRACTION,
        }
    }

    /// What a node's own `type`, `enum` and `const` allow.
    pub(super) fn of_node(node: &Value) -> Self {
        let any_of = |keyword, types: fn(&Value) -> Self| match node.get(keyword) {
            None => Self::ANY,
            Some(Value::Array(listed)) if keyword != "const" => {
                listed.iter().map(types).fold(Self::NONE, BitOr::bitor)
            }
            Some(one) => types(one),
        };
        match node {
            Value::Bool(false) => Self::NONE,
            _ => {
                any_of("type", Self::named)
                    & any_of("enum", Self::of_value)
                    & any_of("const", Self::of_value)
            }
        }
    }

    pub(super) fn meets(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// As a `type` would list them.
    pub(super) fn names(self) -> Vec<&'static str> {
        let number = if self.meets(Self::FRACTION) { "number" } else { "integer" };
        let names = ["array", "boolean", "null", number, "object", "string"];
        names.into_iter().filter(|name| self.meets(Self::named(&(*name).into()))).collect()
    }

    fn named(name: &Value) -> Self {
        match name.as_str() {
            Some("null") => Self::NULL,
            Some("boolean") => Self::BOOLEAN,
            Some("integer") => Self::INTEGER,
            Some("number") => Self::INTEGER | Self::FRACTION,
            Some("string") => Self::STRING,
            Some("array") => Self::ARRAY,
            Some("object") => Self::OBJECT,
            _ => Self::ANY,
        }
    }

    fn of_value(value: &Value) -> Self {
        match value {
            Value::Null => Self::NULL,
            Value::Bool(_) => Self::BOOLEAN,
            Value::Number(number) if number.is_f64() => Self::INTEGER | Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            Value::String(_) => Self::STRING,
            Value::Array(_) => Self::ARRAY,
            Value::Object(_) => Self::OBJECT,
        }
    }
}

impl BitOr for Types {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Types {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Tree {
    pub(super) fn new(schema: &Schema) -> Self {
        Self(schema.without_prose().to_value())
    }

    pub(super) fn root(&self) -> &Value {
        &self.0
    }

    /// Whether the schema names this argument.
    pub(crate) fn declares(&self, argument: &str) -> bool {
        let nodes = self.related([self.root()]);
        nodes.iter().any(|node| node["properties"].get(argument).is_some())
    }

    pub(crate) fn requires(&self, argument: &str) -> bool {
        listed(&self.0["required"]).iter().any(|required| required == argument)
    }

    /// Whether an argument is a list, and cannot be text.
    pub(crate) fn is_list(&self, argument: &str) -> bool {
        let types = self.types(&self.0["properties"][argument]);
        types.meets(Types::ARRAY) && !types.meets(Types::STRING)
    }

    /// The other nodes that a value of this one must also fit.
    pub(super) fn conjuncts<'a>(&'a self, node: &'a Value) -> impl Iterator<Item = &'a Value> {
        referent(&self.0, node).into_iter().chain(listed(&node["allOf"]))
    }

    /// The types that a node may allow. It surely allows no other.
    pub(super) fn types(&self, node: &Value) -> Types {
        self.types_within(node, MAX_NESTING)
    }

    /// These nodes, and each that may speak of the same value as one of them.
    pub(super) fn related<'a>(
        &'a self,
        nodes: impl IntoIterator<Item = &'a Value>,
    ) -> Vec<&'a Value> {
        let (mut found, mut pending) = (Vec::<&Value>::new(), Vec::from_iter(nodes));
        while let Some(node) = pending.pop() {
            if node.is_object() && !found.iter().any(|known| std::ptr::eq(*known, node)) {
                found.push(node);
                pending.extend(self.conjuncts(node).chain(unions(node).flatten()));
                pending.extend(["then", "else"].into_iter().filter_map(|it| node.get(it)));
            }
        }
        found
    }

    fn types_within(&self, node: &Value, nesting: usize) -> Types {
        let Some(nesting) = nesting.checked_sub(1) else { return Types::ANY };
        let of = |inner| self.types_within(inner, nesting);
        let of_unions = unions(node).map(|all| all.iter().map(of).fold(Types::NONE, BitOr::bitor));
        self.conjuncts(node).map(of).chain(of_unions).fold(Types::of_node(node), BitAnd::bitand)
    }
}

/// What a node's `$ref` points to.
pub(super) fn referent<'a>(root: &'a Value, node: &Value) -> Option<&'a Value> {
    let pointer = node.get("$ref")?.as_str()?.strip_prefix('#')?;
    root.pointer(&percent_decode_str(pointer).decode_utf8().ok()?)
}

/// The branches of a node's `anyOf`, and those of its `oneOf`.
pub(super) fn unions(node: &Value) -> impl Iterator<Item = &[Value]> {
    ["anyOf", "oneOf"].into_iter().filter_map(|union| Some(node.get(union)?.as_array()?.as_slice()))
}

/// The node for an object's member. Which names `patternProperties` takes is left to the check.
pub(super) fn member<'a>(node: &'a Value, name: &str) -> Option<&'a Value> {
    let others =
        || node.get("additionalProperties").filter(|_| node["patternProperties"].is_null());
    node["properties"].get(name).or_else(others)
}

/// The node for a list's item.
pub(super) fn item(node: &Value, index: usize) -> Option<&Value> {
    node["prefixItems"].get(index).or_else(|| node.get("items"))
}

pub(super) fn listed(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
