//! How two catalogs differ.

use std::collections::HashMap;

use serde::Serialize;

use super::schema::{self, Side};
use super::wording::unexplained;
use super::{Change, binding, policy, tidy};
use crate::{Catalog, Operation};

/// As `countersign diff -o json` prints it. Each list is sorted by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct CatalogDiff {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    /// Those of which only the prose changed.
    pub reworded: Vec<String>,
    pub changed: Vec<Changed>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Changed {
    /// In the old catalog.
    pub name: String,
    pub changes: Vec<Change>,
}

impl CatalogDiff {
    /// Follows an operation by its name or, when that is gone, by its key.
    pub fn between(old: &Catalog, new: &Catalog) -> Self {
        let is_newcomer = |operation: &&Operation| old.by_name(&operation.name).is_none();
        let mut added: Vec<_> = new.operations().iter().filter(is_newcomer).map(Some).collect();
        let by_key: HashMap<_, _> =
            added.iter().flatten().enumerate().map(|(index, added)| (&added.key, index)).collect();
        let mut diff = Self::default();
        for was in old.operations() {
            let name = was.name.clone();
            let renamed = || added[*by_key.get(&was.key)?].take();
            let Some(is) = new.by_name(&name).or_else(renamed) else {
                diff.removed.push(name);
                continue;
            };
            let changes = of_operations(was, is);
            if !changes.is_empty() {
                diff.changed.push(Changed { name, changes });
            } else if is_reworded(was, is) {
                diff.reworded.push(name);
            }
        }
        diff.added = added.into_iter().flatten().map(|operation| operation.name.clone()).collect();
        diff
    }
}

fn of_operations(old: &Operation, new: &Operation) -> Vec<Change> {
    let mut changes = policy::of_operations(old, new);
    match (&old.binding, &new.binding) {
        (Ok(was), Ok(is)) => {
            changes.extend(binding::between(was, is));
            let (input, output) = (Side::Input, Side::Output);
            changes.extend(schema::between(
                input,
                Some(&old.input_schema),
                Some(&new.input_schema),
            ));
            changes.extend(schema::between(
                output,
                old.output_schema.as_ref(),
                new.output_schema.as_ref(),
            ));
            if changes.is_empty() && was != is {
                let [was, is] = [was, is].map(|binding| serde_json::json!(binding));
                changes.push(unexplained("the request", &was, &is));
            }
        }
        (Ok(_), Err(reason)) => changes.push(Change::operation_unsupported(reason)),
        (Err(_), Ok(_)) => changes.push(Change::new("the operation became supported", false)),
        (Err(_), Err(_)) => {}
    }
    tidy(changes)
}

fn is_reworded(old: &Operation, new: &Operation) -> bool {
    (&old.description, &old.tag, &old.input_schema, &old.output_schema)
        != (&new.description, &new.tag, &new.input_schema, &new.output_schema)
}
