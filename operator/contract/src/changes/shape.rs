//! What a schema says about one value, however its references and `allOf`s spread it out.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::wording::{listed, shown};

/// Schemas that all apply to one value.
pub(super) type Node<'a> = Vec<&'a Value>;

#[derive(Default)]
pub(super) struct Shape<'a> {
    /// The schemas that were merged. They tell a recursive walk where it has been.
    pub(super) parts: Vec<*const Value>,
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
    pub(super) keywords: BTreeMap<&'a str, Node<'a>>,
}

impl<'a> Shape<'a> {
    pub(super) fn of(node: &[&'a Value], root: &'a Value) -> Self {
        let mut shape = Self::default();
        node.iter().for_each(|schema| shape.merge(schema, root));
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
        let mut or_null = false;
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$defs" | "definitions", _) => {}
                ("$ref", _) if let Some(target) = resolve(value, root) => self.merge(target, root),
                ("allOf", Value::Array(all)) => all.iter().for_each(|one| self.merge(one, root)),
                ("anyOf" | "oneOf", Value::Array(forms)) => match forms.as_slice() {
                    [only] => self.merge(only, root),
                    [form, null] | [null, form] if null["type"] == "null" => {
                        self.merge(form, root);
                        or_null = true;
                    }
                    _ => self.forms.extend(forms),
                },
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
        if or_null {
            self.types.iter_mut().for_each(|types| types.extend(["null"]));
            self.values.iter_mut().for_each(|values| values.extend(["null".to_owned()]));
        }
    }

    /// Whether it says nothing but which forms the value may take.
    pub(super) fn is_only_a_choice(&self) -> bool {
        !self.forms.is_empty() && self.types.is_none() && self.fields.is_empty()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.other_fields.iter().any(|schema| **schema == false)
    }

    /// What tells one form of a value from another: its types, constants and fields.
    pub(super) fn traits(&self, root: &'a Value) -> BTreeSet<String> {
        let mut traits: BTreeSet<_> = self.values.iter().flatten().cloned().collect();
        traits.extend(self.types.iter().flatten().map(|kind| format!("type {kind}")));
        traits.extend(self.fields.keys().map(|name| format!("field {name}")));
        traits.extend(self.required.iter().map(|name| format!("required {name}")));
        traits.extend(self.tags(root).map(|(name, value)| format!("{name} is {value}")));
        traits
    }

    /// Fields with only one possible value, which is how a union's members are told apart.
    pub(super) fn tags(&self, root: &'a Value) -> impl Iterator<Item = (&'a str, String)> {
        self.fields.iter().filter_map(move |(name, field)| {
            let mut values = Self::of(field, root).values.filter(|values| values.len() == 1)?;
            Some((*name, values.pop_first()?))
        })
    }

    /// Enough for a reader to tell which form is meant.
    pub(super) fn summary(&self, root: &'a Value) -> String {
        let names = |names: Vec<&&str>| listed(names.into_iter().map(shown), "and");
        if let Some((name, value)) = self.tags(root).next() {
            format!("an object whose {} is {value}", shown(&name))
        } else if !self.fields.is_empty() {
            format!("an object with {}", names(self.fields.keys().collect()))
        } else if !self.required.is_empty() {
            format!("an object with {}", names(self.required.iter().collect()))
        } else if let Some(values) = &self.values {
            listed(values, "or")
        } else {
            type_names(self.types.as_ref())
        }
    }
}

pub(super) fn type_names(types: Option<&BTreeSet<&str>>) -> String {
    match types {
        None => "any value".to_owned(),
        Some(types) if types.is_empty() => "nothing".to_owned(),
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
