//! Patterns, which vendors write for their own language's engine.

use serde_json::json;

use super::Shapes;

/// What compiling a pattern counts for, as bytes built.
const PATTERN_COST: usize = 16 << 10;

impl Shapes<'_> {
    /// A spelling of a pattern that the validator can compile, if there is one.
    pub(super) fn enforceable(&mut self, written: &str) -> Option<String> {
        // `/^a$/` is JavaScript's way to write `^a$`, and as it stands would match nothing.
        let is_literal = written.starts_with("/^");
        let pattern = if is_literal { written[1..].strip_suffix('/')? } else { written };
        let pattern = with_plain_anchors(pattern);
        if self.compiles(&pattern) {
            return Some(pattern);
        }
        Some(with_literal_hyphens(pattern)).filter(|pattern| self.compiles(pattern))
    }

    pub(crate) fn compiles(&mut self, pattern: &str) -> bool {
        *self.patterns.entry(pattern.to_owned()).or_insert_with(|| {
            self.meter.spend(PATTERN_COST).is_ok()
                && jsonschema::draft202012::new(&json!({"pattern": pattern})).is_ok()
        })
    }
}

/// `^a$`, of Ruby's or Python's `\Aa\Z`.
fn with_plain_anchors(pattern: &str) -> String {
    let (start, rest) = pattern.strip_prefix(r"\A").map_or(("", pattern), |rest| ("^", rest));
    let unanchored = rest.strip_suffix(r"\Z").or(rest.strip_suffix(r"\z"));
    match unanchored.filter(|middle| !middle.ends_with('\\')) {
        Some(middle) => format!("{start}{middle}$"),
        None => format!("{start}{rest}"),
    }
}

/// Most engines read the hyphen of `[\w-.]` as itself, since it can be no range.
fn with_literal_hyphens(pattern: String) -> String {
    [r"\w", r"\d", r"\s"].into_iter().fold(pattern, |pattern, class| {
        pattern.replace(&format!("{class}-"), &format!(r"{class}\-"))
    })
}
