//! Checks values against a schema, in bounded time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use countersign_contract::Schema;
use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::strict;
use crate::refusal::{Code, Refusal};

const MAX_PROBLEMS: usize = 20;
/// Past this size, only the first problem with the arguments is looked for.
const MAX_BYTES_FOR_EVERY_PROBLEM: usize = 64 << 10;
const MAX_MESSAGE_BYTES: usize = 400;
/// The time that one check may spend on patterns that need backtracking.
const PATTERN_TIME: Duration = Duration::from_millis(250);
/// Each backtrack can rescan the text, so longer texts get fewer: (longest text, backtracks).
const PATTERN_TIERS: [(usize, usize); 3] = [(1 << 10, 100_000), (1 << 15, 4_000), (usize::MAX, 30)];

thread_local! {
    /// When the current check must stop matching. `None` once a match was given up.
    static PATTERN_DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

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
    validator: Validator,
    backtracks: bool,
}

impl Checker {
    pub fn compile(schema: &Schema) -> Result<Self, ValidationError<'static>> {
        let schema = schema.to_value();
        if let Ok(validator) = linear().build(&schema) {
            return Ok(Self { validator, backtracks: false });
        }
        let validator = backtracking(PATTERN_TIERS[1].1)
            .with_keyword("pattern", |_, pattern, _| Ok(Box::new(Pattern::compile(pattern)?)))
            .build(&schema)?;
        Ok(Self { validator, backtracks: true })
    }

    /// Refuses anything but an object that fits the schema, naming each field at fault.
    pub fn check(&self, arguments: &RawValue) -> Result<(), Refusal> {
        self.check_without(arguments, [])
    }

    /// Also refuses the given names, which a schema from an MCP server may admit unlisted.
    pub(super) fn check_without<'a>(
        &self,
        arguments: &RawValue,
        names: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), Refusal> {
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
        if self.backtracks {
            PATTERN_DEADLINE.set(Some(Instant::now() + PATTERN_TIME));
        }
        let errors = if self.validator.is_valid(value) {
            Vec::new()
        } else if every {
            self.validator.iter_errors(value).take(MAX_PROBLEMS).collect()
        } else {
            Vec::from_iter(self.validator.validate(value).err())
        };
        let mut problems: Vec<_> = errors.iter().flat_map(describe).take(MAX_PROBLEMS).collect();
        // Under `not`, a match that was given up would otherwise count as a pass.
        if self.backtracks && PATTERN_DEADLINE.get().is_none() {
            problems.push(Problem::new("", "a pattern takes too long to check; send less text"));
        }
        problems
    }
}

pub(super) fn invalid(problems: &[Problem]) -> Refusal {
    let line = |Problem { path, message }: &Problem| match path.as_str() {
        "" => format!("\n- arguments: {message}"),
        path => format!("\n- {path}: {message}"),
    };
    let lines: String = problems.iter().map(line).collect();
    let message = format!("Invalid arguments. Correct them and call again:{lines}");
    Refusal::new(Code::InvalidRequest, message).with(json!({"fields": problems}))
}

fn linear<'a>() -> ValidationOptions<'a> {
    let options = jsonschema::options().with_draft(Draft::Draft202012);
    options.with_pattern_options(PatternOptions::regex())
}

fn backtracking<'a>(limit: usize) -> ValidationOptions<'a> {
    linear().with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(limit))
}

/// The `pattern` keyword, under the check's deadline.
struct Pattern {
    text: Value,
    tiers: Vec<(usize, Validator)>,
}

impl Pattern {
    fn compile(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let schema = json!({"pattern": pattern});
        let tier = |&(longest, limit)| Ok((longest, backtracking(limit).build(&schema)?));
        let tiers = PATTERN_TIERS.iter().map(tier).collect::<Result<_, ValidationError>>()?;
        Ok(Self { text: pattern.clone(), tiers })
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, instance: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(instance) {
            return Ok(());
        }
        Err(ValidationError::custom(format!("the value does not match {}", self.text)))
    }

    fn is_valid(&self, instance: &'i Value) -> bool {
        let Some(text) = instance.as_str() else { return true };
        let in_time = PATTERN_DEADLINE.get().is_some_and(|deadline| Instant::now() < deadline);
        let tier = self.tiers.iter().find(|(longest, _)| in_time && text.len() <= *longest);
        match tier.map(|(_, validator)| validator.validate(instance)) {
            Some(Ok(())) => true,
            Some(Err(error)) if matches!(error.kind(), Kind::Pattern { .. }) => false,
            _ => {
                PATTERN_DEADLINE.set(None);
                false
            }
        }
    }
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
