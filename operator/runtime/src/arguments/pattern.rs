//! Patterns with lookaround or backreferences, which no engine matches in linear time.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jsonschema::error::ValidationErrorKind as Kind;
use jsonschema::{Draft, Keyword, PatternOptions, ValidationError, ValidationOptions, Validator};
use serde_json::{Value, json};

/// The time that one check may spend on them.
const TIME: Duration = Duration::from_millis(250);
/// Each backtrack can rescan the text, so longer texts get fewer: (longest text, backtracks).
const TIERS: [(usize, usize); 3] = [(1 << 10, 100_000), (1 << 15, 4_000), (usize::MAX, 30)];

thread_local! {
    /// When the current check must stop matching. `None` once a match was given up.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// For a schema that has none of them.
pub(super) fn linear<'a>() -> ValidationOptions<'a> {
    let options = jsonschema::options().with_draft(Draft::Draft202012);
    options.with_pattern_options(PatternOptions::regex())
}

/// For a validator that is only ever used inside [`in_time`].
pub(super) fn backtracking<'a>() -> ValidationOptions<'a> {
    limited(TIERS[1].1)
        .with_keyword("pattern", |_, pattern, _| Ok(Box::new(Pattern::compile(pattern)?)))
}

/// What `check` found, and whether a match was given up. Under `not`, that looks like a pass.
pub(super) fn in_time<T>(check: impl FnOnce() -> T) -> (T, bool) {
    DEADLINE.set(Some(Instant::now() + TIME));
    let verdict = check();
    (verdict, DEADLINE.get().is_none())
}

fn limited<'a>(backtracks: usize) -> ValidationOptions<'a> {
    linear().with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(backtracks))
}

/// The `pattern` keyword, under the check's deadline.
struct Pattern {
    text: Value,
    tiers: Vec<(usize, Validator)>,
}

impl Pattern {
    fn compile(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let schema = json!({"pattern": pattern});
        let tier = |&(longest, limit)| Ok((longest, limited(limit).build(&schema)?));
        let tiers = TIERS.iter().map(tier).collect::<Result<_, ValidationError>>()?;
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
        let in_time = DEADLINE.get().is_some_and(|deadline| Instant::now() < deadline);
        let tier = self.tiers.iter().find(|(longest, _)| in_time && text.len() <= *longest);
        match tier.map(|(_, validator)| validator.validate(instance)) {
            Some(Ok(())) => true,
            Some(Err(error)) if matches!(error.kind(), Kind::Pattern { .. }) => false,
            _ => {
                DEADLINE.set(None);
                false
            }
        }
    }
}
