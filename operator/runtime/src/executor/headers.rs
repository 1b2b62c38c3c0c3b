//! What a successful reply's headers tell its caller. They never tell a backend's host or path.

use countersign_contract::binding::HttpBinding;
use countersign_upstream::{Backend, Reply};
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use url::Url;

use super::tool::{Arguments, Tool};
use super::{next_page, options};
use crate::results::Notes;

const MAX_VALUE_BYTES: usize = 2048;
/// What may follow an id in a `Location`.
const SUFFIXES: [&str; 7] =
    ["content", "download", "progress", "result", "results", "state", "status"];

/// Without `arguments`, a next page can only be mentioned.
pub(super) fn notes(
    tool: &Tool,
    binding: &HttpBinding,
    backend: &Backend,
    arguments: Option<&Arguments>,
    reply: &Reply,
) -> Notes {
    let may_show = |text: &str| {
        let decoded = percent_decode_str(text).decode_utf8_lossy();
        text.len() <= MAX_VALUE_BYTES
            && !backend.is_revealed_by(text)
            && !has_address(binding, &decoded)
    };
    let (mut notes, mut has_link) = (Notes::default(), false);
    for (name, value) in &reply.headers {
        let text = || str::from_utf8(value.as_bytes()).ok().map(str::trim);
        let shown = || text().filter(|it| !it.starts_with('/') && may_show(it)).map(str::to_owned);
        match name.as_str() {
            "link" => has_link = true,
            "etag" => notes.etag = shown(),
            "x-total-count"
            | "x-total"
            | "total-count"
            | "total"
            | "x-wp-total"
            | "x-pagination-total-count" => {
                notes.total = text().and_then(|count| count.parse().ok()).or(notes.total);
            }
            name if binding.reply_headers.contains(name) && !is_plumbing(name) => {
                notes.headers.extend(shown().map(|value| (name.to_owned(), value)));
            }
            _ => {}
        }
    }
    if matches!(reply.status, StatusCode::CREATED | StatusCode::ACCEPTED) {
        let id = reply.location.as_deref().and_then(|location| new_id(binding, location));
        notes.id = id.filter(|id| may_show(id));
    }
    // Calling a mutation again would do more than turn a page.
    if has_link
        && !tool.risk.mutates()
        && let Some(link) = next_page::link(&reply.headers)
    {
        let next = arguments.and_then(|given| {
            let own = next_page::arguments(tool, binding, given, &link, may_show)?;
            RawValue::from_string(options::join(tool, &own, &given.options.fields, None)).ok()
        });
        notes.say(match next {
            Some(_) => "There is another page. Call this tool again with the arguments in `next`.",
            None => "There is another page, but which arguments fetch it is not known.",
        });
        (notes.more, notes.next) = (true, next);
    } else if notes.total.is_some() && notes.total == length(&reply.body) {
        // The list says so itself.
        notes.total = None;
    }
    notes
}

fn length(list: &[u8]) -> Option<u64> {
    Some(serde_json::from_slice::<Vec<IgnoredAny>>(list).ok()?.len() as u64)
}

/// Headers about the exchange and not about its subject, and those whose value is an address.
fn is_plumbing(name: &str) -> bool {
    name.starts_with("access-control-")
        || ["cookie", "authenticate", "authorization", "location", "host", "-url", "-uri"]
            .iter()
            .any(|ending| name.ends_with(ending))
        || matches!(
            name,
            "connection"
                | "content-encoding"
                | "content-length"
                | "content-type"
                | "date"
                | "server"
                | "set-cookie2"
                | "transfer-encoding"
                | "vary"
                | "via"
        )
}

/// Whether a text holds a URL, or a step of this operation's path beside a slash.
fn has_address(binding: &HttpBinding, text: &str) -> bool {
    let has_step = |step| text.contains(&format!("/{step}")) || text.contains(&format!("{step}/"));
    text.contains('/')
        && (text.contains("://") || fixed_steps(binding).filter(|it| it.len() > 2).any(has_step))
}

fn fixed_steps(binding: &HttpBinding) -> impl Iterator<Item = &str> {
    let steps = binding.base_path.split('/').chain(binding.path.split('/'));
    steps.filter(|step| !step.is_empty() && !step.contains('{'))
}

/// The step of a `Location` that names one thing, such as `42` in `/v1/jobs/42/status`.
fn new_id(binding: &HttpBinding, location: &str) -> Option<String> {
    let url = Url::parse(location).ok()?;
    if let Some((_, id)) = url.query_pairs().find(|(name, _)| name == "id") {
        return Some(id.into_owned());
    }
    let steps: Vec<_> = url.path_segments()?.filter(|step| !step.is_empty()).collect();
    let is_fixed = |step: &str| fixed_steps(binding).any(|fixed| fixed == step);
    let is_version = |step: &str| {
        step.strip_prefix('v').is_some_and(|rest| rest.len() < 4 && rest.parse::<f32>().is_ok())
    };
    let is_word = |step: &str| is_fixed(step) || is_version(step) || SUFFIXES.contains(&step);
    let has_digit = |step: &str| !is_word(step) && step.contains(|it: char| it.is_ascii_digit());
    let id = match steps[..steps.iter().rposition(|step| !SUFFIXES.contains(step))? + 1] {
        [.., last] if has_digit(last) => last,
        // A word is an id only after the name of a collection.
        [.., collection, last]
            if !is_word(last) && collection.ends_with('s') && !has_digit(collection) =>
        {
            last
        }
        [.., id, last] if has_digit(id) && !is_fixed(last) => id,
        [.., collection, last] if !is_word(last) && binding.path.ends_with(collection) => last,
        _ => return None,
    };
    Some(percent_decode_str(id).decode_utf8().ok()?.into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_id_is_the_step_that_names_one_thing_and_never_a_word_of_the_path() {
        let binding = json!({"method": "POST", "basePath": "/api/v1", "path": "/orgs/{org}/orders", "parameters": []});
        let binding = serde_json::from_value(binding).unwrap();
        for (location, id) in [
            ("/api/v1/orgs/7/orders/42", Some("42")),
            ("/api/v1/orgs/7/orders/green%20tea/?x=1", Some("green tea")),
            ("/api/v1/jobs/abc/status", Some("abc")),
            ("/queue/j-17/log", Some("j-17")),
            ("/poll?id=9", Some("9")),
            ("/api/v1/orgs/7/orders", None),
            ("/api/v2/queue", None),
            ("/internal/queue", None),
            ("/status", None),
        ] {
            let found = new_id(&binding, &format!("http://backend.test{location}"));
            assert_eq!(found.as_deref(), id, "{location}");
        }
    }
}
