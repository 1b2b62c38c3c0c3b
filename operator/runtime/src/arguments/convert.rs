//! Respells the values that clients and models are known to misspell.
//!
//! A *reading* of a value is what it could stand for under one node of the schema:
//!
//! | Sent | Reading |
//! |---|---|
//! | `"42"`, `"true"`, `"{…}"`, `"[…]"` | the JSON in the text |
//! | `42` | `"42"` |
//! | `42.0`, where only an integer fits | `42` |
//! | `null` for an optional field that cannot be null | no field |
//!
//! A value that fits is its own reading. Under a union, a value is converted only if all the
//! branches that it can fit agree. This decides nothing about validity: the check comes after it.

use std::borrow::Cow;
use std::collections::HashMap;

use countersign_upstream::Members;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::check::Validator;
use super::strict;
use super::tree::{self, MAX_NESTING, Tree, Types};

/// How many times over the arguments may be read, beyond [`FREE_BYTES`]. Each branch of a union
/// reads its value again, so nested unions could otherwise take exponential time.
const MAX_READINGS: usize = 8;
const FREE_BYTES: usize = 4 << 20;
/// What one step costs, however short its value.
const STEP_BYTES: usize = 8;
const MAX_DEPTH: usize = 256;

type Json<'a> = Cow<'a, str>;

/// `json` must have passed [`strict::parse`]. Of `extras`, those that the schema does not declare
/// are dropped.
pub(super) fn arguments<'a>(tree: &Tree, json: Json<'a>, extras: &[&str]) -> Json<'a> {
    let budget = FREE_BYTES + MAX_READINGS * json.len();
    let mut converter = Converter { tree, budget, depth: 0, validators: HashMap::new() };
    // Before the rest, since an extra would fit no closed branch of a union.
    let json = then(json, |json| Some(unquoted(json).map_or(json.into(), Cow::Owned)));
    let is_extra = |name: &str| extras.contains(&name) && !tree.declares(name);
    let json = json.and_then(|json| then(json, |json| without(json, is_extra)));
    let json = json.expect("neither step gives up");
    match converter.read(tree.root(), &json, 0) {
        Some(Cow::Owned(converted)) => converted.into(),
        _ => json,
    }
}

/// Each method gives `None` once the work is given up, and nothing is then converted.
struct Converter<'t> {
    tree: &'t Tree,
    budget: usize,
    depth: usize,
    /// By the address of their node.
    validators: HashMap<*const Value, Validator>,
}

impl<'t> Converter<'t> {
    /// `nesting` counts the nodes that have spoken of this same value.
    fn read<'a>(&mut self, node: &'t Value, json: &'a str, nesting: usize) -> Option<Json<'a>> {
        self.spend(STEP_BYTES)?;
        if !node.is_object() || nesting > MAX_NESTING {
            return Some(json.into());
        }
        self.depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_DEPTH)?;
        let mut json = self.retyped(node, json)?;
        json = then(json, |json| self.inside(node, json))?;
        for conjunct in self.tree.conjuncts(node) {
            json = then(json, |json| self.read(conjunct, json, nesting + 1))?;
        }
        for branches in tree::unions(node) {
            json = then(json, |json| self.agreed(branches, json, nesting + 1))?;
        }
        self.depth -= 1;
        Some(json)
    }

    /// The value in a type that the node takes.
    fn retyped<'a>(&mut self, node: &'t Value, json: &'a str) -> Option<Json<'a>> {
        let (allowed, given) = (Types::of_node(node), Types::of_json(json));
        let is_typed = ["type", "enum", "const"].iter().any(|keyword| node.get(keyword).is_some());
        let other = match given {
            _ if !is_typed => None,
            Types::STRING if allowed != Types::STRING => {
                self.spend(json.len())?;
                unquoted(json)
            }
            _ if given.meets(Types::FRACTION) => Some(format!("\"{json}\"")),
            _ => None,
        };
        let other = other.filter(|other| allowed.meets(Types::of_json(other)));
        let json = match other {
            Some(other) if !allowed.meets(given) => other.into(),
            Some(other) if !self.fits(node, json)? && self.fits(node, &other)? => other.into(),
            _ => Cow::Borrowed(json),
        };
        let only_integers = allowed.meets(Types::INTEGER) && !allowed.meets(Types::FRACTION);
        Some(match without_zero_fraction(&json).filter(|_| only_integers) {
            Some(digits) => digits.to_owned().into(),
            None => json,
        })
    }

    /// An object or a list, with the reading of each value in it.
    fn inside<'a>(&mut self, node: &'t Value, json: &'a str) -> Option<Json<'a>> {
        let has_any = |keywords: [&str; 2]| keywords.iter().any(|it| node[it] != Value::Null);
        if json.starts_with('{') && has_any(["properties", "additionalProperties"]) {
            self.spend(json.len())?;
            self.members(node, json)
        } else if json.starts_with('[') && has_any(["prefixItems", "items"]) {
            self.spend(json.len())?;
            self.items(node, json)
        } else {
            Some(json.into())
        }
    }

    fn members<'a>(&mut self, node: &'t Value, json: &'a str) -> Option<Json<'a>> {
        let Members(members) = serde_json::from_str(json).ok()?;
        let mut read = Vec::with_capacity(members.len());
        for (name, value) in &members {
            let inner = tree::member(node, name).unwrap_or(&Value::Null);
            // In a map, null often means "delete this key", so only a declared field is dropped.
            let is_absent = value.get() == "null"
                && node["properties"].get(&**name).is_some()
                && !tree::listed(&node["required"]).iter().any(|required| required == &**name)
                && !self.tree.types(inner).meets(Types::NULL);
            if !is_absent {
                read.push((&**name, self.read(inner, value.get(), 0)?));
            }
        }
        let is_same = read.len() == members.len() && read.iter().all(|(_, it)| is_unchanged(it));
        Some(if is_same { json.into() } else { object(read).into() })
    }

    fn items<'a>(&mut self, node: &'t Value, json: &'a str) -> Option<Json<'a>> {
        let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
        let read = items.iter().enumerate().map(|(index, item)| {
            self.read(tree::item(node, index).unwrap_or(&Value::Null), item.get(), 0)
        });
        let read = read.collect::<Option<Vec<_>>>()?;
        let is_same = read.iter().all(is_unchanged);
        Some(if is_same { json.into() } else { format!("[{}]", read.join(",")).into() })
    }

    /// The one reading that the branches of a union leave. With none, the value as it is.
    fn agreed<'a>(
        &mut self,
        branches: &'t [Value],
        json: &'a str,
        nesting: usize,
    ) -> Option<Json<'a>> {
        let mut readings = Vec::new();
        for branch in branches {
            let reading = self.read(branch, json, nesting)?;
            if self.tree.types(branch).meets(Types::of_json(&reading)) {
                readings.push((branch, reading));
            }
        }
        let all_agree = |all: &[(_, Json)]| all.windows(2).all(|pair| pair[0].1 == pair[1].1);
        // Compiling a branch is costly, and types alone settle most unions.
        if !all_agree(&readings) {
            for (branch, reading) in std::mem::take(&mut readings) {
                if self.fits(branch, &reading)? {
                    readings.push((branch, reading));
                }
            }
        }
        if readings.is_empty() || readings.iter().any(|(_, reading)| is_unchanged(reading)) {
            return Some(json.into());
        }
        // With two readings, a union further out must not settle on a third.
        all_agree(&readings).then(|| readings.swap_remove(0).1)
    }

    fn fits(&mut self, node: &'t Value, json: &str) -> Option<bool> {
        let address = std::ptr::from_ref(node);
        if !self.validators.contains_key(&address) {
            let mut rules = json!({"allOf": [node]});
            if rules.to_string().contains("\"$ref\"") {
                let root = self.tree.root();
                for keyword in
                    ["$defs", "definitions"].into_iter().filter(|it| root[it].is_object())
                {
                    rules[keyword] = root[keyword].clone();
                }
            }
            self.spend(rules.to_string().len())?;
            self.validators.insert(address, Validator::compile(rules).ok()?);
        }
        self.spend(2 * json.len())?;
        self.validators[&address].verdict(&strict::parse(json).ok()?)
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.budget = self.budget.checked_sub(bytes)?;
        Some(())
    }
}

/// Applies a step to a text that may already be a reading. Borrowed still means unchanged.
fn then<'a>(
    json: Json<'a>,
    step: impl for<'b> FnOnce(&'b str) -> Option<Json<'b>>,
) -> Option<Json<'a>> {
    Some(match step(&json)? {
        Cow::Owned(changed) => changed.into(),
        Cow::Borrowed(_) => json,
    })
}

fn is_unchanged(json: &Json<'_>) -> bool {
    matches!(json, Cow::Borrowed(_))
}

/// The number, boolean, object or list that a JSON string spells.
fn unquoted(json: &str) -> Option<String> {
    let text: String = serde_json::from_str(json).ok()?;
    let inner = text.trim_ascii();
    match strict::parse(inner).ok()? {
        Value::Object(_) | Value::Array(_) => Some(inner.to_owned()),
        Value::Number(_) | Value::Bool(_) if inner == text => Some(text),
        _ => None,
    }
}

/// `42` for `42.0`. It works on the text, since a float would round a long number.
fn without_zero_fraction(json: &str) -> Option<&str> {
    let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    let (digits, fraction) = is_number.then(|| json.split_once('.'))??;
    fraction.bytes().all(|digit| digit == b'0').then_some(digits)
}

fn without(json: &str, is_dropped: impl Fn(&str) -> bool) -> Option<Json<'_>> {
    let Members(members) = serde_json::from_str(json).unwrap_or_default();
    let kept = members.iter().filter(|(name, _)| !is_dropped(name));
    let kept: Vec<_> = kept.map(|(name, value)| (&**name, value.get())).collect();
    Some(if kept.len() == members.len() { json.into() } else { object(kept).into() })
}

/// An object of values that are JSON text already.
pub(crate) fn object(
    members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let members = members.into_iter();
    let members = members.map(|(name, json)| format!("{}:{}", json!(name.as_ref()), json.as_ref()));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
