//! Checks values against a schema, in bounded time.

use std::sync::OnceLock;

use countersign_contract::Schema;
use countersign_contract::schema::visit;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{ValidationError, ValidationOptions};
use serde_json::{Value, json};

use super::problem::Problem;
use super::tree::{Tree, Types, listed};
use super::{intended, pattern};

const MAX_PROBLEMS: usize = 20;
/// Python's `\w` takes any letter, so a FastAPI or Django application takes more than it describes.
const ASCII_HINT: &str = r"; in a pattern, \w matches only ASCII letters, digits and _. If the API takes other letters, ask its vendor to correct the schema";

pub(super) struct Validator {
    validator: jsonschema::Validator,
    backtracks: bool,
    /// Says what is wrong with a value that `validator` has refused.
    explainer: OnceLock<Option<jsonschema::Validator>>,
}

impl Validator {
    pub(super) fn compile(mut rules: Value) -> Result<Self, ValidationError<'static>> {
        intended::rewrite(&mut rules);
        let (validator, backtracks) = match options(false).build(&rules) {
            Ok(validator) => (validator, false),
            Err(_) => (options(true).build(&rules)?, true),
        };
        Ok(Self { validator, backtracks, explainer: OnceLock::new() })
    }

    pub(super) fn fits(&self, value: &Value) -> bool {
        self.verdict(value) == Some(true)
    }

    /// Whether a value fits. `None` if a pattern took too long to tell.
    pub(super) fn verdict(&self, value: &Value) -> Option<bool> {
        let is_valid = || self.validator.is_valid(value);
        let (is_valid, gave_up) =
            if self.backtracks { pattern::in_time(is_valid) } else { (is_valid(), false) };
        (!gave_up).then_some(is_valid)
    }

    /// `schema` is the one that this was compiled from.
    pub(super) fn problems(&self, schema: &Schema, value: &Value, every: bool) -> Vec<Problem> {
        let verdict = self.verdict(value);
        if verdict == Some(true) {
            return Vec::new();
        }
        let mut problems = self.explain(schema, value, every).unwrap_or_default();
        if verdict.is_none() {
            problems.push(Problem::new("", "a pattern takes too long to check; send less text"));
        } else if problems.is_empty() {
            problems.push(Problem::new("", "do not fit the schema"));
        }
        problems
    }

    fn explain(&self, schema: &Schema, value: &Value, every: bool) -> Option<Vec<Problem>> {
        let build = || options(self.backtracks).build(&with_opaque_unions(schema)).ok();
        let explainer = self.explainer.get_or_init(build).as_ref()?;
        let (errors, _) = pattern::in_time(|| match every {
            true => explainer.iter_errors(value).take(MAX_PROBLEMS).collect(),
            false => Vec::from_iter(explainer.validate(value).err()),
        });
        Some(errors.iter().flat_map(|error| describe(error, schema)).take(MAX_PROBLEMS).collect())
    }
}

fn options<'a>(backtracks: bool) -> ValidationOptions<'a> {
    intended::with_keywords(if backtracks { pattern::backtracking() } else { pattern::linear() })
}

/// The same rules, with each `anyOf` and `oneOf` moved into a condition.
///
/// To report a union, jsonschema gathers the errors of every branch, which in a recursive schema
/// takes time and memory exponential in the value's depth. Of a condition it asks only yes or no.
/// Where the branches differ in type, as in `anyOf: [X, null]`, the value's type picks the one that
/// explains.
fn with_opaque_unions(schema: &Schema) -> Value {
    const MOVED: &str = "x-moved-union";
    let tree = Tree::new(schema);
    let mut schema = schema.to_value();
    intended::rewrite(&mut schema);
    visit(&mut schema, &mut |keywords| {
        if keywords.contains_key(MOVED) {
            return;
        }
        for union in ["anyOf", "oneOf"] {
            let Some(branches) = keywords.remove(union) else { continue };
            let moved = by_type(&tree, listed(&branches)).unwrap_or_else(|| {
                vec![json!({"if": {union: branches, MOVED: true}, "else": false})]
            });
            if let Value::Array(rules) = keywords.entry("allOf").or_insert_with(|| json!([])) {
                rules.extend(moved);
            }
        }
    });
    schema
}

/// The rules that a union stands for, if no two of its branches share a type.
fn by_type(tree: &Tree, branches: &[Value]) -> Option<Vec<Value>> {
    let (mut rules, mut seen) = (Vec::new(), Types::NONE);
    for branch in branches {
        let types = Some(tree.types(branch)).filter(|it| *it != Types::NONE && !it.meets(seen))?;
        seen = seen | types;
        rules.push(json!({"if": {"type": types.names()}, "then": branch}));
    }
    rules.push(json!({"type": seen.names()}));
    Some(rules)
}

/// Names the argument itself where the error is about its parent, and never repeats its value.
fn describe(error: &ValidationError<'_>, schema: &Schema) -> Vec<Problem> {
    let path: Vec<_> = error.instance_path().iter().map(|step| step.to_string()).collect();
    let member = |name: &str| [path.as_slice(), &[name.to_owned()]].concat().join(".");
    let has_other_letters = error.instance().as_str().is_some_and(|text| {
        text.chars().any(|letter| !letter.is_ascii() && letter.is_alphanumeric())
    });
    let hinted = |message: String, pattern_in: &str| {
        let mut problem = Problem::new(path.join("."), message);
        if has_other_letters && pattern_in.contains(r"\w") {
            problem.message += ASCII_HINT;
        }
        vec![problem]
    };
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
            hinted("does not fit the anyOf or oneOf of its schema".to_owned(), schema.as_str())
        }
        _ => {
            let message = error.masked_with("the value").to_string();
            hinted(message.clone(), &message)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(schema: Value, value: &Value) -> Vec<Problem> {
        Validator::compile(schema.clone()).unwrap().problems(&Schema::new(schema), value, true)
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
