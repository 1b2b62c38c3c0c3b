//! Pairs up the branches of an `anyOf` or `oneOf`, which have no names to go by.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::Value;

use super::shape::{Equality, Node, Shape, type_names};
use super::wording::{listed, shown};

/// In thousandths of their traits. Two objects that share only their type fall below it.
const LEAST_LIKENESS: usize = 200;

pub(super) struct Pairing<'a> {
    pub(super) pairs: Vec<(Node<'a>, Node<'a>)>,
    /// Summaries of the old forms that have no counterpart, and of the new ones.
    pub(super) lost: Vec<String>,
    pub(super) gained: Vec<String>,
}

/// Gives each old form the new one most like it.
pub(super) fn pair<'a>(roots: [&'a Value; 2], old: &[Node<'a>], new: &[Node<'a>]) -> Pairing<'a> {
    let (old, new) = (Form::all(old, roots[0]), Form::all(new, roots[1]));
    let mut candidates = Vec::new();
    for (i, was) in old.iter().enumerate() {
        for (j, is) in new.iter().enumerate() {
            if let Some(likeness) = was.likeness(is) {
                let same = was.traits == is.traits && Equality::holds(roots, &was.node, &is.node);
                candidates.push((Reverse((same, likeness)), i.abs_diff(j), i, j));
            }
        }
    }
    candidates.sort_unstable();
    let mut lost: BTreeSet<_> = (0..old.len()).collect();
    let mut gained: BTreeSet<_> = (0..new.len()).collect();
    let mut pairs = Vec::new();
    for (.., i, j) in candidates {
        if lost.contains(&i) && gained.remove(&j) {
            lost.remove(&i);
            pairs.push((old[i].node.clone(), new[j].node.clone()));
        }
    }
    Pairing {
        pairs,
        lost: lost.into_iter().map(|i| old[i].summary(&old)).collect(),
        gained: gained.into_iter().map(|j| new[j].summary(&new)).collect(),
    }
}

/// `a string or an object with "id"`
pub(super) fn summary<'a>(forms: &[Node<'a>], root: &'a Value) -> String {
    let forms = Form::all(forms, root);
    listed(forms.iter().map(|form| form.summary(&forms)), "or")
}

struct Form<'a> {
    node: Node<'a>,
    shape: Shape<'a>,
    /// Fields with only one possible value, which is how a union's members are told apart.
    tags: Vec<(&'a str, String)>,
    /// Its types, constants and fields.
    traits: BTreeSet<String>,
}

impl<'a> Form<'a> {
    fn all(nodes: &[Node<'a>], root: &'a Value) -> Vec<Self> {
        nodes.iter().map(|node| Self::of(node, root)).collect()
    }

    fn of(node: &Node<'a>, root: &'a Value) -> Self {
        let shape = Shape::of(node, root);
        let tag = |(name, field): (&&'a str, &Node<'a>)| {
            let mut values = Shape::of(field, root).values.filter(|values| values.len() == 1)?;
            Some((*name, values.pop_first()?))
        };
        let tags: Vec<_> = shape.fields.iter().filter_map(tag).collect();
        let mut traits: BTreeSet<_> = shape.values.iter().flatten().cloned().collect();
        traits.extend(shape.types.iter().flatten().map(|kind| format!("type {kind}")));
        traits.extend(shape.fields.keys().map(|name| format!("field {name}")));
        traits.extend(shape.required.iter().map(|name| format!("required {name}")));
        traits.extend(tags.iter().map(|(name, value)| format!("{name} is {value}")));
        Self { node: node.clone(), shape, tags, traits }
    }

    /// Nothing, when they cannot be two versions of one form.
    fn likeness(&self, other: &Self) -> Option<usize> {
        let contradicts = |(name, value): &(&str, String)| {
            other.tags.iter().any(|(other, its)| other == name && its != value)
        };
        let shared = self.traits.intersection(&other.traits).count();
        let either = self.traits.len() + other.traits.len() - shared;
        let likeness = (1000 * shared).checked_div(either).unwrap_or(1000);
        (likeness >= LEAST_LIKENESS && !self.tags.iter().any(contradicts)).then_some(likeness)
    }

    /// Enough for a reader to tell it from the others: its rarest fields come first.
    fn summary(&self, all: &[Self]) -> String {
        let Shape { fields, required, values, types, .. } = &self.shape;
        let mut names: Vec<_> = fields.keys().copied().collect();
        names.extend(required.iter().filter(|name| !fields.contains_key(*name)));
        names.sort_by_cached_key(|name| {
            all.iter().filter(|form| form.shape.fields.contains_key(name)).count()
        });
        match (self.tags.first(), values) {
            (Some((name, value)), _) => format!("an object whose {} is {value}", shown(name)),
            _ if !names.is_empty() => {
                format!("an object with {}", listed(names.iter().map(shown), "and"))
            }
            (_, Some(values)) => listed(values, "or"),
            _ => format!("of type {}", type_names(types.as_ref())),
        }
    }
}
