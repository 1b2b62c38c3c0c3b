//! The selection set that an operation has until `response.fields` replaces it.

use std::collections::BTreeSet;

use apollo_compiler::Schema;
use apollo_compiler::ast::FieldDefinition;
use countersign_contract::Fields;
use countersign_contract::graph::{Composite, Graph, TYPE_NAME, named_type};

use super::types::fields_of;
use crate::limits::Meter;

/// The deepest level whose scalars all fit is taken. The first level always is.
const MAX_LEVELS: usize = 3;
const MAX_FIELDS: usize = 100;
/// What looking for a field in one member counts for, as bytes built.
const LOOKUP_COST: usize = 8;

pub(super) struct Defaults<'s> {
    pub(super) schema: &'s Schema,
    pub(super) graph: &'s Graph,
    pub(super) meter: &'s Meter,
}

impl<'s> Defaults<'s> {
    pub(super) fn fields(&self, kind: &'s str) -> Fields {
        let within = |levels, mut room| self.within(kind, levels, &mut room, &mut Vec::new());
        let deepest = (2..=MAX_LEVELS).rev().find_map(|levels| within(levels, MAX_FIELDS));
        deepest.or_else(|| within(1, usize::MAX)).unwrap_or_default()
    }

    /// Adds the fields on which a union's members disagree, each under its member's alias. Of an
    /// object among them, the scalars are selected.
    pub(super) fn with_aliases(&self, kind: &str, fields: &Fields) -> Fields {
        let Some(composite) = self.graph.composites.get(kind) else { return Fields::default() };
        let mut fuller = Fields::default();
        for (name, inner) in &fields.0 {
            let written = self.graph.field(composite, name).map_or("", |(written, _)| written);
            fuller.0.insert(name.clone(), self.with_aliases(named_type(written), inner));
        }
        let is_union = self.schema.get_union(kind).is_some();
        for member in composite.members.iter().filter(|_| is_union) {
            for field in self.schema.types.get(member.as_str()).map(fields_of).unwrap_or_default() {
                let inner = field.ty.inner_named_type().as_str();
                let is_wanted = !field.directives.has("deprecated")
                    && (self.graph.leaves.contains_key(inner) || field.arguments.is_empty());
                let alias = || self.graph.alias(composite, member, &field.name);
                let alias = (is_wanted && self.may_search(composite)).then(alias).flatten();
                let mut room = MAX_FIELDS;
                let mut scalars = || self.within(inner, 1, &mut room, &mut Vec::new());
                fuller.0.extend(alias.and_then(|alias| Some((alias, scalars()?))));
            }
        }
        fuller
    }

    /// Nothing, when it takes more fields than there is room for.
    fn within(
        &self,
        kind: &'s str,
        levels: usize,
        room: &mut usize,
        trail: &mut Vec<&'s str>,
    ) -> Option<Fields> {
        let Some(composite) = self.graph.composites.get(kind) else {
            return Some(Fields::default());
        };
        let mut fields = Fields::default();
        trail.push(kind);
        for field in self.candidates(kind) {
            let (name, inner) = (field.name.as_str(), field.ty.inner_named_type().as_str());
            let below = if is_wrapper(kind, name) && trail.len() <= MAX_LEVELS {
                levels
            } else {
                levels - 1
            };
            let is_leaf = self.graph.leaves.contains_key(inner);
            // An object that takes arguments is mostly a page, which needs a size.
            let is_followed = below > 0 && field.arguments.is_empty() && !trail.contains(&inner);
            let is_repeat = name == "edges" && composite.fields.contains_key("nodes");
            if (is_leaf || is_followed) && !is_repeat {
                *room = room.checked_sub(1)?;
                fields.0.insert(name.to_owned(), self.within(inner, below, room, trail)?);
            }
        }
        trail.pop();
        if fields.0.is_empty() || !composite.members.is_empty() {
            fields.0.insert(TYPE_NAME.to_owned(), Fields::default());
        }
        Some(fields)
    }

    /// Each field of a union is looked for in every member.
    fn may_search(&self, composite: &Composite) -> bool {
        self.meter.spend(LOOKUP_COST * composite.members.len()).is_ok()
    }

    /// A type's own fields; a union's are those of its members.
    fn candidates(&self, kind: &str) -> Vec<&'s FieldDefinition> {
        let composite = &self.graph.composites[kind];
        let of = |name: &str| self.schema.types.get(name).map(fields_of).unwrap_or_default();
        let mut fields = of(kind);
        if fields.is_empty() {
            fields = composite.members.iter().flat_map(|member| of(member)).collect();
        }
        let mut seen = BTreeSet::new();
        fields.retain(|field| {
            !field.directives.has("deprecated")
                && seen.insert(field.name.as_str())
                && self.may_search(composite)
                && self
                    .graph
                    .field(composite, &field.name)
                    .is_some_and(|(kind, _)| kind == field.ty.to_string())
        });
        fields
    }
}

/// A connection's plumbing does not count as a level.
fn is_wrapper(kind: &str, field: &str) -> bool {
    (kind.ends_with("Connection") && matches!(field, "nodes" | "edges" | "pageInfo"))
        || (kind.ends_with("Edge") && field == "node")
}
