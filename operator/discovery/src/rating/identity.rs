use super::words::{Tokens, WORDS};
use super::{Rules, Subject, first_sentence};
use crate::naming::snake_case;

/// Why an operation acts as the person who calls it, if it does.
pub(super) fn reason(subject: &Subject, name: &Tokens, rules: &Rules) -> Option<String> {
    if let Some(word) = WORDS.identity_words.find(&name.without(&WORDS.not_identity)) {
        return Some(format!("the name holds {word:?}"));
    }
    if let Some(word) = rules.identity.find(name) {
        return Some(format!("the name holds the product's word {word:?}"));
    }
    in_path(subject).or_else(|| in_prose(subject))
}

fn in_path(subject: &Subject) -> Option<String> {
    let is_marker = |text: &str| WORDS.identity_segments.has(&snake_case(text));
    let segments: Vec<_> = subject.segments().map(|s| s.trim_end_matches(".json")).collect();
    if let Some(segment) = segments.iter().find(|s| !s.contains('{') && is_marker(s)) {
        return Some(format!("the path holds \"/{segment}\""));
    }
    if let Some(value) = subject.path_defaults.iter().find(|value| is_marker(value)) {
        return Some(format!("a path parameter defaults to {value:?}"));
    }
    if segments.windows(2).any(|pair| matches!(pair, ["user" | "users", "current" | "-" | "~"])) {
        return Some("the path names the current user".to_owned());
    }
    // `/user/repos` is the caller's, and `/user/{name}` anybody's.
    let resource: Vec<_> = segments.into_iter().skip_while(|segment| is_prefix(segment)).collect();
    let is_own =
        matches!(resource[..], ["user", ..]) && resource.get(1).is_none_or(|s| !s.contains('{'));
    is_own.then(|| "the path is under \"/user\"".to_owned())
}

/// `api`, `rest`, `v2`, `2.0`.
fn is_prefix(segment: &str) -> bool {
    matches!(segment, "api" | "rest")
        || segment.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
}

fn in_prose(subject: &Subject) -> Option<String> {
    let texts = [("summary", &subject.summary), ("description", &subject.details)];
    texts.into_iter().find_map(|(place, text)| {
        let sentence = first_sentence(text);
        let phrase = WORDS.identity_phrases.find(&sentence)?;
        Some(format!("the {place} says {:?}", phrase.replace('_', " ")))
    })
}
