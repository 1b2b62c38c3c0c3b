//! Fields of a spec that a later release added. They are met during an upgrade or a rollback.

use serde_json::Value;

/// What the API server stores of a spec and this release's types have no place for: each value by
/// its JSON pointer. An empty, null or false value means the same as none, and is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnknownFields(Vec<(String, Value)>);

impl UnknownFields {
    /// `known` is `stored`, parsed and serialised again.
    pub(crate) fn between(stored: &Value, known: &Value) -> Self {
        let mut unknown = Self::default();
        unknown.collect(stored, known, "");
        unknown
    }

    fn collect(&mut self, stored: &Value, known: &Value, pointer: &str) {
        let is_nested = |value: &Value| value.is_object() || value.is_array();
        match (stored, known) {
            (Value::Object(stored), Value::Object(known)) => {
                for (name, value) in stored {
                    let inner = || format!("{pointer}/{}", escaped(name));
                    match known.get(name) {
                        Some(known) if is_nested(value) => self.collect(value, known, &inner()),
                        None if !is_empty(value) => self.0.push((inner(), value.clone())),
                        _ => {}
                    }
                }
            }
            (Value::Array(stored), Value::Array(known)) => {
                for (index, (stored, known)) in stored.iter().zip(known).enumerate() {
                    if is_nested(stored) {
                        self.collect(stored, known, &format!("{pointer}/{index}"));
                    }
                }
            }
            _ => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// As a manifest spells them: `spec.auth.signIn`.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(pointer, _)| format!("spec{}", pointer.replace('/', ".")))
    }

    pub(crate) fn add_to(&self, spec: &mut Value) {
        for (pointer, value) in &self.0 {
            let Some((parent, name)) = pointer.rsplit_once('/') else { continue };
            if let Some(Value::Object(fields)) = spec.pointer_mut(parent) {
                fields.insert(name.replace("~1", "/").replace("~0", "~"), value.clone());
            }
        }
    }
}

fn escaped(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) | Value::String(_) => false,
    }
}
