//! Gives a tool's arguments other names.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::IN_PLACE;

/// Renames the arguments of an input schema, also in the rules that tie them to each other.
pub fn rename_arguments(input: &mut Value, names: &BTreeMap<String, String>) {
    let definitions = input.get("$defs").cloned().unwrap_or_default();
    let mut renaming = Renaming { names, definitions: &definitions, copies: BTreeMap::new() };
    renaming.apply(input);
    for (name, copy) in renaming.copies {
        input["$defs"][name] = copy;
    }
}

struct Renaming<'a> {
    names: &'a BTreeMap<String, String>,
    definitions: &'a Value,
    /// A definition that a rule refers to may describe a nested value too, so a copy is renamed.
    copies: BTreeMap<String, Value>,
}

impl Renaming<'_> {
    fn apply(&mut self, rule: &mut Value) {
        let Value::Object(keywords) = rule else { return self.apply_to_list(rule) };
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(named)) => self.rename_keys(named),
                ("dependentRequired" | "dependentSchemas", Value::Object(named)) => {
                    self.rename_keys(named);
                    named.values_mut().for_each(|dependency| self.apply(dependency));
                }
                ("$ref", Value::String(reference)) => self.follow(reference),
                (keyword, inner) if keyword == "required" || IN_PLACE.contains(&keyword) => {
                    self.apply(inner);
                }
                _ => {}
            }
        }
    }

    /// A list holds either names or rules.
    fn apply_to_list(&mut self, list: &mut Value) {
        for member in list.as_array_mut().into_iter().flatten() {
            match member.as_str().and_then(|name| self.names.get(name)) {
                Some(name) => *member = name.as_str().into(),
                None => self.apply(member),
            }
        }
    }

    fn rename_keys(&self, named: &mut Map<String, Value>) {
        let renamed = |(name, value)| (self.names.get(&name).cloned().unwrap_or(name), value);
        *named = std::mem::take(named).into_iter().map(renamed).collect();
    }

    fn follow(&mut self, reference: &mut String) {
        let Some(name) = reference.strip_prefix("#/$defs/") else { return };
        let Some(definition) = self.definitions.get(name) else { return };
        let mut name = format!("{name}.arguments");
        while self.definitions.get(&name).is_some() {
            name.push('_');
        }
        *reference = format!("#/$defs/{name}");
        if !self.copies.contains_key(&name) {
            // Entered first, so that a cycle ends.
            self.copies.insert(name.clone(), Value::Null);
            let mut copy = definition.clone();
            self.apply(&mut copy);
            self.copies.insert(name, copy);
        }
    }
}
