use std::panic::resume_unwind;

use serde::de::DeserializeSeed;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{
    DuplicateKeyPolicy, Error as YamlError, ExternalMessageSource, NonFiniteFloatPolicy,
};

use super::Node;
use super::builder::{Budget, Size};
use crate::Error;
use crate::limits::{Limit, MAX_BYTES, MAX_NESTING};

/// Aliases may add this many values to a file, and one more for each of its bytes.
const ALIASED_VALUES: usize = 250_000;
/// In any file. The library keeps about 100 bytes for each event under an anchor.
const MAX_ALIASED_EVENTS: usize = 2_000_000;
const STACK_BYTES: usize = 32 << 20;

/// The library recurses with large frames, so it gets a stack of its own.
pub(super) fn parse(text: &str, allowed: Size) -> Result<(Node, Size), Error> {
    if text.len() > allowed.values && estimated_values(text) > allowed.values {
        return Err(Limit::Values.into());
    }
    // Scripts that join files leave one behind, and it would open a second document.
    let text = text.trim_end().strip_suffix("\n---").unwrap_or(text);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let parsing = thread.spawn_scoped(scope, || parse_here(text, allowed));
        parsing.map_err(Error::Spawn)?.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// By the marks that part them. Parsing as many as the limit allows would take seconds.
fn estimated_values(text: &str) -> usize {
    let lines = text.as_bytes().split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_start);
    let marks = |line: &[u8]| line.iter().filter(|byte| b":,[{".contains(byte)).count();
    lines.filter(|line| !matches!(line, [] | [b'#', ..])).map(|line| 1 + marks(line)).sum()
}

fn parse_here(text: &str, allowed: Size) -> Result<(Node, Size), Error> {
    let budget = match text.len() + ALIASED_VALUES {
        values if values < allowed.values => {
            Budget::new(Size { values, ..allowed }, Limit::Aliases)
        }
        _ => Budget::new(allowed, Limit::Values),
    };
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(
        text,
        options(budget.allowed.values),
        |yaml| budget.root().deserialize(yaml),
    );
    budget.settle(parsed.map_err(|error| explain(&error, budget.limit)))
}

fn explain(error: &YamlError, size_limit: Limit) -> Error {
    let is_too_deep = |source: &ExternalMessageSource| match source {
        ExternalMessageSource::Parser(scan) => *scan.kind() == ErrorKind::RecursionLimitExceeded,
        _ => false,
    };
    match error.original_error() {
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => Limit::Nesting.into(),
        YamlError::ExternalMessage { source, .. } if is_too_deep(source) => Limit::Nesting.into(),
        YamlError::Budget { breach: BudgetBreach::Events { .. }, .. } => size_limit.into(),
        YamlError::Budget { .. } | YamlError::AliasReplayLimitExceeded { .. } => {
            Limit::Aliases.into()
        }
        YamlError::MultipleDocuments { .. } => {
            Error::Parse { syntax: "YAML", cause: "it holds several documents, not one".into() }
        }
        _ => Error::Parse { syntax: "YAML", cause: error.to_string() },
    }
}

/// YAML 1.2, so that `NO`, `on` and `0755` stay text. The library's own budgets follow ours,
/// to bound what it buffers for anchors and merge keys before we see it.
fn options(values: usize) -> serde_saphyr::Options {
    let events = 2 * values;
    let mut budget = serde_saphyr::Budget::default();
    budget.max_events = events;
    budget.max_nodes = events;
    budget.max_aliases = values;
    budget.max_anchors = values;
    budget.max_merge_keys = values;
    budget.max_recorded_anchor_events = events.min(MAX_ALIASED_EVENTS);
    budget.max_recorded_anchor_bytes = 2 * MAX_BYTES;
    budget.max_total_scalar_bytes = 2 * MAX_BYTES;
    budget.max_depth = 2 * MAX_NESTING;
    budget.enforce_alias_anchor_ratio = false;

    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = events.min(MAX_ALIASED_EVENTS);
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.allow_numeric_underscores = false;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;
    options.emit_comments = false;
    options.with_snippet = false;
    options
}
