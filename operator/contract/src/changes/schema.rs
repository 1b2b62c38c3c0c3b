//! Walks two versions of a schema side by side, and names each place that differs.

use std::collections::{BTreeSet, HashSet, VecDeque};

use serde_json::{Value, json};

use super::Change;
use super::forms::{self, Pairing};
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
    /// One branch of the value, whose nullability was judged as a whole.
    is_form: bool,
}

impl<'a> Place<'a> {
    fn field(&self, name: &'a str) -> Self {
        Self { fields: [&self.fields[..], &[name]].concat(), ..Self::default() }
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
        if !place.is_form
            && let Some(finding) = keywords::nullability(&old, &new)
        {
            self.report(place, &json!(place.fields.last()), finding);
        }
        // A value that gains or loses a choice is compared with the nearest of its forms.
        if old.forms.is_empty() && new.is_only_a_choice() {
            self.forms(place, std::slice::from_ref(old_node), &new.each_form());
        } else if new.forms.is_empty() && old.is_only_a_choice() {
            self.forms(place, &old.each_form(), std::slice::from_ref(new_node));
        } else {
            let identity = identity(place, &old);
            for finding in keywords::between(self.roots, &old, &new) {
                self.report(place, &identity, finding);
            }
            self.contents(place, old, new);
        }
    }

    fn contents(&mut self, place: &Place<'a>, old: Shape<'a>, new: Shape<'a>) {
        // Of a value that became something else, each lost field is not news.
        if old.types.as_ref().zip(new.types.as_ref()).is_some_and(|(old, new)| old.is_disjoint(new))
        {
            return;
        }
        if old.hashed_fields().is_some() != new.hashed_fields().is_some()
            && old.fields.is_empty() != new.fields.is_empty()
        {
            let message = "the response is too large to compare its deeper fields one by one";
            return self.changes.push(Change::new(message, true));
        }
        self.fields(place, &old, &new);
        self.choice(place, &old, &new);
        if !old.is_closed() && !new.is_closed() {
            self.pending.push_back((place.field("*"), old.other_fields, new.other_fields));
        }
        let item = Place { is_item: true, is_form: false, ..place.clone() };
        self.pending.push_back((item, old.items, new.items));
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

    fn choice(&mut self, place: &Place<'a>, old: &Shape<'a>, new: &Shape<'a>) {
        let (was, is) = (old.each_form(), new.each_form());
        let (predicate, effect) = match (was.is_empty(), is.is_empty()) {
            (true, true) => return,
            (true, false) => {
                (format!("must now be {}", forms::summary(&is, self.roots[1])), Effect::Narrows)
            }
            (false, true) => (
                format!("need no longer be {}", forms::summary(&was, self.roots[0])),
                Effect::Widens,
            ),
            (false, false) => {
                self.forms(place, &was, &is);
                match (old.exclusive, new.exclusive) {
                    (false, true) => {
                        ("must now fit exactly one of its forms".into(), Effect::Narrows)
                    }
                    (true, false) => ("may now fit several of its forms".into(), Effect::Widens),
                    _ => return,
                }
            }
        };
        self.report(place, &json!(place.fields.last()), Finding::new(predicate, effect));
    }

    fn forms(&mut self, place: &Place<'a>, old: &[Node<'a>], new: &[Node<'a>]) {
        let Pairing { pairs, lost, gained } = forms::pair(self.roots, old, new);
        for (was, is) in pairs {
            self.pending.push_back((Place { is_form: true, ..place.clone() }, was, is));
        }
        for (forms, words, effect) in
            [(lost, "may no longer be", Effect::Narrows), (gained, "may now be", Effect::Widens)]
        {
            for form in forms {
                let finding = Finding::new(format!("{words} {form}"), effect);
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
        Some(values) => json!(values),
        None if has_rules => json!(shape.keywords),
        None => json!(place.fields.last()),
    }
}
