//! Changes to what one value may be, leaving its fields and items aside.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::shape::{Equality, Shape, type_names};
use super::wording::{listed, shown};

/// What a change does to the set of valid values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Narrows,
    Widens,
    Both,
    Neither,
}

pub(super) struct Finding {
    /// Completes a sentence about the value.
    pub(super) predicate: String,
    pub(super) effect: Effect,
    /// The change in full, where the predicate may have cut it short.
    pub(super) exactly: Value,
}

impl Finding {
    pub(super) fn new(predicate: impl Into<String>, effect: Effect) -> Self {
        Self { predicate: predicate.into(), effect, exactly: Value::Null }
    }
}

pub(super) fn between<'a>(roots: [&'a Value; 2], old: &Shape<'a>, new: &Shape<'a>) -> Vec<Finding> {
    let mut findings: Vec<_> = types(old, new).into_iter().chain(values(old, new)).collect();
    match (old.is_closed(), new.is_closed()) {
        (false, true) => {
            findings.push(Finding::new("may no longer have other fields", Effect::Narrows))
        }
        // Nobody is misled by a field that they never read.
        (true, false) => findings.push(Finding::new("may now have other fields", Effect::Neither)),
        _ => {}
    }
    let mut names: BTreeSet<_> = old.keywords.keys().chain(new.keywords.keys()).collect();
    if let hashes @ ([Some(_), _] | [_, Some(_)]) = [old, new].map(Shape::hashed_fields) {
        names.remove(&"$comment");
        if let [Some(was), Some(is)] = hashes
            && was != is
        {
            let finding = Finding::new("changed in the fields inside it", Effect::Both);
            findings.push(Finding { exactly: json!(hashes), ..finding });
        }
    }
    for name in names {
        let [was, is] =
            [old, new].map(|shape| shape.keywords.get(name).map_or(&[][..], Vec::as_slice));
        if !Equality::holds(roots, was, is) {
            // Where `allOf` gives several, name one that differs.
            let only = |these: &[&'a Value], those: &[&Value]| {
                these.iter().copied().find(|value| !those.contains(value))
            };
            let (was, is) = (only(was, is), only(is, was));
            findings.push(Finding { exactly: json!([was, is]), ..keyword(name, was, is) });
        }
    }
    findings
}

pub(super) fn nullability(old: &Shape<'_>, new: &Shape<'_>) -> Option<Finding> {
    // An unconstrained value takes null without saying so.
    let is_constrained = |shape: &Shape<'_>| {
        shape.types.is_some() || shape.values.is_some() || !shape.forms.is_empty()
    };
    match (old.nullable, new.nullable) {
        (false, true) if is_constrained(old) => {
            Some(Finding::new("may now be null", Effect::Widens))
        }
        (true, false) if is_constrained(new) => {
            Some(Finding::new("may no longer be null", Effect::Narrows))
        }
        _ => None,
    }
}

fn types(old: &Shape<'_>, new: &Shape<'_>) -> Option<Finding> {
    let (old, new) = (old.types.as_ref(), new.types.as_ref());
    if old == new {
        return None;
    }
    let effect = match (covers(new, old), covers(old, new)) {
        (true, true) => Effect::Neither,
        (true, false) => Effect::Widens,
        (false, true) => Effect::Narrows,
        (false, false) => Effect::Both,
    };
    Some(Finding::new(
        format!("changed type from {} to {}", type_names(old), type_names(new)),
        effect,
    ))
}

fn covers(wide: Option<&BTreeSet<&str>>, narrow: Option<&BTreeSet<&str>>) -> bool {
    let Some(wide) = wide else { return true };
    let covered =
        |kind: &&str| wide.contains(kind) || (*kind == "integer" && wide.contains("number"));
    narrow.is_some_and(|narrow| narrow.iter().all(covered))
}

fn values(old: &Shape<'_>, new: &Shape<'_>) -> Vec<Finding> {
    let finding = |words: &str, values: &BTreeSet<String>, effect| Finding {
        exactly: json!(values),
        ..Finding::new(format!("{words} {}", listed(values, "or")), effect)
    };
    match (&old.values, &new.values) {
        (None, None) => Vec::new(),
        (None, Some(new)) => vec![finding("is now limited to", new, Effect::Narrows)],
        (Some(old), None) => vec![finding("is no longer limited to", old, Effect::Widens)],
        (Some(old), Some(new)) => [
            ("may no longer be", old - new, Effect::Narrows),
            ("may now be", new - old, Effect::Widens),
        ]
        .into_iter()
        .filter(|(_, values, _)| !values.is_empty())
        .map(|(words, values, effect)| finding(words, &values, effect))
        .collect(),
    }
}

fn keyword(name: &str, old: Option<&Value>, new: Option<&Value>) -> Finding {
    let is_set = new.is_some_and(|value| *value == true);
    match name {
        "deprecated" if is_set => return Finding::new("was deprecated", Effect::Neither),
        "deprecated" => return Finding::new("is no longer deprecated", Effect::Neither),
        _ => {}
    }
    let noun = noun(name);
    let predicate = match (old, new) {
        (Some(old), Some(new)) => {
            format!("changed its {noun} from {} to {}", shown(old), shown(new))
        }
        (None, Some(new)) => format!("now has the {noun} {}", shown(new)),
        (Some(old), None) => format!("no longer has the {noun} {}", shown(old)),
        (None, None) => format!("changed what its {noun} refers to"),
    };
    Finding::new(predicate, effect(name, old, new))
}

fn noun(keyword: &str) -> String {
    let noun = match keyword {
        "default" | "format" | "maximum" | "minimum" | "pattern" => keyword,
        "exclusiveMinimum" => "exclusive minimum",
        "exclusiveMaximum" => "exclusive maximum",
        "minLength" => "minimum length",
        "maxLength" => "maximum length",
        "minItems" => "minimum item count",
        "maxItems" => "maximum item count",
        "minProperties" => "minimum field count",
        "maxProperties" => "maximum field count",
        _ => return format!("{} rule", shown(&keyword)),
    };
    noun.to_owned()
}

fn effect(keyword: &str, old: Option<&Value>, new: Option<&Value>) -> Effect {
    let is_note = matches!(keyword, "readOnly" | "writeOnly" | "example" | "discriminator");
    if is_note || keyword.starts_with(['$', 'x']) {
        return Effect::Neither;
    }
    let rose = || Some(new?.as_f64()? > old?.as_f64()?);
    let lowered = keyword.to_ascii_lowercase();
    match (old, new) {
        // A call that left the argument out now means something else.
        (Some(_), Some(_)) if keyword == "default" => Effect::Narrows,
        (None, _) | (_, None) if matches!(keyword, "default" | "format") => Effect::Neither,
        (None, Some(_)) => Effect::Narrows,
        (Some(_), None) => Effect::Widens,
        _ => match (rose(), lowered.contains("min"), lowered.contains("max")) {
            (Some(true), true, _) | (Some(false), _, true) => Effect::Narrows,
            (Some(false), true, _) | (Some(true), _, true) => Effect::Widens,
            _ => Effect::Both,
        },
    }
}
