//! Walks two versions of a schema side by side, and names each place that differs.

use std::collections::{BTreeSet, HashSet, VecDeque};

use serde_json::{Value, json};

use super::Change;
use super::keywords::{self, Effect, Finding};
use super::shape::{Equality, Node, Shape};
use super::wording::{shown, unexplained};
use crate::Schema;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Input,
    Output,
}

pub(super) fn between(side: Side, old: Option<&Schema>, new: Option<&Schema>) -> Vec<Change> {
    match (old, new) {
        (Some(old), Some(new)) => compare(side, Place::default(), old, new),
        (None, Some(_)) => vec![Change::new("the response is now described", false)],
        (Some(_), None) => vec![Change::new("the response is no longer described", true)],
        (None, None) => Vec::new(),
    }
}

pub(super) fn of_pin(argument: &str, old: &Schema, new: &Schema) -> Vec<Change> {
    compare(Side::Input, Place::default().field(argument), old, new)
}

fn compare(side: Side, place: Place<'_>, old: &Schema, new: &Schema) -> Vec<Change> {
    if old == new {
        return Vec::new();
    }
    let [old, new] = [old, new].map(|schema| schema.without_prose().to_value());
    if old == new {
        return Vec::new();
    }
    let mut walk = Walk {
        side,
        roots: [&old, &new],
        pending: VecDeque::from([(place, vec![&old], vec![&new])]),
        visited: HashSet::new(),
        changes: Vec::new(),
    };
    while let Some((place, old, new)) = walk.pending.pop_front() {
        walk.visit(&place, &old, &new);
    }
    if walk.changes.is_empty() {
        let what = if side == Side::Input { "the input schema" } else { "the output schema" };
        return vec![unexplained(what, &old, &new)];
    }
    walk.changes
}

/// A dotted path that looks through lists, as `response.fields` does.
#[derive(Clone, Default)]
struct Place<'a> {
    fields: Vec<&'a str>,
    is_item: bool,
}

impl<'a> Place<'a> {
    fn field(&self, name: &'a str) -> Self {
        Self { fields: [&self.fields[..], &[name]].concat(), is_item: false }
    }

    fn subject(&self, side: Side) -> String {
        let whole = match (side, self.fields.is_empty()) {
            (Side::Input, true) => "the input".to_owned(),
            (Side::Output, true) => "the response".to_owned(),
            (Side::Input, false) => format!("argument {}", shown(&self.fields.join("."))),
            (Side::Output, false) => format!("response field {}", shown(&self.fields.join("."))),
        };
        if self.is_item { format!("each item of {whole}") } else { whole }
    }
}

/// Breadth first, so that a definition used in many places is named once, where it is nearest.
struct Walk<'a> {
    side: Side,
    roots: [&'a Value; 2],
    pending: VecDeque<(Place<'a>, Node<'a>, Node<'a>)>,
    visited: HashSet<[Vec<*const Value>; 2]>,
    changes: Vec<Change>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, place: &Place<'a>, old_node: &Node<'a>, new_node: &Node<'a>) {
        if Equality::holds(self.roots, old_node, new_node) {
            return;
        }
        let (old, new) = (Shape::of(old_node, self.roots[0]), Shape::of(new_node, self.roots[1]));
        if !self.visited.insert([old.parts.clone(), new.parts.clone()]) {
            return;
        }
        let each = |shape: &Shape<'a>| shape.forms.iter().map(|form| vec![*form]).collect();
        // A value that gains or loses a choice is compared with the nearest of its forms.
        if old.forms.is_empty() && new.is_only_a_choice() {
            return self.forms(place, vec![old_node.clone()], each(&new));
        }
        if new.forms.is_empty() && old.is_only_a_choice() {
            return self.forms(place, each(&old), vec![new_node.clone()]);
        }
        let identity = identity(place, &old);
        for finding in keywords::between(self.roots, &old, &new) {
            self.report(place, &identity, finding);
        }
        // Of a value that became something else, each lost field is not news.
        let kinds = old.types.as_ref().zip(new.types.as_ref());
        if kinds.is_some_and(|(old, new)| old.intersection(new).all(|kind| *kind == "null")) {
            return;
        }
        self.fields(place, &old, &new);
        match (old.forms.is_empty(), new.forms.is_empty()) {
            (true, false) => {
                let predicate = format!("must now take one of {} forms", new.forms.len());
                self.report(place, &identity, Finding::new(predicate, Effect::Narrows));
            }
            (false, true) => {
                let predicate = format!("need no longer take one of {} forms", old.forms.len());
                self.report(place, &identity, Finding::new(predicate, Effect::Widens));
            }
            _ => self.forms(place, each(&old), each(&new)),
        }
        if !old.is_closed() && !new.is_closed() {
            self.pending.push_back((place.field("*"), old.other_fields, new.other_fields));
        }
        self.pending.push_back((Place { is_item: true, ..place.clone() }, old.items, new.items));
    }

    fn fields(&mut self, place: &Place<'a>, old: &Shape<'a>, new: &Shape<'a>) {
        let names = [old, new].into_iter().flat_map(|s| s.fields.keys().chain(&s.required));
        for &name in names.collect::<BTreeSet<_>>() {
            let place = place.field(name);
            let required = (old.required.contains(name), new.required.contains(name));
            let (cause, predicate, effect) = match (old.fields.get(name), new.fields.get(name)) {
                (Some(_), None) => ("removed", "was removed", Effect::Both),
                (None, Some(_)) if required == (false, true) && self.side == Side::Input => {
                    ("added", "was added and is required", Effect::Narrows)
                }
                (None, Some(_)) => ("added", "was added", Effect::Neither),
                (was, is) => {
                    if let Some((was, is)) = was.zip(is) {
                        self.pending.push_back((place.clone(), was.clone(), is.clone()));
                    }
                    match required {
                        (false, true) => ("required", "became required", Effect::Narrows),
                        (true, false) => ("optional", "became optional", Effect::Widens),
                        _ => continue,
                    }
                }
            };
            self.say(&place, &json!([name, cause]), predicate, effect);
        }
    }

    /// Pairs each old form with the new one most like it, and names those left over.
    fn forms(&mut self, place: &Place<'a>, old: Vec<Node<'a>>, new: Vec<Node<'a>>) {
        let [mut old, mut new] =
            [(old, self.roots[0]), (new, self.roots[1])].map(|(forms, root)| {
                forms.into_iter().map(|node| Some(Form::of(node, root))).collect::<Vec<_>>()
            });
        let mut pairs = Vec::new();
        for (i, was) in old.iter().flatten().enumerate() {
            for (j, is) in new.iter().flatten().enumerate() {
                if let Some(likeness) = was.likeness(is) {
                    let same =
                        was.traits == is.traits && Equality::holds(self.roots, &was.node, &is.node);
                    pairs.push((std::cmp::Reverse((same, likeness)), i.abs_diff(j), i, j));
                }
            }
        }
        pairs.sort_unstable();
        for (.., i, j) in pairs {
            if old[i].is_some()
                && new[j].is_some()
                && let Some((was, is)) = old[i].take().zip(new[j].take())
            {
                self.pending.push_back((place.clone(), was.node, is.node));
            }
        }
        for (forms, words, effect) in
            [(old, "may no longer be", Effect::Narrows), (new, "may now be", Effect::Widens)]
        {
            for form in forms.into_iter().flatten() {
                let finding = Finding::new(format!("{words} {}", form.summary), effect);
                self.report(place, &json!(place.fields.last()), finding);
            }
        }
    }

    fn report(&mut self, place: &Place<'_>, identity: &Value, finding: Finding) {
        let cause = json!([identity, finding.predicate, finding.exactly]);
        self.say(place, &cause, &finding.predicate, finding.effect);
    }

    fn say(&mut self, place: &Place<'_>, cause: &Value, predicate: &str, effect: Effect) {
        let breaking = matches!(
            (effect, self.side),
            (Effect::Both, _) | (Effect::Narrows, Side::Input) | (Effect::Widens, Side::Output)
        );
        let message = format!("{} {predicate}", place.subject(self.side));
        self.changes.push(Change::caused_by(&cause.to_string(), &message, breaking));
    }
}

/// What recognises a component wherever it is embedded, now that its name is gone: its values or
/// its rules. A plain string or object has only the name of its field to go by.
fn identity(place: &Place<'_>, shape: &Shape<'_>) -> Value {
    let has_rules = shape.keywords.keys().any(|name| !matches!(*name, "format" | "default"));
    match &shape.values {
        Some(values) => json!(values.iter().filter(|value| *value != "null").collect::<Vec<_>>()),
        None if has_rules => json!(shape.keywords),
        None => json!(place.fields.last()),
    }
}

/// One branch of an `anyOf` or `oneOf`.
struct Form<'a> {
    node: Node<'a>,
    traits: BTreeSet<String>,
    tags: Vec<(&'a str, String)>,
    summary: String,
}

impl<'a> Form<'a> {
    fn of(node: Node<'a>, root: &'a Value) -> Self {
        let shape = Shape::of(&node, root);
        let tags = shape.tags(root).collect();
        Self { traits: shape.traits(root), tags, summary: shape.summary(root), node }
    }

    /// In thousandths. Nothing, when they cannot be two versions of one form.
    fn likeness(&self, other: &Self) -> Option<usize> {
        let contradicts = |(name, value): &(&str, String)| {
            other.tags.iter().any(|(other, its)| other == name && its != value)
        };
        let shared = self.traits.intersection(&other.traits).count();
        let either = self.traits.len() + other.traits.len() - shared;
        let likeness = (1000 * shared).checked_div(either).unwrap_or(1000);
        (likeness > 0 && !self.tags.iter().any(contradicts)).then_some(likeness)
    }
}
