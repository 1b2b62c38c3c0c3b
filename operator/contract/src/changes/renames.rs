//! Arguments that go to the same place in a request under another name.

use std::collections::{BTreeMap, BTreeSet};

use super::Change;
use super::binding::places;
use super::schema::{self, Side};
use super::wording::shown;
use crate::schema::rename_arguments;
use crate::{Binding, Schema};

/// The new name for each old one.
pub(super) struct Renames(BTreeMap<String, String>);

impl Renames {
    pub(super) fn between(old: &Binding, new: &Binding) -> Self {
        if old == new {
            return Self(BTreeMap::new());
        }
        let (mut was, mut is) = (places(old), places(new));
        if let (Binding::Mcp(_), Binding::Mcp(_)) = (old, new) {
            // Its binding lists only the arguments that are not sent under their own names.
            for place in was.keys().chain(is.keys()).cloned().collect::<Vec<_>>() {
                was.entry(place.clone()).or_insert_with(|| place.clone());
                is.entry(place.clone()).or_insert(place);
            }
        }
        // A name that both have has moved, which the binding's changes say.
        let [old_names, new_names] = [&was, &is].map(|all| all.values().collect::<BTreeSet<_>>());
        let pairs = was.iter().filter_map(|(place, old)| Some((old, is.get(place)?)));
        let renamed =
            pairs.filter(|(old, new)| !new_names.contains(old) && !old_names.contains(new));
        Self(renamed.map(|(old, new)| (old.clone(), new.clone())).collect())
    }

    pub(super) fn of<'n>(&'n self, name: &'n str) -> &'n str {
        self.0.get(name).map_or(name, String::as_str)
    }

    /// The renames, and how the input schema changed apart from them.
    pub(super) fn and_other_changes(&self, old: &Schema, new: &Schema) -> Vec<Change> {
        let old = if self.0.is_empty() {
            old.clone()
        } else {
            let mut renamed = old.to_value();
            rename_arguments(&mut renamed, &self.0);
            Schema::new(renamed)
        };
        let renames = self.0.iter().map(|(old, new)| {
            Change::new(format!("argument {} is now called {}", shown(old), shown(new)), true)
        });
        renames.chain(schema::between(Side::Input, Some(&old), Some(new))).collect()
    }
}
