//! Checks values against a schema, in bounded time.

use std::sync::OnceLock;

use countersign_contract::Schema;
use countersign_contract::schema::visit;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, Validator};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{pattern, strict};
use crate::refusal::{CallRefusal, Code};

const MAX_PROBLEMS: usize = 20;
/// Past this size, only the first problem with the arguments is looked for.
const MAX_BYTES_FOR_EVERY_PROBLEM: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 400;

/// One thing that is wrong with a value.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Problem {
    /// Such as `items.0.price`; empty for the value as a whole.
    pub(super) path: String,
    pub(super) message: String,
}

impl Problem {
    pub(super) fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        let [path, message] = [path.into(), message.into()].map(|mut text| {
            text.truncate(text.floor_char_boundary(MAX_MESSAGE_BYTES));
            text
        });
        Self { path, message }
    }

    pub(super) fn unknown(path: &str) -> Self {
        Self::new(path, "is not a known argument")
    }
}

pub struct Checker {
    schema: Schema,
    validator: Validator,
    backtracks: bool,
    /// Says what is wrong with a value that `validator` has refused.
    explainer: OnceLock<Option<Validator>>,
}

impl Checker {
    pub fn compile(schema: &Schema) -> Result<Self, ValidationError<'static>> {
        let tree = schema.to_value();
        let (validator, backtracks) = match pattern::linear().build(&tree) {
            Ok(validator) => (validator, false),
            Err(_) => (pattern::backtracking().build(&tree)?, true),
        };
        Ok(Self { schema: schema.clone(), validator, backtracks, explainer: OnceLock::new() })
    }

    /// Refuses anything but an object that fits the schema, naming each field at fault.
    pub fn check(&self, arguments: &RawValue) -> Result<(), CallRefusal> {
        self.check_without(arguments, [])
    }

    /// Also refuses the given names, which a schema from an MCP server may admit unlisted.
    pub(super) fn check_without<'a>(
        &self,
        arguments: &RawValue,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), CallRefusal> {
        let text = arguments.get();
        let value = match strict::parse(text) {
            Ok(value @ Value::Object(_)) => value,
            Ok(_) => return Err(invalid(&[Problem::new("", "must be an object")])),
            Err(error) => return Err(invalid(&[Problem::new("", error.to_string())])),
        };
        let supplied = names.into_iter().filter(|name| value.get(name).is_some());
        let mut problems: Vec<_> = supplied.map(|name| Problem::unknown(name)).collect();
        if problems.is_empty() {
            problems = self.problems(&value, text.len() <= MAX_BYTES_FOR_EVERY_PROBLEM);
        }
        if problems.is_empty() { Ok(()) } else { Err(invalid(&problems)) }
    }

    /// With `every`, goes on past the first problem, which costs memory for each.
    pub(super) fn problems(&self, value: &Value, every: bool) -> Vec<Problem> {
        let is_valid = || self.validator.is_valid(value);
        let (is_valid, gave_up) =
            if self.backtracks { pattern::in_time(is_valid) } else { (is_valid(), false) };
        if is_valid && !gave_up {
            return Vec::new();
        }
        let mut problems = self.explain(value, every).unwrap_or_default();
        if gave_up {
            problems.push(Problem::new("", "a pattern takes too long to check; send less text"));
        } else if problems.is_empty() {
            problems.push(Problem::new("", "do not fit the schema"));
        }
        problems
    }

    fn explain(&self, value: &Value, every: bool) -> Option<Vec<Problem>> {
        let build = || {
            let options = if self.backtracks { pattern::backtracking() } else { pattern::linear() };
            options.build(&with_opaque_unions(&self.schema)).ok()
        };
        let explainer = self.explainer.get_or_init(build).as_ref()?;
        let (errors, _) = pattern::in_time(|| match every {
            true => explainer.iter_errors(value).take(MAX_PROBLEMS).collect(),
            false => Vec::from_iter(explainer.validate(value).err()),
        });
        Some(errors.iter().flat_map(describe).take(MAX_PROBLEMS).collect())
    }
}

/// The same rules, with each `anyOf` and `oneOf` moved into a condition.
///
/// To report a union, jsonschema gathers the errors of every branch, which in a recursive schema
/// takes time and memory exponential in the value's depth. Of a condition it asks only yes or no.
fn with_opaque_unions(schema: &Schema) -> Value {
    const MOVED: &str = "x-moved-union";
    let mut schema = schema.to_value();
    visit(&mut schema, &mut |keywords| {
        if keywords.contains_key(MOVED) {
            return;
        }
        for union in ["anyOf", "oneOf"] {
            let Some(branches) = keywords.remove(union) else { continue };
            if let Value::Array(rules) = keywords.entry("allOf").or_insert_with(|| json!([])) {
                rules.push(json!({"if": {union: branches, MOVED: true}, "else": false}));
            }
        }
    });
    schema
}

pub(super) fn invalid(problems: &[Problem]) -> CallRefusal {
    let line = |Problem { path, message }: &Problem| match path.as_str() {
        "" => format!("\n- arguments: {message}"),
        path => format!("\n- {path}: {message}"),
    };
    let lines: String = problems.iter().map(line).collect();
    let message = format!("Invalid arguments. Correct them and call again:{lines}");
    CallRefusal::new(Code::InvalidRequest, message).with(json!({"fields": problems}))
}

/// Names the argument itself where the error is about its parent, and never repeats its value.
fn describe(error: &ValidationError<'_>) -> Vec<Problem> {
    let path: Vec<_> = error.instance_path().iter().map(|step| step.to_string()).collect();
    let member = |name: &str| [path.as_slice(), &[name.to_owned()]].concat().join(".");
    match error.kind() {
        Kind::Required { property } => {
            vec![Problem::new(member(property.as_str().unwrap_or_default()), "is required")]
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let names = unexpected.iter().take(MAX_PROBLEMS);
            names.map(|name| Problem::unknown(&member(name))).collect()
        }
        Kind::Enum { options } => {
            vec![Problem::new(path.join("."), format!("must be one of {options}"))]
        }
        Kind::FalseSchema if error.schema_path().as_str().ends_with("/else") => {
            vec![Problem::new(path.join("."), "does not fit the anyOf or oneOf of its schema")]
        }
        _ => vec![Problem::new(path.join("."), error.masked_with("the value").to_string())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(schema: Value, value: &Value) -> Vec<Problem> {
        Checker::compile(&Schema::new(schema)).unwrap().problems(value, true)
    }

    #[test]
    fn each_bad_argument_is_named_by_its_path() {
        let schema = json!({
            "properties": {"items": {"items": {"required": ["price"]}}, "n": {"type": "integer"}},
            "additionalProperties": false,
        });
        let found = problems(schema, &json!({"items": [{}], "n": "secret", "extra": 1}));
        let mut paths: Vec<_> = found.iter().map(|problem| problem.path.as_str()).collect();
        paths.sort_unstable();
        assert_eq!(paths, ["extra", "items.0.price", "n"]);
        assert!(!format!("{found:?}").contains("secret"));
    }

    #[test]
    fn a_mistake_deep_in_a_recursive_union_is_reported_at_once() {
        let node = json!({"$ref": "#/$defs/node"});
        let kinds = ["a", "b", "c", "d"]
            .map(|kind| json!({"properties": {"child": node, "kind": {"const": kind}}}));
        let tree =
            (0..60).fold(json!({"kind": "z"}), |child, _| json!({"kind": "d", "child": child}));
        for union in ["anyOf", "oneOf"] {
            let schema = json!({"properties": {"root": node}, "$defs": {"node": {union: kinds}}});
            let expected = Problem::new("root", "does not fit the anyOf or oneOf of its schema");
            assert_eq!(problems(schema, &json!({"root": tree})), [expected]);
        }
    }

    #[test]
    fn a_value_is_refused_even_when_nothing_can_say_why() {
        let members =
            json!({"a": {"anyOf": [{"type": "null"}]}, "b": {"$ref": "#/properties/a/anyOf/0"}});
        assert_eq!(problems(json!({"properties": members}), &json!({"b": 1})).len(), 1);
    }

    #[test]
    fn lookaround_and_backreferences_are_enforced_on_short_and_long_text() {
        let not_admin = json!({"pattern": "^(?!admin).*$"});
        assert_eq!(problems(not_admin.clone(), &json!("x".repeat(100_000))), []);
        assert_eq!(problems(not_admin, &json!("admin1")).len(), 1);
        let doubled = json!({"pattern": r"^(.)\1$"});
        assert_eq!(problems(doubled.clone(), &json!("aa")), []);
        assert_eq!(problems(doubled, &json!("ab")).len(), 1);
    }

    #[test]
    fn a_match_that_is_given_up_refuses_even_under_not() {
        let schema = json!({"items": {"not": {"pattern": r"^((a|aa)+)\1+b(?=c)"}}});
        let found = problems(schema, &json!(vec!["a".repeat(200); 5_000]));
        assert!(found.iter().any(|problem| problem.message.contains("too long")), "{found:?}");
    }
}
