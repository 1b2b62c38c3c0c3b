//! What a schema says about one value, however its references and `allOf`s spread it out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use super::wording::listed;

/// Schemas that all apply to one value.
pub(super) type Node<'a> = Vec<&'a Value>;

#[derive(Default)]
pub(super) struct Shape<'a> {
    /// The schemas that were merged. They tell a recursive walk where it has been.
    pub(super) parts: Vec<*const Value>,
    /// Whether it names null, which `types`, `values` and `forms` leave out.
    pub(super) nullable: bool,
    /// Nothing, when any type will do.
    pub(super) types: Option<BTreeSet<&'a str>>,
    /// From `enum` and `const`, as JSON.
    pub(super) values: Option<BTreeSet<String>>,
    pub(super) fields: BTreeMap<&'a str, Node<'a>>,
    pub(super) required: BTreeSet<&'a str>,
    pub(super) items: Node<'a>,
    pub(super) other_fields: Node<'a>,
    /// The branches of `anyOf` and `oneOf`.
    pub(super) forms: Vec<&'a Value>,
    /// Whether exactly one of the forms must hold.
    pub(super) exclusive: bool,
    pub(super) keywords: BTreeMap<&'a str, Node<'a>>,
}

impl<'a> Shape<'a> {
    pub(super) fn of(node: &[&'a Value], root: &'a Value) -> Self {
        let mut shape = Self::merged(node, root);
        let a_form_is_nullable =
            || shape.forms.iter().any(|form| Self::merged(&[form], root).nullable);
        shape.nullable = shape.nullable || (shape.types.is_none() && a_form_is_nullable());
        shape
    }

    fn merged(node: &[&'a Value], root: &'a Value) -> Self {
        let mut shape = Self::default();
        node.iter().for_each(|schema| shape.merge(schema, root));
        let by_type = shape.types.as_mut().map(|types| types.remove("null"));
        let by_value = shape.values.as_mut().map(|values| values.remove("null"));
        shape.nullable |= by_type.or(by_value) == Some(true) && by_value != Some(false);
        shape
    }

    fn merge(&mut self, schema: &'a Value, root: &'a Value) {
        if *schema == false {
            self.types = Some(BTreeSet::new());
        }
        let Some(keywords) = schema.as_object() else { return };
        if self.parts.contains(&std::ptr::from_ref(schema)) {
            return;
        }
        self.parts.push(schema);
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$defs" | "definitions", _) => {}
                ("$ref", _) if let Some(target) = resolve(value, root) => self.merge(target, root),
                ("allOf", Value::Array(all)) => all.iter().for_each(|one| self.merge(one, root)),
                // A tool's root may hold no alternatives, so they go under an `if` that always holds.
                ("if", _) if *value == json!({}) => self.merge(&schema["then"], root),
                ("then", _) if schema["if"] == json!({}) => {}
                ("anyOf" | "oneOf", Value::Array(forms)) => {
                    let (null, forms): (Vec<_>, _) =
                        forms.iter().partition(|form| form["type"] == "null");
                    self.nullable |= !null.is_empty();
                    if let [only] = forms[..] {
                        self.merge(only, root);
                    } else {
                        self.forms.extend(forms);
                        self.exclusive = keyword == "oneOf";
                    }
                }
                ("type", _) => narrow(&mut self.types, many(value).filter_map(Value::as_str)),
                ("enum", _) => narrow(&mut self.values, many(value).map(Value::to_string)),
                ("const", _) => narrow(&mut self.values, [value.to_string()]),
                ("properties", Value::Object(fields)) => {
                    for (name, field) in fields {
                        self.fields.entry(name).or_default().push(field);
                    }
                }
                ("required", _) => self.required.extend(many(value).filter_map(Value::as_str)),
                ("items", Value::Object(_) | Value::Bool(_)) => self.items.push(value),
                ("additionalProperties", _) => self.other_fields.push(value),
                (keyword, _) => self.keywords.entry(keyword).or_default().push(value),
            }
        }
    }

    /// Whether it says nothing but which forms the value may take.
    pub(super) fn is_only_a_choice(&self) -> bool {
        !self.forms.is_empty() && self.types.is_none() && self.fields.is_empty()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.other_fields.iter().any(|schema| **schema == false)
    }

    pub(super) fn each_form(&self) -> Vec<Node<'a>> {
        self.forms.iter().map(|form| vec![*form]).collect()
    }

    /// In place of its fields, a large reply's schema may hold only their hash.
    pub(super) fn hashed_fields(&self) -> Option<&'a str> {
        self.keywords.get("$comment")?.first()?.as_str()?.strip_prefix("fields ")
    }
}

pub(super) fn type_names(types: Option<&BTreeSet<&str>>) -> String {
    match types {
        None => "any".to_owned(),
        Some(types) if types.is_empty() => "none".to_owned(),
        Some(types) => listed(types, "or"),
    }
}

fn many(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter()
}

fn narrow<T: Ord>(allowed: &mut Option<BTreeSet<T>>, to: impl IntoIterator<Item = T>) {
    let fits = |member: &T| allowed.as_ref().is_none_or(|allowed| allowed.contains(member));
    *allowed = Some(to.into_iter().filter(fits).collect());
}

fn resolve<'a>(reference: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

/// Compares values of two schemas by what their references lead to, not by how they are spelled.
pub(super) struct Equality<'a> {
    roots: [&'a Value; 2],
    /// References already followed. Meeting them again is a cycle, or was found equal.
    followed: HashSet<(*const Value, *const Value)>,
}

impl<'a> Equality<'a> {
    pub(super) fn holds(roots: [&'a Value; 2], old: &[&'a Value], new: &[&'a Value]) -> bool {
        let mut equality = Self { roots, followed: HashSet::new() };
        let mut pending: Vec<_> = old.iter().copied().zip(new.iter().copied()).collect();
        while let Some((old, new)) = pending.pop() {
            if !equality.step(old, new, &mut pending) {
                return false;
            }
        }
        old.len() == new.len()
    }

    fn step(
        &mut self,
        old: &'a Value,
        new: &'a Value,
        pending: &mut Vec<(&'a Value, &'a Value)>,
    ) -> bool {
        match (old, new) {
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
                pending.extend(old.iter().zip(new));
            }
            (Value::Object(old), Value::Object(new)) if old.keys().eq(new.keys()) => {
                for ((key, old), new) in old.iter().zip(new.values()) {
                    let targets = || resolve(old, self.roots[0]).zip(resolve(new, self.roots[1]));
                    match (key == "$ref").then(targets).flatten() {
                        Some((old, new)) if self.followed.insert((old, new)) => {
                            pending.push((old, new));
                        }
                        Some(_) => {}
                        None => pending.push((old, new)),
                    }
                }
            }
            _ => return old == new,
        }
        true
    }
}
