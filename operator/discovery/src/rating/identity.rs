use countersign_contract::Schema;
use serde_json::Value;

use super::verbs::Verbs;
use super::words::{Tokens, WORDS};
use super::{Rules, Subject};
use crate::naming::snake_case;

/// Why an operation acts as the person who calls it, if it does.
pub(super) fn reason(
    subject: &Subject,
    name: &Tokens,
    verbs: &Verbs,
    input: &Schema,
    rules: &Rules,
) -> Option<String> {
    if let Some(word) = WORDS.identity_words.find_except(name, &WORDS.not_identity) {
        return Some(format!("the name holds {word:?}"));
    }
    if let Some(word) = rules.identity.find(name) {
        return Some(format!("the name holds the product's word {word:?}"));
    }
    in_path(subject, input)
        .or_else(|| in_prose(subject, verbs))
        .or_else(|| personal_verb(subject, verbs))
        .or_else(|| unnamed_user(subject, name, verbs, input))
}

fn in_path(subject: &Subject, input: &Schema) -> Option<String> {
    let segments: Vec<_> = subject.segments().map(|s| s.trim_end_matches(".json")).collect();
    let is_marker = |segment: &&&str| {
        !segment.contains('{') && WORDS.identity_segments.has(&snake_case(segment))
    };
    if let Some(segment) = segments.iter().find(is_marker) {
        return Some(format!("the path holds \"/{segment}\""));
    }
    if segments.windows(2).any(|pair| matches!(pair, ["user" | "users", "current" | "-" | "~"])) {
        return Some("the path names the current user".to_owned());
    }
    // `/user/repos` is the caller's; `/user/{name}` and `/user?username=` are anybody's.
    let resource: Vec<_> = segments.into_iter().skip_while(|segment| is_prefix(segment)).collect();
    let ([first @ ("user" | "profile"), rest @ ..] | ["account", first @ "profile", rest @ ..]) =
        &resource[..]
    else {
        return None;
    };
    let names_another = || {
        let input = input.to_value();
        let required = input["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut off_path = required.filter(|name| !rest.contains(&format!("{{{name}}}").as_str()));
        off_path.any(|name| name != "email" && WORDS.user_arguments.has(&snake_case(name)))
    };
    let is_own = rest.first().is_none_or(|next| !next.contains('{')) && !names_another();
    is_own.then(|| format!("the path is under \"/{first}\""))
}

/// `api`, `rest`, `v2`, `2.0`.
fn is_prefix(segment: &str) -> bool {
    matches!(segment, "api" | "rest")
        || segment.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
}

fn in_prose(subject: &Subject, verbs: &Verbs) -> Option<String> {
    let notes: Vec<_> = subject.path_notes.iter().map(|note| Tokens::of(note)).collect();
    let sentences = ["the summary", "the description"].into_iter().zip(&verbs.sentences);
    let mut texts = sentences.chain(notes.iter().map(|note| ("a path parameter", note)));
    texts.find_map(|(place, text)| {
        let phrase = WORDS.identity_phrases.find_except(text, &WORDS.not_identity)?;
        Some(format!("{place} says {:?}", phrase.replace('_', " ")))
    })
}

fn personal_verb(subject: &Subject, verbs: &Verbs) -> Option<String> {
    let mutates = subject.hint.0.is_none_or(|(risk, _)| risk.mutates());
    let mut leading =
        [&verbs.name, &verbs.opening].into_iter().filter(|place| place.word(1) != Some("up"));
    let verb = leading.find_map(|place| WORDS.identity_verbs.at(place, 0)).filter(|_| mutates)?;
    Some(format!("only a person can {verb}"))
}

/// "List the user's teams", with nothing to say which user, is about the caller.
fn unnamed_user(subject: &Subject, name: &Tokens, verbs: &Verbs, input: &Schema) -> Option<String> {
    let phrase =
        [name, verbs.headline()].into_iter().find_map(|place| WORDS.unnamed_user.find(place))?;
    let could_name_one = |argument: &String| {
        matches!(argument.as_str(), "id" | "body" | "input")
            || WORDS.user_arguments.find(&Tokens::of(argument)).is_some()
    };
    let is_named = subject.segments().any(|segment| segment.contains('{'))
        || arguments(input).iter().any(could_name_one);
    (!is_named).then(|| format!("it says {:?} and no argument names one", phrase.replace('_', " ")))
}

fn arguments(input: &Schema) -> Vec<String> {
    let input = input.to_value();
    input["properties"].as_object().into_iter().flat_map(|named| named.keys().cloned()).collect()
}
